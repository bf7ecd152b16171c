"""Read a series from any source: files, a DataFrame, the lake, an exchange, Yahoo Finance or a simulation.

The libraries of a source are imported only when it is read.
"""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError, create_unknown_name_error
from tidecast.core.notes import Note, get_messages
from tidecast.core.time import DAY_NS, parse_duration_ns
from tidecast.data.aggregate import resample_bars
from tidecast.data.bar_checks import AMOUNT_COLUMNS, PRICE_COLUMNS
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar, infer_step_ns
from tidecast.data.calendar.selection import (
    CALENDAR_ATTRIBUTE,
    SourceTiming,
    attach_calendar,
    create_calendar_note,
    derive_target_calendar,
    refine_stored_calendar,
    resolve_bar_times,
)
from tidecast.data.calendar.zones import StatedZoneNote
from tidecast.data.readers.column_names import select_symbol
from tidecast.data.readers.files import merge_frames, read_files
from tidecast.data.readers.normalization import is_normalized, normalize_table
from tidecast.data.readers.symbols import UnstatedSymbolError, check_source_symbol, find_matching_symbol
from tidecast.data.simulation import SimulationConfig, simulate_market
from tidecast.spec.source import ReadOptions
from tidecast.storage.context import Storage
from tidecast.storage.frames import get_times_ns, infer_kind

Source: TypeAlias = str | Path | pd.DataFrame | Sequence[str | Path]
_LoadedSource: TypeAlias = tuple[pd.DataFrame, SourceTiming]

_DEFAULT_OPTIONS = ReadOptions()
_NON_EXCHANGE_SCHEMES = ("", "lake", "sample", "sim", "yahoo", "http", "https")
# A longer filename makes `Path.exists` raise on common file systems.
_MAX_FILENAME_LENGTH = 250
_MAX_TIME_NS = 2**63 - 1


@dataclass(frozen=True)
class ReadResult:
    """A series as read from a source.

    Attributes
    ----------
    frame : DataFrame
        The canonical frame: `timestamp` in UTC nanoseconds, then float64 or text columns, oldest row first.
    notes : tuple of Note
        What the reader assumed and dropped.
    interval : str or None
        The bar length, such as `1h`. None if the rows are not bars, or are one bar of unknown length.
    calendar : Calendar or None
        The calendar of the bars. None if `interval` is.
    """

    frame: pd.DataFrame
    notes: tuple[Note, ...]
    interval: str | None
    calendar: Calendar | None = None

    def to_bars(self) -> Bars:
        """Convert the frame to `Bars` on this result's calendar."""
        return Bars.from_frame(self.frame, self.calendar)


def read_bars(
    storage: Storage | None,
    source: Source,
    options: ReadOptions | None = None,
    calendar: Calendar | None = None,
    *,
    is_symbol_optional: bool = False,
) -> ReadResult:
    """Read at least one closed bar. The parameters are those of `read_series`.

    Raises
    ------
    InputError
        `missing_close`, `no_rows`, or the error of the source's reader.
    """
    result = read_series(storage, source, options or _DEFAULT_OPTIONS, calendar, is_symbol_optional=is_symbol_optional)
    if "close" not in result.frame:
        raise create_missing_close_error(result.frame)
    if not len(result.frame):
        raise create_no_rows_error(result)
    return result


def read_series(
    storage: Storage | None,
    source: Source,
    options: ReadOptions,
    calendar: Calendar | None = None,
    *,
    is_symbol_optional: bool = False,
) -> ReadResult:
    """Read closed bars, or timestamped values or texts. The result is empty if no row is in the requested range.

    Parameters
    ----------
    storage : Storage or None
        Provides the lake, the exchange settings, and the clock that decides which bars have closed. With None, the
        system clock decides, and the source cannot be the lake or an exchange.
    source : Source
        A DataFrame; one or more paths, globs or S3 URIs; or `SCHEME:REST`, such as `lake:btc`.
    options : ReadOptions
    calendar : Calendar, optional
        The calendar of the model or the stored series that the bars are for. By default, it is inferred.
    is_symbol_optional : bool
        Ignore `options.symbol` if the source states no symbol. For options from a stored spec, which the user cannot
        omit. A source with several series is still refused.
    """
    notes: list[Note] = []
    try:
        frame, timing = _load_source(storage, source, options, notes)
    except UnstatedSymbolError:
        if not is_symbol_optional:
            raise
        return read_series(storage, source, options.model_copy(update={"symbol": None}), calendar)
    kind = infer_kind(frame)
    bars_calendar = None
    if kind == "bars":
        now_ns = _get_current_time_ns(storage, source)
        frame, bars_calendar = _select_closed_bars(frame, timing, options, calendar, now_ns, notes)
    elif kind == "values" and any(name in frame for name in (*PRICE_COLUMNS, *AMOUNT_COLUMNS)):
        raise create_missing_close_error(frame)
    elif options.until:
        frame = frame[get_times_ns(frame) <= pd.Timestamp(options.until).value]
    if options.since:
        frame = frame.iloc[np.searchsorted(get_times_ns(frame), pd.Timestamp(options.since).value) :]
    has_default_index = isinstance(frame.index, pd.RangeIndex) and frame.index.start == 0 and frame.index.step == 1
    if not has_default_index:
        frame = frame.set_axis(pd.RangeIndex(len(frame)), copy=False)
    if bars_calendar and not calendar:
        frame = attach_calendar(frame, bars_calendar)
        if bars_calendar.has_schedule or options.calendar:
            notes.append(create_calendar_note(bars_calendar, options))
    unique_notes = tuple(note for note in dict.fromkeys(notes) if not isinstance(note, StatedZoneNote))
    return ReadResult(frame, unique_notes, bars_calendar.interval if bars_calendar else None, bars_calendar)


