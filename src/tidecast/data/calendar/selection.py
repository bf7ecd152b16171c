"""Decide the calendar of a source's bars from the read options, the source itself and a model's calendar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import DAY_NS, WEEK_NS
from tidecast.data.calendar.definition import Calendar
from tidecast.data.calendar.inference import infer_calendar, supports_sessions, validate_sessions
from tidecast.data.calendar.labels import (
    CLOSE_TIMES_CONVERTED,
    Label,
    TimeOptions,
    has_period_labels,
    is_period_end_date,
    resolve_open_times,
)
from tidecast.data.calendar.schedule import CONTINUOUS, resolve_calendar_name
from tidecast.data.calendar.zones import UTC, StatedZoneNote
from tidecast.spec.source import ReadOptions
from tidecast.storage.frames import get_times_ns, to_timestamps

# The key in `DataFrame.attrs` under which a frame of bars keeps `Calendar.to_dict()` until it is read again.
CALENDAR_ATTRIBUTE = "calendar"
_MIN_ON_GRID_FRACTION = 0.9
_MIN_IN_SESSION_FRACTION = 0.98


@dataclass(frozen=True)
class SourceTiming:
    """What a source states about the times of its bars.

    Attributes
    ----------
    step_ns : int or None
        The bar length.
    calendar : Calendar or None
        If given, the timestamps are open times on this calendar.
    default_label : {"open", "close"} or None
        Applies to timestamps that may mark either end of a bar. With None, they are an error.
    """

    step_ns: int | None = None
    calendar: Calendar | None = None
    default_label: Label | None = None


def resolve_bar_times(
    frame: pd.DataFrame,
    step_ns: int,
    timing: SourceTiming,
    options: ReadOptions,
    expected_calendar: Calendar | None,
    notes: list[Note],
) -> tuple[pd.DataFrame, Calendar]:
    """Return a canonical frame of bars with open times as timestamps, and the calendar of its bars of `step_ns`.

    `expected_calendar`, a model's or a stored series', takes precedence over what the source states.

    Raises
    ------
    InputError
        `calendar_mismatch` or `ambiguous_label`, or if `options.calendar` is unknown.
    """
    time = get_times_ns(frame)
    name = resolve_calendar_name(options.calendar) if options.calendar else None
    stated_calendar = timing.calendar or _find_attached_calendar(frame, step_ns, expected_calendar)
    calendar = _select_known_calendar(step_ns, name, stated_calendar, expected_calendar)
    stated_zone = options.timezone or find_stated_zone(notes)
    default_label = "open" if stated_calendar else timing.default_label
    time_options = TimeOptions(options.label, name, stated_zone, calendar, default_label)

    has_converted_times = any(note.code == CLOSE_TIMES_CONVERTED for note in notes)
    close_times = Calendar(step_ns).get_close_times(time) if has_converted_times else time
    if has_converted_times and (not has_period_labels(step_ns) or is_period_end_date(close_times, step_ns)):
        # The reader has subtracted a whole interval, which is wrong for a session's short last bar and for a date.
        notes[:] = [note for note in notes if note.code != CLOSE_TIMES_CONVERTED]
        open_times, calendar = resolve_open_times(close_times, step_ns, replace(time_options, label="close"), notes)
    elif has_converted_times or timing.calendar:
        open_times = time
        calendar = time_options.choose_calendar(time, step_ns)
    else:
        if timing.default_label and step_ns < WEEK_NS:
            time_options = replace(time_options, label=options.label or timing.default_label)
        open_times, calendar = resolve_open_times(time, step_ns, time_options, notes)

    if expected_calendar and expected_calendar.has_schedule and step_ns <= expected_calendar.step:
        validate_sessions(calendar, open_times, "It is that of the model or the stored series: use bars of its market.")
    if open_times is not time:
        frame = frame.assign(timestamp=to_timestamps(open_times))
    return frame, calendar


def derive_target_calendar(calendar: Calendar, step_ns: int, expected_calendar: Calendar | None) -> Calendar:
    """Return the calendar of bars of `step_ns` that are aggregated from bars on `calendar`."""
    if expected_calendar and expected_calendar.step == step_ns:
        return expected_calendar
    return calendar.with_step(step_ns) if supports_sessions(step_ns) else Calendar(step_ns)


def refine_stored_calendar(calendar: Calendar, time: np.ndarray) -> Calendar:
    """Return a stored series' calendar, or a better one that its open times have shown since it was inferred.

    A series that began with a few days of bars reveals its closures, clock changes and holidays only as it grows.
    """
    if calendar.name or calendar.step > DAY_NS or not len(time):
        return calendar
    inferred = infer_calendar(time, calendar.step, None, None if calendar.timezone == UTC else calendar.timezone)
    if inferred.name:
        return inferred
    if not inferred.has_schedule:
        return calendar
    in_session_fraction = np.mean(calendar.is_in_session(time))
    if not calendar.has_schedule or in_session_fraction < _MIN_IN_SESSION_FRACTION:
        return inferred
    # A clock change moves only one bar a week out of the sessions of a 24/5 market.
    fits_more_bars = np.mean(inferred.is_in_session(time)) > in_session_fraction
    return inferred if inferred.timezone != calendar.timezone and fits_more_bars else calendar


def find_stated_zone(notes: Sequence[Note]) -> str | None:
    """Return the zone or offset that a reader found in the timestamps."""
    return next((note.zone for note in notes if isinstance(note, StatedZoneNote)), None)


def create_calendar_note(calendar: Calendar, options: ReadOptions) -> Note:
    if options.calendar:
        return Note("calendar_used", 0, f"The calendar is {calendar.description}.")
    return Note("calendar_inferred", 0, f"The calendar is {calendar.description}. Pass --calendar to choose another.")


def attach_calendar(frame: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Return `frame` with its calendar in `attrs`, if its timestamps alone may not give the calendar back."""
    if calendar.step < WEEK_NS and not calendar.has_schedule and not calendar.name:
        return frame
    frame = frame.copy(deep=False)
    frame.attrs[CALENDAR_ATTRIBUTE] = calendar.to_dict()
    return frame


