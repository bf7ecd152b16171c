"""Infer whether a market closes, and its weekly hours, from the times of its bars.

Times are int64 nanoseconds, and dates are days since the Unix epoch.
"""

from collections.abc import Iterable

import numpy as np

from tidecast.core.time import DAY_NS, HOUR_NS, MINUTE_NS
from tidecast.data.calendar.schedule import FIRST_MONDAY, MINUTES_PER_DAY, WeeklyHours, get_weekdays

WORKING_DAYS = range(5)
ALL_DAYS = range(7)

# A market that is closed for a smaller fraction of the time is treated as continuous.
_MIN_CLOSED_FRACTION = 0.1
# An hour of the week counts as closed if it has bars in at most this fraction of the weeks that a typical hour has.
_MAX_CLOSED_OCCUPANCY = 0.05
# A shorter stretch without bars is an illiquid market's lull.
_MIN_CLOSURE_HOURS = 4
_MIN_WEEKEND_HOURS = 40
_MAX_WEEKEND_HOURS = 96
_HOURS_PER_WEEK = 7 * 24
_SATURDAY_NOON_HOUR = 5 * 24 + 12
# An absence is a closure, not an outage, once it has recurred this often. Few markets trade on Saturdays.
_MIN_RECURRENCES = 2
_MIN_RECURRENCES_IF_OPEN_ON_SATURDAY = 4
# An illiquid market's empty hours are a closure only if chance is this unlikely to have left them empty.
_MAX_CHANCE_PROBABILITY = 1e-9
# A minute or a weekday is part of the hours if it has bars this often, relative to the most frequent one.
_MIN_OPEN_OCCUPANCY = 0.2
_MIN_BREAK_MINUTES = 15
# With fewer sessions on a weekday, a holiday or a half day could be mistaken for that weekday's hours.
_MIN_SESSIONS_PER_WEEKDAY = 3


def create_whole_day_hours(weekdays: Iterable[int], day_start_minute: int = 0) -> WeeklyHours:
    """Return hours of 24-hour sessions on `weekdays`."""
    return tuple((int(weekday), day_start_minute, day_start_minute + MINUTES_PER_DAY) for weekday in weekdays)


def has_regular_closures(time: np.ndarray, step_ns: int) -> bool:
    """Return whether ascending times of bars of at most a day skip weekends, or the same hours of each week or day."""
    if len(time) * step_ns > (1 - _MIN_CLOSED_FRACTION / 2) * (time[-1] - time[0] + step_ns):
        return False
    origin_ns = FIRST_MONDAY * DAY_NS
    first_hours = (time - origin_ns) // HOUR_NS
    end_hours = (time - origin_ns + step_ns - 1) // HOUR_NS + 1
    has_bars = _mark_intervals(first_hours - first_hours[0], end_hours - first_hours[0])
    hours = first_hours[0] + np.arange(len(has_bars))
    # Long gaps are left out, or two distant fragments would make every hour between them look observed and closed.
    is_observed = ~_keep_long_runs(~has_bars, _HOURS_PER_WEEK)

    is_saturday_noon = hours % _HOURS_PER_WEEK == _SATURDAY_NOON_HOUR
    weekly_recurrences = _MIN_RECURRENCES_IF_OPEN_ON_SATURDAY if has_bars[is_saturday_noon].any() else _MIN_RECURRENCES
    for period_hours, min_recurrences in ((_HOURS_PER_WEEK, weekly_recurrences), (24, _MIN_RECURRENCES)):
        if _has_recurring_closure(hours[is_observed], has_bars[is_observed], period_hours, min_recurrences):
            return True
    # A history too short for that shows a weekend once.
    is_weekend_gap = _keep_long_runs(~has_bars, _MIN_WEEKEND_HOURS) & ~_keep_long_runs(~has_bars, _MAX_WEEKEND_HOURS)
    return bool(is_saturday_noon.any() and is_weekend_gap[is_saturday_noon].all())


def find_session_opens(time: np.ndarray, step_ns: int) -> np.ndarray:
    """Return the times of the bars that follow a night or, if the market trades through the night, a weekend."""
    idle_ns = np.diff(time) - step_ns
    return time[1:][idle_ns >= _MIN_CLOSURE_HOURS * HOUR_NS]


def infer_weekdays(dates: np.ndarray) -> list[int]:
    """Return the weekdays on which a market trades, given its distinct ascending trading dates."""
    session_counts = np.bincount(get_weekdays(dates), minlength=7)
    is_trading = session_counts > _MIN_OPEN_OCCUPANCY * session_counts.max()
    if session_counts.max() < _MIN_SESSIONS_PER_WEEKDAY:
        # A short history can lack a weekday by chance. Only a week that starts on Sunday can end on Thursday.
        is_trading[: 4 if is_trading[6] else 5] = True
    return np.flatnonzero(is_trading).tolist()


