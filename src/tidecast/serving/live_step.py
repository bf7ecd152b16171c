"""The live step: a reconciler that decides which versions serve, and a worker that forecasts each new bar."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Self

from tidecast.core.time import Clock
from tidecast.runtime.background_tasks import BackgroundTaskRunner
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.runtime.periodic_tasks import PeriodicTask, run_periodic_tasks
from tidecast.serving.forecast_worker import ForecastWorker
from tidecast.serving.mirror_updater import MirrorUpdater
from tidecast.serving.online_store import OnlineStore
from tidecast.serving.reconciler import DeploymentReconciler
from tidecast.serving.triton.replicas import TritonReplicaManager
from tidecast.workspace import Workspace

DECISION_POLL_SECONDS = 0.25
SERVICE_POLL_SECONDS = 1.0  # for MLflow, Triton and the mirrors
HEARTBEAT_SECONDS = 5.0
MAX_CONCURRENT_MODELS = 4  # that load, and likewise that catch up; it bounds memory and ledger connections
SHUTDOWN_TIMEOUT_SECONDS = 3.0


class LiveStep:
    """Turns decisions into deployments, and new bars into forecasts.

    Several instances can run on one ledger, which keeps the first copy of each row.

    Parameters
    ----------
    workspace
        The installation to serve.
    online_store
        Receives the newest inputs of each version. With None, forecasts go to the ledger only.
    triton_replicas
        If given, it keeps each champion loaded on Triton.
    simulated_clock
        For a replay: it replaces the workspace's clock and can jump many bars, and each row is dated at its bar.
    model_name
        If given, every other model is ignored.
    """

    def __init__(
        self,
        workspace: Workspace,
        online_store: OnlineStore | None = None,
        triton_replicas: TritonReplicaManager | None = None,
        *,
        simulated_clock: Clock | None = None,
        model_name: str | None = None,
    ) -> None:
        self.error_tracker = ErrorTracker("live")
        self._mirror_updater = MirrorUpdater(workspace, self.error_tracker)
        self.worker = ForecastWorker(workspace, self.error_tracker, self._mirror_updater, online_store, simulated_clock)
        self.reconciler = DeploymentReconciler(
            workspace, self.worker, self._mirror_updater, self.error_tracker, triton_replicas, model_name
        )
        self._workspace = workspace

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> Self:
        """Create a live step with the online store, and the Triton if any, that the workspace's settings name."""
        triton_address = workspace.settings.triton
        triton_replicas = TritonReplicaManager(workspace, triton_address) if triton_address else None
        return cls(workspace, OnlineStore(workspace.settings), triton_replicas)

    def run_once(self) -> None:
        """Apply all new decisions, update the mirrors and forecast all pending bars, in the calling thread.

        A failure is recorded in `error_tracker`. A bar that waits for an exogenous value is left for a later call.
        """
        with self.error_tracker.capture_errors("decisions"):
            self.reconciler.reconcile_models()
        self._update_mirrors()
        with self.error_tracker.capture_errors("ledger"):
            self.worker.forecast_pending_bars()
        self.worker.refresh_online_store()

    @contextmanager
    def run_in_background(self, startup_timeout_seconds: float = 0) -> Iterator[None]:
        """Run continuously until the block exits.

        Each periodic task has its own thread, and each model loads and catches up in a further one. Thus neither a
        slow MLflow nor another model delays a forecast.

        Parameters
        ----------
        startup_timeout_seconds
            How long to wait, before the block is entered, for the current champions to load and catch up.
        """
        deployment_runner = BackgroundTaskRunner(MAX_CONCURRENT_MODELS)
        catch_up_runner = BackgroundTaskRunner(MAX_CONCURRENT_MODELS)
        mirror_runner = BackgroundTaskRunner(MAX_CONCURRENT_MODELS)
        reconcile_models = partial(self.reconciler.reconcile_models, deployment_runner)
        forecast_new_bars = partial(self.worker.forecast_new_bars, catch_up_runner)
        tasks = [
            PeriodicTask("ledger", forecast_new_bars, self.worker.get_poll_delay_seconds),
            PeriodicTask("decisions", reconcile_models, DECISION_POLL_SECONDS),
            PeriodicTask("heartbeat", self._send_heartbeat, HEARTBEAT_SECONDS),
            PeriodicTask("mirrors", partial(self._update_mirrors, mirror_runner), SERVICE_POLL_SECONDS),
            PeriodicTask("MLflow", self.reconciler.reconcile_aliases, SERVICE_POLL_SECONDS),
            PeriodicTask("Triton", self.reconciler.reconcile_triton, SERVICE_POLL_SECONDS),
        ]
        # In a background thread, this import would slow every request and forecast for several seconds.
        import_module("mlflow.store.tracking.sqlalchemy_store")
        with self.error_tracker.capture_errors("decisions"):
            reconcile_models()
        gc.freeze()  # A full collection of the libraries' objects would delay a forecast by 0.1 s.
        try:
            with run_periodic_tasks(self.error_tracker, tasks):
                deployment_runner.wait_until_idle(startup_timeout_seconds)
                yield
        finally:
            deployment_runner.wait_until_idle(SHUTDOWN_TIMEOUT_SECONDS)
            catch_up_runner.wait_until_idle(SHUTDOWN_TIMEOUT_SECONDS)

    def _update_mirrors(self, runner: BackgroundTaskRunner | None = None) -> None:
        forecasters = self.worker.list_forecasters()
        self._mirror_updater.update_due_mirrors(forecasters, self.worker.get_latest_close_times(), runner)
        self._mirror_updater.clear_unused_errors(forecasters)

    def _send_heartbeat(self) -> None:
        self.worker.refresh_online_store()
        self._workspace.ledger.heartbeats.record(self.error_tracker.service, self.error_tracker.copy_errors())
        self.error_tracker.record_progress()
