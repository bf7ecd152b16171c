"""Keeping the mirrors of the serving versions' exogenous series up to date, outside the forecast path."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tidecast.bundle.forecaster import Forecaster
from tidecast.core.errors import TidecastError
from tidecast.core.time import MINUTE_NS, SECOND_NS, parse_timestamp_ns
from tidecast.data.mirrors import build_lake_config, get_series_name, needs_mirror, update_mirrors
from tidecast.data.sources import get_scheme
from tidecast.data.watermarks import WatermarkReader
from tidecast.runtime.background_tasks import BackgroundTaskRunner
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.spec.source import ExogenousSeriesConfig
from tidecast.workspace import Workspace

MIN_UPDATE_INTERVAL_NS = 2 * SECOND_NS
MAX_UPDATE_INTERVAL_NS = 5 * MINUTE_NS
RETRY_INTERVAL_NS = 15 * SECOND_NS
OVERDUE_UPDATE_DIVISOR = 10  # An overdue value is requested at intervals of 10% of its delay.


@dataclass
class _Mirror:
    """One mirror, and when its source is read next."""

    config: ExogenousSeriesConfig
    interval: str
    first_time_ns: int  # A mirror that training did not create starts at this bar.
    watermark_reader: WatermarkReader
    next_update_ns: int = 0
    file_signature: tuple[int, int] | None = None
    read_started_ns: int = 0  # of the latest read, whether or not it succeeded
    synchronized_ns: int = 0  # The mirror has every row that the source had at this time.
    synchronized_signature: tuple[int, int] | None = None  # `file_signature` of the latest successful read
    has_schedule: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def is_due(self, now_ns: int, close_ns: int = 0) -> bool:
        """Return whether to read the source. `close_ns` is the `as_of` of the latest bar whose forecast reads it."""
        if now_ns >= self.next_update_ns or _read_file_signature(self.config.source) != self.file_signature:
            return True
        return not self.has_schedule and not self.file_signature and self.read_started_ns < close_ns

    def is_file_unchanged(self) -> bool:
        """Return whether the source is one local file that is unchanged since it was last copied."""
        signature = self.synchronized_signature
        return signature is not None and signature == _read_file_signature(self.config.source)


class MirrorUpdater:
    """Reads each source when its next value is due, when its file changes, and at least every five minutes.

    A source with neither a schedule nor a file signature is also read whenever a bar closes.

    Parameters
    ----------
    workspace
        Gives the lake and the clock.
    error_tracker
        Receives each source's errors, under the name of its mirror.
    """

    def __init__(self, workspace: Workspace, error_tracker: ErrorTracker) -> None:
        self._workspace = workspace
        self._error_tracker = error_tracker
        self._mirrors: dict[str, _Mirror] = {}

    def create_missing_mirrors(self, forecaster: Forecaster) -> None:
        """Create the mirrors of `forecaster` that the lake lacks, in this thread. No other source is read."""
        for series_name, mirror in self._get_mirrors([forecaster]).items():
            with suppress(TidecastError, OSError):  # The forecast stream reports a lake outage.
                if not self._workspace.lake.find_manifest(series_name) and mirror.is_due(self._workspace.clock()):
                    self._update_mirror(series_name, mirror)

    def update_due_mirrors(
        self, forecasters: list[Forecaster], close_times: Mapping[str, int], runner: BackgroundTaskRunner | None = None
    ) -> None:
        """Update the due mirrors of `forecasters`: as one task per mirror on `runner`, or else in this thread.

        `close_times` has, by series name, the `as_of` of the latest closed bar whose forecast reads that series.
        """
        for series_name, mirror in self._get_mirrors(forecasters).items():
            now_ns = self._workspace.clock()
            if mirror.is_file_unchanged():
                mirror.synchronized_ns = now_ns
            if not mirror.is_due(now_ns, close_times.get(series_name, 0)):
                continue
            if runner:
                runner.submit_task(series_name, partial(self._update_mirror, series_name, mirror))
            else:
                self._update_mirror(series_name, mirror)

    def get_synchronization_times(self, forecaster: Forecaster) -> dict[str, int]:
        """Return when each mirror of `forecaster` last matched its source, by exogenous name, or 0 if it is unknown.

        Mirrors that are known to have a schedule, and those of unchanged local files, are omitted.
        """
        manifest = forecaster.manifest
        times_by_name = {}
        for config in filter(needs_mirror, manifest.spec.outside):
            mirror = self._get_mirror(forecaster, config)[1]
            if not mirror.has_schedule and not mirror.is_file_unchanged():
                times_by_name[config.name] = mirror.synchronized_ns
        return times_by_name

    def clear_unused_errors(self, forecasters: list[Forecaster]) -> None:
        """Clear the errors of the mirrors that none of `forecasters`, the serving versions, reads."""
        for series_name in self._mirrors.copy().keys() - self._get_mirrors(forecasters).keys():
            self._error_tracker.clear_error(f"lake:{series_name}")

    def _get_mirrors(self, forecasters: list[Forecaster]) -> dict[str, _Mirror]:
        return dict(
            self._get_mirror(forecaster, config)
            for forecaster in forecasters
            for config in filter(needs_mirror, forecaster.manifest.spec.outside)
        )

    def _get_mirror(self, forecaster: Forecaster, config: ExogenousSeriesConfig) -> tuple[str, _Mirror]:
        """Return the series name and the state of the mirror of `config`."""
        manifest = forecaster.manifest
        interval = manifest.calendar.interval
        series_name = get_series_name(config, interval)
        if series_name not in self._mirrors:
            lake_config = build_lake_config(config, interval)
            watermark_reader = WatermarkReader(self._workspace, lake_config, manifest.calendar)
            first_time_ns = parse_timestamp_ns(manifest.data.first)
            self._mirrors.setdefault(series_name, _Mirror(config, interval, first_time_ns, watermark_reader))
        return series_name, self._mirrors[series_name]

    def _update_mirror(self, series_name: str, mirror: _Mirror) -> None:
        with mirror.lock, self._error_tracker.capture_errors(f"lake:{series_name}"):
            lake = self._workspace.lake
            mirror.read_started_ns = self._workspace.clock()
            mirror.file_signature = _read_file_signature(mirror.config.source)
            try:
                first_time_ns = None if lake.find_manifest(series_name) else mirror.first_time_ns
                update_mirrors(self._workspace, [mirror.config], mirror.interval, first_time_ns)
                watermark_ns = mirror.watermark_reader.find_watermark_ns(lake.get_manifest(series_name))
            finally:
                now_ns = self._workspace.clock()
                mirror.next_update_ns = now_ns + RETRY_INTERVAL_NS
            mirror.has_schedule = watermark_ns is not None
            mirror.synchronized_ns = mirror.read_started_ns
            mirror.synchronized_signature = mirror.file_signature
            # A local file is read again as soon as it changes, so an overdue value is no reason to read it.
            due_ns = None if mirror.file_signature else watermark_ns
            mirror.next_update_ns = now_ns + _compute_update_interval_ns(due_ns, now_ns)


def _read_file_signature(source: str) -> tuple[int, int] | None:
    """Return the modification time and the size of `source`, or None if it is not one local file."""
    path = Path(source)
    if get_scheme(source) or not path.is_file():
        return None
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _compute_update_interval_ns(due_ns: int | None, now_ns: int) -> int:
    if due_ns is None:
        return MAX_UPDATE_INTERVAL_NS
    if due_ns > now_ns:
        return min(due_ns - now_ns, MAX_UPDATE_INTERVAL_NS)
    return min(max((now_ns - due_ns) // OVERDUE_UPDATE_DIVISOR, MIN_UPDATE_INTERVAL_NS), MAX_UPDATE_INTERVAL_NS)
