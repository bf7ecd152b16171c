"""Choose the calendar of a series from its open times. Times are int64 nanoseconds in UTC."""

from dataclasses import replace
from typing import get_args

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.time import DAY_NS, MINUTE_NS, MONTH_NS, SECOND_NS
from tidecast.data.calendar.definition import Calendar, infer_step_ns
from tidecast.data.calendar.exchanges import (
    EXCHANGE_PROFILES,
    ExchangeProfile,
    compare_holidays,
    count_absent_weekdays,
    find_exchange_by_holidays,
    select_likely_exchanges,
)
from tidecast.data.calendar.grids import Alignment, get_label_dates
from tidecast.data.calendar.hours import (
    ALL_DAYS,
    create_whole_day_hours,
    find_session_opens,
    has_regular_closures,
    infer_weekdays,
    infer_weekly_hours,
)
from tidecast.data.calendar.schedule import CONTINUOUS, MINUTES_PER_DAY, load_exchange
from tidecast.data.calendar.zones import (
    UTC,
    convert_to_local,
    find_midnight_zone,
    find_modal_minute,
    infer_zone,
)

# Bars have an exchange's hours if this fraction of them is on its grid, and sessions usually have its first and last.
_MIN_ON_GRID_FRACTION = 0.98
_MIN_FULL_SESSION_FRACTION = 0.5
# Weekends are 2/7 of a continuous market's bars, and an hour's shift moves 1/7 of a stock exchange's.
_MAX_OUTSIDE_SESSION_FRACTION = 0.25
# Daily bars have a fixed time of day if this fraction of them shares it.
_MIN_MODAL_TIME_FRACTION = 0.9
_MAX_NIGHTLY_SPACING_NS = 5 * DAY_NS
_SESSION_EDGE_NS = 15 * MINUTE_NS


def infer_calendar(
    time: np.ndarray, step_ns: int | None = None, name: str | None = None, stated_zone: str | None = None
) -> Calendar:
    """Return the calendar of bars that open at ascending times.

    Parameters
    ----------
    time : ndarray of int64
    step_ns : int, optional
        By default, it is inferred too, which takes at least two bars.
    name : str, optional
        A result of `resolve_calendar_name`. By default, an exchange is chosen if the bars clearly match one.
    stated_zone : str, optional
        The zone or offset that the source or the user gave. It is preferred among the zones that fit.

    Raises
    ------
    InputError
        `calendar_mismatch`, if many bars are on days on which the calendar `name` has no session.
    """
    step_ns = step_ns or infer_step_ns(time)
    if not supports_sessions(step_ns) or not len(time):
        return Calendar(step_ns, name=name if name == CONTINUOUS else None)
    if step_ns < DAY_NS:
        calendar = _infer_intraday_calendar(time, step_ns, name, stated_zone)
    else:
        calendar = _infer_date_calendar(time, step_ns, name, stated_zone)
    if name:
        validate_sessions(calendar, time, "Pass another --calendar, or omit it.")
    return calendar


def supports_sessions(step_ns: int) -> bool:
    """Return whether bars of this length can follow sessions: from a second to a day, or whole days or months."""
    return SECOND_NS <= step_ns < DAY_NS or step_ns % DAY_NS == 0 or step_ns % MONTH_NS == 0


def validate_sessions(calendar: Calendar, time: np.ndarray, remedy: str) -> None:
    """Raise `InputError` with the code `calendar_mismatch` and `remedy` if many bars are outside the sessions."""
    if not calendar.has_closures or not len(time):
        return
    outside_count = int(np.sum(~calendar.is_in_session(time)))
    if outside_count > max(_MAX_OUTSIDE_SESSION_FRACTION * len(time), 1):
        raise InputError(
            f"{outside_count:,} of {len(time):,} bars are outside the sessions of the calendar "
            f"{calendar.description}. {remedy}",
            code="calendar_mismatch",
        )


