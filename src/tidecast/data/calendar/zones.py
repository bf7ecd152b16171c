"""Conversions between UTC and a market's local time, and inference of its time zone. Times are int64 nanoseconds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tidecast.core.notes import Note
from tidecast.core.time import DAY_NS, MINUTE_NS

UTC = "UTC"
# The zones of the main markets. Of several that fit a series equally well, the first is chosen.
_MARKET_ZONES = (
    "America/New_York",
    "Europe/Berlin",
    "Europe/London",
    "America/Chicago",
    "Asia/Tokyo",
    "Asia/Shanghai",
    "Asia/Kolkata",
    "Australia/Sydney",
    "Europe/Moscow",
    "Europe/Athens",
    "America/Sao_Paulo",
    "America/Los_Angeles",
    "America/Denver",
    "Asia/Bangkok",
    "Asia/Dubai",
    "Asia/Karachi",
    "Africa/Johannesburg",
    "Asia/Jerusalem",
    "Africa/Cairo",
    "America/Mexico_City",
    "America/Santiago",
    "Australia/Adelaide",
    "Pacific/Auckland",
)
_MAX_SAMPLE_SIZE = 2000
# A zone replaces a preferred one only if it explains this much more of the times, so that outliers cannot decide.
_MIN_FIT_IMPROVEMENT = 0.03
_MIN_MIDNIGHT_FRACTION = 0.98


@dataclass(frozen=True)
class StatedZoneNote(Note):
    """Carries the zone that a file's timestamps state from the reader to calendar inference.

    Attributes
    ----------
    zone
        An IANA name, or a UTC offset such as `+05:30`.
    """

    zone: str = UTC

    @classmethod
    def create(cls, zone: str | int) -> Self:
        """Create the note from an IANA name, or from a UTC offset in nanoseconds."""
        name = zone if isinstance(zone, str) else _format_offset(zone)
        return cls("timezone_stated", 0, f"Times state the zone {name}.", name)


def convert_to_local(time: np.ndarray, zone: str) -> np.ndarray:
    """Return the wall-clock times in `zone` of a one-dimensional array of UTC times."""
    if zone == UTC:
        return time
    return pd.DatetimeIndex(time.view("M8[ns]"), tz=UTC).tz_convert(zone).tz_localize(None).asi8


def convert_to_utc(local_time: np.ndarray, zone: str) -> np.ndarray:
    """Invert `convert_to_local`. A repeated time is its first occurrence, and a skipped one the next valid time."""
    if zone == UTC:
        return local_time
    is_first_occurrence = np.ones(len(local_time), dtype=bool)
    index = pd.DatetimeIndex(local_time.view("M8[ns]"))
    return index.tz_localize(zone, ambiguous=is_first_occurrence, nonexistent="shift_forward").asi8


def infer_zone(time: np.ndarray, stated_zone: str | None) -> str:
    """Return the zone in which the most of `time`, such as the opens of sessions, have the same time of day.

    Ties go to `stated_zone`, and otherwise to UTC.
    """
    sample = _sample_times(time)
    best_zone = UTC
    best_fit = -1.0
    for zone in _list_candidate_zones(sample, stated_zone):
        _, fit = find_modal_minute(convert_to_local(sample, zone))
        if fit > best_fit + _MIN_FIT_IMPROVEMENT:
            best_zone = zone
            best_fit = fit
        if best_fit + _MIN_FIT_IMPROVEMENT >= 1:
            break
    return best_zone


def find_midnight_zone(time: np.ndarray, stated_zone: str | None) -> str | None:
    """Return a zone in which the times are midnights, and therefore dates, or None if there is none."""
    sample = _sample_times(time)
    if not np.any(sample % DAY_NS):
        return UTC
    for zone in _list_candidate_zones(sample, stated_zone):
        if np.mean(convert_to_local(sample, zone) % DAY_NS == 0) >= _MIN_MIDNIGHT_FRACTION:
            return zone
    return None


def find_modal_minute(local_time: np.ndarray) -> tuple[int, float]:
    """Return the most frequent minute of the day, and the fraction of the times that have it."""
    counts = np.bincount(local_time % DAY_NS // MINUTE_NS)
    return int(counts.argmax()), float(counts.max() / len(local_time))


def _sample_times(time: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(time[:: len(time) // _MAX_SAMPLE_SIZE + 1])


def _list_candidate_zones(time: np.ndarray, stated_zone: str | None) -> list[str]:
    """List zones by preference. An offset holds for part of the year only, so the zones that have it precede it."""
    if not stated_zone:
        return [UTC, *_MARKET_ZONES]
    matching_zones = []
    if stated_zone[0] in "+-":
        ends = time[[0, -1]]
        stated_ends = convert_to_local(ends, stated_zone)
        matching_zones = [zone for zone in _MARKET_ZONES if np.any(convert_to_local(ends, zone) == stated_ends)]
    return [*matching_zones, stated_zone, UTC, *_MARKET_ZONES]


def _format_offset(offset_ns: int) -> str:
    if not offset_ns:
        return UTC
    hours, minutes = divmod(abs(int(offset_ns)) // MINUTE_NS, 60)
    return f"{'-' if offset_ns < 0 else '+'}{hours:02}:{minutes:02}"
