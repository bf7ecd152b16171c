"""The trading periods of a market, from `exchange_calendars` or from weekly hours.

Times are int64 nanoseconds in UTC, and dates are days since the Unix epoch.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tidecast.core.errors import create_unknown_name_error
from tidecast.core.time import DAY_NS, MAX_YEAR, MIN_YEAR, MINUTE_NS
from tidecast.data.calendar.zones import convert_to_local, convert_to_utc

if TYPE_CHECKING:
    from exchange_calendars import ExchangeCalendar

# For each trading period of a week: its weekday (Monday is 0), and its open and close in minutes from that day's local
# midnight. The open is negative if the session starts on the evening before.
WeeklyHours = tuple[tuple[int, int, int], ...]

CONTINUOUS = "24/7"
MINUTES_PER_DAY = 1440
FIRST_MONDAY = 4
# pandas, which evaluates the holiday rules, has no holidays before this year.
_FIRST_HOLIDAY_YEAR = 1970
_YEARS_AHEAD = 5
_RECENT_SESSION_COUNT = 250
_MIN_SESSIONS_PER_WEEKDAY = 10
_EXTRA_ALIASES = {"NSE": "XBOM", "XNSE": "XBOM"}
_MISSING_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Schedule:
    """Trading periods in ascending order. A session with a break is two periods with the same date.

    Attributes
    ----------
    dates, opens, closes : ndarray of int64, shape (n_periods,)
    holiday_range : (int, int)
        The half-open range of dates whose holidays are known.
    """

    dates: np.ndarray
    opens: np.ndarray
    closes: np.ndarray
    holiday_range: tuple[int, int] = (0, 0)

    def has_holidays_for(self, dates: np.ndarray) -> np.ndarray:
        return (dates >= self.holiday_range[0]) & (dates < self.holiday_range[1])


@dataclass(frozen=True)
class Exchange:
    """What `exchange_calendars` knows of an exchange.

    Attributes
    ----------
    schedule : Schedule
        The periods within its `holiday_range`.
    zone : str
    hours : WeeklyHours
        The current regular hours.
    early_close_dates, early_close_leads_ns : ndarray of int64
        The half days, and how long before the preceding full day's time each of them closes.
    """

    schedule: Schedule
    zone: str
    hours: WeeklyHours
    early_close_dates: np.ndarray
    early_close_leads_ns: np.ndarray


def get_weekdays(dates: np.ndarray) -> np.ndarray:
    """Return the weekday of each date. Monday is 0."""
    return (dates - FIRST_MONDAY) % 7


def resolve_calendar_name(name: str) -> str:
    """Return `CONTINUOUS` or the canonical `exchange_calendars` name for a name or alias in any case.

    Raises
    ------
    InputError
        If there is no such calendar.
    """
    if name == CONTINUOUS:
        return name
    import exchange_calendars

    names = {known_name.upper(): known_name for known_name in exchange_calendars.get_calendar_names()}
    key = name.strip().upper()
    key = _EXTRA_ALIASES.get(key, key)
    if key not in names:
        raise create_unknown_name_error("calendar", name, exchange_calendars.get_calendar_names(include_aliases=False))
    return str(exchange_calendars.resolve_alias(names[key]))


@lru_cache(maxsize=16)
def get_schedule(name: str | None, zone: str, hours: WeeklyHours) -> Schedule:
    """Return a schedule for every supported year. Beyond an exchange's known holidays, its regular week repeats.

    Parameters
    ----------
    name
        The exchange, if any.
    zone, hours
        Weekly hours. With `name`, they replace the exchange's own, and only its holidays and half days apply.
    """
    if not name:
        return _repeat_weekly_hours(zone, hours)
    exchange = load_exchange(name)
    known = exchange.schedule
    if hours:
        return _apply_holidays(_repeat_weekly_hours(zone, hours), exchange)
    regular = _repeat_weekly_hours(exchange.zone, exchange.hours)
    start_index, stop_index = np.searchsorted(regular.dates, known.holiday_range)

    def splice_known_values(regular_values: np.ndarray, known_values: np.ndarray) -> np.ndarray:
        return np.concatenate([regular_values[:start_index], known_values, regular_values[stop_index:]])

    return Schedule(
        splice_known_values(regular.dates, known.dates),
        splice_known_values(regular.opens, known.opens),
        splice_known_values(regular.closes, known.closes),
        known.holiday_range,
    )


@cache
def load_exchange(name: str) -> Exchange:
    """Build an exchange's calendar, which takes up to a second, once per process."""
    calendar = _build_exchange_calendar(name)
    zone = str(calendar.tz)
    dates = calendar.sessions.asi8 // DAY_NS
    boundaries = np.column_stack(
        [calendar.opens_nanos, calendar.break_starts_nanos, calendar.break_ends_nanos, calendar.closes_nanos]
    )
    has_break = boundaries[:, 1] != _MISSING_TIME
    period_dates = dates.repeat(1 + has_break)
    opens, closes = boundaries[boundaries != _MISSING_TIME].reshape(-1, 2).T
    schedule = Schedule(period_dates, opens.copy(), closes.copy(), (int(dates[0]), int(dates[-1]) + 1))

    local_closes = convert_to_local(calendar.closes_nanos, zone) - dates * DAY_NS
    is_early = np.isin(dates, calendar.early_closes.asi8 // DAY_NS)
    full_day_indices = np.maximum.accumulate(np.where(is_early, 0, np.arange(len(dates))))
    leads_ns = np.maximum(local_closes[full_day_indices] - local_closes, 0)
    return Exchange(schedule, zone, _find_regular_hours(schedule, zone), dates[is_early], leads_ns[is_early])


def _build_exchange_calendar(name: str) -> "ExchangeCalendar":
    import exchange_calendars

    start = pd.Timestamp(_FIRST_HOLIDAY_YEAR, 1, 1)
    end = pd.Timestamp(datetime.now(UTC).year + _YEARS_AHEAD, 12, 31)
    try:
        return exchange_calendars.get_calendar(name, start=start, end=end)
    except ValueError:
        # The exchange's holidays are recorded for fewer years. Only an instance gives access to those bounds.
        default_calendar = exchange_calendars.get_calendar(name)
    start = max(start, default_calendar.bound_min() or start)
    end = min(end, default_calendar.bound_max() or end)
    return exchange_calendars.get_calendar(name, start=start, end=end)


def _find_regular_hours(schedule: Schedule, zone: str) -> WeeklyHours:
    """Return the periods that recur on most weeks among the last sessions."""
    recent = slice(-_RECENT_SESSION_COUNT, None)
    dates = schedule.dates[recent]
    opens, closes = (
        (convert_to_local(times[recent], zone) - dates * DAY_NS) // MINUTE_NS
        for times in (schedule.opens, schedule.closes)
    )
    periods, counts = np.unique(np.column_stack([get_weekdays(dates), opens, closes]), axis=0, return_counts=True)
    hours: list[tuple[int, int, int]] = []
    for weekday, open_minute, close_minute in periods[counts >= _MIN_SESSIONS_PER_WEEKDAY].tolist():
        if hours and hours[-1][0] == weekday and open_minute < hours[-1][2]:
            # Seasonal hours overlap, and are merged.
            _, open_minute, previous_close_minute = hours.pop()
            close_minute = max(close_minute, previous_close_minute)
        hours.append((weekday, open_minute, close_minute))
    return tuple(hours)


def _repeat_weekly_hours(zone: str, hours: WeeklyHours) -> Schedule:
    first_date, last_date = np.array([f"{MIN_YEAR - 1}", f"{MAX_YEAR + 2}"], "M8[D]").view(np.int64)
    mondays = np.arange(first_date - get_weekdays(first_date), last_date, 7)
    weekdays, open_minutes, close_minutes = np.array(hours).T
    dates = mondays[:, None] + weekdays
    opens, closes = (
        convert_to_utc((dates * DAY_NS + minutes * MINUTE_NS).ravel(), zone)
        for minutes in (open_minutes, close_minutes)
    )
    return Schedule(dates.ravel(), opens, closes)


def _apply_holidays(regular: Schedule, exchange: Exchange) -> Schedule:
    known = exchange.schedule
    closes = regular.closes.copy()
    last_period_indices = np.searchsorted(regular.dates, exchange.early_close_dates, side="right") - 1
    is_scheduled = regular.dates[last_period_indices] == exchange.early_close_dates
    closes[last_period_indices[is_scheduled]] -= exchange.early_close_leads_ns[is_scheduled]
    is_holiday = known.has_holidays_for(regular.dates) & ~np.isin(regular.dates, known.dates)
    is_open = ~is_holiday & (closes > regular.opens)
    return Schedule(regular.dates[is_open], regular.opens[is_open], closes[is_open], known.holiday_range)