def find_exchange_by_hours(
    time: np.ndarray, step_ns: int, name: str | None, stated_zone: str | None, *, is_close_time: bool = False
) -> Calendar | None:
    """Return the calendar of the exchange whose own hours intraday bars have, or None. `name` is the only candidate."""
    if name:
        return _fit_exchange_grid(time, step_ns, name, is_close_time)
    profiles = _list_exchanges_by_open(time, step_ns, is_close_time)
    profiles = [profile for profile in profiles if profile.zone == stated_zone] or profiles
    if not profiles:
        return None

    # The candidates open at the same instant, so the first one's dates serve for all.
    day_start_ns = (profiles[0].open_minute - MINUTES_PER_DAY) * MINUTE_NS if profiles[0].is_overnight else 0
    local_time = convert_to_local(time - is_close_time, profiles[0].zone)
    dates = np.unique((local_time - day_start_ns) // DAY_NS)
    # Europe's exchanges share their hours, so only holidays tell them apart.
    requires_holidays = len(profiles) > 1 and profiles[0].zone.startswith("Europe/")
    if requires_holidays and not count_absent_weekdays(dates):
        return None
    best_calendar = None
    best_absence_count = len(dates)
    for profile in select_likely_exchanges(dates, profiles):
        match = compare_holidays(dates, profile.name)
        if match.is_contradicted or match.absence_count >= best_absence_count:
            continue
        if requires_holidays and match.holiday_count <= match.absence_count:
            continue
        calendar = _fit_exchange_grid(time, step_ns, profile.name, is_close_time)
        if calendar:
            best_calendar = calendar
            best_absence_count = match.absence_count
        if not best_absence_count:
            break
    return best_calendar


def _list_exchanges_by_open(time: np.ndarray, step_ns: int, is_close_time: bool) -> list[ExchangeProfile]:
    """List the exchanges that open within the first bar of a typical session."""
    session_opens = find_session_opens(time, step_ns)
    if not len(session_opens):
        return []
    # The sessions of a market that trades through the night are found only after weekends.
    is_overnight = len(session_opens) > 1 and np.median(np.diff(session_opens)) > _MAX_NIGHTLY_SPACING_NS
    step_minutes = max(step_ns // MINUTE_NS, 1)
    profiles = []
    for profile in EXCHANGE_PROFILES:
        first_minute, _ = find_modal_minute(convert_to_local(session_opens, profile.zone))
        first_close_minute = first_minute if is_close_time else first_minute + step_minutes
        is_at_open = 0 < first_close_minute - profile.open_minute <= max(step_minutes, _SESSION_EDGE_NS // MINUTE_NS)
        if is_at_open and profile.is_overnight == is_overnight:
            profiles.append(profile)
    return profiles


def _fit_exchange_grid(time: np.ndarray, step_ns: int, name: str, is_close_time: bool) -> Calendar | None:
    """Return the exchange's calendar with the alignment that the bars have, or None if their hours are others."""
    for alignment in get_args(Alignment):
        calendar = _create_exchange_calendar(step_ns, name, alignment)
        open_times = calendar.get_open_times(time) if is_close_time else time
        is_on_grid = calendar.get_close_times(open_times) == time if is_close_time else calendar.is_on_grid(time)
        if np.mean(is_on_grid) >= _MIN_ON_GRID_FRACTION and _has_full_sessions(open_times, calendar):
            return calendar
    return None


def _has_full_sessions(time: np.ndarray, calendar: Calendar) -> bool:
    """Return whether bars usually run until a session's close, and resume at the next one's open."""
    close_times = calendar.get_close_times(time)
    daily_calendar = calendar.with_step(DAY_NS)
    session_closes = daily_calendar.get_close_times(daily_calendar.get_open_times(close_times))
    last_indices = np.flatnonzero(np.diff(session_closes))
    if not len(last_indices):
        return True
    reaches_close = session_closes[last_indices] - close_times[last_indices] <= _SESSION_EDGE_NS
    next_opens = calendar.get_open_times(session_closes[last_indices] + 1)
    reaches_open = time[last_indices + 1] - next_opens < max(_SESSION_EDGE_NS, calendar.step)
    return bool(np.mean(reaches_close & reaches_open) >= _MIN_FULL_SESSION_FRACTION)


def _create_exchange_calendar(step_ns: int, name: str, alignment: Alignment = "open") -> Calendar:
    return Calendar(step_ns, name=name, timezone=load_exchange(name).zone, alignment=alignment)


def _infer_intraday_calendar(time: np.ndarray, step_ns: int, name: str | None, stated_zone: str | None) -> Calendar:
    if name == CONTINUOUS:
        return Calendar(step_ns, name=name)
    has_closures = has_regular_closures(time, step_ns)
    if not name and not has_closures:
        return Calendar(step_ns)
    exchange_calendar = find_exchange_by_hours(time, step_ns, name, stated_zone)
    if exchange_calendar:
        return exchange_calendar
    session_opens = find_session_opens(time, step_ns)
    if not has_closures or not len(session_opens):
        return _create_exchange_calendar(step_ns, name) if name else Calendar(step_ns)

    # Extended hours, an auction after the close, or an unknown market.
    zone = infer_zone(session_opens, load_exchange(name).zone if name else stated_zone)
    open_minute, _ = find_modal_minute(convert_to_local(session_opens, zone))
    hours, dates = infer_weekly_hours(convert_to_local(time, zone), step_ns, open_minute)
    calendar = Calendar(step_ns, name=name or find_exchange_by_holidays(dates), timezone=zone, hours=hours)
    # An interval that does not divide the day, such as 5h, can drift through the sessions.
    is_drifting = not name and DAY_NS % step_ns and np.mean(calendar.is_on_grid(time)) < _MIN_ON_GRID_FRACTION
    return Calendar(step_ns) if is_drifting else calendar


def _infer_date_calendar(time: np.ndarray, step_ns: int, name: str | None, stated_zone: str | None) -> Calendar:
    has_closures = step_ns == DAY_NS and name != CONTINUOUS and has_regular_closures(time, step_ns)
    exchange_name = None if name == CONTINUOUS else name
    is_fixed_in_utc = np.mean(time % DAY_NS == time[-1] % DAY_NS) >= _MIN_MODAL_TIME_FRACTION
    if not has_closures and not exchange_name and is_fixed_in_utc and (not stated_zone or not time[-1] % DAY_NS):
        return Calendar(step_ns, name=name)

    midnight_zone = find_midnight_zone(time, stated_zone)
    zone = midnight_zone or infer_zone(time, stated_zone)
    if not has_closures and not exchange_name and not midnight_zone and zone == UTC:
        return Calendar(step_ns, name=name)
    if has_closures and not name:
        exchange_name = find_exchange_by_holidays(np.unique(get_label_dates(time, zone)))
    if exchange_name:
        calendar = _create_exchange_calendar(step_ns, exchange_name)
        return calendar if zone == UTC else replace(calendar, timezone=zone)

    day_start_minute, modal_fraction = find_modal_minute(convert_to_local(time, zone))
    if modal_fraction < _MIN_MODAL_TIME_FRACTION:
        day_start_minute = 0
    elif day_start_minute >= MINUTES_PER_DAY // 2:
        day_start_minute -= MINUTES_PER_DAY
    dates = np.unique(get_label_dates(time, zone, min(day_start_minute, 0) * MINUTE_NS))
    hours = create_whole_day_hours(infer_weekdays(dates) if has_closures else ALL_DAYS, day_start_minute)
    if has_closures and day_start_minute < 0:
        name = find_exchange_by_holidays(dates)
    return Calendar(step_ns, name=name, timezone=zone, hours=hours)
