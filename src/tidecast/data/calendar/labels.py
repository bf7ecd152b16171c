"""Convert the timestamps of a source, which may mark either end of a bar, to open times.

Times are int64 nanoseconds in UTC, and dates are days since the Unix epoch.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import DAY_NS, MONTH_NS, SECOND_NS, WEEK_NS, format_duration
from tidecast.data.calendar.definition import Calendar
from tidecast.data.calendar.exchanges import MAX_WEEKEND_FRACTION
from tidecast.data.calendar.grids import convert_dates_to_months, convert_months_to_dates, get_label_dates
from tidecast.data.calendar.hours import (
    WORKING_DAYS,
    create_whole_day_hours,
    find_session_opens,
    has_regular_closures,
)
from tidecast.data.calendar.inference import find_exchange_by_hours, infer_calendar
from tidecast.data.calendar.schedule import CONTINUOUS, MINUTES_PER_DAY, get_weekdays
from tidecast.data.calendar.zones import (
    convert_to_local,
    convert_to_utc,
    find_midnight_zone,
    find_modal_minute,
    infer_zone,
)

Label = Literal["open", "close"]

CLOSE_TIMES_CONVERTED = "close_times_converted"
PERIOD_END_LABELS = "period_end_labels"
AMBIGUOUS_LABEL = "ambiguous_label"

_MONDAY = 0
_FRIDAY = 4
# A weekend and holidays put a month's first or last trading day up to this many days from the month's boundary.
_MAX_BOUNDARY_DAYS = 4
# The other labels are moved by holidays, or belong to a period that has not ended.
_MIN_TYPICAL_LABEL_FRACTION = 0.7


@dataclass(frozen=True)
class TimeOptions:
    """What is known about a source's timestamps.

    Attributes
    ----------
    label : {"open", "close"} or None
        None to infer it.
    name : str or None
        A result of `resolve_calendar_name`.
    stated_zone : str or None
    calendar : Calendar or None
        The bars' calendar, if a model or a stored series gives it.
    default_label : {"open", "close"} or None
        Applies to weekly and monthly timestamps that may mark either end.
    """

    label: Label | None = None
    name: str | None = None
    stated_zone: str | None = None
    calendar: Calendar | None = None
    default_label: Label | None = None

    def choose_calendar(self, time: np.ndarray, step_ns: int) -> Calendar:
        return self.calendar or infer_calendar(time, step_ns, self.name, self.stated_zone)


def resolve_open_times(
    time: np.ndarray, step_ns: int, options: TimeOptions, notes: list[Note]
) -> tuple[np.ndarray, Calendar]:
    """Return the open times and the calendar of bars with ascending timestamps.

    Returns
    -------
    open_times : ndarray of int64
        `time` itself if no timestamp changes.
    calendar : Calendar

    Raises
    ------
    InputError
        `ambiguous_label`, if weekly or monthly timestamps may mark either end, and `options` gives no label.
    """
    if not len(time):
        return time, options.choose_calendar(time, step_ns)
    if has_period_labels(step_ns):
        return _resolve_period_labels(time, step_ns, options, notes)
    if options.label == "close":
        time = _round_up_last_instants(time, step_ns)

    if step_ns < DAY_NS:
        open_times, calendar = _resolve_intraday_labels(time, step_ns, options)
    else:
        open_times = _resolve_daily_labels(time, step_ns, options)
        calendar = options.choose_calendar(open_times, step_ns)
    if open_times is not time:
        message = "The times are those of the close, so each bar opens one interval earlier."
        notes.append(Note(CLOSE_TIMES_CONVERTED, 0, message))
    return open_times, calendar


def has_period_labels(step_ns: int) -> bool:
    """Return whether bars of this length are whole weeks or months."""
    return step_ns % WEEK_NS == 0 or step_ns % MONTH_NS == 0


def is_period_end_date(time: np.ndarray, step_ns: int) -> bool:
    """Return whether the timestamps of weekly or monthly bars are the dates of Fridays or of months' last days."""
    dates, times_of_day = np.divmod(time, DAY_NS)
    position = _find_month_position(dates) if step_ns % MONTH_NS == 0 else _find_week_position(dates)
    return position == "close" and not times_of_day.any()


