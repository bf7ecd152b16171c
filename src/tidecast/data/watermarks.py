"""Watermarks: the time up to which the lake holds every scheduled value of an exogenous series."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tidecast.core.time import format_timestamp
from tidecast.data.calendar import Calendar
from tidecast.data.calendar.inference import infer_calendar
from tidecast.data.exogenous import compute_available_times, read_exogenous_series, resolve_columns
from tidecast.data.sources import ReadResult
from tidecast.spec.source import ExogenousSeriesConfig
from tidecast.storage.context import Storage
from tidecast.storage.frames import get_times_ns
from tidecast.storage.manifest import SeriesManifest

RECENT_ROW_COUNT = 1000  # A schedule is inferred from the newest parts that hold this many rows.
MIN_SCHEDULE_ROW_COUNT = 4
MIN_ON_SCHEDULE_FRACTION = 0.8  # of the rows; a series with fewer on its calendar consists of irregular events
_MAX_TIME_NS = 2**63 - 1


class WatermarkReader:
    """Finds when the next value of an exogenous series is due. An instance caches, and is not thread-safe.

    Parameters
    ----------
    storage
        Holds the series.
    config
        The series, with a `lake:` source.
    target_calendar
        That of the bars to which the series is joined.
    """

    def __init__(self, storage: Storage, config: ExogenousSeriesConfig, target_calendar: Calendar) -> None:
        self.config = config
        self.series_name = config.source.partition(":")[2].strip()
        # Every stored bar counts as closed, so that a watermark depends on the series alone, and can be cached.
        self._storage = Storage(storage.settings, lambda: _MAX_TIME_NS)
        self._target_calendar = target_calendar
        self._calendars_by_column: dict[str, Calendar] = {}
        self._cached_manifest: SeriesManifest | None = None
        self._cached_watermark_ns: int | None = None

    def find_watermark_ns(self, manifest: SeriesManifest) -> int | None:
        """Return the availability time of the first scheduled value that the lake lacks.

        A bar that closes before this time has all its values. Texts and irregular events have no schedule, and give
        None. `manifest` is the series' current one.
        """
        if manifest != self._cached_manifest:
            self._cached_watermark_ns = self._compute_watermark_ns(manifest)
            self._cached_manifest = manifest
        return self._cached_watermark_ns

    def _compute_watermark_ns(self, manifest: SeriesManifest) -> int | None:
        if manifest.kind == "texts" or self.config.reading.until:
            return None
        options = self.config.reading.model_copy(update={"since": format_timestamp(_find_recent_start_ns(manifest))})
        read_result = read_exogenous_series(self._storage, self.config, options)
        frame = read_result.frame
        times_ns = get_times_ns(frame)
        due_times_ns = []
        for column in resolve_columns(frame, self.config).values():
            if frame[column].dtype.kind != "f":
                continue
            value_times_ns = times_ns[frame[column].notna().to_numpy()][-RECENT_ROW_COUNT:]
            calendar = self._find_schedule(column, value_times_ns, read_result.calendar)
            if calendar:
                due_times_ns.append(self._compute_due_time_ns(read_result, calendar.advance(value_times_ns[-1:], 1)))
        return min(due_times_ns, default=None)

    def _find_schedule(self, column: str, times_ns: np.ndarray, bars_calendar: Calendar | None) -> Calendar | None:
        """Return the calendar that the values of `column` follow. It is inferred only if no known one matches."""
        if len(times_ns) < MIN_SCHEDULE_ROW_COUNT:
            return None
        for calendar in (bars_calendar, self._calendars_by_column.get(column)):
            if calendar and _is_on_schedule(calendar, times_ns):
                return calendar
        inferred_calendar = infer_calendar(times_ns)
        self._calendars_by_column[column] = inferred_calendar
        return inferred_calendar if _is_on_schedule(inferred_calendar, times_ns) else None

    def _compute_due_time_ns(self, read_result: ReadResult, next_times_ns: np.ndarray) -> int:
        """Return when a row of the series with the one timestamp in `next_times_ns` becomes available to the join."""
        next_row = pd.DataFrame({"timestamp": pd.to_datetime(next_times_ns, utc=True)})
        return int(compute_available_times(replace(read_result, frame=next_row), self.config, self._target_calendar)[0])


def _find_recent_start_ns(manifest: SeriesManifest) -> int:
    row_count = 0
    for part in reversed(manifest.parts):
        row_count += part.rows
        if row_count >= RECENT_ROW_COUNT:
            break
    return part.first


def _is_on_schedule(calendar: Calendar, times_ns: np.ndarray) -> bool:
    is_next_in_calendar = calendar.advance(times_ns[:-1], 1) == times_ns[1:]
    return bool(is_next_in_calendar.mean() >= MIN_ON_SCHEDULE_FRACTION)
