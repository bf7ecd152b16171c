"""The ledger's connection to SQLite or PostgreSQL: transactions, locks, migrations and shared queries."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from filelock import FileLock

from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.storage.ledger.schema import REVISION, VERSION_TABLE

SQLITE_URL_PREFIX = "sqlite:///"
SQLITE_LOCK_TIMEOUT_SECONDS = 30
POSTGRESQL_CONNECT_TIMEOUT_SECONDS = 5

RowT = TypeVar("RowT")


class LedgerUnavailableError(ServiceUnavailableError):
    """The ledger's database is unreachable, or rejected a statement."""

    code = "ledger_unavailable"


class Database:
    """The database at `url`. Instances with the same URL share one connection pool."""

    def __init__(self, url: str) -> None:
        self._url = url

    @contextmanager
    def begin_transaction(self) -> Iterator[sa.Connection]:
        with self._translate_driver_errors(), _get_migrated_engine(self._url).begin() as connection:
            yield connection

    @contextmanager
    def acquire_lock(self, key: str) -> Iterator[None]:
        engine = _get_engine(self._url)
        lock_id = zlib.crc32(key.encode())
        lock_file = f"{engine.url.database}.{lock_id:x}.lock"
        with self._translate_driver_errors(), acquire_exclusive_lock(engine, lock_id, lock_file):
            yield

    def select_rows(
        self,
        row_type: Callable[..., RowT],
        table: sa.Table,
        *conditions: sa.ColumnElement[bool],
        order_by: sa.Column | None = None,
        last_count: int | None = None,
    ) -> list[RowT]:
        """Read rows as instances of the dataclass `row_type`, whose fields name the columns.

        Rows ascend by `order_by` (default: the primary key). `last_count` keeps only that many from the end.
        """
        order_column = table.primary_key.columns[0] if order_by is None else order_by
        query = _build_descending_query(row_type, table, order_column, last_count).where(*conditions)
        with self.begin_transaction() as connection:
            descending_rows = [row_type(*row) for row in connection.execute(query)]
        return descending_rows[::-1]

    def insert_missing_rows(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        """Insert `rows` in one transaction, skipping those that conflict with a stored row."""
        if not rows:
            return
        with self.begin_transaction() as connection:
            connection.execute(build_dialect_insert(connection, table).on_conflict_do_nothing(), rows)

    @contextmanager
    def _translate_driver_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            # The query string can hold a password too.
            redacted_url = _get_engine(self._url).url.set(query={}).render_as_string(hide_password=True)
            cause = str(error.orig).splitlines()[0]
            raise LedgerUnavailableError(f"The ledger at {redacted_url} failed: {cause}") from None


@contextmanager
def acquire_exclusive_lock(engine: sa.Engine, lock_id: int, lock_file: str) -> Iterator[None]:
    """Hold an inter-process lock for the duration of a `with` block.

    Parameters
    ----------
    engine
        The database that the competing processes share.
    lock_id
        The advisory lock's key on PostgreSQL, where the lock also excludes other machines.
    lock_file
        The file to lock with any other database.
    """
    if engine.dialect.name == "postgresql":
        with engine.begin() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_id)))
            yield
    else:
        with FileLock(lock_file):
            yield


def build_latest_row_filter(
    table: sa.Table, group_by: sa.Column, *conditions: sa.ColumnElement[bool]
) -> sa.ColumnElement[bool]:
    """Match the latest row of each `group_by` value, among the rows that satisfy `conditions`."""
    return table.c.id.in_(sa.select(sa.func.max(table.c.id)).where(*conditions).group_by(group_by))


def build_dialect_insert(connection: sa.Connection, table: sa.Table) -> Any:
    """Build the dialect's own INSERT statement, which supports ON CONFLICT clauses."""
    return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)


@cache
def _build_descending_query(row_type: Any, table: sa.Table, order_column: sa.Column, limit: int | None) -> sa.Select:
    columns = [table.c[field.name] for field in fields(row_type)]
    return sa.select(*columns).order_by(order_column.desc()).limit(limit)


@cache
def _get_engine(url: str) -> sa.Engine:
    if url.startswith(SQLITE_URL_PREFIX):
        database_file = Path(url.removeprefix(SQLITE_URL_PREFIX))
        database_file.parent.mkdir(parents=True, exist_ok=True)
        sqlite_url = sa.URL.create("sqlite", database=str(database_file))
        return sa.create_engine(sqlite_url, connect_args={"timeout": SQLITE_LOCK_TIMEOUT_SECONDS})

    # The message omits the URL, which can hold a password.
    invalid_url_error = InputError(
        "TIDECAST_LEDGER must look like postgresql://user:password@host/database or sqlite:///file.",
        code="invalid_ledger_url",
    )
    if not url.startswith("postgres"):
        raise invalid_url_error
    try:
        return sa.create_engine(
            sa.make_url(url).set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args={"connect_timeout": POSTGRESQL_CONNECT_TIMEOUT_SECONDS},
        )
    except (sa.exc.ArgumentError, ValueError):
        raise invalid_url_error from None


@cache
def _get_migrated_engine(url: str) -> sa.Engine:
    engine = _get_engine(url)
    stored_revision = _read_revision(engine)
    if stored_revision > REVISION:
        raise InputError(
            f"The ledger has schema revision {stored_revision}, and this release supports up to {REVISION}. "
            "Upgrade Tidecast.",
            code="ledger_too_new",
        )
    if stored_revision < REVISION:
        with Database(url).acquire_lock("/migration"):
            _migrate_schema(engine)
    return engine


def _read_revision(engine: sa.Engine) -> str:
    """Return the stored schema revision, or "" for an empty database."""
    with engine.connect() as connection:
        if not sa.inspect(connection).has_table(VERSION_TABLE):
            return ""
        return connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))


def _migrate_schema(engine: sa.Engine) -> None:
    """Upgrade to `REVISION` in one transaction, so that an interrupted migration changes nothing."""
    from alembic import command
    from alembic.config import Config

    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            # Without an explicit BEGIN, the driver commits each DDL statement separately.
            connection.exec_driver_sql("BEGIN")
        config = Config(attributes={"connection": connection})
        # Alembic's configuration treats % as interpolation.
        script_location = str(Path(__file__).with_name("migrations")).replace("%", "%%")
        config.set_main_option("script_location", script_location)
        command.upgrade(config, REVISION)