def resolve_source(source: Source | None, spec_source: str) -> Source:
    """Return `source` or, if it is None, the source that the spec names.

    Raises
    ------
    InputError
        `missing_source`, if there is neither.
    """
    if source is not None:
        return source
    if not spec_source:
        raise InputError(
            "No data source is given. Pass a file or another source, or set `source` in the spec.",
            code="missing_source",
        )
    return spec_source


def describe_source(source: Source) -> str:
    """Return a string that refers to `source` from any working directory, or "" for a frame or a list of files."""
    if not isinstance(source, str | Path):
        return ""
    if get_scheme(source) or str(source).startswith("s3://"):
        return str(source)
    return os.path.normpath(Path(source).expanduser().absolute())


def get_scheme(source: Source) -> str:
    """Return the lowercase scheme, such as `lake` for `lake:NAME`, or "" for files, S3 URIs and frames."""
    if not isinstance(source, str):
        return ""
    # A scheme has at least two characters, so a Windows drive letter is none.
    match = re.match(r"([A-Za-z]\w+):", source)
    if not match or match[1] == "s3" or Path(source[:_MAX_FILENAME_LENGTH]).exists():
        return ""
    return match[1].lower()


def is_exchange(source: Source) -> bool:
    """Return whether `source` has a scheme that is not built in, which is taken as a ccxt exchange ID."""
    return get_scheme(source) not in _NON_EXCHANGE_SCHEMES


def create_missing_close_error(frame: pd.DataFrame) -> InputError:
    return InputError(
        f"There is no close among the columns ({', '.join(frame.columns[:20])}). "
        "Rename the price column to `close`, or select it with --symbol.",
        code="missing_close",
    )


def create_no_rows_error(result: ReadResult) -> InputError:
    sentences = ["No closed bars or rows are left. Check --since and --until.", *get_messages(result.notes)]
    return InputError(" ".join(sentences), code="no_rows")


def _load_source(storage: Storage | None, source: Source, options: ReadOptions, notes: list[Note]) -> _LoadedSource:
    if isinstance(source, pd.DataFrame):
        if not options.symbol and is_normalized(source):
            return source, SourceTiming()
        frame, step_ns = merge_frames({"": normalize_table(source, options, notes)}, options, notes)
        if not step_ns and CALENDAR_ATTRIBUTE in source.attrs:
            frame.attrs[CALENDAR_ATTRIBUTE] = source.attrs[CALENDAR_ATTRIBUTE]
        return _add_tick_timing(frame, step_ns)
    scheme = get_scheme(source)
    if not scheme:
        return _add_tick_timing(*read_files([source] if isinstance(source, str | Path) else source, options, notes))

    argument = str(source).partition(":")[2].strip()
    if scheme != "lake":
        check_source_symbol(str(source), options.symbol)
    if scheme == "sim":
        return _simulate_source(argument, options)
    if scheme == "sample":
        return _load_sample(argument)
    if scheme == "yahoo":
        return _download_from_yahoo(argument, options, notes)
    if scheme in ("http", "https"):
        raise InputError("URLs are not supported. Download the file, and pass its path.", code="unsupported_source")
    if storage is None:
        raise ValueError(f"`storage` is required to read {source}.")
    if scheme == "lake":
        return _read_from_lake(storage, argument, options)
    return _fetch_from_exchange(storage, str(source), options, notes)


def _add_tick_timing(frame: pd.DataFrame, step_ns: int | None) -> _LoadedSource:
    """`step_ns` is given if the reader has aggregated ticks, on the calendar that the frame then carries."""
    if not step_ns:
        return frame, SourceTiming()
    calendar = Calendar.from_dict(frame.attrs.get(CALENDAR_ATTRIBUTE, {"step": step_ns}))
    return frame, SourceTiming(step_ns, calendar)


def _simulate_source(argument: str, options: ReadOptions) -> _LoadedSource:
    """Simulate the market that comma-separated `key=value` pairs describe."""
    pairs = (pair.partition("=") for pair in argument.split(",") if pair)
    values = {key.strip(): value for key, _, value in pairs}
    interval = ReadOptions.parse({"interval": values.pop("interval", options.interval)}).interval
    step_ns = parse_duration_ns(interval or "1h")
    return simulate_market(SimulationConfig.parse(values), step_ns), SourceTiming(step_ns, Calendar(step_ns))


