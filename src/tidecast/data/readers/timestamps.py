"""Parse a column of timestamps in any supported format. No result depends on the machine's time zone or locale."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tidecast.core.notes import Note
from tidecast.core.time import HOUR_NS, MAX_YEAR, MIN_YEAR, MINUTE_NS, SECOND_NS
from tidecast.data.calendar.zones import StatedZoneNote
from tidecast.data.readers.cells import MAX_CELL_LENGTH, convert_to_text, has_majority
from tidecast.data.readers.dates import NAT, is_date, parse_dates
from tidecast.data.readers.numeric_timestamps import parse_numeric_timestamps
from tidecast.data.readers.timezones import TIMEZONE_ASSUMED, convert_naive_to_utc
from tidecast.data.readers.zone_names import has_zone_name, localize_by_zone_name, report_iso_offset, split_zone_names
from tidecast.spec.source import ReadOptions

_FORMAT_SAMPLE_SIZE = 50
_MAX_TIMESTAMP_BYTES = 200
_UTC_OFFSET_HOURS = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "EST": -5,
    "EDT": -4,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
    "JST": 9,
}
_TIME_OF_DAY_PATTERN = re.compile(
    r"[ T]?(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"\s*(?:(?P<meridiem>[AP])\.?M\.?)?"
    rf"\s*(?P<zone>{'|'.join(_UTC_OFFSET_HOURS)})?"
    r"\s*(?:(?P<offset_sign>[-+])(?P<offset_hours>[01]?\d):?(?P<offset_minutes>[0-5]\d)?)?(?: UTC)?"
)
_GROUP_SEPARATOR_PATTERN = r"[., \xa0']"
_GROUPED_EPOCH_PATTERN = re.compile(rf"\d{{1,3}}({_GROUP_SEPARATOR_PATTERN}\d{{3}}){{3,6}}")
_EPOCH_PATTERN = re.compile(rf"\d{{9,19}}([.,]\d+)?|{_GROUPED_EPOCH_PATTERN.pattern}")
_NUMBER_PATTERN = re.compile(r"-?\d+([.,]\d+)?([eE]\+?\d+)?")
# Substitutions that convert uncommon formats to a date followed by `HH:MM`. They are applied in this order.
_FORMAT_SUBSTITUTIONS = {
    r"^'": "",  # A spreadsheet's text marker
    r"(\d)D(\d\d:)": r"\1 \2",  # 2024-01-31D12:00
    r"(\d)-([AP]M)$": r"\1:00 \2",  # 2024-01-31 11-AM
    r"^(\d{8})[ T](\d\d)(\d\d)": r"\1 \2:\3:",  # 20240131T120000
    r"^(\S{8,10})[ T_](\d\d?)[-.:](\d\d)$": r"\1 \2:\3",  # 31.01.2024 12.00
    r"^(\S{8,10})[ T_](\d\d?)[-.:](\d\d)[-.:](\d\d)$": r"\1 \2:\3:\4",  # 2024-01-31_12-00-00
    r" \([A-Za-z ]+\)$": "",  # GMT+0000 (Coordinated Universal Time)
    r" (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$": r" \2 \1",  # Wed Jan 31 12:00:00 +0000 2024
}


def is_timestamp(cell: str) -> bool:
    """Return whether `cell` starts with a written date or can be an epoch count."""
    return bool(_EPOCH_PATTERN.fullmatch(cell.strip())) or is_date(cell)


def is_time_of_day(cell: str) -> bool:
    return bool(_TIME_OF_DAY_PATTERN.fullmatch(cell.strip().upper()))


def parse_timestamps(values: pd.Series, options: ReadOptions, notes: list[Note]) -> np.ndarray:
    """Parse a column of datetimes, numbers or text.

    Parameters
    ----------
    values : Series
    options : ReadOptions
        `timezone` applies to times without an offset, and `dayfirst` to dates such as 01/02/2024.
    notes : list of Note
        Receives the unit, date order and time zone that were assumed.

    Returns
    -------
    ndarray of int64, shape (len(values),)
        Nanoseconds in UTC, with `NAT` where a cell is empty or invalid.

    Raises
    ------
    AmbiguousDateError
    """
    if values.dtype.kind == "M":
        return _convert_datetimes(pd.DatetimeIndex(values), options, notes)
    if values.dtype.kind in "iuf":
        return parse_numeric_timestamps(values, options.timezone, notes)

    text = convert_to_text(values)
    sample = text.drop_null()[:_FORMAT_SAMPLE_SIZE].to_pylist()
    if has_majority(sample, _GROUPED_EPOCH_PATTERN.fullmatch):
        digits = pc.replace_substring_regex(text, _GROUP_SEPARATOR_PATTERN, "")
        return parse_timestamps(digits.to_pandas(), options, notes)
    if has_majority(sample, _NUMBER_PATTERN.fullmatch):
        digits = pc.replace_substring(text, ",", ".")
        numbers = pd.to_numeric(digits.to_pandas(), errors="coerce", dtype_backend="numpy_nullable")
        return parse_numeric_timestamps(numbers, options.timezone, notes)
    time = parse_iso_timestamps(text, options, notes)
    if time is not None:
        if sample:
            report_iso_offset(sample[0], notes)
        return time
    if any(map(has_zone_name, sample)):
        return _parse_with_zone_names(text, options, notes)
    for pattern, replacement in _FORMAT_SUBSTITUTIONS.items():
        if any(re.sub(pattern, replacement, cell) != cell for cell in sample):
            text = pc.replace_substring_regex(text, pattern, replacement)
    return _parse_written_timestamps(text.fill_null(""), options, notes)


def parse_iso_timestamps(text: pa.Array, options: ReadOptions, notes: list[Note]) -> np.ndarray | None:
    """Parse ISO 8601 timestamps with Arrow: the fast path of `parse_timestamps`.

    Returns
    -------
    ndarray of int64 or None
        Nanoseconds in UTC. None unless every cell is ISO 8601 and either all or none of them have an offset.
    """
    for timezone in ("UTC", None):
        arrow_type = pa.timestamp("ns", timezone)
        try:
            text[:1].cast(arrow_type)  # A cast of the whole column would take longer to fail.
            time = text.cast(arrow_type).to_numpy(zero_copy_only=False).view(np.int64)
        except pa.ArrowInvalid:
            continue
        return time if timezone else convert_naive_to_utc(time, options.timezone, notes)
    return None


def _parse_with_zone_names(text: pa.Array, options: ReadOptions, notes: list[Note]) -> np.ndarray:
    times, zones = split_zone_names(text)
    parse_notes: list[Note] = []
    time = parse_timestamps(times.to_pandas(), options.model_copy(update={"timezone": None}), parse_notes)
    notes += [note for note in parse_notes if note.code != TIMEZONE_ASSUMED]
    if all(note.code != TIMEZONE_ASSUMED for note in parse_notes):
        return time  # Every time has a UTC offset too.
    return localize_by_zone_name(time, zones, options.timezone, notes)


def _convert_datetimes(index: pd.DatetimeIndex, options: ReadOptions, notes: list[Note]) -> np.ndarray:
    # A coarser unit can hold years that overflow int64 nanoseconds.
    if index.unit != "ns" and (index.min().year < MIN_YEAR or index.max().year > MAX_YEAR):
        index = index.where((index.year >= MIN_YEAR) & (index.year <= MAX_YEAR))
    time = index.as_unit("ns").asi8
    if not index.tz:
        return convert_naive_to_utc(time, options.timezone, notes)
    # `zoneinfo` and `pytz` name a zone in different attributes, and a fixed offset has no name.
    zone = getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
    offset = index.tz.utcoffset(None)
    if offset is None and zone:
        notes.append(StatedZoneNote.create(zone))
    elif offset:
        notes.append(StatedZoneNote.create(pd.Timedelta(offset).value))
    return time


def _parse_written_timestamps(text: pa.Array, options: ReadOptions, notes: list[Note]) -> np.ndarray:
    """Split each cell into a date and a time of day. Both repeat, so each distinct value is parsed only once."""
    colon_indices = pc.find_substring(text, ":").to_numpy()
    has_time_of_day = (colon_indices > 2) & (colon_indices < MAX_CELL_LENGTH)
    split_indices = np.where(has_time_of_day, colon_indices - len("HH"), MAX_CELL_LENGTH)

    ids_by_date: dict[str, int] = {}
    date_ids, times_of_day, utc_offsets = np.empty((3, len(text)), np.int64)
    for split_index in np.unique(split_indices):
        rows = np.flatnonzero(split_indices == split_index)
        cells = text.take(rows).cast(pa.large_binary())
        date_cells, date_indices = _encode_slices(cells, 0, split_index)
        distinct_ids = np.array([ids_by_date.setdefault(cell, len(ids_by_date)) for cell in date_cells])
        date_ids[rows] = distinct_ids[date_indices]
        time_cells, time_indices = _encode_slices(cells, split_index, _MAX_TIMESTAMP_BYTES)
        parsed_times = np.array([_parse_time_of_day(cell) for cell in time_cells])
        times_of_day[rows], utc_offsets[rows] = parsed_times[time_indices].T

    midnights = parse_dates(list(ids_by_date), pd.unique(date_ids), options.dayfirst, notes)[date_ids]
    time = np.where((midnights == NAT) | (times_of_day == NAT), NAT, midnights + times_of_day)
    has_offset = (utc_offsets != NAT) & (time != NAT)
    time[has_offset] -= utc_offsets[has_offset]
    nonzero_offsets = utc_offsets[has_offset & (utc_offsets != 0)]
    if len(nonzero_offsets):
        notes.append(StatedZoneNote.create(int(nonzero_offsets[0])))
    time[~has_offset] = convert_naive_to_utc(time[~has_offset], options.timezone, notes)
    return time


def _encode_slices(cells: pa.Array, start: int, stop: int) -> tuple[list[str], pa.Array]:
    """Dictionary-encode the bytes `start:stop` of each cell. Return the distinct strings and each cell's index."""
    encoded = pc.binary_slice(cells, start, stop).dictionary_encode()
    return [value.decode(errors="replace") for value in encoded.dictionary.to_pylist()], encoded.indices