def _select_known_calendar(
    step_ns: int, name: str | None, stated_calendar: Calendar | None, expected_calendar: Calendar | None
) -> Calendar | None:
    """Return the calendar of bars of `step_ns`, or None if it must be inferred."""
    if expected_calendar and name:
        expected_name = expected_calendar.name or (None if expected_calendar.has_closures else CONTINUOUS)
        if name != expected_name:
            raise InputError(
                f"The model has the calendar {expected_calendar.description}, not {name}. "
                f"Omit --calendar, or train with --calendar {name}.",
                code="calendar_mismatch",
            )
    if expected_calendar and (expected_calendar.step == step_ns or expected_calendar.has_schedule):
        return derive_target_calendar(expected_calendar, step_ns, None)
    if stated_calendar and name in (None, stated_calendar.name):
        return stated_calendar
    return None


def _find_attached_calendar(frame: pd.DataFrame, step_ns: int, expected_calendar: Calendar | None) -> Calendar | None:
    """pandas copies `attrs` to derived frames, so an attached calendar counts only if the bars still fit it."""
    values = frame.attrs.get(CALENDAR_ATTRIBUTE)
    if not values or (expected_calendar and step_ns < WEEK_NS):
        return None
    try:
        calendar = Calendar.from_dict(values)
        if calendar.step != step_ns:
            return None
        is_on_grid = calendar.is_on_grid(get_times_ns(frame)) if calendar.has_schedule else True
    except (ValueError, KeyError, InputError):
        return None  # Another program uses the same key.
    return calendar if np.mean(is_on_grid) >= _MIN_ON_GRID_FRACTION else None
