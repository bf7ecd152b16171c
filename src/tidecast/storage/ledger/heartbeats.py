"""When each service last ran, and its unresolved errors."""

import time
from dataclasses import dataclass

from tidecast.storage.ledger.database import Database, build_dialect_insert
from tidecast.storage.ledger.schema import heartbeats

SINGLE_RUN_SUFFIX = "/once"  # A single run has its own row, so that it does not hide a running service.


@dataclass(frozen=True)
class Heartbeat:
    service: str
    at: int
    problems: dict[str, str]  # Error messages, by the task that failed.


class HeartbeatRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, service: str, problems: dict[str, str], is_single_run: bool = False) -> None:
        """Replace the service's heartbeat with one at the current wall-clock time.

        `is_single_run` marks that of a command which runs one cycle and exits.
        """
        key = service + SINGLE_RUN_SUFFIX if is_single_run else service
        values = {"at": time.time_ns(), "problems": problems}
        with self._database.begin_transaction() as connection:
            insert = build_dialect_insert(connection, heartbeats)
            upsert = insert.on_conflict_do_update(index_elements=[heartbeats.c.service], set_=values)
            connection.execute(upsert, {"service": key, **values})

    def get_latest_by_service(self) -> dict[str, Heartbeat]:
        return {heartbeat.service: heartbeat for heartbeat in self._database.select_rows(Heartbeat, heartbeats)}