def _parse_time_of_day(cell: str) -> tuple[int, int]:
    """Return the time since midnight and the UTC offset in nanoseconds. Either is `NAT` if invalid or absent."""
    match = _TIME_OF_DAY_PATTERN.fullmatch(cell.upper() or "0:00")
    if not match:
        return NAT, NAT
    fields = match.groupdict("")
    hour = int(fields["hour"])
    if hour > (12 if fields["meridiem"] else 24):
        return NAT, NAT
    if fields["meridiem"]:
        hour = hour % 12 + (12 if fields["meridiem"] == "P" else 0)
    time_ns = hour * HOUR_NS + int(fields["minute"]) * MINUTE_NS + int(fields["second"] or 0) * SECOND_NS
    time_ns += int(fields["fraction"].ljust(9, "0"))
    return time_ns, _compute_utc_offset_ns(fields)


def _compute_utc_offset_ns(fields: dict[str, str]) -> int:
    if fields["offset_sign"]:
        offset_ns = int(fields["offset_hours"]) * HOUR_NS + int(fields["offset_minutes"] or 0) * MINUTE_NS
        return -offset_ns if fields["offset_sign"] == "-" else offset_ns
    if fields["zone"]:
        return _UTC_OFFSET_HOURS[fields["zone"]] * HOUR_NS
    return NAT
