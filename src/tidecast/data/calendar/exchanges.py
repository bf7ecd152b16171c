"""Recognize an exchange from the dates and opening times of bars. Dates are days since the Unix epoch."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tidecast.data.calendar.grids import MAX_HOLIDAY_SESSIONS
from tidecast.data.calendar.schedule import get_weekdays, load_exchange


class ExchangeProfile(NamedTuple):
    """Enough about an exchange to rule it out without building its calendar."""

    name: str
    zone: str
    open_minute: int
    fixed_holidays: tuple[int, ...]  # as 100 * month + day, closed in every year since `FIXED_HOLIDAYS_SINCE`
    is_overnight: bool = False  # whether a session opens on the evening before its date


FIXED_HOLIDAYS_SINCE = pd.Timestamp("2005-01-01")
# Of several exchanges that fit equally well, the first is chosen. Any other calendar must be named.
EXCHANGE_PROFILES = (
    ExchangeProfile("XNYS", "America/New_York", 570, (101, 704, 1225)),
    ExchangeProfile("XLON", "Europe/London", 480, (101, 1225, 1226)),
    ExchangeProfile("XETR", "Europe/Berlin", 540, (101, 501, 1224, 1225, 1226, 1231)),
    ExchangeProfile("XPAR", "Europe/Paris", 540, (101, 501, 1225, 1226)),
    ExchangeProfile("XTKS", "Asia/Tokyo", 540, (101, 102, 103, 211, 429, 503, 504, 505, 1103, 1123, 1231)),
    ExchangeProfile("XHKG", "Asia/Hong_Kong", 570, (101, 501, 701, 1001, 1225, 1226)),
    ExchangeProfile("XSHG", "Asia/Shanghai", 570, (101, 501, 1001, 1002, 1003, 1004, 1005)),
    ExchangeProfile("XBOM", "Asia/Kolkata", 555, (126, 414, 501, 815, 1002, 1225)),
    ExchangeProfile("XASX", "Australia/Sydney", 600, (101, 126, 425, 1225, 1226)),
    ExchangeProfile("XTSE", "America/Toronto", 570, (101, 701, 1225, 1226)),
    ExchangeProfile("XKRX", "Asia/Seoul", 540, (101, 301, 501, 505, 606, 815, 1003, 1225, 1231)),
    ExchangeProfile("XSWX", "Europe/Zurich", 540, (101, 102, 501, 1224, 1225, 1226, 1231)),
    ExchangeProfile("XMIL", "Europe/Rome", 540, (101, 501, 815, 1224, 1225, 1226, 1231)),
    ExchangeProfile("XMAD", "Europe/Madrid", 540, (101, 501, 1225, 1226)),
    ExchangeProfile("XSTO", "Europe/Stockholm", 540, (101, 106, 501, 606, 1224, 1225, 1226, 1231)),
    ExchangeProfile("XOSL", "Europe/Oslo", 540, (101, 501, 517, 1224, 1225, 1226, 1231)),
    ExchangeProfile("XCSE", "Europe/Copenhagen", 540, (101, 605, 1224, 1225, 1226, 1231)),
    ExchangeProfile("XHEL", "Europe/Helsinki", 600, (101, 106, 501, 1206, 1224, 1225, 1226, 1231)),
    ExchangeProfile("XWAR", "Europe/Warsaw", 540, (101, 501, 503, 815, 1101, 1111, 1224, 1225, 1226)),
    ExchangeProfile("XTAI", "Asia/Taipei", 540, (101, 228, 501, 1010)),
    ExchangeProfile("XSES", "Asia/Singapore", 540, (101, 501, 809, 1225)),
    ExchangeProfile("BVMF", "America/Sao_Paulo", 600, (101, 421, 501, 907, 1012, 1102, 1115, 1224, 1225, 1231)),
    ExchangeProfile("XMEX", "America/Mexico_City", 510, (101, 501, 916, 1212, 1225)),
    ExchangeProfile("XJSE", "Africa/Johannesburg", 540, (101, 321, 427, 501, 616, 809, 924, 1216, 1225, 1226)),
    ExchangeProfile("XIST", "Europe/Istanbul", 600, (101, 423, 519, 830, 1029)),
    ExchangeProfile("XNZE", "Pacific/Auckland", 600, (101, 102, 206, 425, 1225, 1226)),
    ExchangeProfile("XBKK", "Asia/Bangkok", 600, (101, 406, 413, 414, 415, 501, 812, 1023, 1205, 1210, 1231)),
    ExchangeProfile("XIDX", "Asia/Jakarta", 540, (101, 817, 1225, 1231)),
    ExchangeProfile("XKLS", "Asia/Kuala_Lumpur", 540, (101, 201, 501, 831, 1225)),
    ExchangeProfile("CMES", "America/Chicago", 1020, (101, 1225), is_overnight=True),
)

# A market that trades from Monday to Friday has at most this fraction of its dates on weekends.
MAX_WEEKEND_FRACTION = 0.01
_MAX_CALENDARS_BUILT = 3
# Vendors' histories have a few stray bars on holidays, and some exchanges hold a short session on one.
_MAX_TRADED_HOLIDAY_FRACTION = 0.1
_MIN_MATCHED_HOLIDAYS = 3
# With fewer holidays a year, a calendar can be a subset of another market's, so absences count more against it.
_DISTINCTIVE_HOLIDAYS_PER_YEAR = 8
_MAX_ABSENCES_PER_COMMON_HOLIDAY = 0.25


class HolidayMatch(NamedTuple):
    """How the dates that have bars compare with an exchange's sessions."""

    holiday_count: int  # holidays without bars
    absence_count: int  # sessions without bars, other than in long gaps
    is_contradicted: bool  # whether too many holidays have bars


