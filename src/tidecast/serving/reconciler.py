"""The reconciler: it makes the versions that serve match the decisions in the ledger."""

import threading
from contextlib import suppress
from functools import partial

from tidecast.bundle.forecaster import Forecaster
from tidecast.bundle.io import open_bundle
from tidecast.bundle.manifest import BatchOnlyModelError
from tidecast.core.errors import ServiceUnavailableError, TidecastError
from tidecast.promotion.alias_sync import reconcile_champion_alias
from tidecast.promotion.deletion import reconcile_deletion
from tidecast.promotion.operations import revert_promotion
from tidecast.promotion.state import CHAMPION_CHANGE_ACTIONS, ModelState, load_model_state
from tidecast.registry.version import Version
from tidecast.runtime.background_tasks import BackgroundTaskRunner
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.serving.forecast_worker import ForecastWorker
from tidecast.serving.live_forecaster import bind_to_lake
from tidecast.serving.mirror_updater import MirrorUpdater
from tidecast.serving.triton.replicas import TritonReplicaManager
from tidecast.storage.ledger.deployments import Deployment
from tidecast.storage.ledger.forecasts import Role
from tidecast.workspace import Workspace


class DeploymentReconciler:
    """Loads each model's champion and shadow into the forecast worker, and records the deployments for the API.

    Parameters
    ----------
    workspace
        Gives the ledger and the registry.
    worker
        Forecasts with the versions that are loaded.
    mirror_updater
        Creates the mirrors that a version reads and the lake lacks, before its first forecast.
    error_tracker
        Receives each model's errors. A model that failed is retried on the next pass.
    triton_replicas
        If given, each champion is loaded and verified on Triton too.
    model_name
        If given, every other model is ignored.
    """

    def __init__(
        self,
        workspace: Workspace,
        worker: ForecastWorker,
        mirror_updater: MirrorUpdater,
        error_tracker: ErrorTracker,
        triton_replicas: TritonReplicaManager | None = None,
        model_name: str | None = None,
    ) -> None:
        self._workspace = workspace
        self._worker = worker
        self._mirror_updater = mirror_updater
        self._error_tracker = error_tracker
        self._triton_replicas = triton_replicas
        self._model_name = model_name
        self._applied_decision_counts: dict[str, int] = {}
        # Opening a bundle can import libraries and plugins. Concurrent first imports can fail, and that failure would
        # be mistaken for a damaged bundle.
        self._open_lock = threading.Lock()

    def reconcile_models(self, runner: BackgroundTaskRunner | None = None) -> None:
        """Reconcile each model that has new decisions: as one task per model on `runner`, or else in this thread."""
        for model_name, decision_count in self._workspace.ledger.decisions.count_by_model().items():
            if self._model_name not in (None, model_name):
                continue
            if self._applied_decision_counts.get(model_name) == decision_count:
                continue
            if runner:
                runner.submit_task(model_name, partial(self._apply_decisions, model_name, decision_count))
            else:
                self._apply_decisions(model_name, decision_count)

    def reconcile_aliases(self) -> None:
        """Handle each `champion` alias that differs from the serving version, and each model or shadow deleted there.

        Nothing is fitted here.
        """
        ledger = self._workspace.ledger
        model_names = ledger.decisions.count_by_model()  # MLflow's other models belong to another installation.
        alias_numbers = self._workspace.registry.get_champion_aliases()
        latest_decisions = ledger.decisions.get_latest_by_model("promote", "delete")
        shadow_decisions = ledger.decisions.get_latest_by_model("shadow", "retire", "delete", *CHAMPION_CHANGE_ACTIONS)
        for model_name in model_names:
            latest_decision = latest_decisions.get(model_name)
            has_champion = latest_decision is not None and latest_decision.action == "promote"
            if model_name not in alias_numbers and not has_champion:
                self._error_tracker.clear_error(model_name, "alias")
                continue
            champion = self._worker.get_version(model_name, "champion")
            shadow_decision = shadow_decisions.get(model_name)
            if alias_numbers.get(model_name) != (champion.number if champion else 0):
                with self._error_tracker.capture_errors(model_name, "alias"):
                    reconcile_champion_alias(self._workspace, model_name)
            elif shadow_decision and shadow_decision.action == "shadow":
                with self._error_tracker.capture_errors(model_name, "alias"):
                    if self._workspace.registry.is_version_deleted(Version.from_record(shadow_decision)):
                        reconcile_deletion(self._workspace, model_name)

    def reconcile_triton(self) -> None:
        """Keep exactly the serving champions loaded on every Triton replica."""
        if self._triton_replicas:
            self._triton_replicas.reconcile_replicas(self._worker.list_champions())

    def _apply_decisions(self, model_name: str, decision_count: int) -> None:
        with self._error_tracker.capture_errors(model_name, "deployment"):
            with suppress(BatchOnlyModelError):
                self._reconcile_model(model_name)
            self._applied_decision_counts[model_name] = decision_count

    def _reconcile_model(self, model_name: str) -> None:
        state = load_model_state(self._workspace, model_name)
        deployment = self._workspace.ledger.deployments.get_current_by_model().get(model_name)
        deployed_version = Version.from_record(deployment) if deployment else None
        if not state.champion or not deployed_version:  # Deleting a model also removes its deployment.
            self._worker.stop_stream(model_name, "champion")
            self._worker.stop_stream(model_name, "shadow")
        if state.champion:
            self._reconcile_champion(state, state.champion, deployed_version)
            self._reconcile_shadow(state)

    def _reconcile_champion(self, state: ModelState, champion: Version, deployed_version: Version | None) -> None:
        if deployed_version and not self._worker.get_version(champion.name, "champion"):
            # After a restart, the deployed version first forecasts the bars that closed while it was in service.
            with suppress(TidecastError):
                self._start_stream(
                    state, deployed_version, "champion", self._load_version(deployed_version, "champion")
                )
        forecaster = self._worker.get_forecaster(champion, "champion")
        forecaster = forecaster or self._load_or_revert(champion, is_deployed=champion == deployed_version)
        self._start_stream(state, champion, "champion", forecaster)
        deployment = Deployment(champion.name, champion.number, champion.run_id, self._worker.clock())
        self._workspace.ledger.deployments.record(deployment)

    def _reconcile_shadow(self, state: ModelState) -> None:
        shadow = state.shadow
        if shadow is None:
            self._worker.stop_stream(state.name, "shadow")
            return
        forecaster = self._worker.get_forecaster(shadow, "shadow") or self._load_version(shadow, "shadow")
        self._start_stream(state, shadow, "shadow", forecaster)

    def _start_stream(self, state: ModelState, version: Version, role: Role, forecaster: Forecaster) -> None:
        """Put `version` in `role`, unless it is there already and follows the series that the policy names."""
        forecaster = bind_to_lake(forecaster, state)
        running_forecaster = self._worker.get_forecaster(version, role)
        if running_forecaster and running_forecaster.spec.follow == forecaster.spec.follow:
            return
        self._mirror_updater.create_missing_mirrors(forecaster)
        self._worker.start_stream(version, role, forecaster)

    def _load_or_revert(self, champion: Version, is_deployed: bool) -> Forecaster:
        """Load a champion. If it fails verification before it has ever served, revert its promotion.

        An outage says nothing about the version. It propagates, and the next pass tries again.
        """
        # Download outside the `try`, so that a network error does not revert the promotion.
        self._workspace.registry.fetch_bundle_directory(champion)
        try:
            return self._load_version(champion, "champion")
        except TidecastError as error:
            if not is_deployed and not isinstance(error, BatchOnlyModelError | ServiceUnavailableError):
                revert_promotion(self._workspace, champion, str(error))
            raise

    def _load_version(self, version: Version, role: Role) -> Forecaster:
        """Open a bundle and verify it against its saved answers: in this process and, for a champion, on Triton."""
        registry = self._workspace.registry
        bundle_directory = registry.fetch_bundle_directory(version)
        with self._open_lock:
            forecaster = open_bundle(self._workspace, bundle_directory)
        if self._triton_replicas and role == "champion":
            self._triton_replicas.load_and_verify(version)
        with suppress(TidecastError, OSError):  # Without the copy in the lake, other machines download from MLflow.
            registry.archive_bundle(version)
        return forecaster
