"""The database of Optuna studies, which several processes can share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import optuna
import sqlalchemy as sa
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from sqlalchemy.exc import SQLAlchemyError

from tidecast.core.errors import ServiceUnavailableError
from tidecast.core.settings import Settings
from tidecast.storage.ledger.database import acquire_exclusive_lock

HEARTBEAT_INTERVAL_SECONDS = 3
HEARTBEAT_TIMEOUT_SECONDS = 15  # A trial with no heartbeat for this long was killed, and is run again.
SQLITE_LOCK_TIMEOUT_SECONDS = 60
_SCHEMA_LOCK_ID = 0


@contextmanager
def open_study_storage(settings: Settings) -> Iterator[RDBStorage]:
    """Open the database that `TIDECAST_STUDIES` names, or else `studies.db` in the home directory.

    Raises
    ------
    ServiceUnavailableError
        With the code `study_storage_unavailable`, for a database error anywhere in the block.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sqlite_path = settings.home / "studies.db"
    url = settings.studies or f"sqlite:///{sqlite_path}"
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        try:
            # The first process to open the database creates its tables.
            lock_engine = sa.create_engine(url, poolclass=sa.NullPool)
            with acquire_exclusive_lock(lock_engine, _SCHEMA_LOCK_ID, f"{sqlite_path}.lock"):
                study_storage = _create_study_storage(url)
            yield study_storage
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            # Only the error's type is shown, since its text can contain the URL and its password.
            location = "the database that TIDECAST_STUDIES names" if settings.studies else sqlite_path
            raise ServiceUnavailableError(
                f"Cannot store the study in {location}: {type(error).__name__}.", code="study_storage_unavailable"
            ) from None


def _create_study_storage(url: str) -> RDBStorage:
    is_sqlite = url.startswith("sqlite")
    engine_options = (
        {"connect_args": {"timeout": SQLITE_LOCK_TIMEOUT_SECONDS}} if is_sqlite else {"pool_pre_ping": True}
    )
    return RDBStorage(
        url,
        engine_options,
        heartbeat_interval=HEARTBEAT_INTERVAL_SECONDS,
        grace_period=HEARTBEAT_TIMEOUT_SECONDS,
        heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(),
    )