def select_likely_exchanges(dates: np.ndarray, profiles: Iterable[ExchangeProfile]) -> list[ExchangeProfile]:
    """Return the few exchanges whose fixed holidays best explain the weekdays that ascending `dates` lack."""
    weekdays = _list_weekdays(dates)
    days = pd.DatetimeIndex(weekdays.astype("M8[D]"))
    month_days = (100 * days.month + days.day).to_numpy()
    has_bars = np.isin(weekdays, dates)
    is_recent = days >= FIXED_HOLIDAYS_SINCE
    scores = {}
    for profile in profiles:
        is_holiday = np.isin(month_days, profile.fixed_holidays)
        if np.sum(is_holiday & is_recent & has_bars) <= _MAX_TRADED_HOLIDAY_FRACTION * np.sum(is_holiday & is_recent):
            scores[profile] = np.count_nonzero(is_holiday & ~has_bars) - np.count_nonzero(is_holiday & has_bars)
    return sorted(scores, key=lambda profile: -scores[profile])[:_MAX_CALENDARS_BUILT]


def compare_holidays(dates: np.ndarray, name: str) -> HolidayMatch:
    """Compare ascending distinct `dates` with the sessions of the exchange `name`, where its holidays are known."""
    schedule = load_exchange(name).schedule
    weekdays = _list_weekdays(dates)
    weekdays = weekdays[schedule.has_holidays_for(weekdays)]
    is_session = np.isin(weekdays, schedule.dates)
    has_bars = np.isin(weekdays, dates)
    # A long gap in the data is evidence neither for nor against the exchange.
    gap_ids = np.cumsum(has_bars)
    sessions_in_gap = np.bincount(gap_ids, weights=is_session & ~has_bars)[gap_ids]
    is_evidence = ~has_bars & (sessions_in_gap <= MAX_HOLIDAY_SESSIONS)
    return HolidayMatch(
        holiday_count=int(np.sum(is_evidence & ~is_session)),
        absence_count=int(np.sum(is_evidence & is_session)),
        is_contradicted=bool(np.sum(has_bars & ~is_session) > _MAX_TRADED_HOLIDAY_FRACTION * np.sum(~is_session)),
    )


def find_exchange_by_holidays(dates: np.ndarray) -> str | None:
    """Return the exchange whose holidays ascending distinct `dates` clearly have, or None."""
    if count_absent_weekdays(dates) < _MIN_MATCHED_HOLIDAYS or np.mean(get_weekdays(dates) > 4) > MAX_WEEKEND_FRACTION:
        return None
    # An overnight market's few holidays are those of most markets, so only its hours identify it.
    profiles = [profile for profile in EXCHANGE_PROFILES if not profile.is_overnight]
    year_count = (dates[-1] - dates[0]) / 365
    absence_counts = {}
    for profile in select_likely_exchanges(dates, profiles):
        match = compare_holidays(dates, profile.name)
        is_distinctive = match.holiday_count >= _DISTINCTIVE_HOLIDAYS_PER_YEAR * max(year_count, 1)
        max_absence_count = match.holiday_count * (1 if is_distinctive else _MAX_ABSENCES_PER_COMMON_HOLIDAY)
        if match.is_contradicted or match.holiday_count < _MIN_MATCHED_HOLIDAYS:
            continue
        if not match.absence_count:
            return profile.name
        if match.absence_count <= max_absence_count:
            absence_counts[profile.name] = match.absence_count
    return min(absence_counts, key=absence_counts.__getitem__, default=None)


def count_absent_weekdays(dates: np.ndarray) -> int:
    """Count the dates from Monday to Friday that ascending `dates` skip."""
    return int(np.sum(~np.isin(_list_weekdays(dates), dates)))


def _list_weekdays(dates: np.ndarray) -> np.ndarray:
    """List every date from Monday to Friday between the first and the last of `dates`."""
    all_dates = np.arange(dates[0], dates[-1] + 1)
    return all_dates[get_weekdays(all_dates) < 5]
