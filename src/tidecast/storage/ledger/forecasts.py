"""Live forecasts and their outcomes. A forecast is written once, and never updated."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Literal

import numpy as np
import pandas as pd
import sqlalchemy as sa

from tidecast.core.notes import Note
from tidecast.storage.ledger.database import Database, build_dialect_insert
from tidecast.storage.ledger.schema import MAX_TIMESTAMP_NS, forecasts, outcomes

# A new champion also forecasts the last bar that its predecessor forecast. That row's role is "replacement".
Role = Literal["champion", "shadow", "replacement"]
PAGE_ROW_COUNT = 50_000

_FORECASTS_WITH_OUTCOMES = forecasts.outerjoin(
    outcomes, sa.and_(*(forecasts.c[key] == outcomes.c[key] for key in ("name", "horizon", "as_of")))
)


class ForecastRepository:
    """In the queries, `since` and `until` are inclusive bounds on `as_of`, and `column_values` filter by equality."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, rows: list[dict[str, Any]]) -> None:
        """Insert forecast rows in one transaction. A row that is already stored keeps its values."""
        self._database.insert_missing_rows(forecasts, rows)

    def record_outcomes(self, name: str, horizon: int, as_of: np.ndarray, actual: np.ndarray) -> None:
        """Insert the outcomes of a model's forecasts at one horizon.

        Parameters
        ----------
        as_of : ndarray of shape (n_rows,)
            The forecasts' times, in UTC nanoseconds.
        actual : ndarray of shape (n_rows,)
            The close at each target time, or NaN if the horizon spans missing bars.
        """
        self._database.insert_missing_rows(outcomes, _build_outcome_rows(name, horizon, as_of, actual))

    def replace_outcomes(self, name: str, horizon: int, as_of: np.ndarray, actual: np.ndarray) -> None:
        """Like `record_outcomes`, but overwrite the stored outcomes, as after a backfill or a revision of the bars."""
        rows = _build_outcome_rows(name, horizon, as_of, actual)
        if not rows:
            return
        with self._database.begin_transaction() as connection:
            insert = build_dialect_insert(connection, outcomes)
            upsert = insert.on_conflict_do_update(
                index_elements=list(outcomes.primary_key), set_={"actual": insert.excluded.actual}
            )
            connection.execute(upsert, rows)

    def find_latest(
        self, name: str, since: int = 0, until: int = MAX_TIMESTAMP_NS, **column_values: Any
    ) -> sa.Row | None:
        """Return a matching row with the latest `as_of`, if any row matches."""
        filters = [*_build_filters(name, since, column_values), forecasts.c.as_of <= until]
        return self._find_first(filters, forecasts.c.as_of.desc())

    def find_earliest(self, name: str, since: int = 0, **column_values: Any) -> sa.Row | None:
        """Return a matching row with the earliest `as_of`, if any row matches."""
        return self._find_first(_build_filters(name, since, column_values), forecasts.c.as_of)

    def get_last_scored_time(self, name: str, horizon: int) -> int | None:
        """Return the latest `as_of` whose outcome is recorded, if there is one."""
        query = sa.select(sa.func.max(outcomes.c.as_of)).where(outcomes.c.name == name, outcomes.c.horizon == horizon)
        with self._database.begin_transaction() as connection:
            return connection.scalar(query)

    def read(
        self,
        name: str,
        since: int = 0,
        until: int = MAX_TIMESTAMP_NS,
        include_members: bool = False,
        include_notes: bool = False,
        **column_values: Any,
    ) -> pd.DataFrame:
        """Read a model's forecasts, joined with their outcomes.

        Returns
        -------
        DataFrame
            Sorted by `as_of`, `horizon` and `version`. It has the table's columns without `name`. `members` and
            `notes`, a list of `Note` per row, are included on request. `actual` is the close at the target time, or
            NaN if unknown.
        """
        is_included = {"name": False, "members": include_members, "notes": include_notes}
        columns = [column for column in forecasts.c if is_included.get(column.name, True)]
        query = (
            sa.select(*columns, outcomes.c.actual)
            .select_from(_FORECASTS_WITH_OUTCOMES)
            .where(*_build_filters(name, since, column_values), forecasts.c.as_of <= until)
            .order_by(forecasts.c.as_of, forecasts.c.horizon, forecasts.c.version)
        )
        with self._database.begin_transaction() as connection:
            result = connection.execute(query)
            frame = pd.DataFrame.from_records(list(map(tuple, result)), columns=list(result.keys()))

        # Set the dtypes explicitly, so that an empty frame or an all-NULL column has them too.
        dtypes: dict[str, Any] = {
            column.name: column.type.python_type for column in columns if column.name not in is_included
        }
        if include_notes:
            frame["notes"] = frame["notes"].map(parse_notes)
        return frame.astype(dtypes | {"actual": float, "state_id": "Int64"})

    def iter_pages(self, name: str, since: int = 0) -> Iterator[pd.DataFrame]:
        """Yield the rows of `read`, with `members` and `notes`, in frames of about `PAGE_ROW_COUNT` rows.

        The rows of one `as_of` are always in the same frame.
        """
        while first_row := self.find_earliest(name, since):
            page_end_query = (
                sa.select(forecasts.c.as_of)
                .where(*_build_filters(name, first_row.as_of, {}))
                .order_by(forecasts.c.as_of)
                .offset(PAGE_ROW_COUNT)
                .limit(1)
            )
            with self._database.begin_transaction() as connection:
                # The last page ends one short of the maximum, so that `until + 1` fits in a BIGINT.
                until = connection.scalar(page_end_query) or MAX_TIMESTAMP_NS - 1
            yield self.read(name, first_row.as_of, until, include_members=True, include_notes=True)
            since = until + 1

    def _find_first(self, filters: list[sa.ColumnElement[bool]], order_by: sa.ColumnElement) -> sa.Row | None:
        with self._database.begin_transaction() as connection:
            return connection.execute(sa.select(forecasts).where(*filters).order_by(order_by).limit(1)).first()


