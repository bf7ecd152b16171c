"""Keep the calendar and the labels of a lake series consistent with the bars that are ingested into it."""

from typing import Any

import numpy as np

from tidecast.core.notes import Note
from tidecast.core.time import DAY_NS, parse_duration_ns
from tidecast.data.calendar import Calendar
from tidecast.data.calendar.labels import PERIOD_END_LABELS, TimeOptions, has_period_labels, resolve_open_times
from tidecast.data.calendar.selection import refine_stored_calendar
from tidecast.data.sources import ReadResult
from tidecast.spec.source import ReadOptions
from tidecast.storage.frames import get_times_ns, to_timestamps
from tidecast.storage.lake import Lake
from tidecast.storage.manifest import Origin, SeriesManifest


def get_binding_calendar(manifest: SeriesManifest | None) -> Calendar | None:
    """Return a series' calendar if new bars must follow it: it has a schedule, or the user stated it."""
    calendar = Calendar.from_dict(manifest.calendar) if manifest and manifest.calendar else None
    return calendar if calendar and (calendar.has_schedule or calendar.name) else None


def select_calendar(
    lake: Lake, name: str, stored: SeriesManifest | None, read_result: ReadResult, options: ReadOptions
) -> dict[str, Any] | None:
    """Return the calendar to store with the rows of `read_result`, or None to keep that of `stored`."""
    if not read_result.calendar:
        return None
    if not stored or options.calendar:
        return read_result.calendar.to_dict()
    if not get_binding_calendar(stored) and len(read_result.frame) >= stored.row_count:
        return read_result.calendar.to_dict()
    if not stored.calendar:
        return None

    calendar = Calendar.from_dict(stored.calendar)
    new_times = get_times_ns(read_result.frame)
    # Daily bars are few. An intraday series is read whole only if the new bars do not fit its calendar.
    if calendar.name or (calendar.step < DAY_NS and _is_on_calendar(calendar, new_times, stored.parts[-1].last)):
        return None
    return refine_stored_calendar(calendar, np.union1d(get_times_ns(lake.read(name)), new_times)).to_dict()


def migrate_period_labels(
    lake: Lake, name: str, stored: SeriesManifest, read_result: ReadResult, options: ReadOptions
) -> Note | None:
    """Move the period-end labels of a series without a calendar to the period starts, as a revision of its own.

    `read_result` holds the new rows, and `options.label` resolves ambiguous stored labels too. The result is None if
    nothing was written.
    """
    if stored.calendar or not stored.interval or stored.interval != read_result.interval:
        return None
    step_ns = parse_duration_ns(stored.interval)
    if not has_period_labels(step_ns):
        return None
    if options.label == "open" and _resolve_period_ends(get_times_ns(read_result.frame), step_ns, options):
        return None  # The user states that such labels are open times.
    frame = lake.read(name)
    times_ns = get_times_ns(frame)
    resolved = _resolve_period_ends(times_ns, step_ns, options)
    if not resolved:
        return None

    open_times, calendar = resolved
    lake.replace(
        name,
        frame.assign(timestamp=to_timestamps(open_times)),
        stored.interval,
        (int(open_times[0]), int(times_ns[-1]) + 1),
        calendar=calendar.to_dict(),
        label="close",
        origin=Origin("migration to period-start labels", stored.market, stored.symbol),
    )
    message = (
        f"The {len(frame):,} stored bars were labelled with the end of their period, and now with its start. "
        f"To undo it: tidecast lake restore {name} --revision {stored.revision}"
    )
    return Note("period_labels_migrated", len(frame), message)


def _is_on_calendar(calendar: Calendar, new_times: np.ndarray, last_stored_ns: int) -> bool:
    """Return whether the new bars are all in session or, in a continuous market, follow without a gap."""
    if calendar.has_schedule:
        return bool(calendar.is_in_session(new_times).all())
    return not calendar.count_missing_bars(np.union1d(new_times, [last_stored_ns])).any()


def _resolve_period_ends(
    times_ns: np.ndarray, step_ns: int, options: ReadOptions
) -> tuple[np.ndarray, Calendar] | None:
    """Return the open times and the calendar of bars with period-end labels, or None for any other labels."""
    notes: list[Note] = []
    resolved = resolve_open_times(times_ns, step_ns, TimeOptions(default_label=options.label or "open"), notes)
    return resolved if any(note.code == PERIOD_END_LABELS for note in notes) else None