def _round_up_last_instants(time: np.ndarray, step_ns: int) -> np.ndarray:
    """Vendors write the last instant of a bar, as 23:59:59.999 or 23:59:59. Round it up to the boundary."""
    if step_ns > SECOND_NS and np.all(time // SECOND_NS % 60 == 59):
        return (time // SECOND_NS + 1) * SECOND_NS
    return time


def _resolve_intraday_labels(time: np.ndarray, step_ns: int, options: TimeOptions) -> tuple[np.ndarray, Calendar]:
    if options.label == "close":
        calendar = options.calendar or _find_exchange_by_close_times(time, step_ns, options)
        if calendar:
            return calendar.get_open_times(time), calendar
        open_times = time - step_ns
        # A session's last bar can be shorter than the interval. It then opens when the one before it closes.
        open_times[1:] = np.maximum(open_times[1:], time[:-1])
        return open_times, options.choose_calendar(open_times, step_ns)

    calendar = options.choose_calendar(time, step_ns)
    if options.label or not calendar.has_closures or calendar.sessions:
        return time, calendar
    # Close times show as a bar at each of an exchange's closes, and none at its opens.
    close_calendar = None
    if calendar.hours and not options.calendar:
        close_calendar = _find_exchange_by_close_times(time, step_ns, options)
    elif not calendar.hours and _has_only_close_times(time, calendar):
        close_calendar = calendar
    return (close_calendar.get_open_times(time), close_calendar) if close_calendar else (time, calendar)


def _has_only_close_times(time: np.ndarray, calendar: Calendar) -> bool:
    """Return whether every time is a bar's close, and some cannot be a bar's open."""
    if calendar.is_on_grid(time).all():
        return False
    return np.array_equal(calendar.get_close_times(calendar.get_open_times(time)), time)


def _find_exchange_by_close_times(time: np.ndarray, step_ns: int, options: TimeOptions) -> Calendar | None:
    if options.name == CONTINUOUS or step_ns < SECOND_NS:
        return None
    if not options.name and not (has_regular_closures(time, step_ns) and len(find_session_opens(time, step_ns))):
        return None
    return find_exchange_by_hours(time, step_ns, options.name, options.stated_zone, is_close_time=True)


def _resolve_daily_labels(time: np.ndarray, step_ns: int, options: TimeOptions) -> np.ndarray:
    if options.label == "open" or (not options.label and (step_ns != DAY_NS or not time[-1] % DAY_NS)):
        return time
    has_closures = step_ns == DAY_NS and has_regular_closures(time, step_ns)
    if not options.label and not has_closures:
        return time
    midnight_zone = find_midnight_zone(time, options.stated_zone)
    zone = midnight_zone or infer_zone(time, options.stated_zone)
    local_time = convert_to_local(time, zone)
    is_on_working_days = has_closures and np.mean(get_weekdays(local_time // DAY_NS) > _FRIDAY) <= MAX_WEEKEND_FRACTION
    if midnight_zone and (is_on_working_days or not options.label):
        # A trading date names its session, whichever end the user has in mind.
        return time
    # A session that opened on a Friday afternoon would run through Saturday, so such a time is a close.
    if is_on_working_days and find_modal_minute(local_time)[0] >= MINUTES_PER_DAY // 2:
        calendar = options.choose_calendar(time, step_ns)
        if calendar.has_closures and calendar.name and not calendar.hours:
            lead_ns = np.median(calendar.get_close_times(time) - time)
            if lead_ns == 0:
                return local_time - local_time % DAY_NS
            if lead_ns > 0 and not options.label:
                return time  # The exchange's open, as 14:30 UTC is in New York.
    elif not options.label:
        return time
    return convert_to_utc(local_time - step_ns, zone)


def _resolve_period_labels(
    time: np.ndarray, step_ns: int, options: TimeOptions, notes: list[Note]
) -> tuple[np.ndarray, Calendar]:
    """Resolve the labels of weekly and monthly bars."""
    midnight_zone = find_midnight_zone(time, options.stated_zone)
    zone = midnight_zone or infer_zone(time, options.stated_zone)
    dates = get_label_dates(time, zone)
    is_monthly = step_ns % MONTH_NS == 0
    position = _find_month_position(dates) if is_monthly else _find_week_position(dates)
    label = options.label or position or options.default_label
    if label is None:
        first_date = pd.Timestamp(int(dates[0]) * DAY_NS)
        raise InputError(
            f"The {format_duration(step_ns)} bars are labelled like {first_date:%A %Y-%m-%d}, "
            "which can be the first or the last day of a bar. Pass --label open or --label close.",
            code=AMBIGUOUS_LABEL,
        )

    if label == "open":
        open_times = time
        start_dates = _get_period_starts(dates, is_monthly)
        if position == "open" and midnight_zone and np.ptp(dates - start_dates):
            # After a holiday, the label is the first trading day. The period starts all the same.
            open_times = _move_labels(time, start_dates, zone)
        if is_monthly and position != "open":
            return open_times, Calendar(step_ns)
        return open_times, options.choose_calendar(open_times, step_ns)

    if position == "close":
        end_dates = _get_period_starts(dates, is_monthly)
        end_dates = _add_periods(end_dates, MONTH_NS if is_monthly else WEEK_NS, 1)
    elif position == "open":
        end_dates = _get_period_starts(dates, is_monthly)  # The instant at which the next period starts.
    else:
        end_dates = dates + 1
    open_times = _move_labels(time, _add_periods(end_dates, step_ns, -1), zone)
    message = "Each timestamp is the end of its period, so it is moved to the start. Pass --label open to keep it."
    notes.append(Note(PERIOD_END_LABELS, 0, message))
    if is_monthly and position is None:
        return open_times, Calendar(step_ns)
    calendar = options.choose_calendar(open_times, step_ns)
    # Labels that avoid weekends are those of a market that closes on Friday.
    ends_on_working_days = position == "close" and np.all(get_weekdays(dates) <= _FRIDAY)
    if ends_on_working_days and not calendar.name and not options.calendar:
        calendar = replace(calendar, timezone=zone, hours=create_whole_day_hours(WORKING_DAYS))
    return open_times, calendar


def _find_week_position(dates: np.ndarray) -> Label | None:
    """Sunday is ambiguous: pandas ends a week on it, and MetaTrader and Investing.com start one."""
    weekdays = get_weekdays(dates)
    if np.mean(weekdays == _MONDAY) >= _MIN_TYPICAL_LABEL_FRACTION:
        return "open"
    return "close" if np.mean(weekdays == _FRIDAY) >= _MIN_TYPICAL_LABEL_FRACTION else None


def _find_month_position(dates: np.ndarray) -> Label | None:
    months = convert_dates_to_months(dates)
    if np.mean(dates - convert_months_to_dates(months) < _MAX_BOUNDARY_DAYS) >= _MIN_TYPICAL_LABEL_FRACTION:
        return "open"
    is_near_end = convert_months_to_dates(months + 1) - dates <= _MAX_BOUNDARY_DAYS
    return "close" if np.mean(is_near_end) >= _MIN_TYPICAL_LABEL_FRACTION else None


def _get_period_starts(dates: np.ndarray, is_monthly: bool) -> np.ndarray:
    """Return the first day of each date's month, or the Monday of its week."""
    return convert_months_to_dates(convert_dates_to_months(dates)) if is_monthly else dates - get_weekdays(dates)


def _add_periods(dates: np.ndarray, step_ns: int, bar_count: int) -> np.ndarray:
    return Calendar(step_ns).advance(dates * DAY_NS, bar_count) // DAY_NS


def _move_labels(time: np.ndarray, dates: np.ndarray, zone: str) -> np.ndarray:
    """Return the midnights of `dates`. A second row in one period, such as Yahoo's live quote, keeps its time."""
    is_repeated = np.append(False, dates[1:] <= dates[:-1])
    open_times = np.where(is_repeated, time, convert_to_utc(dates * DAY_NS, zone))
    return time if np.array_equal(open_times, time) else open_times
