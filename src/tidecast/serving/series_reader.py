"""Reading the newest bars of the series that a model follows."""

from dataclasses import replace

import numpy as np

from tidecast.bundle.manifest import Manifest
from tidecast.core.errors import InputError
from tidecast.core.time import WEEK_NS, parse_duration_ns
from tidecast.data.aggregate import resample_bars
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.data.calendar.inference import infer_calendar
from tidecast.data.calendar.labels import TimeOptions, resolve_open_times
from tidecast.data.calendar.selection import derive_target_calendar
from tidecast.storage.lake import Lake
from tidecast.storage.manifest import SeriesManifest

# While these fields of a series' manifest are unchanged, the cached rows are still valid.
_CACHE_KEY_FIELDS = ("revised", "columns", "interval", "calendar")


class SeriesReader:
    """Reads a followed series at the model's interval. It caches recent rows, so that a new bar costs one small read.

    An instance is not thread-safe.

    Parameters
    ----------
    lake
        Holds the series.
    manifest
        Names the series in `spec.follow`, and gives the calendar of the returned bars.

    Raises
    ------
    InputError
        With code `no_followed_series`, if the model follows no series.
    """

    def __init__(self, lake: Lake, manifest: Manifest) -> None:
        if not manifest.spec.follow:
            raise InputError(describe_missing_series(manifest), code="no_followed_series")
        self.lake = lake
        self.series_name = manifest.spec.follow.removeprefix("lake:")
        self.calendar = manifest.calendar
        self._cached_manifest: SeriesManifest | None = None
        self._cached_rows: Bars | None = None  # at the stored interval, which can be shorter than the model's
        self._cache_has_first_row = False
        self._max_history_rows = 0

    def has_new_bars(self, last_as_of: int, now_ns: int) -> bool:
        """Return whether `read_bars` may give a bar that closes after `last_as_of`. It reads only the manifest."""
        if not self._cached_rows or self.lake.get_manifest(self.series_name) != self._cached_manifest:
            return True
        next_open_time = np.array([last_as_of])
        if self.calendar.has_schedule:
            next_open_time = self.calendar.get_open_times(next_open_time + 1)
        next_close_ns = self.calendar.get_close_times(next_open_time)[0]
        return min(self._cached_rows[-1:].as_of[0], now_ns) >= next_close_ns

    def get_newest_as_of(self, now_ns: int) -> int:
        """Return the close time, in nanoseconds, of the newest bar that has closed by `now_ns`."""
        bars = self.read_bars(now_ns, 1, now_ns)
        if not bars:
            raise InputError(
                f"lake:{self.series_name} has no closed {self.calendar.interval} bar. Add bars with `tidecast ingest`.",
                code="no_closed_bars",
            )
        return int(bars.as_of[-1])

    def read_bars(self, since_ns: int, history_bars: int, now_ns: int) -> Bars:
        """Return the bars that close in (`since_ns`, `now_ns`], preceded by up to `history_bars` earlier ones.

        A series that is stored at a shorter interval is aggregated to the model's.

        Raises
        ------
        InputError
            With code `incompatible_interval`, if the series holds no bars, or longer ones than the model's.
        """
        series_manifest = self.lake.get_manifest(self.series_name)
        stored_step_ns = parse_duration_ns(series_manifest.interval or "0")
        if not 0 < stored_step_ns <= self.calendar.step:
            raise InputError(
                f"lake:{self.series_name} must hold bars of {self.calendar.interval} or a shorter interval.",
                code="incompatible_interval",
            )
        rows_per_bar = -(-self.calendar.step // stored_step_ns)  # rounded up
        # Two extra bars allow for a partial bar at each end, which aggregation drops.
        history_rows = (history_bars + 2) * rows_per_bar
        stored_calendar = derive_target_calendar(self.calendar, stored_step_ns, None)
        bars = self._read_rows(series_manifest, stored_calendar, min(since_ns, now_ns), history_rows)
        if stored_step_ns >= WEEK_NS and not series_manifest.calendar:
            # Without a calendar in its manifest, a series can hold period-end labels, which `read_series` moves too.
            time_options = TimeOptions(calendar=stored_calendar, default_label="open")
            bars = replace(bars, time=resolve_open_times(bars.time, stored_step_ns, time_options, [])[0])
        bars = bars[: np.searchsorted(bars.as_of, now_ns, side="right")]
        if rows_per_bar > 1:
            if not self.calendar.has_schedule:
                # The stored bars can still have closures, which decide whether the last longer bar is complete.
                stored_calendar = infer_calendar(bars.time, stored_step_ns)
            aggregated_frame = resample_bars(bars.to_frame(), stored_calendar, self.calendar, [])
            bars = Bars.from_frame(aggregated_frame, self.calendar)
        bars = replace(bars, calendar=self.calendar)
        first_new_index = np.searchsorted(bars.as_of, since_ns, side="right")
        return bars[max(first_new_index - history_bars, 0) :]

    def _read_rows(self, series_manifest: SeriesManifest, calendar: Calendar, since_ns: int, history_rows: int) -> Bars:
        """Update the cache to hold the rows from `since_ns` on and at least `history_rows` before; return it."""
        is_unchanged = series_manifest == self._cached_manifest
        rows = self._cached_rows if is_unchanged else self._extend_cached_rows(series_manifest)
        if rows is None or (np.searchsorted(rows.time, since_ns) < history_rows and not self._cache_has_first_row):
            newer_frame = self.lake.read(self.series_name, since_ns=since_ns)
            older_frame = self.lake.read(self.series_name, until_ns=since_ns, last_row_count=history_rows)
            rows = _concatenate_bars(Bars.from_frame(older_frame, calendar), Bars.from_frame(newer_frame, calendar))
            self._cache_has_first_row = len(older_frame) < history_rows

        # Callers request different history lengths. Keep enough rows that the longest request needs no second read.
        self._max_history_rows = max(self._max_history_rows, history_rows)
        start_index = max(int(np.searchsorted(rows.time, since_ns)) - 2 * self._max_history_rows, 0)
        if start_index > 0:
            self._cache_has_first_row = False
        self._cached_manifest = series_manifest
        self._cached_rows = rows[start_index:]
        return self._cached_rows

    def _extend_cached_rows(self, series_manifest: SeriesManifest) -> Bars | None:
        """Return the cached rows followed by the appended ones, or None if older rows have changed too."""
        cached_rows = self._cached_rows
        cached_manifest = self._cached_manifest
        if not cached_rows or not cached_manifest:
            return None
        if any(getattr(cached_manifest, field) != getattr(series_manifest, field) for field in _CACHE_KEY_FIELDS):
            return None
        appended_frame = self.lake.read(self.series_name, since_ns=int(cached_rows.time[-1]) + 1)
        if len(appended_frame) != series_manifest.row_count - cached_manifest.row_count:
            return None
        return _concatenate_bars(cached_rows, Bars.from_frame(appended_frame, cached_rows.calendar))


def describe_missing_series(manifest: Manifest) -> str:
    """Return the message, with its remedy, for a model that follows no series."""
    model_name = manifest.spec.name
    series_name = model_name.lower()
    return (
        f"{model_name} follows no series, so it makes no live forecasts. Train it with `--follow lake:{series_name}`, "
        f"and add new bars with `tidecast ingest SOURCE --name {series_name}` or `tidecast feed`."
    )


def _concatenate_bars(older_bars: Bars, newer_bars: Bars) -> Bars:
    columns = {name: np.concatenate([values, newer_bars.columns[name]]) for name, values in older_bars.columns.items()}
    return Bars(np.concatenate([older_bars.time, newer_bars.time]), columns, older_bars.calendar)
