"""The newest inputs of each serving version, in Feast's online store."""

import json
import logging
import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
import pandas as pd
from filelock import FileLock, Timeout

from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.core.settings import Settings
from tidecast.serving.online_inputs import OnlineInputs

PROJECT = "tidecast"
FEATURE_VIEW = "inputs"  # also the name of the view's only feature
KEY_TTL_SECONDS = 86_400  # Valkey then drops a version that no longer serves.
VALKEY_TIMEOUT_SECONDS = 2
SQLITE_LOCK_TIMEOUT_SECONDS = 5
VALKEY_DEFAULT_PORT = 6379
PLAIN_SCHEMES = ("redis", "valkey")
TLS_SCHEMES = ("rediss", "valkeys")

VersionKey = tuple[str, int]  # the model's name and the version number


class OnlineStoreUnavailableError(ServiceUnavailableError):
    """The online store does not answer."""

    code = "online_store_unavailable"


class OnlineStore:
    """One Feast feature view, keyed by model and version, on SQLite or Valkey. An instance is thread-safe.

    Inputs differ in shape between versions, so they are stored as one MessagePack value.
    """

    def __init__(self, settings: Settings) -> None:
        feast = _import_feast(settings)
        # The definitions are fixed, so each process keeps its own Feast registry, and shares only the store.
        self._registry_directory = tempfile.TemporaryDirectory(prefix="tidecast-feast-")
        self._lock = threading.Lock()
        self._sqlite_write_lock = None
        if not settings.online:
            self._sqlite_write_lock = FileLock(settings.home / "online.db.lock", SQLITE_LOCK_TIMEOUT_SECONDS)
        config = feast.RepoConfig(
            project=PROJECT,
            provider="local",
            registry={"path": f"{self._registry_directory.name}/registry.db", "cache_ttl_seconds": 0},
            online_store=_configure_valkey(settings.online) if settings.online else _configure_sqlite(settings.home),
        )
        with self._lock_store():
            self._feature_store = feast.FeatureStore(self._registry_directory.name, config)
            self._feature_store.apply(_define_feast_objects())

    def write_inputs(self, inputs_by_version: dict[VersionKey, OnlineInputs]) -> None:
        """Store each version's inputs, unless the stored ones are newer. The comparison and the write are atomic."""
        with self._lock_store():
            if self._sqlite_write_lock:
                with self._sqlite_write_lock:
                    self._write_to_sqlite(self._drop_outdated_inputs(inputs_by_version))
            else:
                self._write_to_valkey(inputs_by_version)

    def read_inputs(self, model_name: str, version_number: int) -> OnlineInputs | None:
        """Return a version's newest inputs, or None if none are stored."""
        with self._lock_store():
            [inputs] = self._read_stored_inputs([(model_name, version_number)])
        return inputs

    def _read_stored_inputs(self, keys: list[VersionKey]) -> list[OnlineInputs | None]:
        entity_rows: dict[str, list[Any]] = {
            "model": [model_name for model_name, _ in keys],
            "version": [version_number for _, version_number in keys],
        }
        response = self._feature_store.get_online_features([f"{FEATURE_VIEW}:{FEATURE_VIEW}"], entity_rows)
        return [
            msgspec.msgpack.decode(encoded_inputs, type=OnlineInputs) if encoded_inputs else None
            for encoded_inputs in response.to_dict()[FEATURE_VIEW]
        ]

    def _drop_outdated_inputs(
        self, inputs_by_version: dict[VersionKey, OnlineInputs]
    ) -> dict[VersionKey, OnlineInputs]:
        stored_inputs = self._read_stored_inputs(list(inputs_by_version))
        return {
            key: inputs
            for (key, inputs), stored in zip(inputs_by_version.items(), stored_inputs, strict=True)
            if not stored or not inputs.is_older_than(stored)
        }

    def _write_to_sqlite(self, inputs_by_version: dict[VersionKey, OnlineInputs]) -> None:
        if not inputs_by_version:
            return
        frame = pd.DataFrame(list(inputs_by_version), columns=["model", "version"])
        frame["as_of"] = pd.to_datetime([inputs.as_of for inputs in inputs_by_version.values()], utc=True)
        frame[FEATURE_VIEW] = [msgspec.msgpack.encode(inputs) for inputs in inputs_by_version.values()]
        self._feature_store.write_to_online_store(FEATURE_VIEW, frame)

    def _write_to_valkey(self, inputs_by_version: dict[VersionKey, OnlineInputs]) -> None:
        """Write Feast's hashes in a WATCH transaction, since Feast's own writer has no compare-and-swap."""
        config = self._feature_store.config
        client = self._feature_store._get_provider().online_store._get_client(config.online_store)
        valkey_keys = {key: _build_valkey_key(config, key) for key in inputs_by_version}

        def queue_writes(pipeline: Any) -> None:
            current_inputs = self._drop_outdated_inputs(inputs_by_version)
            pipeline.multi()
            for key, inputs in current_inputs.items():
                pipeline.hset(valkey_keys[key], mapping=_build_valkey_fields(inputs))
                pipeline.expire(valkey_keys[key], KEY_TTL_SECONDS)

        client.transaction(queue_writes, *valkey_keys.values())  # It repeats if another replica wrote meanwhile.

    @contextmanager
    def _lock_store(self) -> Iterator[None]:
        """Serialize access, as Feast shares one SQLite connection between threads, and translate driver errors."""
        from redis import RedisError

        try:
            with self._lock:
                yield
        except (RedisError, sqlite3.Error, Timeout) as error:
            raise OnlineStoreUnavailableError(f"The online store failed: {error} Check TIDECAST_ONLINE.") from None


