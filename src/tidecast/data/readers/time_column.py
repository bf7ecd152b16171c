"""Locate and parse the columns that give the timestamp of each row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import MINUTE_NS
from tidecast.data.readers.cells import (
    MAX_CELL_LENGTH,
    SAMPLE_COLUMN_COUNT,
    SAMPLE_ROW_COUNT,
    has_majority,
    sample_cells,
)
from tidecast.data.readers.column_names import match_column_name, normalize_column_name, strip_to_alphanumeric
from tidecast.data.readers.dates import NAT, DateOrder, find_inferred_date_order, is_date, parse_six_digit_dates
from tidecast.data.readers.numbers import is_number
from tidecast.data.readers.numeric_timestamps import MIN_EPOCH_COUNT, parse_numeric_timestamps
from tidecast.data.readers.timestamps import is_time_of_day, is_timestamp, parse_timestamps
from tidecast.data.readers.timezones import TIMEZONE_ASSUMED
from tidecast.spec.source import ReadOptions

_TIME_OF_DAY_ALIASES = ("time", "timeutc", "timestamp", "hour", "hora", "heure", "zeit", "uhrzeit")
# An epoch count that a spreadsheet saved with six or fewer significant digits, such as 1.70407E+12.
_ROUNDED_EPOCH_PATTERN = re.compile(r"\d([.,]\d{1,5})?E\+\d\d")
_NON_UTC_ZONE_PATTERN = re.compile(r"(?i)\b([ECMP][SD]T|ET|[CE]ES?T|[JKI]ST|MSK|local|(UTC|GMT) ?[-+] ?0?[1-9]\d?)\b")
# A time of day other than midnight, or an epoch count.
_HAS_TIME_OF_DAY_PATTERN = re.compile(r"[1-9]\d?:\d\d|:\d?[1-9]|\d{9}")
_TIME_NAME_PATTERN = re.compile(r"time|(?<!up)date|epoch|(^|_)(ts|dt|day)(_|$)|_at$")
# YYMMDD and its permutations, which lose a leading zero as numbers. Smaller numbers are spreadsheet day numbers.
_SIX_DIGIT_DATE_RANGE = (60_000, 999_999)
# A footer starts with a letter or a comment sign.
_FOOTER_PATTERN = re.compile(r"[^\W\d]|#")


@dataclass(frozen=True)
class TimeColumn:
    """The parsed timestamps of a table, and the indices of the columns that they came from."""

    time: np.ndarray  # int64 nanoseconds in UTC; NAT for a row without data
    date_index: int
    time_of_day_index: int | None
    inferred_date_order: DateOrder | None


def read_time_column(table: pd.DataFrame, options: ReadOptions, notes: list[Note]) -> TimeColumn:
    """Parse the timestamps of a table that has one level of string column names.

    Raises
    ------
    InputError
        If no column has dates, a column name states a time zone that `options` does not give, or a data row has no
        valid timestamp.
    """
    table = _combine_date_parts(table)
    time_of_day_index = _find_time_of_day_column(table)
    date_index = _find_date_column(table, time_of_day_index)
    values = table.iloc[:, date_index]
    column_label = table.columns[date_index]
    parse_notes: list[Note] = []
    values = _expand_six_digit_dates(values, options.dayfirst, parse_notes)
    if time_of_day_index is not None and any(map(_HAS_TIME_OF_DAY_PATTERN.search, sample_cells(values))):
        time_of_day_index = None
    if time_of_day_index is not None:
        values = _join_date_and_time(values, table.iloc[:, time_of_day_index])
        column_label += f" {table.columns[time_of_day_index]}"

    time = parse_timestamps(values, options, parse_notes)
    if not options.timezone and any(note.code == TIMEZONE_ASSUMED for note in parse_notes):
        _check_label_allows_utc(column_label)
    notes += parse_notes
    if (time == NAT).any():
        _check_undated_rows(table, time, date_index)
    return TimeColumn(time, date_index, time_of_day_index, find_inferred_date_order(parse_notes))


def _combine_date_parts(table: pd.DataFrame) -> pd.DataFrame:
    """If year, month and day are separate columns, replace the day with the whole date."""
    indices_by_name = {name.lower(): index for index, name in enumerate(table.columns)}
    if not {"year", "month", "day"} <= indices_by_name.keys():
        return table
    year, month, day = (
        table.iloc[:, indices_by_name[name]].convert_dtypes().astype("string") for name in ("year", "month", "day")
    )
    table = table.copy(deep=False)
    table.isetitem(indices_by_name["day"], year + "-" + month + "-" + day)
    return table


def _expand_six_digit_dates(values: pd.Series, dayfirst: bool | None, notes: list[Note]) -> pd.Series:
    """Convert a column of dates such as 240131 to datetimes. Return any other column unchanged."""
    if values.dtype.kind == "M" or not len(values) or not re.fullmatch(r"\d{5,6}(\.0)?", str(values.iloc[0])):
        return values
    numbers = pd.to_numeric(values, errors="coerce").astype(np.float64)
    minimum, maximum = _SIX_DIGIT_DATE_RANGE
    if not minimum <= numbers.max() <= maximum or (numbers.dropna() % 1).any():
        return values
    date_indices, distinct_numbers = pd.factorize(numbers)
    dates = parse_six_digit_dates(distinct_numbers.to_numpy(np.int64), dayfirst, notes)
    time = np.where(date_indices >= 0, dates[date_indices], NAT)
    return pd.Series(time.view("M8[ns]"), values.index)


def _find_time_of_day_column(table: pd.DataFrame) -> int | None:
    """Return the index of a column that has only the time of day, as 16:30, 163000, 1630 or 16."""
    for index, name in enumerate(table.columns):
        if strip_to_alphanumeric(re.sub(r"\(.*\)", "", name)) not in _TIME_OF_DAY_ALIASES:
            continue
        column = table.iloc[:, index]
        if column.dtype.kind in "iuf":
            if len(column.dropna()) and column.max() < 24_00_00 and not (column % 1).any():
                return index
        elif column.dtype.kind != "M" and has_majority(sample_cells(column), is_time_of_day):
            return index
    return None


def _join_date_and_time(dates: pd.Series, times_of_day: pd.Series) -> pd.Series:
    dates = dates.dt.date if dates.dtype.kind == "M" else dates.convert_dtypes()
    date_text = dates.astype("string[pyarrow]").str.replace(" 00:00:00", "")
    return date_text + " " + _format_times_of_day(times_of_day).str.strip()


def _format_times_of_day(column: pd.Series) -> pd.Series:
    """Convert a column to text. Numbers of the form HH, HHMM or HHMMSS become HH:MM:SS."""
    if column.dtype.kind not in "iuf":
        return column.astype("string[pyarrow]")
    numbers = column.astype("Int64")
    if column.max() < 24:
        numbers = numbers * 1_00_00
    elif column.max() < 24_00:
        numbers = numbers * 1_00
    digits = numbers.astype("string[pyarrow]").str.zfill(6)
    return digits.str.replace(r"(..)(..)(..)", r"\1:\2:\3", regex=True)


def _find_date_column(table: pd.DataFrame, time_of_day_index: int | None) -> int:
    """Return the index of the column with the best timestamp alias or, failing that, the first that contains dates."""
    matches = enumerate(map(match_column_name, table.columns))
    ranked = sorted((match.rank, index) for index, match in matches if match and match.canonical_name == "timestamp")
    indices_by_name = (index for _, index in ranked)
    # Lazy, because inspecting the content is slow and rarely needed.
    indices_by_content = filter(partial(_contains_dates, table), _iter_date_candidates(table))

    rounded_example = None
    for index in chain(indices_by_name, indices_by_content):
        cells = [] if table.dtypes.iloc[index].kind in "iufM" else sample_cells(table.iloc[:, index])
        rounded_cell = next(filter(_ROUNDED_EPOCH_PATTERN.fullmatch, cells), None)
        if rounded_cell:
            rounded_example = rounded_cell
        elif index != time_of_day_index:
            return index
    if rounded_example:
        raise InputError(
            f"A spreadsheet has rounded the timestamps, as in {rounded_example!r}. Use the file as it was downloaded.",
            code="rounded_timestamps",
        )
    raise InputError(
        f"None of the columns ({', '.join(table.columns[:20])}) contains dates. Add a `timestamp` column.",
        code="missing_timestamp_column",
    )


def _iter_date_candidates(table: pd.DataFrame) -> Iterator[int]:
    """Yield the first column indices. Named numeric columns come last, because numbers are the weakest evidence."""
    indices = range(min(table.shape[1], SAMPLE_COLUMN_COUNT))
    is_numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
    yield from sorted(indices, key=lambda index: is_numeric[index] and bool(table.columns[index]))


def _contains_dates(table: pd.DataFrame, index: int) -> bool:
    column = table.iloc[:, index]
    if column.dtype.kind == "M":
        return True
    name = normalize_column_name(table.columns[index])
    is_saved_index = index == 0 and not name
    has_time_name = bool(_TIME_NAME_PATTERN.search(name))
    if column.dtype.kind not in "iuf":
        return has_majority(sample_cells(column), is_timestamp if is_saved_index or has_time_name else is_date)
    if is_saved_index and column.min() > MIN_EPOCH_COUNT:
        return True
    return not match_column_name(name) and _contains_numeric_dates(column.iloc[:SAMPLE_ROW_COUNT], has_time_name)


def _contains_numeric_dates(sample: pd.Series, has_time_name: bool) -> bool:
    """Return whether numbers are valid times that their column's name, or their spacing, tells from other numbers."""
    sample = sample.dropna()
    min_date, max_six_digit_date = _SIX_DIGIT_DATE_RANGE
    if not len(sample) or sample.min() < min_date:
        return False
    if sample.max() <= max_six_digit_date:
        return has_time_name
    time = parse_numeric_timestamps(sample, None, notes=[])
    if (time == NAT).any():
        return False
    return has_time_name or not np.any(time % MINUTE_NS)


