"""Parsing the bars in a request body. Nothing is sorted or repaired: a client that sends bad bars gets an error."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from tidecast.bundle.forecaster import Forecaster
from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import MAX_YEAR, MIN_YEAR, WEEK_NS, format_duration, parse_timestamp_ns
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.calendar import infer_step_ns
from tidecast.data.calendar.labels import TimeOptions, resolve_open_times
from tidecast.data.readers.timestamps import parse_iso_timestamps, parse_timestamps
from tidecast.spec import ReadOptions

_DEFAULT_READ_OPTIONS = ReadOptions()
_MIN_TIME_NS = parse_timestamp_ns(MIN_YEAR)
_MAX_TIME_NS = parse_timestamp_ns(f"{MAX_YEAR}-12-31T23:59:59")
# Python's json module writes these literals, which are not valid JSON.
_NON_FINITE_LITERAL = re.compile(rb'"(?P<column>[^"]{1,64})"\s*:\s*-?(?:NaN|Infinity)')


def parse_posted_bars(body: bytes, forecaster: Forecaster, now_ns: int) -> tuple[Bars, list[Note]]:
    """Parse and validate `{"bars": [...]}` for a model.

    Returns
    -------
    The bars that have closed by `now_ns`, with notes if later ones were dropped or the timestamps mark period ends.

    Raises
    ------
    InputError
        If the body is malformed, or the bars are too few, invalid, or of another interval than the model's.
    """
    column_names = tuple(forecaster.manifest.columns)
    calendar = forecaster.manifest.calendar
    required_count = forecaster.history_bars
    rows = _decode_rows(body, column_names)
    if len(rows) < required_count:
        raise InputError(
            f"Too few bars: a forecast needs the newest {required_count}, and got {len(rows)}.", code="too_few_bars"
        )

    timestamps, *cells_by_column = zip(*map(msgspec.structs.astuple, rows), strict=True)
    columns = {}
    for name, cells in zip(column_names, cells_by_column, strict=True):
        values = _parse_column(name, cells)
        # An omitted key decodes as None, like a null. Only a column that the body never mentions counts as absent.
        if cells[-1] is not None or msgspec.json.encode(name) in body:
            columns[name] = values
    bars = Bars(_parse_timestamp_column(timestamps), columns, calendar)
    check_bars(bars)
    step_ns = infer_step_ns(bars.time)
    if step_ns != calendar.step:
        raise InputError(
            f"The model forecasts {calendar.interval} bars, and these are {format_duration(step_ns)} apart.",
            code="incompatible_interval",
        )
    label_notes: list[Note] = []
    if step_ns >= WEEK_NS:  # Such bars are often labelled with their last day.
        time_options = TimeOptions(calendar=calendar, default_label="open")
        bars = replace(bars, time=resolve_open_times(bars.time, step_ns, time_options, label_notes)[0])
    closed_bars, notes = _drop_unclosed_bars(bars, now_ns, required_count)
    return closed_bars, label_notes + notes


def _decode_rows(body: bytes, column_names: tuple[str, ...]) -> list[Any]:
    try:
        return _create_decoder(column_names).decode(body).bars
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        match = _NON_FINITE_LITERAL.search(body)
        if match:
            # One opening brace belongs to the body, and one to each bar up to and including this one.
            row_index = body.count(b"{", 0, match.start()) - 2
            raise _create_non_finite_error(match["column"].decode(errors="replace"), row_index) from None
        raise InputError(
            f'{error}. The body must look like {{"bars": [{{"timestamp": …, "close": …}}, …]}}.', code="invalid_body"
        ) from None


@cache
def _create_decoder(column_names: tuple[str, ...]) -> msgspec.json.Decoder:
    """Create a decoder for a model's columns. It also accepts numbers in quotes, as exchanges write them."""
    # A column's name need not be a Python identifier, so the fields are numbered.
    column_names_by_field = {f"column_{index}": name for index, name in enumerate(column_names)}
    fields: list[Any] = [("timestamp", str | int | float)]
    for field_name, column_name in column_names_by_field.items():
        fields.append((field_name, float) if column_name == "close" else (field_name, float | None, None))
    bar_type: Any = msgspec.defstruct("Bar", fields, rename=column_names_by_field, kw_only=True, gc=False)
    body_type = msgspec.defstruct("Body", [("bars", list[bar_type])])
    return msgspec.json.Decoder(body_type, strict=False)


def _parse_column(name: str, cells: tuple[float | None, ...]) -> np.ndarray:
    """Convert a null to NaN, as training does an empty cell, and reject any other non-finite value."""
    values = np.fromiter(cells, float, len(cells))
    for row_index in np.flatnonzero(~np.isfinite(values)):
        if cells[row_index] is not None:
            raise _create_non_finite_error(name, int(row_index))
    return values


def _create_non_finite_error(column_name: str, row_index: int) -> InputError:
    return InputError(f"The `{column_name}` of bar {row_index + 1} is not finite.", code="non_finite_value")


def _parse_timestamp_column(cells: tuple[Any, ...]) -> np.ndarray:
    """Return nanoseconds since the epoch. ISO 8601 strings take a fast path."""
    try:
        column = pa.array(cells)
    except (pa.ArrowException, OverflowError):
        raise InputError(
            "The timestamps must all be strings such as 2024-01-31T12:00:00Z, or all epoch times.",
            code="invalid_timestamp",
        ) from None
    times_ns = parse_iso_timestamps(column, _DEFAULT_READ_OPTIONS, []) if isinstance(cells[0], str) else None
    if times_ns is None:
        times_ns = parse_timestamps(pd.Series(cells), _DEFAULT_READ_OPTIONS, [])
    # This includes NaT, and a time whose UTC offset overflowed int64 nanoseconds at either end of their range.
    is_invalid = (times_ns < _MIN_TIME_NS) | (times_ns > _MAX_TIME_NS)
    if is_invalid.any():
        raise InputError(
            f"The timestamp of bar {np.argmax(is_invalid) + 1} is not a valid time from {MIN_YEAR} to {MAX_YEAR}.",
            code="invalid_timestamp",
        )
    return times_ns


def _drop_unclosed_bars(bars: Bars, now_ns: int, required_count: int) -> tuple[Bars, list[Note]]:
    closed_count = int(np.searchsorted(bars.as_of, now_ns, side="right"))
    if closed_count < required_count:
        raise InputError(
            f"Too few bars: a forecast needs {required_count}, and only {closed_count} of these have closed.",
            code="too_few_bars",
        )
    dropped_count = len(bars) - closed_count
    if not dropped_count:
        return bars, []
    note = Note("unclosed_bars_dropped", dropped_count, f"Bars dropped that have not closed yet: {dropped_count:,}.")
    return bars[:closed_count], [note]