def _import_feast(settings: Settings) -> Any:
    feast = import_module("feast")
    if not settings.metrics_directory:
        # Undo a side effect of that import: with this variable set, /metrics would read an empty directory.
        os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    logging.getLogger("feast").setLevel(logging.ERROR)
    return feast


def _define_feast_objects() -> list[Any]:
    from feast import Entity, FeatureView, Field, FileSource, PushSource, ValueType
    from feast.types import Bytes, Int64, String

    entities = [Entity(name="model", value_type=ValueType.STRING), Entity(name="version", value_type=ValueType.INT64)]
    schema = [
        Field(name="model", dtype=String),
        Field(name="version", dtype=Int64),
        Field(name=FEATURE_VIEW, dtype=Bytes),
    ]
    # Feast requires a batch source. This one is never read.
    source = PushSource(name="live", batch_source=FileSource(path="none.parquet", timestamp_field="as_of"))
    return [*entities, FeatureView(name=FEATURE_VIEW, entities=entities, schema=schema, source=source)]


def _build_valkey_key(config: Any, key: VersionKey) -> bytes:
    from feast.infra.online_stores.helpers import _redis_key
    from feast.protos.feast.types.EntityKey_pb2 import EntityKey
    from feast.protos.feast.types.Value_pb2 import Value

    model_name, version_number = key
    entity_values = [Value(string_val=model_name), Value(int64_val=version_number)]
    entity_key = EntityKey(join_keys=["model", "version"], entity_values=entity_values)
    return _redis_key(PROJECT, entity_key, config.entity_key_serialization_version)


def _build_valkey_fields(inputs: OnlineInputs) -> dict[Any, bytes]:
    """Return the fields of a hash in Feast's online store format: the event time, and the feature."""
    from feast.infra.online_stores.helpers import _mmh3
    from feast.protos.feast.types.Value_pb2 import Value
    from google.protobuf.timestamp_pb2 import Timestamp

    event_time = Timestamp()
    event_time.FromNanoseconds(inputs.as_of)
    return {
        f"_ts:{FEATURE_VIEW}": event_time.SerializeToString(),
        _mmh3(f"{FEATURE_VIEW}:{FEATURE_VIEW}"): Value(bytes_val=msgspec.msgpack.encode(inputs)).SerializeToString(),
    }


def _configure_sqlite(home: Path) -> dict[str, Any]:
    home.mkdir(parents=True, exist_ok=True)
    database_path = home / "online.db"
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")  # Readers then never wait for the writer.
    return {"type": "sqlite", "path": str(database_path)}


def _configure_valkey(address: str) -> dict[str, Any]:
    url = urlsplit(address)
    if url.scheme not in (*PLAIN_SCHEMES, *TLS_SCHEMES) or not url.hostname:
        raise InputError(
            "TIDECAST_ONLINE must look like redis://host:6379 or rediss://:password@host:6379/0.",
            code="invalid_online_store_url",
        )
    options: dict[str, object] = {
        "db": url.path.strip("/") or "0",
        "ssl": url.scheme in TLS_SCHEMES,
        "socket_timeout": VALKEY_TIMEOUT_SECONDS,
        "socket_connect_timeout": VALKEY_TIMEOUT_SECONDS,
        "retry": None,
    }
    if url.username:
        options["username"] = unquote(url.username)
    if url.password:
        options["password"] = unquote(url.password)
    # Feast splits the connection string at commas and parses each value as JSON, so a comma in a value is escaped.
    encoded_options = [f"{key}={json.dumps(value)}".replace(",", "\\u002c") for key, value in options.items()]
    return {
        "type": "redis",
        "connection_string": ",".join([f"{url.hostname}:{url.port or VALKEY_DEFAULT_PORT}", *encoded_options]),
    }