def _check_label_allows_utc(column_label: str) -> None:
    zone_match = _NON_UTC_ZONE_PATTERN.search(column_label.replace("_", " "))
    if zone_match:
        raise InputError(
            f"The timestamps are in {zone_match[0]} time. Pass the time zone, as in --timezone America/New_York.",
            code="missing_timezone",
        )


def _check_undated_rows(table: pd.DataFrame, time: np.ndarray, date_index: int) -> None:
    """Raise for a data row without a valid timestamp. Blank rows, repeated headers and footers are allowed."""
    dated_rows = np.flatnonzero(time != NAT)
    has_dated_rows = len(dated_rows) > 0
    undated = table.reset_index(drop=True)[time == NAT].astype("string[pyarrow]").fillna("")
    for row, *cells in undated[(undated != "").any(axis=1)].itertuples():
        date_cell = cells[date_index].strip()
        is_footer = has_dated_rows and row > dated_rows[-1] and _FOOTER_PATTERN.match(date_cell)
        if is_footer:
            continue
        if any(map(is_number, cells)) or date_cell[:1].isdigit() or not has_dated_rows:
            problem = f"the invalid timestamp {date_cell[:MAX_CELL_LENGTH]!r}" if date_cell else "no timestamp"
            raise InputError(
                f"Row {table.index[row]} has {problem} in column {table.columns[date_index]!r}. Use one format for "
                "all timestamps, such as 2024-01-31 12:00:00, and check --dayfirst and --timezone.",
                code="invalid_timestamp",
            )
