"""The live forecasts of one version, as champion or in shadow mode.

The ledger gets each bar's forecast once. The served inputs are recomputed whenever a series that they read changes.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tidecast.bundle.forecaster import Forecaster
from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import Clock
from tidecast.data.bars import Bars
from tidecast.registry.version import Version
from tidecast.serving.adaptive_states import resolve_adaptive_states
from tidecast.serving.late_inputs import (
    ExogenousWatermarks,
    SourceReadWatermark,
    Watermark,
    compute_wait_timeout_ns,
    list_forecast_notes,
)
from tidecast.serving.ledger_rows import build_ledger_rows
from tidecast.serving.live_forecaster import list_input_series, require_mirrors
from tidecast.serving.mirror_updater import MirrorUpdater
from tidecast.serving.online_inputs import OnlineInputs
from tidecast.serving.series_reader import SeriesReader
from tidecast.storage.context import Storage
from tidecast.storage.ledger.adaptive_states import StoredAdaptiveState
from tidecast.storage.ledger.forecasts import Role
from tidecast.storage.manifest import SeriesManifest

MAX_BATCH_BARS = 10_000  # bounds the memory and the transaction size of a catch-up


@dataclass(frozen=True)
class InputWait:
    """The bar that closes at `as_of` waits for the exogenous values in `watermarks` until `deadline_ns`."""

    as_of: int
    deadline_ns: int
    watermarks: list[Watermark]


@dataclass(frozen=True)
class LakeSnapshot:
    """The manifest of each input series, by name, as read at `read_at` and before any of their rows.

    `synchronization_times` is the result of `MirrorUpdater.get_synchronization_times`, from before the manifests.
    """

    synchronization_times: dict[str, int]
    manifests: dict[str, SeriesManifest]
    read_at: int = field(compare=False)


@dataclass(frozen=True)
class ForecastBatch:
    """Forecasts that are computed and not yet written.

    Attributes
    ----------
    ledger_rows
        One row per bar and horizon. It is empty if only the served inputs were recomputed.
    newest_inputs
        The inputs of the newest bar in the batch, for the online store.
    snapshot
        The state of the lake that the batch reflects. None if further batches are needed to reach it.
    """

    ledger_rows: list[dict[str, Any]]
    newest_inputs: OnlineInputs
    snapshot: LakeSnapshot | None


class ForecastStream:
    """Computes the forecasts that the ledger lacks for one version and role. It writes nothing itself.

    Parameters
    ----------
    storage
        Gives the series, the position to resume from, and the adaptive states.
    version, role, forecaster
        The version, whether it is the champion or the shadow, and its bundle as `bind_to_lake` returns it.
    mirror_updater
        Tells when each mirror without a schedule last matched its source.
    clock
        Gives the current time in nanoseconds.
    is_simulated
        If true, each row's `written_at` is its bar's close time instead of the clock's time, and no bar waits.

    Attributes
    ----------
    last_as_of
        The newest `as_of` that the ledger holds for this role: 0 if there is none, and None until it has been read.
    next_close_ns
        When the bar after the served one should close.
    input_wait
        What the next bar waits for, if anything.
    series_names
        The lake series that a forecast reads, the followed one first.
    """

    def __init__(
        self,
        storage: Storage,
        version: Version,
        role: Role,
        forecaster: Forecaster,
        mirror_updater: MirrorUpdater,
        clock: Clock,
        is_simulated: bool,
    ) -> None:
        self.version = version
        self.role = role
        self.forecaster = forecaster
        self.last_as_of: int | None = None
        self.next_close_ns = 0
        self.input_wait: InputWait | None = None
        self.series_names = list_input_series(forecaster)
        self._lake = storage.lake
        self._ledger = storage.ledger
        self._clock = clock
        self._is_simulated = is_simulated
        self._mirror_updater = mirror_updater
        self._first_resume_ns: int | None = None
        self._series_reader = SeriesReader(storage.lake, forecaster.manifest)
        self._watermarks = ExogenousWatermarks(forecaster)
        self._snapshot: LakeSnapshot | None = None  # None while `_served_inputs` are not known to match the lake
        self._served_inputs: OnlineInputs | None = None
        self._failure_note: Note | None = None

    def get_served_inputs(self) -> OnlineInputs | None:
        """Return the inputs for the online store, if any were computed, with a note if they could not be updated."""
        inputs = self._served_inputs
        failure_note = self._failure_note
        if inputs and failure_note:
            return replace(inputs, notes=[*inputs.notes, failure_note])
        return inputs

    def has_pending_work(self, now_ns: int) -> bool:
        """Return whether `compute_next_batch` may have work. It reads only the manifests."""
        inputs = self._served_inputs
        if not inputs or not self._snapshot:
            return True
        snapshot = self._take_snapshot(now_ns)
        if snapshot != self._snapshot:
            return True
        self._served_inputs = replace(inputs, checked_at=now_ns)
        if self.input_wait:
            return now_ns >= self.input_wait.deadline_ns
        has_later_rows = snapshot.manifests[self.series_names[0]].parts[-1].last > inputs.time
        is_next_bar_due = has_later_rows and now_ns >= self.next_close_ns
        return is_next_bar_due and self._series_reader.has_new_bars(inputs.as_of, now_ns)

    def estimate_lag_bars(self, now_ns: int) -> int:
        """Return the number of intervals since the newest forecast. Market closures count too."""
        return (now_ns - (self.last_as_of or 0)) // self.forecaster.manifest.calendar.step

    def compute_next_batch(self) -> ForecastBatch | None:
        """Forecast up to `MAX_BATCH_BARS` bars after `last_as_of`, or else recompute the served inputs.

        Returns
        -------
        None if the stream is up to date.
        """
        now_ns = self._clock()
        if not self._snapshot:
            require_mirrors(self.forecaster)
        snapshot = self._take_snapshot(now_ns)
        since_ns = self._find_resume_time(now_ns)
        if self._first_resume_ns is None:
            self._first_resume_ns = since_ns
        watermarks = self._read_watermarks(snapshot, self._first_resume_ns)
        bars = self._read_bars(since_ns, now_ns)
        first_new_index = int(np.searchsorted(bars.as_of, since_ns, side="right"))
        start_index = max(first_new_index, self.forecaster.history_bars - 1)

        self.input_wait = self._find_input_wait(bars, start_index, watermarks, now_ns)
        if self.input_wait:
            bars = bars[: np.searchsorted(bars.as_of, self.input_wait.as_of)]
        if start_index == len(bars):
            return None if self._is_served(bars, snapshot) else self._forecast_newest_bar(bars, watermarks, snapshot)

        stored_state = self._find_adaptive_state(int(bars.as_of[start_index]))
        stop_index = start_index + MAX_BATCH_BARS
        final_snapshot = snapshot if stop_index >= len(bars) else None
        written_at = None if self._is_simulated else now_ns
        return self._forecast_bars(
            bars[:stop_index], start_index, stored_state, watermarks, final_snapshot, self.role, written_at
        )

    def commit_batch(self, batch: ForecastBatch) -> None:
        """Advance past `batch`, whose rows the caller has written to the ledger."""
        inputs = batch.newest_inputs
        self.last_as_of = max(inputs.as_of, self.last_as_of or 0)
        self._snapshot = batch.snapshot
        if not batch.snapshot:
            return  # The inputs of an intermediate batch could replace newer ones of another replica.
        calendar = self.forecaster.manifest.calendar
        self.next_close_ns = int(calendar.get_close_times(calendar.advance(np.array([inputs.time]), 1))[0])
        pending_watermarks = self.input_wait.watermarks if self.input_wait else []
        self._served_inputs = replace(
            inputs,
            notes=[*inputs.notes, *(watermark.create_pending_note() for watermark in pending_watermarks)],
            run_id=self.version.run_id,
            revisions={name: manifest.revision for name, manifest in batch.snapshot.manifests.items()},
            checked_at=batch.snapshot.read_at,
        )
        self._failure_note = None

    def record_failure(self, error: Exception) -> bool:
        """Flag the served inputs, because a batch failed with `error`. Return whether their notes have changed."""
        note = Note("update_failed", 0, f"This forecast may be out of date, because its update failed: {error}")
        has_changed = note != self._failure_note
        self._failure_note = note
        self._snapshot = None
        self.input_wait = None
        return has_changed

    def _take_snapshot(self, now_ns: int) -> LakeSnapshot:
        times_by_name = {} if self._is_simulated else self._mirror_updater.get_synchronization_times(self.forecaster)
        manifests = {name: self._lake.get_manifest(name) for name in self.series_names}
        return LakeSnapshot(times_by_name, manifests, now_ns)

    def _read_watermarks(self, snapshot: LakeSnapshot, first_resume_ns: int) -> list[Watermark]:
        """Return the watermarks of the series with a schedule, and of the mirrors without one that may lack rows.

        The latter are after `first_resume_ns`, so that a stream's first bar waits for a source that is not read yet.
        """
        watermarks = self._watermarks.read_watermarks(snapshot.manifests)
        scheduled_names = {watermark.name for watermark in watermarks}
        for name, synchronized_ns in snapshot.synchronization_times.items():
            if name not in scheduled_names:
                watermarks.append(SourceReadWatermark(name, max(synchronized_ns, first_resume_ns) + 1))
        return watermarks

    def _is_served(self, bars: Bars, snapshot: LakeSnapshot) -> bool:
        """Return whether the served inputs are those of the last of `bars` in `snapshot`, with current notes."""
        inputs = self._served_inputs
        if not inputs or self._snapshot != snapshot:
            return False
        has_pending_note = any(note.code == "input_pending" for note in inputs.notes)
        return inputs.time == bars.time[-1] and has_pending_note == bool(self.input_wait)

    def _find_input_wait(
        self, bars: Bars, start_index: int, watermarks: list[Watermark], now_ns: int
    ) -> InputWait | None:
        """Return the wait of the first of `bars[start_index:]` that lacks an exogenous value, until its deadline.

        A bar waits only for a value that became due after the bar before it. Thus a daily series delays at most one
        bar a day, and a series that has stopped delays one bar in all.
        """
        if self._is_simulated or not watermarks:
            return None
        as_of = bars.as_of
        # The first bar with a whole history cannot wait, because no earlier one could be served meanwhile.
        previous_index = max(start_index, self.forecaster.history_bars) - 1
        awaited = [watermark for watermark in watermarks if as_of[previous_index] < watermark.due_ns <= as_of[-1]]
        if not awaited:
            return None
        waiting_as_of = int(as_of[np.searchsorted(as_of, min(watermark.due_ns for watermark in awaited))])
        if self.input_wait and self.input_wait.as_of == waiting_as_of:
            deadline_ns = self.input_wait.deadline_ns
        else:
            calendar = bars.calendar
            next_close_ns = int(calendar.get_close_times(calendar.advance(bars.time[-1:], 1))[0])
            deadline_ns = min(now_ns + compute_wait_timeout_ns(calendar.step), next_close_ns)
        if now_ns >= deadline_ns or self._read_last_as_of() >= waiting_as_of:  # Another replica has stopped waiting.
            return None
        return InputWait(waiting_as_of, deadline_ns, awaited)

    def _find_resume_time(self, now_ns: int) -> int:
        """Return the time after which bars remain to be forecast."""
        if self.last_as_of is None:
            self.last_as_of = self._read_last_as_of()
        if self.role == "shadow" and not self.last_as_of:
            return now_ns  # A new shadow does not backfill.
        return max(self.last_as_of, self.forecaster.train_end - 1)  # In-sample bars are never forecast.

    def _read_last_as_of(self) -> int:
        if self.role == "shadow":
            row = self._ledger.forecasts.find_latest(self.version.name, version=self.version.number)
        else:  # A champion continues where any earlier champion stopped.
            row = self._ledger.forecasts.find_latest(self.version.name, role="champion")
        return row.as_of if row else 0

    def _read_bars(self, since_ns: int, now_ns: int) -> Bars:
        history_bars = self.forecaster.history_bars
        bars = self._series_reader.read_bars(since_ns, history_bars, now_ns)
        if len(bars) < history_bars:
            raise InputError(
                f"{self.forecaster.spec.follow} has {len(bars):,} bars, and a forecast needs {history_bars:,}. "
                "Ingest older bars.",
                code="too_few_bars",
            )
        return bars

    def _find_adaptive_state(self, as_of: int) -> StoredAdaptiveState | None:
        return self._ledger.adaptive_states.find_latest(self.version.name, self.version.number, as_of)

    def _forecast_newest_bar(self, bars: Bars, watermarks: list[Watermark], snapshot: LakeSnapshot) -> ForecastBatch:
        """Compute the served inputs when no bar is new: after a restart, a promotion or a change to a series.

        If this version has already forecast the bar, the recorded state is applied again, so that the served forecast
        equals the ledger's unless the bars have changed. If only its predecessor has, the rows are added with the
        role `replacement`.
        """
        as_of = int(bars.as_of[-1])
        recorded_row = self._ledger.forecasts.find_latest(self.version.name, version=self.version.number, as_of=as_of)
        if recorded_row:
            stored_state = self._ledger.adaptive_states.get(recorded_row.state_id)
        else:
            stored_state = self._find_adaptive_state(as_of)
        role: Role = "replacement" if self.role == "champion" else self.role
        batch = self._forecast_bars(bars, len(bars) - 1, stored_state, watermarks, snapshot, role, snapshot.read_at)
        is_in_sample = as_of < self.forecaster.train_end  # An in-sample forecast is served, but is not recorded.
        return replace(batch, ledger_rows=[]) if recorded_row or is_in_sample else batch

    def _forecast_bars(
        self,
        bars: Bars,
        start_index: int,
        stored_state: StoredAdaptiveState | None,
        watermarks: list[Watermark],
        snapshot: LakeSnapshot | None,
        role: Role,
        written_at: int | None,
    ) -> ForecastBatch:
        states = resolve_adaptive_states(self.forecaster, stored_state)
        prediction = self.forecaster.predict(bars, start_index, states)
        notes_by_bar = list_forecast_notes(prediction, watermarks)
        ledger_rows = build_ledger_rows(
            self.forecaster,
            prediction,
            notes_by_bar,
            written_at,
            name=self.version.name,
            role=role,
            state_id=stored_state.id if stored_state else None,
        )
        return ForecastBatch(ledger_rows, OnlineInputs.from_prediction(prediction, states, notes_by_bar[-1]), snapshot)
