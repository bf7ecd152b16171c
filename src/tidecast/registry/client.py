"""The connection to MLflow: the server in `MLFLOW_TRACKING_URI`, or else an SQLite database in the home directory."""

import logging
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from tidecast.core.atomic import replace_atomically
from tidecast.core.errors import ServiceUnavailableError
from tidecast.registry.artifact_locations import relocate_artifacts
from tidecast.registry.feast_plugin import load_header_providers

if TYPE_CHECKING:
    from tidecast.core.settings import Settings

EXPERIMENT_NAME = "tidecast"
MAX_ERROR_LENGTH = 300  # MLflow's messages can include a whole HTML response.


class RegistryUnavailableError(ServiceUnavailableError):
    """MLflow is unreachable, or rejected a request."""

    code = "registry_unavailable"


def get_tracking_uri(settings: "Settings") -> str:
    return settings.mlflow_tracking_uri or f"sqlite:///{_get_embedded_database_path(settings)}"


def is_initialized(settings: "Settings") -> bool:
    """Return whether an external MLflow is configured, or the embedded database exists."""
    return bool(settings.mlflow_tracking_uri) or _get_embedded_database_path(settings).exists()


@contextmanager
def open_client(settings: "Settings") -> Iterator[Any]:
    """Yield an `MlflowClient`, and convert its errors to a `RegistryUnavailableError` without credentials."""
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    # Both libraries would log each failure, with a traceback, before it is raised.
    logging.getLogger("mlflow").setLevel(logging.CRITICAL)
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    tracking_uri = get_tracking_uri(settings)
    try:
        if not is_initialized(settings):
            _create_embedded_database(settings)
        database_path = _get_embedded_database_path(settings)
        if tracking_uri == f"sqlite:///{database_path}" and database_path.exists():
            relocate_artifacts(database_path, EXPERIMENT_NAME, _get_local_artifact_uri(settings))
        yield _get_client(tracking_uri, settings.mlflow_registry_uri or tracking_uri)
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        cause = str(error).splitlines()[0][:MAX_ERROR_LENGTH]
        message = f"MLflow at {tracking_uri} failed: {cause}. Check MLFLOW_TRACKING_URI."
        raise RegistryUnavailableError(_redact_url_credentials(message)) from None


def ensure_experiment(settings: "Settings") -> str:
    """Return the ID of the experiment that holds Tidecast's runs, which is created if it does not exist."""
    has_artifact_server = get_tracking_uri(settings).startswith(("http", "databricks"))
    artifact_location = None if has_artifact_server else _get_local_artifact_uri(settings)
    with open_client(settings) as client:
        from mlflow.exceptions import MlflowException

        if not client.get_experiment_by_name(EXPERIMENT_NAME):
            try:
                client.create_experiment(EXPERIMENT_NAME, artifact_location=artifact_location)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another process may have just created it.
                    raise
        return client.get_experiment_by_name(EXPERIMENT_NAME).experiment_id


def is_in_embedded_database(settings: "Settings", name: str, run_id: str) -> bool:
    """Return whether the embedded database lists a version, without the seconds that importing MLflow takes.

    An unreadable database counts as listing it, because an outage is no deletion.
    """
    # MLflow keeps the row of a deleted version, and overwrites its `run_id`.
    query = "SELECT 1 FROM model_versions WHERE name = ? AND run_id = ?"
    try:
        with closing(
            sqlite3.connect(f"{_get_embedded_database_path(settings).as_uri()}?mode=ro", uri=True)
        ) as database:
            return database.execute(query, [name, run_id]).fetchone() is not None
    except sqlite3.Error:
        return True


@cache
def _get_client(tracking_uri: str, registry_uri: str) -> Any:
    from mlflow import MlflowClient

    if tracking_uri.startswith("http"):
        load_header_providers()
    return MlflowClient(tracking_uri, registry_uri)


def _create_embedded_database(settings: "Settings") -> None:
    """Create the tables atomically: MLflow takes many steps, and cannot open a partly created database."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    database_path = _get_embedded_database_path(settings)
    with FileLock(f"{database_path}.lock"):
        if database_path.exists():
            return
        with replace_atomically(database_path) as temporary_path:
            store = SqlAlchemyStore(f"sqlite:///{temporary_path}", _get_local_artifact_uri(settings))
            store.engine.dispose()


def _get_embedded_database_path(settings: "Settings") -> Path:
    return settings.home / "mlflow.db"


def _get_local_artifact_uri(settings: "Settings") -> str:
    return (settings.home / "artifacts").as_uri()


def _redact_url_credentials(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)
