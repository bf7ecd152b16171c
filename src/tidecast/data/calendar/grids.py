"""Number the bars that a schedule allows, so that calendar arithmetic becomes integer arithmetic.

Times are int64 nanoseconds in UTC, and dates are days since the Unix epoch. All arrays are one-dimensional. A bar that
the schedule does not allow is off the grid: it has the index of the bar before it, and lasts a whole interval.
"""

from typing import Literal

import numpy as np

from tidecast.core.time import DAY_NS, HOUR_NS, MONTH_NS
from tidecast.data.calendar.schedule import Schedule
from tidecast.data.calendar.zones import convert_to_local, convert_to_utc

# Where intraday bars start: at the open and again after each break, at the open only, or on the local clock.
Alignment = Literal["open", "session", "clock"]

# Where holidays are unknown, up to this many consecutive sessions without bars are taken as one.
MAX_HOLIDAY_SESSIONS = 3


class IntradayGrid:
    """The bars shorter than a day. The last bar of a trading period ends at the period's close."""

    def __init__(self, schedule: Schedule, step_ns: int, alignment: Alignment, zone: str) -> None:
        origins = schedule.opens
        if alignment == "clock":
            origins = origins - convert_to_local(origins, zone) % step_ns
        is_first_of_session = np.diff(schedule.dates, prepend=schedule.dates[0] - 1) > 0
        is_after_previous_close = np.append(True, origins[1:] >= schedule.closes[:-1])
        restarts_grid = is_first_of_session | (is_after_previous_close & (alignment != "session"))
        ends_grid = np.append(restarts_grid[1:], True)

        self._schedule = schedule
        self._step_ns = step_ns
        self._dates = schedule.dates[restarts_grid]
        self._opens = schedule.opens[restarts_grid]
        self._origins = origins[restarts_grid]
        self._closes = schedule.closes[ends_grid]
        self._bar_counts = -((self._origins - self._closes) // step_ns)  # rounded up
        self._first_indices = np.cumsum(self._bar_counts) - self._bar_counts
        self._session_first_indices = self._first_indices[is_first_of_session[restarts_grid]]

    def locate_bars(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the bar that opens at each time, and whether it is on the grid."""
        periods = self._find_periods(time)
        offsets, remainders_ns = np.divmod(time - self._origins[periods], self._step_ns)
        is_on_grid = (time < self._closes[periods]) & ((remainders_ns == 0) | (time == self._opens[periods]))
        return self._first_indices[periods] + np.minimum(offsets, self._bar_counts[periods] - 1), is_on_grid

    def is_in_session(self, time: np.ndarray) -> np.ndarray:
        return time < self._closes[self._find_periods(time)]

    def locate_closes(self, as_of: np.ndarray) -> np.ndarray:
        """Return the index of the first bar that closes at or after each time."""
        periods = np.searchsorted(self._closes[:-1], as_of)
        return self._first_indices[periods] + np.maximum((as_of - 1 - self._origins[periods]) // self._step_ns, 0)

    def get_open_times(self, indices: np.ndarray, reference_times: np.ndarray | None = None) -> np.ndarray:
        periods = np.searchsorted(self._first_indices[1:], indices, side="right")
        return self._origins[periods] + (indices - self._first_indices[periods]) * self._step_ns

    def get_close_times(self, time: np.ndarray) -> np.ndarray:
        periods = self._find_periods(time)
        period_closes = self._closes[periods]
        # On a clock grid, some vendors stamp a period's first bar with the open instead of the full hour before it.
        full_closes = np.where(time == self._opens[periods], self._origins[periods], time) + self._step_ns
        return np.where(time < period_closes, np.minimum(full_closes, period_closes), full_closes)

    def flag_unknown_holidays(self, indices: np.ndarray) -> np.ndarray:
        """Flag the steps between consecutive bars that skip a few whole sessions, where holidays are unknown."""
        starts = self._session_first_indices[:-1]
        first_skipped = np.searchsorted(starts, indices[:-1] + 1)
        resumed = np.searchsorted(starts, indices[1:])
        is_whole = self._session_first_indices[first_skipped] == indices[:-1] + 1
        is_whole &= self._session_first_indices[resumed] == indices[1:]
        dates = self._dates[np.searchsorted(self._first_indices[1:], indices[1:], side="right")]
        return is_whole & (resumed - first_skipped <= MAX_HOLIDAY_SESSIONS) & ~self._schedule.has_holidays_for(dates)

    def _find_periods(self, time: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._origins[1:], time, side="right")


class DateGrid:
    """The bars of whole days, weeks or months. Each closes with the last session in its range of dates.

    Parameters
    ----------
    schedule, step_ns
    phase : int
        The first date, or for monthly bars the first month, of any bar.
    zone : str
        A timestamp other than a UTC midnight is a local time in this zone.
    day_start_ns : int
        The local time at which a date's session can start. It is negative for the evening before.
    """

    def __init__(self, schedule: Schedule, step_ns: int, phase: int, zone: str, day_start_ns: int) -> None:
        self._schedule = schedule
        self._step_ns = step_ns
        self._phase = phase
        self._zone = zone
        self._day_start_ns = day_start_ns
        first_dates = self._find_first_dates(schedule.dates)
        is_last_period = np.append(first_dates[1:] != first_dates[:-1], True)
        self._first_dates = first_dates[is_last_period]
        self._closes = schedule.closes[is_last_period]

    def locate_bars(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the bar that each timestamp labels, and whether it is on the grid."""
        dates = get_label_dates(time, self._zone, self._day_start_ns)
        indices = np.searchsorted(self._first_dates[1:], dates, side="right")
        return indices, self._first_dates[indices] == self._find_first_dates(dates)

    def is_in_session(self, time: np.ndarray) -> np.ndarray:
        return self.locate_bars(time)[1]

    def locate_closes(self, as_of: np.ndarray) -> np.ndarray:
        """Return the index of the first bar that closes at or after each time."""
        return np.searchsorted(self._closes[:-1], as_of)

    def get_open_times(self, indices: np.ndarray, reference_times: np.ndarray | None = None) -> np.ndarray:
        """Return timestamps with the local time of day of `reference_times`, or else UTC midnights."""
        midnights = self._first_dates.take(indices, mode="clip") * DAY_NS
        if reference_times is None or not np.any(reference_times % DAY_NS):
            return midnights
        reference_dates = get_label_dates(reference_times, self._zone, self._day_start_ns)
        offsets_ns = convert_to_local(reference_times, self._zone) - reference_dates * DAY_NS
        # Where a clock change skips midnight, the day starts an hour later.
        skips_midnight = convert_to_local(reference_times - 1, self._zone) < reference_dates * DAY_NS
        offsets_ns[skips_midnight & (offsets_ns == HOUR_NS)] = 0
        return np.where(reference_times % DAY_NS, convert_to_utc(midnights + offsets_ns, self._zone), midnights)

    def get_close_times(self, time: np.ndarray) -> np.ndarray:
        indices, is_on_grid = self.locate_bars(time)
        close_times = self._closes[indices]
        if not is_on_grid.all():
            dates = get_label_dates(time[~is_on_grid], self._zone, self._day_start_ns)
            end_dates = self._find_first_dates(dates, bar_count=1)
            close_times[~is_on_grid] = convert_to_utc(end_dates * DAY_NS + self._day_start_ns, self._zone)
        return close_times

    def flag_unknown_holidays(self, indices: np.ndarray) -> np.ndarray:
        """Flag the steps between consecutive daily bars that skip a few sessions, where holidays are unknown."""
        is_short = (np.diff(indices) <= MAX_HOLIDAY_SESSIONS + 1) & (self._step_ns == DAY_NS)
        return is_short & ~self._schedule.has_holidays_for(self._first_dates[indices[1:]])

    def _find_first_dates(self, dates: np.ndarray, bar_count: int = 0) -> np.ndarray:
        """Return the first date of the bar that is `bar_count` intervals after the bar that contains each date."""
        if self._step_ns % MONTH_NS:
            day_count = self._step_ns // DAY_NS
            return dates - (dates - self._phase) % day_count + bar_count * day_count
        month_count = self._step_ns // MONTH_NS
        months = convert_dates_to_months(dates)
        return convert_months_to_dates(months - (months - self._phase) % month_count + bar_count * month_count)


def get_label_dates(time: np.ndarray, zone: str, day_start_ns: int = 0) -> np.ndarray:
    """Return the trading date that each timestamp labels. A UTC midnight is a plain date, whatever the zone."""
    dates, times_of_day = np.divmod(time, DAY_NS)
    if not times_of_day.any():
        return dates
    return np.where(times_of_day, (convert_to_local(time, zone) - day_start_ns) // DAY_NS, dates)


def convert_dates_to_months(dates: np.ndarray) -> np.ndarray:
    """Return the month of each date, in months since the Unix epoch."""
    return dates.astype("M8[D]").astype("M8[M]").view(np.int64)


def convert_months_to_dates(months: np.ndarray) -> np.ndarray:
    """Return the first date of each month."""
    return months.astype("M8[M]").astype("M8[D]").view(np.int64)
