"""Parsing and formatting of durations and timestamps. Both are integer nanoseconds, and timestamps are in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from tidecast.core.errors import InputError

Clock = Callable[[], int]  # Returns the current time in nanoseconds since the epoch.

SECOND_NS = 10**9
MINUTE_NS = 60 * SECOND_NS
HOUR_NS = 60 * MINUTE_NS
DAY_NS = 24 * HOUR_NS
WEEK_NS = 7 * DAY_NS
# The mean Gregorian month. As a bar interval, a multiple of it stands for that many calendar months.
MONTH_NS = 2_629_746 * SECOND_NS

MAX_DURATION_NS = 120 * MONTH_NS
MIN_YEAR = 1700
MAX_YEAR = 2200

# Ordered from the largest unit to the smallest, which `format_duration` relies on.
_UNIT_LENGTHS_NS = {
    "mo": MONTH_NS,
    "w": WEEK_NS,
    "d": DAY_NS,
    "h": HOUR_NS,
    "m": MINUTE_NS,
    "s": SECOND_NS,
    "ms": 10**6,
    "ns": 1,
}
_UNIT_SPELLINGS = {
    "month": "mo",
    "wk": "w",
    "week": "w",
    "day": "d",
    "hr": "h",
    "hour": "h",
    "min": "m",
    "minute": "m",
    "sec": "s",
    "second": "s",
}
_AGE_UNIT_SECONDS = {"years": 31_557_600, "days": 86_400, "hours": 3600, "minutes": 60}


def parse_duration_ns(duration: str) -> int:
    """Parse a duration such as `90s`, `5m`, `1h`, `1d`, `1w` or `1mo`. Exchanges write a month as `1M`.

    Raises
    ------
    ValueError
        If `duration` has another form or exceeds ten years. pydantic validators report this type.
    """
    if duration == "0":
        return 0
    match = re.fullmatch(r"(\d{1,18}) ?([A-Za-z]+)", duration.strip())
    if match:
        spelling = "mo" if match[2] == "M" else match[2].lower()
        unit = _UNIT_SPELLINGS.get(spelling.removesuffix("s"), spelling)
        if unit in _UNIT_LENGTHS_NS:
            duration_ns = int(match[1]) * _UNIT_LENGTHS_NS[unit]
            if duration_ns <= MAX_DURATION_NS:
                return duration_ns
    raise ValueError(f"{duration!r} is not a duration of up to ten years, such as 30s, 5m, 1h, 1d, 1w or 1mo")


def format_duration(duration_ns: int) -> str:
    """Format a duration in the largest unit that divides it, such as `90m`."""
    if not duration_ns:
        return "0s"
    unit = next(unit for unit, length_ns in _UNIT_LENGTHS_NS.items() if duration_ns % length_ns == 0)
    return f"{duration_ns // _UNIT_LENGTHS_NS[unit]}{unit}"


def format_age(age_ns: int) -> str:
    """Format an elapsed time approximately, in the largest unit of which it has at least two, such as `3 days`."""
    seconds = age_ns / SECOND_NS
    for unit, unit_seconds in _AGE_UNIT_SECONDS.items():
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{seconds:,.0f} seconds"


def normalize_timestamp(value: object) -> str:
    """Convert a year, a month or an ISO 8601 time to ISO 8601 in UTC. A time without an offset is read as UTC.

    Raises
    ------
    ValueError
        If `value` is no such time, or its year is out of range. pydantic validators report this type.
    """
    text = str(value).strip().upper().removesuffix(" UTC")
    if len(text) == len("YYYY"):
        text += "-01-01"
    elif len(text) == len("YYYY-MM"):
        text += "-01"
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{str(value)!r} is not a time such as 2024-01-31 or 2024-01-31T12:00Z") from None
    if not MIN_YEAR <= parsed.year <= MAX_YEAR:
        raise ValueError(f"the year of {str(value)!r} is not between {MIN_YEAR} and {MAX_YEAR}")
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC).isoformat()


def parse_timestamp_ns(value: object) -> int:
    """Parse a time in any form that `normalize_timestamp` accepts, to microsecond precision.

    Raises
    ------
    InputError
        With the code `invalid_timestamp`.
    """
    try:
        normalized = normalize_timestamp(value)
    except ValueError as error:
        raise InputError(f"Invalid time: {error}.", code="invalid_timestamp") from None
    return round(datetime.fromisoformat(normalized).timestamp() * 10**6) * 1000


def format_timestamp(time_ns: int) -> str:
    """Format a time as messages and JSON show it, such as `2024-01-31T12:00:00Z`."""
    import pandas as pd  # Imported here, since validating a spec needs this module and no pandas.

    return pd.Timestamp(time_ns).isoformat() + "Z"
