"""Each version's adaptive state over time. Only the monitor writes it."""

from dataclasses import dataclass
from typing import Any

from tidecast.storage.ledger.database import Database
from tidecast.storage.ledger.schema import MAX_TIMESTAMP_NS, states


@dataclass(frozen=True)
class StoredAdaptiveState:
    id: int
    as_of: int  # The state has learned from the outcomes known by this time.
    horizons: list[dict[str, Any]]  # The fields of one adaptive state per horizon.


class AdaptiveStateRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, name: str, version_number: int, as_of: int, horizons: list[dict[str, Any]]) -> None:
        """Append a state, unless the version already has one at `as_of`."""
        row = {"name": name, "version": version_number, "as_of": as_of, "horizons": horizons}
        self._database.insert_missing_rows(states, [row])

    def find_latest(
        self, name: str, version_number: int, known_by: int = MAX_TIMESTAMP_NS
    ) -> StoredAdaptiveState | None:
        """Return the version's latest state with `as_of <= known_by`, if it has one."""
        matches = self._database.select_rows(
            StoredAdaptiveState,
            states,
            states.c.name == name,
            states.c.version == version_number,
            states.c.as_of <= known_by,
            order_by=states.c.as_of,
            last_count=1,
        )
        return matches[0] if matches else None

    def get(self, state_id: int | None) -> StoredAdaptiveState | None:
        """Return the state that a forecast's `state_id` refers to, or None for the bundle's initial state."""
        if not state_id:
            return None
        return self._database.select_rows(StoredAdaptiveState, states, states.c.id == state_id)[0]
