"""The record of each write to a series, and the reconstruction of an earlier revision. This module does no I/O.

The records form an undo log. The manifest holds those of the current block of revisions, so a record is committed with
its write. The first write of the next block moves them to a file, which keeps the manifest's size bounded.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from tidecast.storage.frames import SeriesKind, get_times_ns

REVISIONS_PER_BLOCK = 32
WriteAction = Literal["append", "replace", "restore"]

_REVISION_COLUMN = "superseded by"  # No canonical column name contains a space.
_CURRENT_REVISION = np.iinfo(np.int64).max


class SeriesMetadata(BaseModel):
    """The properties of a series that a restore reverts with its rows. The field names are part of the lake format."""

    model_config = ConfigDict(frozen=True)

    kind: SeriesKind
    interval: str | None  # None unless `kind` is "bars"
    columns: dict[str, str] = {}  # each column's type: "number" or "text"
    calendar: dict[str, Any] | None = None  # from `Calendar.to_dict`
    market: str | None = None  # the exchange or Yahoo source of the rows, such as `binance:ETH/USDT`
    symbol: str | None = None  # the symbol that a file stated
    label: str | None = None  # "close" if an ingestion converted its source's timestamps from close times

    @property
    def key_columns(self) -> list[str]:
        """The columns that identify a row."""
        return ["timestamp", "text"] if self.kind == "texts" else ["timestamp"]

    def get_metadata(self) -> dict[str, Any]:
        """Return the fields of this class, without those of a subclass."""
        return {name: getattr(self, name) for name in SeriesMetadata.model_fields}


class WriteRecord(BaseModel):
    """One revision of a series, and what is needed to undo it. The field names are part of the lake format.

    A revision that was written without a record has only `revision` and what its `superseded_file` shows.
    """

    model_config = ConfigDict(frozen=True)

    revision: int
    time_ns: int | None = None
    action: WriteAction = "append"
    source: str | None = None
    added: int | None = None
    revised: int = 0
    removed: int = 0
    unchanged: int | None = None
    # The added rows are all those from the first to the last timestamp of `added_range`. If they lie between other
    # rows, `added_file` lists their keys instead.
    added_range: tuple[int, int] | None = None
    added_file: str | None = None
    superseded_file: str | None = None  # the revised and removed rows, as they were before
    previous_metadata: SeriesMetadata | None = None  # None if the write did not change it

    @property
    def is_complete(self) -> bool:
        """Whether the write recorded its time, its source and the rows that it added."""
        return self.time_ns is not None


def get_block_file(revision: int) -> str:
    """Return the file, relative to the series' directory, for the records of the block that contains `revision`."""
    first_revision = revision - (revision - 1) % REVISIONS_PER_BLOCK
    return f"history/{first_revision:08}.json"


def undo_metadata(current: SeriesMetadata, records: Sequence[WriteRecord]) -> SeriesMetadata:
    """Return the metadata as it was before `records`, which are the newest writes in ascending order."""
    return next((record.previous_metadata for record in records if record.previous_metadata), current)


def undo_rows(
    current_rows: pd.DataFrame,
    records: Sequence[WriteRecord],
    metadata: SeriesMetadata,
    load_file: Callable[[str], pd.DataFrame],
) -> pd.DataFrame:
    """Return the rows as they were before `records`, which are the newest writes in ascending order.

    Each row takes its oldest superseded version, and is omitted if one of the writes before that added it.

    Parameters
    ----------
    current_rows : DataFrame
        The whole series.
    records : sequence of WriteRecord
    metadata : SeriesMetadata
        The result of `undo_metadata`.
    load_file : callable
        Reads a file that a record names.
    """
    key_columns = metadata.key_columns
    versions = [
        load_file(record.superseded_file).assign(**{_REVISION_COLUMN: record.revision})
        for record in records
        if record.superseded_file
    ]
    versions.append(current_rows.assign(**{_REVISION_COLUMN: _CURRENT_REVISION}))
    rows = pd.concat([version.dropna(axis=1, how="all") for version in versions], ignore_index=True)
    rows = rows.drop_duplicates(key_columns).sort_values("timestamp", kind="stable")

    times_ns = np.ascontiguousarray(get_times_ns(rows))
    superseding_revisions = rows[_REVISION_COLUMN].to_numpy()
    keys = pd.MultiIndex.from_frame(rows[key_columns])
    is_added = np.zeros(len(rows), bool)
    for record in records:
        if record.added_range:
            first_ns, last_ns = record.added_range
            indices = slice(*times_ns.searchsorted([first_ns, last_ns + 1]))
            is_added[indices] |= superseding_revisions[indices] > record.revision
        elif record.added_file:
            added_keys = pd.MultiIndex.from_frame(load_file(record.added_file).reindex(columns=key_columns))
            is_added |= keys.isin(added_keys) & (superseding_revisions > record.revision)

    rows = rows[~is_added].reindex(columns=["timestamp", *metadata.columns])
    number_columns = [name for name, column_type in metadata.columns.items() if column_type == "number"]
    return rows.astype(dict.fromkeys(number_columns, np.float64)).reset_index(drop=True)