def infer_weekly_hours(local_time: np.ndarray, step_ns: int, open_minute: int) -> tuple[WeeklyHours, np.ndarray]:
    """Infer the hours of intraday bars.

    Parameters
    ----------
    local_time : ndarray of int64
        The bars' open times on the market's clock.
    step_ns : int
    open_minute : int
        The minute of the day at which sessions usually open.

    Returns
    -------
    hours : WeeklyHours
    dates : ndarray of int64
        The distinct trading dates.
    """
    minutes = np.unique(local_time // MINUTE_NS)
    step_minutes = max(step_ns // MINUTE_NS, 1)
    day_start_minute = _find_day_start(minutes % MINUTES_PER_DAY, step_minutes, open_minute)
    dates, day_minutes = np.divmod(minutes - day_start_minute, MINUTES_PER_DAY)
    trading_dates = np.unique(dates)
    is_usually_open = _find_open_minutes(day_minutes, step_minutes)

    hours = []
    for weekday in infer_weekdays(trading_dates):
        is_open = is_usually_open
        if np.sum(get_weekdays(trading_dates) == weekday) >= _MIN_SESSIONS_PER_WEEKDAY:
            # A weekday can open later or close earlier than the others.
            open_minutes = np.flatnonzero(_find_open_minutes(day_minutes[get_weekdays(dates) == weekday], step_minutes))
            is_outside = np.ones(MINUTES_PER_DAY, dtype=bool)
            is_outside[open_minutes[0] : open_minutes[-1] + 1] = False
            is_open = is_open & ~_keep_long_runs(is_open & is_outside, _MIN_BREAK_MINUTES)
        periods = _find_runs(is_open) + day_start_minute
        hours += [(weekday, start, end) for start, end in periods.tolist()]
    return tuple(hours), trading_dates


def _has_recurring_closure(hours: np.ndarray, has_bars: np.ndarray, period_hours: int, min_recurrences: int) -> bool:
    """Return whether enough hours of a day or a week lack bars whenever they were observed."""
    phases = hours % period_hours
    bar_counts = np.bincount(phases[has_bars], minlength=period_hours)
    is_closed = bar_counts <= _MAX_CLOSED_OCCUPANCY * np.median(bar_counts[bar_counts > 0])
    is_closed &= np.bincount(phases, minlength=period_hours) >= min_recurrences
    is_closed = _keep_long_runs(np.tile(is_closed, 3), _MIN_CLOSURE_HOURS)[period_hours : 2 * period_hours]
    if np.mean(is_closed) < _MIN_CLOSED_FRACTION:
        return False
    empty_probability = 1 - np.mean(has_bars[~is_closed[phases]])
    return bool(empty_probability ** np.sum(is_closed[phases]) < _MAX_CHANCE_PROBABILITY)


def _find_day_start(day_minutes: np.ndarray, step_minutes: int, open_minute: int) -> int:
    """Return the minute, relative to a session's date, at which its day starts: the end of the longest closure."""
    is_open = _find_open_minutes(day_minutes, step_minutes)
    closures = _find_runs(np.tile(~is_open, 2))
    session_minutes = MINUTES_PER_DAY
    if len(closures):
        start, end = closures[np.argmax(closures[:, 1] - closures[:, 0])].tolist()
        open_minute = end % MINUTES_PER_DAY
        session_minutes -= end - start
    # An evening session that runs past midnight belongs to the next date.
    is_overnight = open_minute >= MINUTES_PER_DAY // 2 and open_minute + session_minutes > MINUTES_PER_DAY
    return open_minute - MINUTES_PER_DAY * is_overnight


def _find_open_minutes(day_minutes: np.ndarray, step_minutes: int) -> np.ndarray:
    """Flag each minute of the day that bars usually cover, given the minutes at which they open."""
    open_counts = np.bincount(day_minutes, minlength=MINUTES_PER_DAY)
    cumulative_counts = np.cumsum(np.tile(open_counts, 2))
    ends = np.arange(MINUTES_PER_DAY, 2 * MINUTES_PER_DAY)
    cover_counts = cumulative_counts[ends] - cumulative_counts[ends - step_minutes]
    is_open = cover_counts > _MIN_OPEN_OCCUPANCY * cover_counts.max()
    is_closed = _keep_long_runs(np.tile(~is_open, 3), _MIN_BREAK_MINUTES)
    return ~is_closed[MINUTES_PER_DAY : 2 * MINUTES_PER_DAY]


def _find_runs(flags: np.ndarray) -> np.ndarray:
    """Return the half-open index ranges of consecutive true values, with shape (n_runs, 2)."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _keep_long_runs(flags: np.ndarray, min_length: int) -> np.ndarray:
    runs = _find_runs(flags)
    starts, ends = runs[runs[:, 1] - runs[:, 0] >= min_length].T
    return _mark_intervals(starts, ends, len(flags))


def _mark_intervals(starts: np.ndarray, ends: np.ndarray, length: int | None = None) -> np.ndarray:
    """Flag the indices in any of the half-open intervals. `length` defaults to the last end."""
    length = int(ends[-1]) if length is None else length
    changes = np.bincount(starts, minlength=length + 1) - np.bincount(ends, minlength=length + 1)
    return np.cumsum(changes)[:length] > 0
