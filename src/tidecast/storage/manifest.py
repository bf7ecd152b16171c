"""The manifest of a series in the lake, and how a write changes it. This module does no I/O."""

import uuid
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from tidecast.core.errors import InputError
from tidecast.storage.frames import SeriesKind, get_times_ns, infer_kind
from tidecast.storage.lake_history import SeriesMetadata, WriteRecord

# Size-tiered compaction: an append rewrites only the last part, the tail. A full tail is merged with the preceding
# parts of a similar size, which keeps the part count small and makes large rewrites rare.
MAX_TAIL_ROWS = 512
MAX_PART_ROWS = 131_072

TimeSpan = tuple[int, int]  # [start, end) in nanoseconds since the Unix epoch
ALL_TIME: TimeSpan = (-(2**63) + 1, 2**63 - 1)  # -(2**63) is NaT
_EMPTY_FRAME = pd.DataFrame()


class Part(NamedTuple):
    """An immutable Parquet file that holds consecutive rows of a series."""

    file: str  # relative to the series' directory
    first: int  # timestamp of the first row, in nanoseconds
    last: int  # timestamp of the last row, in nanoseconds
    rows: int


PartLoader = Callable[[Part], pd.DataFrame]


class SeriesManifest(SeriesMetadata):
    """The content of a series' `manifest.json`. The field names are part of the lake format."""

    revision: int = 0  # incremented by every write that changes rows
    revised: int = 0  # how many times a stored row was overwritten with different values, or removed
    fetched: dict[str, list[TimeSpan]] = Field({})  # the open times already requested from each exchange source
    parts: list[Part] = Field([])  # in ascending time order
    recent_writes: list[WriteRecord] = Field([])  # the records of the current block of revisions

    @property
    def row_count(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def markets(self) -> list[str]:
        """The exchange and Yahoo sources that the rows are known to come from."""
        return list(dict.fromkeys([*self.fetched, *filter(None, [self.market])]))


class Origin(NamedTuple):
    """Where the rows of a write come from."""

    source: str | None = None  # shown in the history
    market: str | None = None  # as in `SeriesMetadata`
    symbol: str | None = None


class AppendResult(NamedTuple):
    """How many rows of a write were new, overwrote a stored row, or equalled one, and how many it removed."""

    added: int = 0
    revised: int = 0
    unchanged: int = 0
    removed: int = 0

    def combine_with(self, other: "AppendResult") -> "AppendResult":
        """Return the element-wise sum of two results."""
        return AppendResult(*(left + right for left, right in zip(self, other, strict=True)))


class WritePlan(NamedTuple):
    """The outcome of a write that is not yet committed."""

    manifest: SeriesManifest
    result: AppendResult
    new_files: dict[str, pd.DataFrame]  # by path relative to the series' directory
    record: WriteRecord | None = None  # None if no row changes


def validate_series_kind(name: str, manifest: SeriesManifest, kind: SeriesKind, interval: str | None) -> None:
    """Raise `InputError` unless the series `name` holds rows of this `kind` and `interval`."""
    if (manifest.kind, manifest.interval) != (kind, interval):
        raise InputError(
            f"lake:{name} holds {_describe_kind(manifest.kind, manifest.interval)}, but the new rows are "
            f"{_describe_kind(kind, interval)}. Pass --interval or another --name.",
            code="series_kind_mismatch",
        )


def _describe_kind(kind: SeriesKind, interval: str | None) -> str:
    return f"{interval} {kind}" if interval else kind


def extend_schema(name: str, manifest: SeriesManifest, frame: pd.DataFrame, interval: str | None) -> SeriesManifest:
    """Return `manifest` with the new non-empty columns of `frame`. Raise `InputError` if the two are incompatible."""
    validate_series_kind(name, manifest, infer_kind(frame), interval)
    column_types = dict(manifest.columns)
    for column, values in frame.items():
        column_type = "number" if values.dtype.kind == "f" else "text"
        if column == "timestamp" or column_types.get(column) == column_type or not values.notna().any():
            continue
        if column in column_types:
            raise InputError(
                f"Column {column} has type {column_type} in the new rows, but {column_types[column]} in lake:{name}. "
                "Correct or rename it.",
                code="column_type_mismatch",
            )
        column_types[column] = column_type
    return manifest.model_copy(update={"columns": column_types})


def record_fetched_span(manifest: SeriesManifest, source: str, span: TimeSpan) -> SeriesManifest:
    """Return `manifest` with `span` added to the times already requested from the exchange `source`."""
    spans = _merge_spans([*manifest.fetched.get(source, []), span])
    return manifest.model_copy(update={"fetched": manifest.fetched | {source: spans}})


def truncate_fetched_spans(manifest: SeriesManifest, end_ns: int) -> SeriesManifest:
    """Return `manifest` without the fetched times from `end_ns` on, so that they are requested again."""
    fetched = {
        source: [(start, min(end, end_ns)) for start, end in spans if start < end_ns]
        for source, spans in manifest.fetched.items()
    }
    return manifest.model_copy(update={"fetched": {source: spans for source, spans in fetched.items() if spans}})


def _merge_spans(spans: list[TimeSpan]) -> list[TimeSpan]:
    """Return the union of `spans` as disjoint spans in ascending order."""
    merged: list[TimeSpan] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            previous_start, previous_end = merged.pop()
            merged.append((previous_start, max(end, previous_end)))
        else:
            merged.append((start, end))
    return merged


def plan_append(manifest: SeriesManifest, frame: pd.DataFrame, load_part: PartLoader) -> WritePlan:
    """Compute the manifest and the files that result from upserting the canonical `frame` into a series."""
    if not len(frame):
        return WritePlan(manifest, AppendResult(), {})
    parts = manifest.parts
    key_columns = manifest.key_columns
    if not _is_strictly_ascending(frame):
        frame = frame.drop_duplicates(key_columns)
    frame = _drop_empty_columns(frame)

    overlapping_parts = parts[_find_overlapping_parts(parts, *_get_time_range_ns(frame))]
    changed_rows = frame
    added_rows = frame
    superseded_rows = _EMPTY_FRAME
    if overlapping_parts:
        stored_rows = pd.concat(map(load_part, overlapping_parts)).set_index(key_columns)
        incoming_rows = frame.set_index(key_columns)
        is_stored = incoming_rows.index.isin(stored_rows.index)
        changed_rows, superseded_rows = _compare_rows(stored_rows, incoming_rows, is_stored)
        added_rows = frame[~is_stored]
    result = AppendResult(added=len(added_rows), revised=len(superseded_rows), unchanged=len(frame) - len(changed_rows))
    if not len(changed_rows):
        return WritePlan(manifest, result, {})

    rewritten = _select_parts_to_rewrite(parts, changed_rows, result.added)
    rows = pd.concat([*map(load_part, parts[rewritten]), changed_rows], ignore_index=True)
    if not _is_strictly_ascending(rows):
        rows = rows.drop_duplicates(key_columns, keep="last").sort_values("timestamp", kind="stable")
    if overlapping_parts:
        rows = _drop_empty_columns(rows)
    return _plan_revision(manifest, result, rewritten, rows, added_rows, superseded_rows)


def plan_overwrite(
    manifest: SeriesManifest, frame: pd.DataFrame, span: TimeSpan, load_part: PartLoader, is_same_kind: bool
) -> WritePlan:
    """Compute the manifest and the files with which the rows of a series within `span` are exactly those of `frame`.

    `is_same_kind` is False if the stored rows have another kind or interval, so that none of them matches a new row.
    """
    key_columns = manifest.key_columns
    frame = _drop_empty_columns(frame.drop_duplicates(key_columns))
    start_ns, end_ns = span
    rewritten = _find_overlapping_parts(manifest.parts, start_ns, end_ns - 1)
    loaded_parts = [load_part(part) for part in manifest.parts[rewritten]]
    loaded_rows = pd.concat(loaded_parts, ignore_index=True) if loaded_parts else frame.iloc[:0]
    start_index, stop_index = np.searchsorted(get_times_ns(loaded_rows), span)
    stored_rows = loaded_rows.iloc[start_index:stop_index]

    added_rows = frame
    superseded_rows = stored_rows
    if is_same_kind:
        stored = stored_rows.set_index(key_columns)
        incoming = frame.set_index(key_columns)
        added_rows = frame[~incoming.index.isin(stored.index)]
        superseded_rows = stored_rows[~_find_identical_rows(stored, incoming)]
    unchanged_count = len(stored_rows) - len(superseded_rows)
    revised_count = len(frame) - len(added_rows) - unchanged_count
    result = AppendResult(len(added_rows), revised_count, unchanged_count, len(superseded_rows) - revised_count)
    changed_times_ns = np.concatenate([get_times_ns(added_rows), get_times_ns(superseded_rows)])
    if not len(changed_times_ns):
        return WritePlan(manifest, result, {})

    chunks = [loaded_rows.iloc[:start_index], frame, loaded_rows.iloc[stop_index:]]
    rows = pd.concat([_drop_empty_columns(chunk) for chunk in chunks if len(chunk)], ignore_index=True)
    manifest = truncate_fetched_spans(manifest, int(changed_times_ns.min()))
    return _plan_revision(manifest, result, rewritten, rows, added_rows, superseded_rows)


def _plan_revision(
    manifest: SeriesManifest,
    result: AppendResult,
    rewritten: slice,
    rows: pd.DataFrame,
    added_rows: pd.DataFrame,
    superseded_rows: pd.DataFrame,
) -> WritePlan:
    """Plan the revision in which `rows` replace the parts `rewritten`, with the files that can undo it."""
    revision = manifest.revision + 1
    new_parts, new_files = _split_into_parts(rows)
    undo_filename = f"{revision:08}-{_generate_file_id()}.parquet"
    superseded_file = None
    if len(superseded_rows):
        superseded_file = f"superseded/{undo_filename}"
        new_files[superseded_file] = superseded_rows
    added_range = None
    added_file = None
    if len(added_rows):
        first_ns, last_ns = _get_time_range_ns(added_rows)
        start_index, stop_index = np.searchsorted(get_times_ns(rows), [first_ns, last_ns + 1])
        if stop_index - start_index == len(added_rows):
            added_range = (first_ns, last_ns)
        else:
            added_file = f"added/{undo_filename}"
            new_files[added_file] = added_rows[manifest.key_columns]

    record = WriteRecord(
        revision=revision,
        added_range=added_range,
        added_file=added_file,
        superseded_file=superseded_file,
        **result._asdict(),
    )
    updates = {
        "revision": revision,
        "revised": manifest.revised + len(superseded_rows),
        "parts": [*manifest.parts[: rewritten.start], *new_parts, *manifest.parts[rewritten.stop :]],
    }
    return WritePlan(manifest.model_copy(update=updates), result, new_files, record)


def _find_identical_rows(stored: pd.DataFrame, incoming: pd.DataFrame) -> np.ndarray:
    """Return whether `incoming` has each row of `stored` with the same values, and the same missing values."""
    is_incoming = stored.index.isin(incoming.index)
    columns = stored.columns.union(incoming.columns)
    stored = stored.reindex(columns=columns)
    incoming = incoming.reindex(index=stored.index, columns=columns)
    is_equal = (stored == incoming) | (stored.isna() & incoming.isna())
    return is_incoming & is_equal.all(axis=1).to_numpy()


def _is_strictly_ascending(frame: pd.DataFrame) -> bool:
    times_ns = get_times_ns(frame)
    return bool((times_ns[1:] > times_ns[:-1]).all())


def _drop_empty_columns(frame: pd.DataFrame) -> pd.DataFrame:
    has_values = frame.notna().to_numpy().any(axis=0)
    return frame if has_values.all() else frame.loc[:, has_values]


def _get_time_range_ns(frame: pd.DataFrame) -> tuple[int, int]:
    times_ns = get_times_ns(frame)
    return int(times_ns[0]), int(times_ns[-1])


def _find_overlapping_parts(parts: list[Part], first_ns: int, last_ns: int) -> slice:
    """Return the slice of `parts` that overlaps an inclusive time range. An empty slice marks the insertion point."""
    start_index = sum(part.last < first_ns for part in parts)
    stop_index = sum(part.first <= last_ns for part in parts)
    return slice(start_index, stop_index)


def _compare_rows(
    stored: pd.DataFrame, incoming: pd.DataFrame, is_stored: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows to write and the stored rows that they supersede. A missing value keeps the stored one."""
    stored = stored.reindex(incoming.index)
    differing_cells = incoming.notna() & (incoming != stored.reindex(columns=incoming.columns))
    is_different = differing_cells.any(axis=1).to_numpy()
    merged_columns = {
        column: values.where(values.notna(), stored[column]) if column in stored else values
        for column, values in incoming.items()
    }
    changed_rows = stored.assign(**merged_columns)[is_different | ~is_stored]
    superseded_rows = stored[is_different & is_stored]
    return changed_rows.reset_index(), superseded_rows.reset_index()


def _select_parts_to_rewrite(parts: list[Part], changed_rows: pd.DataFrame, added_row_count: int) -> slice:
    """Return the slice of `parts` that overlaps `changed_rows`, extended by the parts that are due for compaction."""
    overlap = _find_overlapping_parts(parts, *_get_time_range_ns(changed_rows))
    start_index = overlap.start
    if start_index == overlap.stop and start_index > 0 and parts[start_index - 1].rows < MAX_TAIL_ROWS:
        start_index -= 1
    row_count = added_row_count + sum(part.rows for part in parts[start_index : overlap.stop])
    while start_index > 0 and row_count >= MAX_TAIL_ROWS:
        preceding_row_count = parts[start_index - 1].rows
        if preceding_row_count > min(2 * row_count, MAX_PART_ROWS - row_count):
            break
        start_index -= 1
        row_count += preceding_row_count
    return slice(start_index, overlap.stop)


def _split_into_parts(rows: pd.DataFrame) -> tuple[list[Part], dict[str, pd.DataFrame]]:
    """Return parts of at most `MAX_PART_ROWS` rows, and the content of their files."""
    parts = []
    files = {}
    for start_index in range(0, len(rows), MAX_PART_ROWS):
        chunk = rows.iloc[start_index : start_index + MAX_PART_ROWS]
        first_ns, last_ns = _get_time_range_ns(chunk)
        file = f"parts/{pd.Timestamp(first_ns):%Y%m%dT%H%M%S}-{_generate_file_id()}.parquet"
        files[file] = chunk
        parts.append(Part(file, first_ns, last_ns, len(chunk)))
    return parts, files


def _generate_file_id() -> str:
    return uuid.uuid4().hex[:12]
