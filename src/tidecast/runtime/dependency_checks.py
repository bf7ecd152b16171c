"""Checking that external services answer, and waiting until they do."""

import base64
import time
from collections.abc import Callable
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote
from urllib.request import Request, urlopen

from tidecast.core.errors import InputError, ServiceUnavailableError, TidecastError
from tidecast.core.settings import Settings

POSTGRES_TIMEOUT_SECONDS = 3
VALKEY_TIMEOUT_SECONDS = 5
HTTP_TIMEOUT_SECONDS = 10
RETRY_DELAY_SECONDS = 1
MAX_QUOTED_RESPONSE_CHARACTERS = 300


def wait_for_dependency(check: Callable[[], object], timeout_seconds: float, report: Callable[[str], None]) -> None:
    """Retry `check` until it raises no `TidecastError`.

    Parameters
    ----------
    check
        Probes one service.
    timeout_seconds
        After this time, the error of `check` is raised.
    report
        Receives a message whenever the reason for waiting changes.
    """
    deadline = time.monotonic() + timeout_seconds
    reported_message = ""
    while True:
        try:
            check()
            return
        except TidecastError as error:
            if time.monotonic() > deadline:
                raise
            if str(error) != reported_message:
                reported_message = str(error)
                report(f"Waiting. {reported_message}")
        time.sleep(RETRY_DELAY_SECONDS)


def ensure_databases(settings: Settings) -> None:
    """Connect to each configured PostgreSQL database, and create a missing one if the user has the privilege."""
    urls_by_variable = {
        "TIDECAST_LEDGER": settings.ledger,
        "TIDECAST_STUDIES": settings.studies,
        "MLFLOW_BACKEND_STORE_URI": settings.mlflow_backend_store_uri,
    }
    for variable, url in urls_by_variable.items():
        if url and url.startswith("postgres"):
            _ensure_database(variable, url)


def check_mlflow(settings: Settings) -> None:
    """Raise `ServiceUnavailableError` unless the MLflow server's health endpoint answers."""
    if not settings.mlflow_tracking_uri:
        raise InputError("Set MLFLOW_TRACKING_URI to the URL of the MLflow server.", code="missing_setting")
    fetch_url(f"{settings.mlflow_tracking_uri}/health")


def check_valkey(settings: Settings) -> None:
    """Raise `ServiceUnavailableError` unless the Valkey or Redis server of the online store answers a ping."""
    import redis

    try:
        redis.Redis.from_url(settings.online or "", socket_timeout=VALKEY_TIMEOUT_SECONDS).ping()
    except redis.RedisError as error:
        raise ServiceUnavailableError(f"TIDECAST_ONLINE: {error}", code="online_store_unavailable") from None
    except ValueError as error:
        raise InputError(f"TIDECAST_ONLINE: {error}", code="invalid_online_store_url") from None


def fetch_url(url: str, token: str | None = None) -> bytes:
    """Return the body of a GET request, which carries `token` as a bearer token if one is given.

    A user name and password in `url` are sent as basic authentication, and never appear in an error.

    Raises
    ------
    ServiceUnavailableError
        With code `http_request_failed`, if the connection fails or the status is an error.
    """
    scheme, separator, remainder = url.partition("://")
    # The last @ ends the credentials even if the password has an unescaped / or #, at which a URL parser would stop.
    credentials, _, location = (remainder or scheme).rpartition("@")
    url = f"{scheme}://{location}" if separator else location
    headers = {}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    elif credentials:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote(credentials).encode()).decode()}"
    try:
        with urlopen(Request(url, headers=headers), timeout=HTTP_TIMEOUT_SECONDS) as response:
            return response.read()
    except (OSError, ValueError, HTTPException) as error:
        message = f"{url}: {error}"
        if isinstance(error, HTTPError):
            message += f" {error.read().decode()[:MAX_QUOTED_RESPONSE_CHARACTERS]}"
        raise ServiceUnavailableError(message, code="http_request_failed") from None


def _ensure_database(variable: str, sqlalchemy_url: str) -> None:
    import psycopg

    url = "postgresql://" + sqlalchemy_url.partition("://")[2]
    try:
        database_name = str(psycopg.conninfo.conninfo_to_dict(url).get("dbname"))
    except psycopg.Error:  # The driver's message would contain the password.
        raise InputError(
            f"{variable} must look like postgresql+psycopg://user:password@host/name.", code="invalid_database_url"
        ) from None
    try:
        _connect_or_create_database(url, database_name)
    except psycopg.Error as error:
        first_line = str(error).splitlines()[0]
        raise ServiceUnavailableError(f"{variable}: {first_line}", code="database_unavailable") from None


def _connect_or_create_database(url: str, database_name: str) -> None:
    import psycopg
    from psycopg import sql

    try:
        psycopg.connect(url, connect_timeout=POSTGRES_TIMEOUT_SECONDS).close()
    except psycopg.OperationalError as error:
        # libpq gives no SQLSTATE for a failed connection. The server quotes the name of a database that is missing.
        if f'"{database_name}"' not in str(error):
            raise
        with psycopg.connect(
            url, dbname="postgres", autocommit=True, connect_timeout=POSTGRES_TIMEOUT_SECONDS
        ) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(database_name)))
