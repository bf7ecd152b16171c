"""Convert times without a UTC offset to UTC."""

import numpy as np
import pandas as pd

from tidecast.core.notes import Note
from tidecast.core.time import DAY_NS
from tidecast.data.readers.dates import NAT

TIMEZONE_ASSUMED = "timezone_assumed"


def convert_naive_to_utc(naive_times: np.ndarray, timezone: str | None, notes: list[Note]) -> np.ndarray:
    """Interpret int64 nanosecond times in `timezone`, or in UTC for None. A nonexistent local time becomes `NAT`."""
    valid_times = naive_times[naive_times != NAT]
    if not len(valid_times):
        return naive_times
    notes.append(Note(TIMEZONE_ASSUMED, 0, f"Times state no zone, and are read as {timezone or 'UTC'}."))
    if not timezone:
        return naive_times
    if valid_times[0] > valid_times[-1]:
        return _convert_ascending_times(naive_times[::-1], timezone)[::-1]
    return _convert_ascending_times(naive_times, timezone)


def _convert_ascending_times(naive_times: np.ndarray, timezone: str) -> np.ndarray:
    """Localize times that are oldest first.

    The end of daylight saving time repeats an hour, and only the row order distinguishes its two occurrences: the
    second starts where the local time decreases or, failing that, repeats.
    """
    index = pd.DatetimeIndex(naive_times)
    # A date is valid even if a clock change skips its midnight. It then starts at the first time that exists.
    has_only_dates = not np.any(naive_times[naive_times != NAT] % DAY_NS)
    nonexistent = "shift_forward" if has_only_dates else "NaT"
    daylight_times, standard_times = (
        index.tz_localize(timezone, ambiguous=np.full(len(index), is_dst), nonexistent=nonexistent).asi8
        for is_dst in (True, False)
    )
    ambiguous_rows = np.flatnonzero(daylight_times != standard_times)
    transition_starts = np.flatnonzero(np.diff(naive_times[ambiguous_rows]) > DAY_NS) + 1
    utc_times = daylight_times.copy()
    for transition_rows in np.split(ambiguous_rows, transition_starts):
        steps = np.diff(naive_times[transition_rows])
        restarts = np.flatnonzero(steps < 0 if np.any(steps < 0) else steps == 0)
        if len(restarts):
            standard_rows = transition_rows[restarts[0] + 1 :]
            utc_times[standard_rows] = standard_times[standard_rows]
    return utc_times
