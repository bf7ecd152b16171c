"""Ingestion: read a source, validate it, and write it to the lake or a file."""

import dataclasses
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.progress import ProgressCallback, ignore_progress
from tidecast.core.time import DAY_NS, SECOND_NS, format_timestamp, parse_duration_ns
from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.data.conflicts import SeriesComparison, validate_new_rows, validate_whole_replacement
from tidecast.data.export import validate_output_path, write_frame
from tidecast.data.readers.symbols import check_source_symbol, find_stated_symbol
from tidecast.data.series_calendar import get_binding_calendar, migrate_period_labels, select_calendar
from tidecast.data.sources import (
    ReadResult,
    Source,
    create_missing_close_error,
    create_no_rows_error,
    describe_source,
    get_scheme,
    is_exchange,
    read_series,
)
from tidecast.spec.source import ReadOptions
from tidecast.storage.context import Storage
from tidecast.storage.frames import get_times_ns, infer_kind
from tidecast.storage.lake import Lake
from tidecast.storage.manifest import ALL_TIME, AppendResult, Origin, SeriesManifest, validate_series_kind

MAX_SERIES_NAME_LENGTH = 100
# The interval of fewer rows may be inferred wrongly, so they cannot replace a series of another interval.
_MIN_ROWS_TO_CHANGE_INTERVAL = 20


@dataclass(frozen=True)
class IngestResult:
    """What an ingestion read and wrote. `name` and `append_result` are None if it did not write to the lake."""

    read_result: ReadResult
    quirks: dict[str, int] = field(default_factory=dict)  # the count of each tolerated irregularity, by its label
    name: str | None = None
    append_result: AppendResult | None = None


def ingest_to_lake(
    storage: Storage,
    source: Source,
    options: ReadOptions,
    name: str | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    replace: bool = False,
) -> IngestResult:
    """Validate a source and append it to a series in the lake.

    Parameters
    ----------
    storage : Storage
        Holds the lake.
    source : Source
        Any source. An exchange is asked only for the time spans that the series lacks.
    options : ReadOptions
        How to read the source. For a source with a scheme, `interval` defaults to the stored series'.
    name : str, optional
        The series. By default, the result of `derive_series_name`.
    progress : ProgressCallback
        Called after each page from an exchange.
    replace : bool
        Accept rows that contradict the series, and remove the stored rows in their time range.

    Raises
    ------
    InputError
        If the source is invalid, or incompatible with the stored series.
    SeriesConflictError
        If the rows contradict the stored series, unless `replace` is set, or are too few to replace all of it.
        None of them is written.
    """
    name = (name or derive_series_name(source, options)).lower()
    stored = storage.lake.find_manifest(name)
    if stored:
        options = _adapt_options_to_series(source, options, stored)
    market = _get_market(source)
    # Pages are committed one by one only if they continue the same market. Otherwise a later page could be refused.
    if is_exchange(source) and (not stored or (market in stored.markets and not replace)):
        return _backfill_from_exchange(storage, str(source), options, name, stored, progress)

    result = _validate_rows(_read_for_series(storage, source, options, name, stored, replace))
    read_result = result.read_result
    migration_note = migrate_period_labels(storage.lake, name, stored, read_result, options) if stored else None
    if migration_note:
        stored = storage.lake.get_manifest(name)
        read_result = dataclasses.replace(read_result, notes=(*read_result.notes, migration_note))
        result = dataclasses.replace(result, read_result=read_result)
    frame = read_result.frame
    symbol = None if market else find_stated_symbol(read_result.notes)
    origin = Origin(market or _describe_origin(source), market, symbol)
    if stored and replace:
        return _replace_rows(storage.lake, name, stored, result, options, origin)

    fetched = None
    if market and is_exchange(source):
        times_ns = get_times_ns(frame)
        fetched = (market, (int(times_ns[0]), int(times_ns[-1]) + 1))
    append_result = storage.lake.append(
        name,
        frame,
        read_result.interval,
        fetched,
        calendar=select_calendar(storage.lake, name, stored, read_result, options),
        label=_get_applied_label(options),
        origin=origin,
        validate=partial(validate_new_rows, storage.lake, name, frame, origin),
    )
    return dataclasses.replace(result, name=name, append_result=append_result)


