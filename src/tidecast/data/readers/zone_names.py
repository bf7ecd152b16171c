"""Time zones that timestamps state, as an IANA name after the time or as a UTC offset."""

import re
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidecast.core.notes import Note
from tidecast.core.time import HOUR_NS, MINUTE_NS
from tidecast.data.calendar.zones import StatedZoneNote
from tidecast.data.readers.dates import NAT
from tidecast.data.readers.timezones import convert_naive_to_utc

# `16:00:00 US/Eastern`, `16:00:00 Japan` or `16:00:00+01:00[Europe/Paris]`. Abbreviations such as `CET` do not match.
_ZONE_NAME_PATTERN = r"^(?P<time>.*:\d\d.*?)[ \[]+(?P<zone>[A-Za-z]+(?:/[\w+-]+)+|[A-Z][a-z]+)\]?$"
_ISO_OFFSET_PATTERN = re.compile(r":\d\d(?:\.\d+)?([-+])(\d\d):?(\d\d)?$")


def has_zone_name(cell: str) -> bool:
    match = re.match(_ZONE_NAME_PATTERN, cell)
    return match is not None and _is_known_zone(match["zone"])


def split_zone_names(text: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the cells without their zone names, and each cell's zone name or an empty string."""
    fields = pc.extract_regex(text, _ZONE_NAME_PATTERN)
    times = pc.coalesce(pc.struct_field(fields, "time"), text)
    return times, pc.struct_field(fields, "zone").fill_null("").to_numpy(zero_copy_only=False)


def localize_by_zone_name(
    naive_times: np.ndarray, zones: np.ndarray, default_zone: str | None, notes: list[Note]
) -> np.ndarray:
    """Convert each int64 time from its zone, or from `default_zone`, to UTC. An unknown zone gives `NAT`."""
    time = np.full(len(naive_times), NAT)
    for zone in dict.fromkeys(zones):
        is_selected = zones == zone
        if not zone:
            time[is_selected] = convert_naive_to_utc(naive_times[is_selected], default_zone, notes)
        elif _is_known_zone(zone):
            time[is_selected] = convert_naive_to_utc(naive_times[is_selected], zone, notes=[])
            notes.append(StatedZoneNote.create(zone))
    return time


def report_iso_offset(cell: str, notes: list[Note]) -> None:
    """Append a `StatedZoneNote` if the ISO 8601 timestamp `cell` has a UTC offset other than zero."""
    match = _ISO_OFFSET_PATTERN.search(cell)
    if not match:
        return
    sign, hours, minutes = match.groups("0")
    offset_ns = int(hours) * HOUR_NS + int(minutes) * MINUTE_NS
    if offset_ns:
        notes.append(StatedZoneNote.create(-offset_ns if sign == "-" else offset_ns))


@lru_cache(maxsize=64)
def _is_known_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True