class RecentForecastReader:
    """Reads a model's champion forecasts in a window that moves forward.

    A row with a recorded outcome never changes, so it is cached and read only once.
    """

    def __init__(self, repository: ForecastRepository, name: str) -> None:
        self._repository = repository
        self._name = name
        self._scored_rows = pd.DataFrame({"as_of": []})

    def read_window(self, since: int, until: int, scored_until: int) -> pd.DataFrame:
        """Return the rows from `since` to `until`. All rows up to `scored_until` must have recorded outcomes."""
        cached_rows = self._scored_rows[self._scored_rows["as_of"].searchsorted(since) :]
        if cached_rows.empty:
            rows = self._repository.read(self._name, since, until, role="champion")
        else:
            first_uncached_time = int(cached_rows["as_of"].iloc[-1]) + 1
            new_rows = self._repository.read(self._name, first_uncached_time, until, role="champion")
            rows = pd.concat([cached_rows, new_rows], ignore_index=True)
        self._scored_rows = rows[: rows["as_of"].searchsorted(scored_until, side="right")]
        return rows


def serialize_notes(notes: list[Note]) -> list[dict[str, Any]] | None:
    """Return the value of the column `notes`, which is NULL for a row without notes."""
    return [asdict(note) for note in notes] or None


def parse_notes(stored_notes: list[dict[str, Any]] | None) -> list[Note]:
    """Convert a value of the column `notes`."""
    return [Note(**fields) for fields in stored_notes or ()]


def _build_outcome_rows(name: str, horizon: int, as_of: np.ndarray, actual: np.ndarray) -> list[dict[str, Any]]:
    closes = np.where(np.isnan(actual), None, actual).tolist()  # type: ignore[call-overload]
    return [
        {"name": name, "horizon": horizon, "as_of": timestamp, "actual": close}
        for timestamp, close in zip(as_of.tolist(), closes, strict=True)
    ]


def _build_filters(name: str, since: int, column_values: dict[str, Any]) -> list[sa.ColumnElement[bool]]:
    filters = [forecasts.c.name == name]
    if since:  # 0 means no lower bound: times before 1970 are negative.
        filters.append(forecasts.c.as_of >= since)
    filters.extend(forecasts.c[column_name] == value for column_name, value in column_values.items())
    return filters
