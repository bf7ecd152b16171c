"""The lake: time series stored as immutable Parquet parts, listed by one manifest per series.

Writes use optimistic concurrency control. A writer uploads its parts and then commits them with a compare-and-swap of
the manifest, so the write is atomic. A writer whose swap fails starts again from the new manifest.
"""

import json
import random
import re
import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from pydantic import TypeAdapter, ValidationError

from tidecast.core.errors import CorruptArtifactError, InputError, ServiceUnavailableError
from tidecast.storage.frames import get_times_ns, infer_kind
from tidecast.storage.lake_history import (
    SeriesMetadata,
    WriteAction,
    WriteRecord,
    get_block_file,
    undo_metadata,
    undo_rows,
)
from tidecast.storage.manifest import (
    ALL_TIME,
    AppendResult,
    Origin,
    Part,
    SeriesManifest,
    TimeSpan,
    WritePlan,
    extend_schema,
    plan_append,
    plan_overwrite,
    record_fetched_span,
)
from tidecast.storage.object_store import open_store

FORMAT_VERSION = 1
MAX_ATTEMPTS = 100
BACKOFF_STEP_SECONDS = 0.01
_FORMAT_KEY = "lake.json"
_MANIFEST_FILE = "manifest.json"
_MIN_TIME_NS, _MAX_TIME_NS = ALL_TIME
_UNKNOWN_ORIGIN = Origin()
_RECORD_LIST = TypeAdapter(list[WriteRecord])
_SUPERSEDED_FILE_PATTERN = re.compile(r"superseded/(\d+)-\w+\.parquet$")


class RestoreResult(NamedTuple):
    """The outcome of `Lake.restore`."""

    revision: int  # the series' revision afterwards
    counts: AppendResult
    unrecorded_revisions: list[int]  # undone only in part: the rows that they added remain