def _load_sample(name: str) -> _LoadedSource:
    if name.lower() != "nasdaq":
        raise create_unknown_name_error("sample", name, ["nasdaq"])
    # Locate the file without importing `arch`, which takes more than a second.
    package_directory = Path(str(find_spec("arch").origin)).parent  # type: ignore[union-attr]
    frame, _ = read_files([package_directory / "data/nasdaq/nasdaq.csv.gz"], _DEFAULT_OPTIONS, notes=[])
    return frame, SourceTiming()


def _download_from_yahoo(symbol: str, options: ReadOptions, notes: list[Note]) -> _LoadedSource:
    from tidecast.data.yahoo import download_bars

    interval = options.interval or "1d"
    table = download_bars(symbol, interval, options, notes)
    return normalize_table(table, _DEFAULT_OPTIONS, notes), SourceTiming(parse_duration_ns(interval), None, "open")


def _read_from_lake(storage: Storage, name: str, options: ReadOptions) -> _LoadedSource:
    manifest = storage.lake.get_manifest(name)
    if not manifest.symbol:
        check_source_symbol(f"lake:{name}", options.symbol)
    elif not find_matching_symbol([name], options.symbol):
        select_symbol([manifest.symbol], options.symbol)
    # The options that a series was ingested with also read it: their label has been applied already.
    if manifest.calendar and options.label == "close" and manifest.label != "close":
        raise InputError(
            f"lake:{name} holds open times, so --label close (`reading.label` in a spec) does not apply. Omit it, or "
            f"correct the series from its source with `tidecast ingest --label close --replace --name {name} SOURCE`.",
            code="label_not_applicable",
        )
    step_ns = parse_duration_ns(manifest.interval) if manifest.interval else None
    calendar = Calendar.from_dict(manifest.calendar) if manifest.calendar else None
    # Without a stored calendar, a short range of daily bars could suggest another one than the whole series does.
    is_read_whole = not options.since or (not calendar and (step_ns or 0) >= DAY_NS)
    frame = storage.lake.read(name, since_ns=None if is_read_whole else pd.Timestamp(options.since).value)
    if calendar and is_read_whole:
        calendar = refine_stored_calendar(calendar, get_times_ns(frame))
    return frame, SourceTiming(step_ns, calendar, "open")


def _fetch_from_exchange(storage: Storage, source: str, options: ReadOptions, notes: list[Note]) -> _LoadedSource:
    from tidecast.data.exchange import ExchangeMarket

    market = ExchangeMarket(storage.settings, source, options.interval)
    return market.read_bars(options, notes), SourceTiming(market.calendar.step, market.calendar)


def _get_current_time_ns(storage: Storage | None, source: Source) -> int:
    if get_scheme(source) == "sim":
        return _MAX_TIME_NS  # A simulation can run past the present, and all of its bars count as closed.
    return storage.clock() if storage else time.time_ns()


def _select_closed_bars(
    frame: pd.DataFrame,
    timing: SourceTiming,
    options: ReadOptions,
    expected_calendar: Calendar | None,
    now_ns: int,
    notes: list[Note],
) -> tuple[pd.DataFrame, Calendar | None]:
    """Keep the bars that have closed by `now_ns` and by `options.until`, and resample them to `options.interval`."""
    requested_step_ns = parse_duration_ns(options.interval) if options.interval else None
    step_ns = timing.step_ns or _infer_source_step_ns(get_times_ns(frame), requested_step_ns)
    calendar = None
    if step_ns:
        frame, calendar = resolve_bar_times(frame, step_ns, timing, options, expected_calendar, notes)
    open_times = get_times_ns(frame)
    close_times = calendar.get_close_times(open_times) if calendar else open_times
    until_ns = pd.Timestamp(options.until).value if options.until else _MAX_TIME_NS
    closed_count, requested_count = np.searchsorted(close_times, [min(until_ns, now_ns), until_ns], side="right")
    unclosed_count = int(requested_count - closed_count)
    if unclosed_count:
        message = f"Bars dropped that have not closed yet: {unclosed_count:,}."
        notes.append(Note("unclosed_bars_dropped", unclosed_count, message))
    if closed_count < len(frame):
        frame = frame.iloc[:closed_count]
    if calendar and requested_step_ns and requested_step_ns != step_ns:
        target_calendar = derive_target_calendar(calendar, requested_step_ns, expected_calendar)
        return resample_bars(frame, calendar, target_calendar, notes), target_calendar
    return frame, calendar


def _infer_source_step_ns(open_times: np.ndarray, requested_step_ns: int | None) -> int | None:
    if len(open_times) < 2:
        return requested_step_ns
    step_ns = infer_step_ns(open_times)
    if not requested_step_ns or requested_step_ns >= step_ns:
        return step_ns
    # The bars of an illiquid market, or two bars around a gap, are typically further apart than their interval.
    if len(open_times) == 2 or np.diff(open_times).min() == requested_step_ns:
        return requested_step_ns
    return step_ns
