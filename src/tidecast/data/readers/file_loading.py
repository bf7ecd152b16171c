"""Load the files that a path, directory, glob or S3 URI refers to."""

import csv
import glob
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from tidecast.core.errors import InputError, TidecastError
from tidecast.data.readers.archives import extract_members, is_auxiliary_file
from tidecast.data.readers.limits import check_file_size
from tidecast.storage.object_store import S3Store

# What the parsing libraries raise for a truncated or malformed file.
_PARSE_ERRORS = (
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    csv.Error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
)


class _FileEntry(NamedTuple):
    name: str
    size_bytes: int
    read_bytes: Callable[[], bytes]


@contextmanager
def prefix_errors_with_filename(filename: str) -> Iterator[None]:
    """Prefix a `TidecastError` with `filename`, and convert the errors of parsing libraries to `InputError`."""
    try:
        yield
    except TidecastError as error:
        raise error.with_prefix(f"{filename}: ") from None
    except UnicodeError:
        raise InputError(
            f"{filename} is not UTF-8 text, Parquet, Feather or xlsx. Pass its encoding, as in --encoding cp1252, or "
            "save it as CSV UTF-8.",
            code="invalid_encoding",
        ) from None
    except _PARSE_ERRORS as error:
        raise InputError(
            f"{filename} cannot be read ({str(error)[:200]}). Download or export it again.", code="unreadable_file"
        ) from None


def iter_file_contents(location: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and decompressed content of each file, and of each member of a zip archive."""
    entries = _list_s3_objects(location) if location.startswith("s3://") else _list_local_files(location)
    for entry in entries:
        with prefix_errors_with_filename(entry.name):
            check_file_size(entry.size_bytes)
            members = extract_members(entry.read_bytes())
        for member_name, data in members:
            yield (f"{entry.name}/{member_name}" if member_name else entry.name), data


def find_local_files(location: str) -> list[Path]:
    """Return the data files that a local path, directory or glob refers to, in sorted order."""
    root = Path(location).expanduser()
    if root.is_dir():
        paths = [path for path in root.rglob("*") if not is_auxiliary_file(path.relative_to(root).as_posix())]
    elif root.exists():
        paths = [root]
    else:
        matches = map(Path, glob.glob(str(root), recursive=True))  # noqa: PTH207  Path.glob rejects absolute patterns.
        paths = [path for path in matches if path.suffix != ".CHECKSUM"]
    return [path for path in sorted(paths) if path.is_file()]


def _list_local_files(location: str) -> list[_FileEntry]:
    entries = [_FileEntry(str(path), path.stat().st_size, path.read_bytes) for path in find_local_files(location)]
    if not entries:
        raise InputError(f"No file matches {location}. Check the path.", code="file_not_found")
    return entries


def _list_s3_objects(uri: str) -> list[_FileEntry]:
    literal_prefix = re.split(r"[*?\[]", uri)[0].removeprefix("s3://")
    parent_uri = "s3://" + (literal_prefix.rpartition("/")[0] or literal_prefix)
    pattern = uri[len(parent_uri) :].strip("/")
    store = S3Store(parent_uri)

    def is_selected(key: str) -> bool:
        is_match = fnmatchcase(key, f"{pattern}/*".lstrip("/")) or fnmatchcase(key, pattern)
        return key == pattern or (is_match and not is_auxiliary_file(key))

    def read_object(key: str) -> bytes:
        return store.get(key) or b""

    entries = [
        _FileEntry(f"{parent_uri}/{key}", size_bytes, partial(read_object, key))
        for key, size_bytes in store.list_sizes().items()
        if is_selected(key)
    ]
    if not entries:
        raise InputError(f"No object matches {uri}. Check the URI.", code="file_not_found")
    return entries
