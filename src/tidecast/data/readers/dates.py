"""Parse written dates, and infer the order of day, month and year."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import DAY_NS, MAX_YEAR, MIN_YEAR
from tidecast.data.readers.cells import MAX_CELL_LENGTH

# The int64 representation of NumPy's and pandas' NaT: a missing or invalid time.
NAT = np.iinfo(np.int64).min

# Group N matches the start of the name of month N in English, German, French, Spanish, Italian or Portuguese.
_MONTH_NAME_PATTERN = re.compile(
    "(jan|jän|ene|gen)|(f[eé][bv])|(m[aä]r|mrz)|(a[pbv]r)|(ma[yig])|(jun|juin|giu)|(jul|juil|lug)|(aug|ago|ao[uû])"
    "|(se[pt])|(o[cktu]t)|(nov)|(d[eéi][cz])"
)
# Weekdays, ordinal suffixes, ISO 8601 designators and connecting words.
_IGNORED_PATTERN = re.compile(
    r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|t$|z$)|\b(?:at|utc)$|\bde\b"
)
_NUMERIC_DATE_PATTERN = re.compile(r"\d+([-/. 年月년월]+\d+){1,2}[., 日일]*")
_DECIMAL_NUMBER_PATTERN = re.compile(r"\d+\.\d+")
_TIME_OF_DAY_SUFFIX_PATTERN = re.compile(r"[ T]\d\d?(:\d\d|-[AP]M|\d{5}).*")
_EPOCH_DATE = date(1970, 1, 1)
# Dates are evenly spaced if the longest step is within both limits.
_MAX_STEP_RATIO = 5
_MAX_STEP_DAYS = 100


class DateOrder(StrEnum):
    """The order of the fields in a numeric date."""

    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"
    YEAR_FIRST = "ymd"


@dataclass(frozen=True)
class DateOrderNote(Note):
    """Records that the dates could be parsed in several orders, and which one was inferred."""

    order: DateOrder


class AmbiguousDateError(InputError):
    """The dates are equally plausible with the day first and with the month first."""

    code = "ambiguous_date"


class _OrderScore(NamedTuple):
    """The plausibility of a date order. Scores compare lexicographically."""

    valid_count: int
    is_monotonic: bool
    is_evenly_spaced: bool


def find_inferred_date_order(notes: Iterable[Note]) -> DateOrder | None:
    """Return the date order that the notes of one table record, or None if no order had to be inferred."""
    return next((note.order for note in notes if isinstance(note, DateOrderNote)), None)


def is_date(cell: str) -> bool:
    """Return whether `cell` starts with a written date."""
    if len(cell) >= MAX_CELL_LENGTH:
        return False
    date_text = _TIME_OF_DAY_SUFFIX_PATTERN.sub("", cell.strip())
    return any(_parse_date(date_text, order) != NAT for order in DateOrder)


def parse_dates(cells: list[str], row_sequence: np.ndarray, dayfirst: bool | None, notes: list[Note]) -> np.ndarray:
    """Parse dates in the order of day, month and year that gives the most plausible time series.

    Parameters
    ----------
    cells : list of str
        The distinct dates.
    row_sequence : ndarray of int
        Indices into `cells`, in the order in which they first occur in the table.
    dayfirst : bool or None
        Fixes the order. None infers it.
    notes : list of Note
        Receives a `DateOrderNote` if another order would have given other dates.

    Returns
    -------
    ndarray of int64, shape (len(cells),)
        Midnight of each date in nanoseconds, or `NAT`.

    Raises
    ------
    AmbiguousDateError
    """
    orders = list(DateOrder)
    if dayfirst is not None:
        orders = [DateOrder.DAY_FIRST if dayfirst else DateOrder.MONTH_FIRST]
    dates = {order: np.array([_parse_date(cell, order) for cell in cells], np.int64) for order in orders}
    scores = {order: _score_dates(dates[order][row_sequence]) for order in orders}

    best_order, *other_orders = sorted(orders, key=scores.__getitem__, reverse=True)
    conflicting_orders = [order for order in other_orders if np.any(dates[order] != dates[best_order])]
    for order in conflicting_orders:
        # A two-digit year comes first so rarely that this order is selected only if it scores strictly highest.
        if scores[order] == scores[best_order] and order is not DateOrder.YEAR_FIRST:
            example = cells[np.argmax(dates[order] != dates[best_order])].strip()
            raise AmbiguousDateError(
                f"{example!r} may have the day or the month first. Pass --dayfirst or --monthfirst."
            )
    if conflicting_orders:
        description = best_order.name.lower().replace("_", " ")
        notes.append(DateOrderNote("date_order_inferred", 0, f"Dates are {description}.", best_order))
    return dates[best_order]


def parse_six_digit_dates(numbers: np.ndarray, dayfirst: bool | None, notes: list[Note]) -> np.ndarray:
    """Parse distinct integers, in the order of the table, as YYMMDD, DDMMYY, MMDDYY or YYYYMM.

    The result and the other parameters are as in `parse_dates`, but the year comes first unless another order is more
    plausible.
    """
    digits = [f"{number:06}" for number in numbers]
    cells = [f"{text[:2]}-{text[2:4]}-{text[4:]}" for text in digits]
    year_first_dates = np.array([_parse_date(cell, DateOrder.YEAR_FIRST) for cell in cells], np.int64)
    months = np.array([_parse_date(f"{text[:4]}-{text[4:]}", DateOrder.YEAR_FIRST) for text in digits], np.int64)
    if dayfirst is None:
        year_first_score = _score_dates(year_first_dates)
        other_scores = [
            _score_dates(np.array([_parse_date(cell, order) for cell in cells], np.int64))
            for order in (DateOrder.DAY_FIRST, DateOrder.MONTH_FIRST)
        ]
        if _score_dates(months) > max(year_first_score, *other_scores):
            return months
        if year_first_score >= max(other_scores):
            notes.append(DateOrderNote("date_order_inferred", 0, "Dates are year first.", DateOrder.YEAR_FIRST))
            return year_first_dates
    return parse_dates(cells, np.arange(len(cells)), dayfirst, notes)


def _score_dates(dates_ns: np.ndarray) -> _OrderScore:
    valid_dates = dates_ns[dates_ns != NAT]
    step_days = np.diff(valid_dates) // DAY_NS
    step_days = step_days[step_days != 0]
    is_monotonic = bool(np.all(step_days > 0) or np.all(step_days < 0))
    is_evenly_spaced = False
    if is_monotonic and len(step_days):
        step_sizes = np.abs(step_days)
        is_evenly_spaced = bool(step_sizes.max() <= min(_MAX_STEP_RATIO * step_sizes.min(), _MAX_STEP_DAYS))
    return _OrderScore(len(valid_dates), is_monotonic, is_evenly_spaced)


def _parse_date(cell: str, order: DateOrder) -> int:
    """Return midnight of a date in nanoseconds, or `NAT`. A month name or a leading 4-digit year overrides `order`."""
    cell = _IGNORED_PATTERN.sub("", cell.lower().strip())
    if re.fullmatch(r"(19|20)\d{6}", cell):
        cell = f"{cell[:4]}-{cell[4:6]}-{cell[6:]}"
    fields = re.findall(r"[0-9]+", cell)
    if not fields:
        return NAT
    letter_tokens = re.findall("[a-zäéû]+", cell)
    month_match = _MONTH_NAME_PATTERN.match(letter_tokens[0]) if len(letter_tokens) == 1 else None
    if month_match:
        fields.insert(1, str(month_match.lastindex))
        order = DateOrder.DAY_FIRST
    elif letter_tokens or not _NUMERIC_DATE_PATTERN.fullmatch(cell) or _DECIMAL_NUMBER_PATTERN.fullmatch(cell):
        return NAT
    if len(fields[0]) == 4:
        order = DateOrder.YEAR_FIRST
        if len(fields) == 2:
            fields.append("1")  # A year and a month mean the first day of that month.
    return _convert_date_fields(fields, order)


def _convert_date_fields(fields: list[str], order: DateOrder) -> int:
    if len(fields) != 3 or max(map(len, fields)) > 4:
        return NAT
    year_text, month_text, day_text = (fields[order.index(field)] for field in "ymd")
    if len(year_text) not in (2, 4):
        return NAT
    year = int(year_text)
    if len(year_text) == 2:
        year += 2000 if 2000 + year <= datetime.now(UTC).year + 1 else 1900
    if not MIN_YEAR <= year <= MAX_YEAR:
        return NAT
    try:
        return (date(year, int(month_text), int(day_text)) - _EPOCH_DATE).days * DAY_NS
    except ValueError:
        return NAT
