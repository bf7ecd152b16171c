"""A key-value store of byte strings, backed by a local directory or an S3 bucket."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from tidecast.core.atomic import replace_atomically
from tidecast.core.errors import InputError, ServiceUnavailableError

S3_CONNECT_TIMEOUT_SECONDS = 10
_ACCESS_DENIED_HTTP_STATUSES = (401, 403)


class ObjectStoreUnavailableError(ServiceUnavailableError):
    """An S3 request failed. The failure says nothing about the requested object."""

    code = "object_store_unavailable"


class BucketNotFoundError(ObjectStoreUnavailableError):
    """The S3 server is reachable, but the bucket does not exist."""

    code = "bucket_not_found"


class ObjectStoreAccessError(ObjectStoreUnavailableError):
    """The S3 credentials are missing or invalid, or lack a permission."""

    code = "object_store_access_denied"


class ObjectStore(Protocol):
    """Keys are relative paths separated by `/`. Each write is atomic."""

    def get(self, key: str) -> bytes | None:
        """Return the content of `key`, or None if it does not exist."""

    def put(self, key: str, data: bytes) -> None:
        """Create or overwrite `key`."""

    def compare_and_swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        """Write `data` only if `key` still holds `expected` (None: if it does not exist). Return whether it did."""

    def delete(self, key: str) -> None:
        """Remove `key` if it exists."""

    def list_sizes(self, prefix: str = "") -> dict[str, int]:
        """Return the size in bytes of every key under the directory `prefix`, recursively."""


def open_store(uri: str) -> ObjectStore:
    """Create the store for a URI, without accessing it.

    Parameters
    ----------
    uri : str
        A directory path, or `s3://BUCKET[/PREFIX]`.

    Raises
    ------
    InputError
        If the URI has any other scheme.
    """
    if uri.startswith("s3://"):
        return S3Store(uri)
    if "://" in uri:
        scheme = uri.partition("://")[0]
        raise InputError(
            f"{scheme}:// is not a supported storage scheme. Use a directory or s3://.", code="unsupported_store_uri"
        )
    return LocalStore(Path(uri).expanduser())


class LocalStore:
    """An `ObjectStore` with one file per key under the directory `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, key: str, data: bytes) -> None:
        with replace_atomically(self.root / key) as temporary_path, temporary_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def compare_and_swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        from filelock import FileLock

        with FileLock((self.root / key).with_name(".lock")):
            if self.get(key) != expected:
                return False
            self.put(key, data)
            return True

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def list_sizes(self, prefix: str = "") -> dict[str, int]:
        sizes = {}
        for path in sorted((self.root / prefix).rglob("*")):
            key = path.relative_to(self.root)
            # Hidden paths are lock files and the temporary files of unfinished writes.
            is_hidden = any(part.startswith(".") for part in key.parts)
            if not is_hidden and path.is_file():
                with suppress(FileNotFoundError):  # A concurrent writer can delete a part during the listing.
                    sizes[key.as_posix()] = path.stat().st_size
        return sizes


class S3Store:
    """An `ObjectStore` at `s3://BUCKET[/PREFIX]`.

    The credentials and the endpoint come from boto3's configuration, such as `AWS_ENDPOINT_URL`. A failed request
    raises `ObjectStoreUnavailableError` or one of its subclasses.
    """

    def __init__(self, uri: str) -> None:
        bucket, _, prefix = uri.removeprefix("s3://").partition("/")
        prefix = prefix.strip("/")
        self.bucket = bucket
        self.prefix = f"{prefix}/" if prefix else ""

    @cached_property
    def client(self) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(connect_timeout=S3_CONNECT_TIMEOUT_SECONDS, retries={"mode": "standard"})
        return boto3.Session().client("s3", config=config)

    def create_bucket(self) -> None:
        """Create the bucket unless it exists."""
        with self._translate_errors(suppressed_codes=("BucketAlreadyExists", "BucketAlreadyOwnedByYou")):
            self.client.create_bucket(Bucket=self.bucket)

    def get(self, key: str) -> bytes | None:
        data, _ = self._get_with_etag(key)
        return data

    def put(self, key: str, data: bytes) -> None:
        with self._translate_errors():
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data)

    def compare_and_swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        current, etag = self._get_with_etag(key)
        if current != expected:
            return False
        precondition = {"IfNoneMatch": "*"} if expected is None else {"IfMatch": etag}
        with self._translate_errors(suppressed_codes=("PreconditionFailed", "ConditionalRequestConflict")):
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data, **precondition)
            return True
        return False

    def delete(self, key: str) -> None:
        with self._translate_errors():
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def list_sizes(self, prefix: str = "") -> dict[str, int]:
        full_prefix = f"{self.prefix}{prefix.rstrip('/')}/" if prefix else self.prefix
        with self._translate_errors():
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=full_prefix)
            entries = [entry for page in pages for entry in page.get("Contents", ())]
        # A key that ends in a slash is a directory marker, not an object.
        return {
            entry["Key"].removeprefix(self.prefix): entry["Size"] for entry in entries if not entry["Key"].endswith("/")
        }

    def _get_with_etag(self, key: str) -> tuple[bytes | None, str]:
        with self._translate_errors(suppressed_codes=("NoSuchKey",)):
            response = self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)
            return response["Body"].read(), response["ETag"]
        return None, ""

    @contextmanager
    def _translate_errors(self, suppressed_codes: Collection[str] = ()) -> Iterator[None]:
        """Suppress the S3 error codes in `suppressed_codes`, and raise any other boto3 error as a Tidecast error."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and error.response["Error"].get("Code") in suppressed_codes:
                return
            error_type = _classify_s3_error(error)
            raise error_type(
                f"s3://{self.bucket}/{self.prefix}: {error}. "
                "Check the bucket name, your AWS credentials and AWS_ENDPOINT_URL."
            ) from None


def _classify_s3_error(error: Exception) -> type[ObjectStoreUnavailableError]:
    from botocore.exceptions import ClientError, NoCredentialsError, PartialCredentialsError

    if isinstance(error, NoCredentialsError | PartialCredentialsError):
        return ObjectStoreAccessError
    if isinstance(error, ClientError):
        if error.response["Error"].get("Code") == "NoSuchBucket":
            return BucketNotFoundError
        if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in _ACCESS_DENIED_HTTP_STATUSES:
            return ObjectStoreAccessError
    return ObjectStoreUnavailableError