class _MissingPartError(Exception):
    """A part in the manifest does not exist, usually because a concurrent writer has just replaced it."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key


class Lake:
    """The series and other data files of one installation.

    An instance caches no data, so it can be kept for the life of a process and shared between threads. Series names
    are case-insensitive.

    Parameters
    ----------
    uri : str
        A directory path, or `s3://BUCKET[/PREFIX]`.

    Raises
    ------
    InputError
        If the lake was written in a newer format than `FORMAT_VERSION`.
    """

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.store = open_store(uri)
        format_marker = self.store.get(_FORMAT_KEY)
        self._has_format_marker = format_marker is not None
        if format_marker is not None:
            self._validate_format(format_marker)

    def list_series(self) -> list[str]:
        """Return the names of all series."""
        keys = self.store.list_sizes("series")
        return [key.split("/")[1] for key in keys if key.endswith(f"/{_MANIFEST_FILE}")]

    def find_manifest(self, name: str) -> SeriesManifest | None:
        """Return the manifest of the series `name`, or None if it does not exist.

        This is one small read, so callers can poll the manifest's `revision` to detect changes.
        """
        _, manifest = self._read_manifest(name)
        return manifest

    def get_manifest(self, name: str) -> SeriesManifest:
        """Return the manifest of the series `name`. Raise `InputError` if it does not exist."""
        manifest = self.find_manifest(name)
        if manifest is not None:
            return manifest
        names = self.list_series()
        contents = f"It has: {', '.join(names)}." if names else "It is empty."
        raise InputError(
            f"The lake at {self.uri} has no series {name!r}. {contents} Add one with `tidecast ingest`.",
            code="series_not_found",
        )

    def read(
        self, name: str, since_ns: int | None = None, until_ns: int | None = None, last_row_count: int = 0
    ) -> pd.DataFrame:
        """Read rows of a series, opening only the parts that hold them.

        Parameters
        ----------
        name : str
            The series.
        since_ns, until_ns : int, optional
            Select rows with `since_ns <= timestamp < until_ns`, in nanoseconds since the Unix epoch.
        last_row_count : int
            If positive, return only this many of the newest selected rows.

        Returns
        -------
        DataFrame
            A canonical frame with every column of the series, from a single revision.

        Raises
        ------
        InputError
            If the series does not exist.
        CorruptArtifactError
            If the manifest or a part is missing or corrupt.
        """
        span = (_MIN_TIME_NS if since_ns is None else since_ns, _MAX_TIME_NS if until_ns is None else until_ns)
        for _ in range(MAX_ATTEMPTS):
            manifest = self.get_manifest(name)
            try:
                return self._read_rows(name, manifest, span, last_row_count)
            except _MissingPartError as error:
                self._raise_unless_replaced(name, manifest, error.key)
        raise _create_conflict_error(name)

    def append(
        self,
        name: str,
        frame: pd.DataFrame,
        interval: str | None,
        fetched: tuple[str, TimeSpan] | None = None,
        *,
        calendar: dict[str, Any] | None = None,
        label: str | None = None,
        origin: Origin = _UNKNOWN_ORIGIN,
        validate: Callable[[SeriesManifest], None] | None = None,
    ) -> AppendResult:
        """Upsert rows into a series atomically, creating the series if necessary.

        New values at a stored timestamp overwrite the stored ones, which are kept under `superseded/`. Missing values
        and absent columns overwrite nothing. The operation is idempotent.

        Parameters
        ----------
        name : str
            The series.
        frame : DataFrame
            A canonical frame.
        interval : str or None
            The bar interval, such as "1h". None for rows that are not bars.
        fetched : tuple of str and TimeSpan, optional
            The exchange source that the rows came from, and the span of open times requested from it.
        calendar : dict, optional
            The result of `Calendar.to_dict`. By default the stored calendar is kept.
        label : str, optional
            As in `SeriesMetadata`. By default the stored label is kept.
        origin : Origin
            Recorded in the history.
        validate : callable, optional
            Raises to refuse the write. It receives the manifest of an existing series, and is called again if another
            writer commits first.

        Returns
        -------
        AppendResult
            The numbers of added, revised and unchanged rows.

        Raises
        ------
        InputError
            If the kind, the interval or a column type differs from the stored series'.
        """

        def create_plan(stored: SeriesManifest | None) -> WritePlan:
            manifest = stored or SeriesManifest(kind=infer_kind(frame), interval=interval)
            manifest = extend_schema(name, manifest, frame, interval)
            if stored and validate:
                validate(stored)
            if not len(frame) and stored and origin.market and origin.market not in stored.markets:
                return WritePlan(stored, AppendResult(), {})  # An empty page does not make the series this market's.
            metadata = {"calendar": calendar, "market": origin.market, "symbol": origin.symbol, "label": label}
            manifest = manifest.model_copy(update={key: value for key, value in metadata.items() if value})
            if fetched:
                manifest = record_fetched_span(manifest, *fetched)
            return plan_append(manifest, frame, cache(partial(self._load_part, name)))

        return self._write(name, create_plan, "append", origin.source).result

    def replace(
        self,
        name: str,
        frame: pd.DataFrame,
        interval: str | None,
        span: TimeSpan = ALL_TIME,
        *,
        calendar: dict[str, Any] | None = None,
        label: str | None = None,
        origin: Origin = _UNKNOWN_ORIGIN,
    ) -> AppendResult:
        """Make `frame` the only rows of a series within `span`, atomically. The other parameters are as in `append`.

        A series of another kind or interval is replaced whole. The old rows are kept under `superseded/`.
        """
        kind = infer_kind(frame)

        def create_plan(stored: SeriesManifest | None) -> WritePlan:
            manifest = stored or SeriesManifest(kind=kind, interval=interval)
            is_same_kind = (manifest.kind, manifest.interval) == (kind, interval)
            replaced_span = span if is_same_kind else ALL_TIME
            start_ns, end_ns = replaced_span
            updates: dict[str, Any] = {"market": origin.market, "symbol": origin.symbol, "fetched": {}}
            if all(start_ns <= part.first and part.last < end_ns for part in manifest.parts):
                updates |= {"kind": kind, "interval": interval, "columns": {}, "calendar": None, "label": None}
            if label:
                updates["label"] = label
            if calendar:
                updates["calendar"] = calendar
            manifest = extend_schema(name, manifest.model_copy(update=updates), frame, interval)
            return plan_overwrite(manifest, frame, replaced_span, partial(self._load_part, name), is_same_kind)

        return self._write(name, create_plan, "replace", origin.source).result

    def restore(self, name: str, revision: int) -> RestoreResult:
        """Write the rows that a series had at `revision` as a new revision, atomically.

        Raises
        ------
        InputError
            `series_not_found` or `revision_not_found`.
        """
        newest_revision = self.get_manifest(name).revision
        if not 1 <= revision <= newest_revision:
            raise InputError(
                f"lake:{name} has no revision {revision}, only 1 to {newest_revision}. "
                f"List them with `tidecast lake history {name}`.",
                code="revision_not_found",
            )
        records: list[WriteRecord] = []

        def create_plan(stored: SeriesManifest | None) -> WritePlan:
            stored = stored or self.get_manifest(name)
            records[:] = self._read_records(name, stored, revision + 1)
            metadata = undo_metadata(stored, records)
            current_rows = self._read_rows(name, stored, ALL_TIME, last_row_count=0)
            rows = undo_rows(current_rows, records, metadata, partial(self._load_file, name))
            updates = metadata.get_metadata()
            if metadata.market != stored.market:
                updates["fetched"] = {}
            is_same_kind = (metadata.kind, metadata.interval) == (stored.kind, stored.interval)
            manifest = stored.model_copy(update=updates)
            return plan_overwrite(manifest, rows, ALL_TIME, partial(self._load_part, name), is_same_kind)

        plan = self._write(name, create_plan, "restore", f"revision {revision}")
        unrecorded_revisions = [record.revision for record in records if not record.is_complete]
        return RestoreResult(plan.manifest.revision, plan.result, unrecorded_revisions)

    def read_history(self, name: str, last_write_count: int = 0) -> list[WriteRecord]:
        """Return the record of each revision in ascending order, or of only the newest `last_write_count`."""
        manifest = self.get_manifest(name)
        first_revision = max(manifest.revision - last_write_count + 1, 1) if last_write_count else 1
        return self._read_records(name, manifest, first_revision)

    def write_frame(self, key: str, frame: pd.DataFrame) -> None:
        """Store `frame`, without its index, as a Parquet file with page checksums under `key`."""
        self._ensure_format_marker()
        buffer = pa.BufferOutputStream()
        table = pa.table({column: pa.array(values) for column, values in frame.items()})
        parquet.write_table(table, buffer, use_dictionary=False, compression="zstd", write_page_checksum=True)
        self.store.put(key, buffer.getvalue().to_pybytes())

    def read_frame(self, key: str) -> pd.DataFrame | None:
        """Return the frame under `key`, or None if there is none. Raise `CorruptArtifactError` if it is corrupt."""
        data = self.store.get(key)
        if data is None:
            return None
        try:
            file = parquet.ParquetFile(pa.py_buffer(data), page_checksum_verification=True)
            return file.read(use_threads=False).to_pandas(use_threads=False)
        except (pa.ArrowException, OSError):
            raise self.create_corruption_error(key) from None

    def create_corruption_error(self, key: str) -> CorruptArtifactError:
        """Return the error to raise when the object `key` should exist but is missing or unreadable."""
        return CorruptArtifactError(
            f"{self.uri}/{key} is missing or corrupt. Restore it from a backup.", code="lake_object_corrupt"
        )

    def _validate_format(self, format_marker: bytes) -> None:
        match = re.search(rb'"format": *(\d+)', format_marker)
        if not match:
            raise self.create_corruption_error(_FORMAT_KEY)
        if int(match[1]) > FORMAT_VERSION:
            raise InputError(
                f"The lake at {self.uri} has a newer format than version {FORMAT_VERSION}. Upgrade Tidecast.",
                code="unsupported_lake_format",
            )

    def _ensure_format_marker(self) -> None:
        if not self._has_format_marker:
            self.store.put(_FORMAT_KEY, json.dumps({"format": FORMAT_VERSION}).encode())
            self._has_format_marker = True

    def _read_manifest(self, name: str) -> tuple[bytes | None, SeriesManifest | None]:
        """Return the manifest's raw bytes, which a compare-and-swap needs, and its parsed form."""
        key = _build_key(name, _MANIFEST_FILE)
        data = self.store.get(key)
        if data is None:
            return None, None
        try:
            return data, _parse_manifest(data)
        except ValidationError:
            raise self.create_corruption_error(key) from None

    def _read_rows(self, name: str, manifest: SeriesManifest, span: TimeSpan, last_row_count: int) -> pd.DataFrame:
        since_ns, until_ns = span
        chunks: list[pd.DataFrame] = []
        row_count = 0
        for part in reversed(manifest.parts):
            if 0 < last_row_count <= row_count:
                break
            if part.last >= since_ns and part.first < until_ns:
                part_rows = self._load_part(name, part)
                start_index, stop_index = np.searchsorted(get_times_ns(part_rows), span)
                chunks.insert(0, part_rows.iloc[start_index:stop_index])
                row_count += len(chunks[0])
        if not chunks:
            # An empty slice of a stored part has the right dtypes.
            chunks = [self._load_part(name, manifest.parts[-1]).iloc[:0]]

        newest_rows = slice(-last_row_count, None)  # every row if `last_row_count` is 0
        frame = chunks[0] if len(chunks) == 1 else pd.concat([chunk.iloc[newest_rows] for chunk in chunks])
        frame = frame.iloc[newest_rows].reset_index(drop=True)
        columns = ["timestamp", *manifest.columns]
        return frame if list(frame.columns) == columns else frame.reindex(columns=columns, copy=False)

    def _load_part(self, name: str, part: Part) -> pd.DataFrame:
        return self._load_file(name, part.file)

    def _load_file(self, name: str, file: str) -> pd.DataFrame:
        key = _build_key(name, file)
        frame = self.read_frame(key)
        if frame is None:
            raise _MissingPartError(key)
        return frame

    def _read_records(self, name: str, manifest: SeriesManifest, first_revision: int) -> list[WriteRecord]:
        """Return the records from `first_revision` on. Those never stored are derived from the superseded files."""
        revisions = range(first_revision, manifest.revision + 1)
        records = {record.revision: record for record in manifest.recent_writes}
        for file in {get_block_file(revision) for revision in revisions if revision not in records}:
            key = _build_key(name, file)
            try:
                block = _RECORD_LIST.validate_json(self.store.get(key) or b"[]")
            except ValidationError:
                raise self.create_corruption_error(key) from None
            records |= {record.revision: record for record in block}

        if any(revision not in records for revision in revisions):
            keys = self.store.list_sizes(_build_key(name, "superseded"))
            for match in filter(None, map(_SUPERSEDED_FILE_PATTERN.search, keys)):
                revision = int(match[1])
                if revision in revisions and revision not in records:
                    superseded_rows = self.read_frame(match.string)
                    if superseded_rows is not None:
                        row_count = len(superseded_rows)
                        records[revision] = WriteRecord(revision=revision, revised=row_count, superseded_file=match[0])
        return [records.get(revision) or WriteRecord(revision=revision) for revision in revisions]

    def _raise_unless_replaced(self, name: str, manifest: SeriesManifest | None, missing_key: str) -> None:
        """Report a missing part as corruption, unless another writer has replaced the `manifest` that listed it."""
        if self.find_manifest(name) == manifest:
            raise self.create_corruption_error(missing_key) from None

    def _write(
        self,
        name: str,
        create_plan: Callable[[SeriesManifest | None], WritePlan],
        action: WriteAction,
        source: str | None,
    ) -> WritePlan:
        """Plan a write on the current manifest and commit it, again after each conflict. Return the final plan."""
        self._ensure_format_marker()
        for attempt in range(1, MAX_ATTEMPTS + 1):
            stored_json, stored = self._read_manifest(name)
            try:
                plan = create_plan(stored)
            except _MissingPartError as error:
                self._raise_unless_replaced(name, stored, error.key)
                continue
            plan = self._record_write(name, plan, stored, action, source)
            needs_commit = plan.manifest != stored and bool(plan.manifest.parts)
            if not needs_commit or self._commit_plan(name, plan, stored, stored_json):
                return plan
            time.sleep(random.uniform(0, BACKOFF_STEP_SECONDS * attempt))
        raise _create_conflict_error(name)

    def _record_write(
        self, name: str, plan: WritePlan, stored: SeriesManifest | None, action: WriteAction, source: str | None
    ) -> WritePlan:
        """Complete the plan's record and add it to the plan's manifest. A finished block is moved to its file."""
        if plan.record is None:
            return plan
        updates: dict[str, Any] = {"time_ns": time.time_ns(), "action": action, "source": source}
        if stored and stored.get_metadata() != plan.manifest.get_metadata():
            updates["previous_metadata"] = SeriesMetadata(**stored.get_metadata())
        record = plan.record.model_copy(update=updates)

        recent_writes = plan.manifest.recent_writes
        if recent_writes and get_block_file(recent_writes[0].revision) != get_block_file(record.revision):
            # These records are committed, so every competing writer stores the same bytes.
            block_key = _build_key(name, get_block_file(recent_writes[0].revision))
            self.store.put(block_key, _RECORD_LIST.dump_json(recent_writes, exclude_defaults=True))
            recent_writes = []
        manifest = plan.manifest.model_copy(update={"recent_writes": [*recent_writes, record]})
        return plan._replace(manifest=manifest, record=record)

    def _commit_plan(
        self, name: str, plan: WritePlan, stored: SeriesManifest | None, stored_json: bytes | None
    ) -> bool:
        """Write the new files, swap the manifest and delete unreferenced files. Return whether the plan took effect."""
        for file, rows in plan.new_files.items():
            self.write_frame(_build_key(name, file), rows)
        manifest_json = plan.manifest.model_dump_json().encode()
        is_committed = self.store.compare_and_swap(_build_key(name, _MANIFEST_FILE), stored_json, manifest_json)

        current = plan.manifest
        if not is_committed:
            # A successful swap whose response was lost is reported as a conflict. The history tells them apart.
            current = self.get_manifest(name)
            is_committed = plan.record in self._read_records(name, current, plan.manifest.revision)
        new_part_files = {file for file in plan.new_files if file.startswith("parts/")}
        candidate_files = (_list_part_files(stored) | new_part_files) if is_committed else set(plan.new_files)
        for file in candidate_files - _list_part_files(current):
            self.store.delete(_build_key(name, file))
        return is_committed


@lru_cache(maxsize=128)
def _parse_manifest(data: bytes) -> SeriesManifest:
    """Live readers poll the manifest, so an unchanged one is parsed only once."""
    return SeriesManifest.model_validate_json(data)


def _list_part_files(manifest: SeriesManifest | None) -> set[str]:
    return {part.file for part in manifest.parts} if manifest else set()


def _build_key(name: str, file: str) -> str:
    """Return the object key of a series' file. Validating `name` here prevents path traversal."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name, re.ASCII):
        raise InputError(
            f"{name!r} is not a valid series name. Use up to 100 letters, digits, dots, dashes or underscores, "
            "starting with a letter or digit.",
            code="invalid_series_name",
        )
    return f"series/{name.lower()}/{file}"


def _create_conflict_error(name: str) -> ServiceUnavailableError:
    return ServiceUnavailableError(
        f"Concurrent writers changed lake:{name} during each of {MAX_ATTEMPTS} attempts. Try again.",
        code="lake_write_conflict",
    )
