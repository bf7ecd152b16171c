"""Parse timestamps that are numbers: spreadsheet day numbers, compact dates such as 20240131, and epoch counts."""

import numpy as np
import pandas as pd

from tidecast.core.notes import Note
from tidecast.core.time import SECOND_NS
from tidecast.data.readers.dates import NAT
from tidecast.data.readers.timezones import convert_naive_to_utc

# Smaller numbers are not read as epoch counts. In seconds this is March 1973.
MIN_EPOCH_COUNT = 10**8

_MIN_SPREADSHEET_DAY = 10_000
_MAX_SPREADSHEET_DAY = 100_000
_SPREADSHEET_DAY_OF_EPOCH = 25_569
_SECONDS_PER_DAY = 86_400

_COMPACT_FORMATS_BY_LENGTH = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MIN_VALID_COMPACT_FRACTION = 0.9

_EPOCH_UNIT_NAMES = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_EPOCH_UNIT_LENGTHS_NS = np.array([SECOND_NS, 10**6, 10**3, 1])
# The largest count that is read in each unit but the last.
_EPOCH_UNIT_LIMITS = [1e10, 1e13, 1e16]
# The edges of the ranges in which counts of each unit are plausible: [1e8, 1e10) for seconds, and so on.
_EPOCH_RANGE_EDGES = np.array([1e8, 1e10, 1e11, 1e13, 1e14, 1e16, 1e17])
# In the year 2191, safely below the int64 limit.
_MAX_TIME_NS = 7e18


def parse_numeric_timestamps(values: pd.Series, timezone: str | None, notes: list[Note]) -> np.ndarray:
    """Return int64 nanoseconds in UTC, with `NAT` for an invalid value. `timezone` does not apply to epoch counts."""
    is_finite = np.isfinite(values.to_numpy(np.float64, na_value=np.nan))
    if not is_finite.any():
        return np.full(len(values), NAT)
    dtype = np.float64 if values.dtype.kind == "f" else np.int64
    if is_finite.all():
        return _parse_finite_numbers(values.to_numpy(dtype), timezone, notes)
    time = np.full(len(values), NAT)
    time[is_finite] = _parse_finite_numbers(values[is_finite].to_numpy(dtype), timezone, notes)
    return time


def _parse_finite_numbers(numbers: np.ndarray, timezone: str | None, notes: list[Note]) -> np.ndarray:
    minimum = numbers.min()
    max_magnitude = max(-minimum, numbers.max())
    if minimum >= _MIN_SPREADSHEET_DAY and max_magnitude < _MAX_SPREADSHEET_DAY:
        notes.append(Note("spreadsheet_dates", 0, "Times are spreadsheet day numbers."))
        seconds = np.rint((numbers - _SPREADSHEET_DAY_OF_EPOCH) * _SECONDS_PER_DAY).astype(np.int64)
        return convert_naive_to_utc(seconds * SECOND_NS, timezone, notes)
    naive_times = _parse_compact_dates(numbers, minimum)
    if naive_times is not None:
        return convert_naive_to_utc(naive_times, timezone, notes)
    if max_magnitude < MIN_EPOCH_COUNT:
        return np.full(len(numbers), NAT)

    unit_indices = _infer_epoch_units(numbers, minimum, max_magnitude)
    unit_names = " and ".join(_EPOCH_UNIT_NAMES[index] for index in np.unique(unit_indices))
    notes.append(Note("epoch_timestamps", 0, f"Times are epoch {unit_names}."))
    return _scale_to_nanoseconds(numbers, _EPOCH_UNIT_LENGTHS_NS[unit_indices], max_magnitude)


def _parse_compact_dates(numbers: np.ndarray, minimum: float) -> np.ndarray | None:
    """Parse numbers such as 20240131 or 202401311200. Return None if they do not have that form."""
    digits = str(int(minimum))
    date_format = _COMPACT_FORMATS_BY_LENGTH.get(len(digits))
    if date_format is None or not digits.startswith(("19", "20")):
        return None
    dates = pd.to_datetime(numbers.astype(np.int64).astype(str), format=date_format, errors="coerce")
    # A number of more than eight digits may also be an epoch count.
    if len(digits) == 8 or dates.notna().mean() > _MIN_VALID_COMPACT_FRACTION:
        return dates.asi8
    return None


def _infer_epoch_units(counts: np.ndarray, minimum: float, max_magnitude: float) -> np.ndarray:
    """Return indices into `_EPOCH_UNIT_NAMES`: one for all counts, or one per count if the unit changes.

    Exchange archives have changed units partway. The magnitude of each count then gives its unit, unless the series
    reaches back to about 1970, where counts of one unit span several magnitudes.
    """
    lowest_range, highest_range = np.searchsorted(_EPOCH_RANGE_EDGES, [minimum, max_magnitude], side="right")
    has_mixed_units = (
        lowest_range != highest_range
        and minimum >= MIN_EPOCH_COUNT
        # A count of 11, 14 or 17 digits is implausible in every unit.
        and np.all(np.floor(np.log10(counts)) % 3 != 1)
    )
    return np.searchsorted(_EPOCH_UNIT_LIMITS, counts if has_mixed_units else np.array([max_magnitude]))


def _scale_to_nanoseconds(counts: np.ndarray, unit_lengths_ns: np.ndarray, max_magnitude: float) -> np.ndarray:
    # Fast path: integers of one unit, none of which overflows.
    if counts.dtype.kind == "i" and len(unit_lengths_ns) == 1 and max_magnitude < _MAX_TIME_NS / unit_lengths_ns[0]:
        return counts * unit_lengths_ns[0]
    is_in_range = np.abs(counts) < _MAX_TIME_NS / unit_lengths_ns
    counts = np.where(is_in_range, counts, 0)
    whole_counts = counts.astype(np.int64)
    time = whole_counts * unit_lengths_ns
    if counts.dtype.kind == "f":
        # Round to microseconds, the precision of a float64 epoch count.
        time += np.round((counts - whole_counts) * unit_lengths_ns, -3).astype(np.int64)
    return np.where(is_in_range, time, NAT)