def ingest_to_file(
    storage: Storage,
    source: Source,
    options: ReadOptions,
    output_path: Path,
    name: str | None,
    progress: ProgressCallback = ignore_progress,
    *,
    replace: bool = False,
) -> IngestResult:
    """Validate a source and write it to `output_path`, a Parquet or CSV file.

    If `name` is given, the source is also appended to that series, as by `ingest_to_lake`.
    """
    validate_output_path(output_path, source)
    if not name:
        result = _validate_rows(read_series(storage, source, options))
    else:
        result = ingest_to_lake(storage, source, options, name, progress, replace=replace)
        if is_exchange(source):
            # The backfill may have fetched only the newest bars, but the file gets the whole requested range.
            time_range = ReadOptions(since=options.since, until=options.until)
            result = dataclasses.replace(result, read_result=read_series(storage, f"lake:{name}", time_range))
    write_frame(result.read_result.frame, output_path)
    return result


def derive_series_name(source: Source, options: ReadOptions) -> str:
    """Build the default series name from the source, symbol and interval, such as `binance-ETH-USDT-1h`.

    Raises
    ------
    InputError
        If `source` is a frame.
    """
    first_source = source[0] if isinstance(source, list | tuple) else source
    if isinstance(first_source, pd.DataFrame):
        raise InputError("A DataFrame has no default series name. Give the series a name.", code="missing_series_name")
    if get_scheme(source):
        stem = str(first_source)
    else:
        stem = re.sub(r"(\.[A-Za-z][A-Za-z0-9]*)+$", "", Path(str(first_source)).name)
    interval = options.interval or _get_default_interval(source)
    description = " ".join(part for part in (stem, options.symbol, interval) if part)
    tokens = re.findall(r"[A-Za-z0-9][A-Za-z0-9_]*", description)
    return "-".join(tokens)[:MAX_SERIES_NAME_LENGTH] or "series"


def _get_default_interval(source: Source) -> str | None:
    if is_exchange(source):
        return "1h"
    return "1d" if get_scheme(source) == "yahoo" else None


def _get_market(source: Source) -> str | None:
    """Return the normalized name of an exchange or Yahoo source, or None for any other source."""
    scheme = get_scheme(source)
    if scheme != "yahoo" and not is_exchange(source):
        return None
    return f"{scheme}:{str(source).partition(':')[2].strip().upper()}"


def _get_applied_label(options: ReadOptions) -> str | None:
    return "close" if options.label == "close" else None


