"""The forecast worker: it polls each model's series, and writes each new bar's forecasts and inputs."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from prometheus_client import Counter

from tidecast.bundle.forecaster import Forecaster
from tidecast.core.errors import TidecastError
from tidecast.core.time import SECOND_NS, Clock
from tidecast.registry.version import Version
from tidecast.runtime.background_tasks import BackgroundTaskRunner
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.serving.forecast_stream import ForecastBatch, ForecastStream
from tidecast.serving.mirror_updater import MirrorUpdater
from tidecast.serving.online_store import OnlineStore
from tidecast.storage.ledger.forecasts import Role
from tidecast.workspace import Workspace

MIN_POLL_INTERVAL_NS = SECOND_NS // 250
MAX_POLL_INTERVAL_NS = SECOND_NS // 2
MAX_SLEEP_NS = SECOND_NS // 10  # so that the polling loop soon notices a stream that another thread added
OVERDUE_POLL_DIVISOR = 100  # An overdue bar is polled at intervals of 1% of its delay.
MAX_INLINE_LAG_BARS = 20  # A stream that is further behind catches up outside the polling loop.

FORECAST_COUNTER = Counter("tidecast_forecasts", "Forecast rows that the live step has computed.", ["model"])


@dataclass
class _Slot:
    """One role of one model, and the version that currently fills it."""

    model_name: str
    role: Role
    version: Version | None = None
    forecaster: Forecaster | None = None
    stream: ForecastStream | None = None  # None if the slot is empty, or its version follows no series
    next_poll_ns: int = 0
    # Held from computing a batch until it is written, so that a successor resumes from its predecessor's last row.
    lock: threading.Lock = field(default_factory=threading.Lock)


class ForecastWorker:
    """Advances the forecast stream of every champion and shadow.

    Each stream has its own lock, and the polling loop skips a stream that another thread holds. Thus one model's
    catch-up delays no other model's forecasts.

    Parameters
    ----------
    workspace
        Gives the lake, the ledger and the clock.
    error_tracker
        Receives each stream's errors, under the model's name and the role.
    mirror_updater
        Tells the streams when each mirror last matched its source.
    online_store
        Receives each stream's newest inputs. With None, forecasts go to the ledger only.
    simulated_clock
        Replaces the workspace's clock, and can jump many bars. Each row is then dated at its bar's close.
    """

    def __init__(
        self,
        workspace: Workspace,
        error_tracker: ErrorTracker,
        mirror_updater: MirrorUpdater,
        online_store: OnlineStore | None = None,
        simulated_clock: Clock | None = None,
    ) -> None:
        self.clock = simulated_clock or workspace.clock
        self._workspace = workspace
        self._error_tracker = error_tracker
        self._mirror_updater = mirror_updater
        self._online_store = online_store
        self._is_simulated = simulated_clock is not None
        self._slots: dict[tuple[str, Role], _Slot] = {}
        self._poll_lock = threading.Lock()
        self._publish_lock = threading.Lock()

    def get_version(self, model_name: str, role: Role) -> Version | None:
        """Return the version that is loaded for this role, if any."""
        slot = self._slots.get((model_name, role))
        return slot.version if slot else None

    def get_forecaster(self, version: Version, role: Role) -> Forecaster | None:
        """Return the forecaster of `version`, if that is loaded for this role."""
        slot = self._slots.get((version.name, role))
        return slot.forecaster if slot and slot.version == version else None

    def list_forecasters(self) -> list[Forecaster]:
        """Return the forecaster of every champion and shadow that is loaded."""
        return [slot.forecaster for slot in list(self._slots.values()) if slot.forecaster]

    def has_waiting_bars(self) -> bool:
        """Return whether a bar of any stream is waiting for an exogenous value."""
        return any(slot.stream and slot.stream.input_wait for slot in list(self._slots.values()))

    def get_latest_close_times(self) -> dict[str, int]:
        """Return, by input series name, the latest past `as_of` that a stream serves or forecasts next."""
        now_ns = self.clock()
        close_times: dict[str, int] = {}
        for stream in filter(None, [slot.stream for slot in list(self._slots.values())]):
            input_wait = stream.input_wait
            close_ns = input_wait.as_of if input_wait else stream.next_close_ns
            if close_ns > now_ns:
                close_ns = stream.last_as_of or 0
            for series_name in stream.series_names:
                close_times[series_name] = max(close_ns, close_times.get(series_name, 0))
        return close_times

    def list_champions(self) -> list[Version]:
        """Return the version that is loaded as the champion of each model."""
        return [slot.version for slot in list(self._slots.values()) if slot.version and slot.role == "champion"]

    def start_stream(self, version: Version, role: Role, forecaster: Forecaster) -> None:
        """Put `version` in `role`, and forecast its pending bars in the calling thread."""
        stream = self._create_stream(version, role, forecaster)
        slot = self._slots.setdefault((version.name, role), _Slot(version.name, role))
        with slot.lock:
            self._assign_slot(slot, version, forecaster, stream)
            while self._advance_streams([slot], self.clock()):
                pass

    def stop_stream(self, model_name: str, role: Role) -> None:
        """Stop the forecasts of the version in `role`, if there is one."""
        slot = self._slots.get((model_name, role))
        if slot:
            with slot.lock:
                self._assign_slot(slot, None, None, None)

    def forecast_new_bars(self, catch_up_runner: BackgroundTaskRunner | None = None) -> int:
        """Advance each stream that has new or changed rows by one batch, and write all rows in one transaction.

        Parameters
        ----------
        catch_up_runner
            If given, it advances the streams that are more than `MAX_INLINE_LAG_BARS` behind.

        Returns
        -------
        The number of ledger rows that were computed in the calling thread.
        """
        with self._poll_lock, ExitStack() as held_locks:
            now_ns = self.clock()
            ready_slots = []
            for slot in self._select_due_slots(now_ns):
                if not slot.lock.acquire(blocking=False):
                    continue
                held_locks.callback(slot.lock.release)
                if not slot.stream or not self._has_pending_work(slot.stream, now_ns):
                    continue
                if catch_up_runner and slot.stream.estimate_lag_bars(now_ns) > MAX_INLINE_LAG_BARS:
                    catch_up_runner.submit_task((slot.model_name, slot.role), partial(self._run_catch_up_batch, slot))
                else:
                    ready_slots.append(slot)
            return self._advance_streams(ready_slots, now_ns)

    def forecast_pending_bars(self) -> None:
        """Bring every stream up to date in the calling thread, whenever its next poll is scheduled."""
        while True:
            for slot in list(self._slots.values()):
                slot.next_poll_ns = 0
            if not self.forecast_new_bars():
                return

    def get_poll_delay_seconds(self) -> float:
        """Return the time until some stream is due to be polled."""
        now_ns = self.clock()
        delays_ns = [slot.next_poll_ns - now_ns for slot in list(self._slots.values()) if slot.stream]
        return max(min([MAX_SLEEP_NS, *delays_ns]), 0) / SECOND_NS

    def refresh_online_store(self) -> None:
        """Write every stream's newest inputs again, in case the online store has lost them.

        This waits for a poll that is in progress, so its return also shows that the polling loop is not blocked.
        """
        with self._poll_lock:
            self._publish_inputs([slot.stream for slot in list(self._slots.values())])

    def _create_stream(self, version: Version, role: Role, forecaster: Forecaster) -> ForecastStream | None:
        if not forecaster.spec.follow:
            return None
        return ForecastStream(
            self._workspace, version, role, forecaster, self._mirror_updater, self.clock, self._is_simulated
        )

    def _assign_slot(
        self, slot: _Slot, version: Version | None, forecaster: Forecaster | None, stream: ForecastStream | None
    ) -> None:
        slot.version = version
        slot.forecaster = forecaster
        slot.stream = stream
        slot.next_poll_ns = 0
        self._error_tracker.clear_error(slot.model_name, slot.role)
        self._error_tracker.clear_error(slot.model_name, slot.role, "catch-up")

    def _select_due_slots(self, now_ns: int) -> list[_Slot]:
        """Return the slots whose series should be polled now, and schedule their next poll."""
        due_slots = []
        for slot in list(self._slots.values()):
            stream = slot.stream
            if stream and (self._is_simulated or now_ns >= slot.next_poll_ns):
                slot.next_poll_ns = now_ns + _compute_poll_interval_ns(stream.next_close_ns, now_ns)
                due_slots.append(slot)
        return due_slots

    def _has_pending_work(self, stream: ForecastStream, now_ns: int) -> bool:
        try:
            return self._is_simulated or stream.has_pending_work(now_ns)
        except (TidecastError, OSError):
            return True  # `_advance_streams` then gets the same error, and reports it.

    def _run_catch_up_batch(self, slot: _Slot) -> None:
        """Advance by one batch only, so that lagging streams take turns and a promotion can acquire the slot."""
        with slot.lock, self._error_tracker.capture_errors(slot.model_name, slot.role, "catch-up"):
            self._advance_streams([slot], self.clock())

    def _advance_streams(self, slots: list[_Slot], now_ns: int) -> int:
        """Compute, write and publish one batch per slot, and return the row count. The caller holds the locks."""
        results: list[tuple[_Slot, ForecastStream, ForecastBatch | None]] = []
        for slot in slots:
            if slot.stream:
                slot.next_poll_ns = max(slot.next_poll_ns, now_ns + MAX_POLL_INTERVAL_NS)  # the delay after a failure
                with self._error_tracker.capture_errors(slot.model_name, slot.role), self._flag_failure([slot.stream]):
                    results.append((slot, slot.stream, slot.stream.compute_next_batch()))

        ledger_rows = [row for _, _, batch in results if batch for row in batch.ledger_rows]
        with self._flag_failure([stream for _, stream, batch in results if batch]):
            self._workspace.ledger.forecasts.record(ledger_rows)

        for slot, stream, batch in results:
            slot.next_poll_ns = now_ns + MIN_POLL_INTERVAL_NS
            if batch:
                stream.commit_batch(batch)
                FORECAST_COUNTER.labels(slot.model_name).inc(len(batch.ledger_rows))
        advanced_streams = [stream for _, stream, batch in results if batch]
        if advanced_streams:
            self._publish_inputs(advanced_streams)
        return len(ledger_rows)

    @contextmanager
    def _flag_failure(self, streams: list[ForecastStream]) -> Iterator[None]:
        """If the block raises, add a note on the cause to what `streams` serve."""
        try:
            yield
        except Exception as error:
            self._publish_inputs([stream for stream in streams if stream.record_failure(error)])
            raise

    def _publish_inputs(self, streams: Iterable[ForecastStream | None]) -> None:
        if not self._online_store:
            return
        # The inputs are read under the lock, so that a slower thread cannot overwrite newer inputs with older ones.
        with self._publish_lock:
            inputs_by_version = {}
            for stream in filter(None, streams):
                inputs = stream.get_served_inputs()
                if inputs:
                    inputs_by_version[stream.version.name, stream.version.number] = inputs
            if inputs_by_version:
                with self._error_tracker.capture_errors("online store"):
                    self._online_store.write_inputs(inputs_by_version)


def _compute_poll_interval_ns(next_close_ns: int, now_ns: int) -> int:
    """Poll most often just after a bar is due, and less often the longer it is overdue."""
    overdue_ns = now_ns - next_close_ns
    interval_ns = -overdue_ns if overdue_ns < 0 else overdue_ns // OVERDUE_POLL_DIVISOR
    return min(max(interval_ns, MIN_POLL_INTERVAL_NS), MAX_POLL_INTERVAL_NS)