def _describe_origin(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return "a DataFrame"
    if isinstance(source, str | Path):
        return describe_source(source)
    first_source = describe_source(source[0])
    return f"{first_source} and {len(source) - 1:,} more" if len(source) > 1 else first_source


def _read_for_series(
    storage: Storage, source: Source, options: ReadOptions, name: str, stored: SeriesManifest | None, replace: bool
) -> ReadResult:
    """Read a source on the sessions of the stored series, which also gives one or two bars their interval."""
    calendar = None if replace or options.calendar else get_binding_calendar(stored)
    read_result = read_series(storage, source, options, calendar)
    if infer_kind(read_result.frame) != "bars" or options.interval or len(read_result.frame) > 2:
        return read_result
    if not stored or not stored.interval:
        if read_result.interval:
            return read_result
        raise InputError(
            "The interval cannot be inferred from a single bar. Give it, as in --interval 1h.", code="missing_interval"
        )
    if read_result.interval and parse_duration_ns(read_result.interval) <= parse_duration_ns(stored.interval):
        return read_result
    reread_result = read_series(storage, source, options.model_copy(update={"interval": stored.interval}), calendar)
    if not read_result.interval or _has_only_closure_gaps(storage, name, reread_result.frame):
        return reread_result
    return read_result


def _has_only_closure_gaps(storage: Storage, name: str, frame: pd.DataFrame) -> bool:
    """Return whether the market of the series `name` has closures, and no bar between those of `frame`."""
    calendar = read_series(storage, f"lake:{name}", ReadOptions()).calendar
    if not calendar or not calendar.has_closures or not len(frame):
        return False
    return not calendar.count_missing_bars(get_times_ns(frame)).any()


def _replace_rows(
    lake: Lake, name: str, stored: SeriesManifest, result: IngestResult, options: ReadOptions, origin: Origin
) -> IngestResult:
    read_result = result.read_result
    frame = read_result.frame
    kind = infer_kind(frame)
    if len(frame) < _MIN_ROWS_TO_CHANGE_INTERVAL and not options.interval:
        validate_series_kind(name, stored, kind, read_result.interval)
    span = ALL_TIME
    notes = list(read_result.notes)
    if (kind, read_result.interval) == (stored.kind, stored.interval):
        comparison = SeriesComparison(lake, name, stored, frame, origin)
        span = comparison.get_replaced_span()
        if span != ALL_TIME and comparison.has_jump_at_join():
            message = f"lake:{name} keeps its rows outside the new time range, and jumps implausibly where they meet."
            notes.append(Note("jump_accepted", 0, message))

    if span == ALL_TIME:
        validate_whole_replacement(name, stored, frame)
    start_ns, end_ns = span
    is_whole_series = start_ns <= stored.parts[0].first and stored.parts[-1].last < end_ns
    calendar = select_calendar(lake, name, None if is_whole_series else stored, read_result, options)
    label = _get_applied_label(options)
    counts = lake.replace(name, frame, read_result.interval, span, calendar=calendar, label=label, origin=origin)
    if counts.revised or counts.removed:
        message = f"To undo the replacement: tidecast lake restore {name} --revision {stored.revision}"
        notes.append(Note("rows_replaced", counts.revised + counts.removed, message))
    return IngestResult(dataclasses.replace(read_result, notes=tuple(notes)), result.quirks, name, counts)


def _adapt_options_to_series(source: Source, options: ReadOptions, stored: SeriesManifest) -> ReadOptions:
    scheme = get_scheme(source)
    if scheme and not options.interval:
        options = options.model_copy(update={"interval": stored.interval})
    if scheme == "yahoo" and options.since and parse_duration_ns(stored.interval or "1d") >= DAY_NS:
        # A split or a dividend changes every earlier adjusted price, so the stored bars are fetched again too.
        since_ns = min(stored.parts[0].first, pd.Timestamp(options.since).value)
        options = options.model_copy(update={"since": format_timestamp(since_ns)})
    return options


def _validate_rows(read_result: ReadResult) -> IngestResult:
    frame = read_result.frame
    if not len(frame):
        raise create_no_rows_error(read_result)
    if len(frame.columns) < 2:
        raise create_missing_close_error(frame)
    if infer_kind(frame) != "bars":
        note = Note("exogenous_series", 0, "There is no close column, so this is an exogenous series.")
        return IngestResult(dataclasses.replace(read_result, notes=(*read_result.notes, note)))

    from tidecast.data.validation import validate_bars

    bars = Bars.from_frame(frame, read_result.calendar or Calendar(SECOND_NS))  # A single bar has no calendar.
    quirks = validate_bars(bars)
    notes = (*read_result.notes, *detect_anomalies(bars).to_notes())
    return IngestResult(dataclasses.replace(read_result, notes=notes), quirks)


def _backfill_from_exchange(
    storage: Storage,
    source: str,
    options: ReadOptions,
    name: str,
    stored: SeriesManifest | None,
    progress: ProgressCallback,
) -> IngestResult:
    """Commit each page with the time span that it covers, so that an interrupted run loses at most one page."""
    from tidecast.data.exchange import ExchangeMarket

    check_source_symbol(source, options.symbol)
    market = ExchangeMarket(storage.settings, source, options.interval)
    fetched_spans = stored.fetched.get(market.source, []) if stored and stored.interval == market.interval else []
    origin = Origin(market.source, market.source)
    append_result = AppendResult()
    start_ns = None
    for page in market.iter_pages(options, fetched_spans):
        page_start_ns, page_end_ns = page.span
        if start_ns is None:
            start_ns = page_start_ns
        if len(page.bars):
            check_bars(Bars.from_frame(page.bars, market.calendar))
        page_result = storage.lake.append(
            name,
            page.bars,
            market.interval,
            (market.source, (start_ns, page_end_ns)),
            calendar=None if stored else market.calendar.to_dict(),
            label=_get_applied_label(options),
            origin=origin,
            validate=partial(validate_new_rows, storage.lake, name, page.bars, origin),
        )
        append_result = append_result.combine_with(page_result)
        progress(f"Fetching {market.source}", page.fraction_done)

    manifest = storage.lake.find_manifest(name)
    if not manifest:
        raise InputError(
            f"{market.source} has no closed bars in that time range. Check --since and --until.", code="no_rows"
        )
    # Only the fetched range is read back, so the cost of an update does not grow with the series.
    since = options.since
    if not since and start_ns is not None:
        since = format_timestamp(min(start_ns, manifest.parts[-1].last))
    read_result = read_series(storage, f"lake:{name}", ReadOptions(since=since, until=options.until))
    return dataclasses.replace(_validate_rows(read_result), name=name, append_result=append_result)
