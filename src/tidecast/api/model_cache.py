"""The models that this process serves. The cache follows the ledger, so a request never needs MLflow."""

import threading
from asyncio import Future
from collections.abc import Callable
from dataclasses import dataclass, field

from prometheus_client import Counter, Gauge

from tidecast.bundle.forecaster import Forecaster, Prediction
from tidecast.bundle.io import open_bundle
from tidecast.bundle.manifest import BatchOnlyModelError
from tidecast.core.time import SECOND_NS
from tidecast.models.adaptive import AdaptiveState
from tidecast.promotion.state import ModelState, load_model_state, load_pause_decisions
from tidecast.registry.version import Version
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.runtime.periodic_tasks import PeriodicTask
from tidecast.serving.adaptive_states import resolve_adaptive_states
from tidecast.serving.late_inputs import ExogenousWatermarks
from tidecast.serving.live_forecaster import bind_to_lake, list_input_series
from tidecast.serving.triton.client import TritonSession, TritonUnavailableError, connect_triton
from tidecast.storage.ledger.decisions import Decision
from tidecast.workspace import Workspace

DECISION_POLL_SECONDS = 0.25
STATE_POLL_SECONDS = 2.0
LAKE_POLL_SECONDS = 1.0
TRITON_RETRY_SECONDS = 1.0

VERSION_GAUGE = Gauge(
    "tidecast_version_served", "The number of the serving version.", ["model"], multiprocess_mode="livemostrecent"
)
DATA_AGE_GAUGE = Gauge(
    "tidecast_data_age_seconds", "The age of the newest forecast's bar.", ["model"], multiprocess_mode="livemostrecent"
)
FALLBACK_COUNTER = Counter("tidecast_fallbacks", "Forecasts computed in process because Triton failed.", ["model"])


@dataclass
class LoadedModel:
    """One serving version. A request uses a single instance throughout, so it never mixes versions.

    Attributes
    ----------
    state
        The model's state, whose champion is another version until the live step has deployed it.
    local_forecaster
        Runs the graph in this process. It is bound to the lake and to the policy in `state`.
    adaptive_states
        The newest state of each horizon, which forecasts from posted bars apply.
    watermarks
        Finds the exogenous values that a forecast from posted bars lacks.
    triton_forecaster
        Runs the graph on Triton. It is set once Triton has given the bundle's saved answers.
    triton_error
        Why Triton is not used although it is configured.
    lake_revisions
        The revision of each input series at the last poll of the lake, by series name.
    pending_response
        The body of the GET response that is being computed.
    """

    version: Version
    state: ModelState
    local_forecaster: Forecaster
    adaptive_states: list[AdaptiveState]
    watermarks: ExogenousWatermarks
    triton_forecaster: Forecaster | None = None
    triton_error: str | None = None
    lake_revisions: dict[str, int] = field(default_factory=dict)
    pending_response: Future[bytes] | None = None

    def predict_with_fallback(self, predict: Callable[[Forecaster], Prediction]) -> tuple[Prediction, dict[str, str]]:
        """Call `predict` on Triton if possible, or else in process. Also return the response's backend fields."""
        triton_forecaster = self.triton_forecaster  # Another thread can reset the attribute.
        if triton_forecaster:
            try:
                return predict(triton_forecaster), {"backend": "triton"}
            except TritonUnavailableError as error:
                # Later requests skip Triton until `ModelCache.reconnect_triton` succeeds.
                self.triton_error = str(error)
                self.triton_forecaster = None
        if not self.triton_error:
            return predict(self.local_forecaster), {"backend": "process"}
        FALLBACK_COUNTER.labels(self.version.name).inc()
        return predict(self.local_forecaster), {"backend": "process", "fallback": self.triton_error}


class ModelCache:
    """The deployed version of each model, kept up to date by periodic tasks.

    Attributes
    ----------
    models, pause_decisions
        By model name. Each dictionary is replaced, never modified, so that other threads can read it without a lock.
    undeployed_champions
        By model name, the champions that load here, and that the live step has not deployed yet. They are opened
        only while no model is served.
    error_tracker
        Holds, under a model's name, the reason why its version failed to load.
    ready_event
        Set after the first pass over the ledger's deployments.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.models: dict[str, LoadedModel] = {}
        self.pause_decisions: dict[str, Decision] = {}
        self.undeployed_champions: dict[str, Version] = {}
        self.error_tracker = ErrorTracker("api")
        self.ready_event = threading.Event()
        self._workspace = workspace
        self._states: dict[str, ModelState] = {}
        self._batch_versions: set[Version] = set()
        self._refresh_lock = threading.Lock()
        triton_address = workspace.settings.triton
        self._triton_client = connect_triton(triton_address) if triton_address else None

    def create_periodic_tasks(self) -> list[PeriodicTask]:
        """Return the refresh tasks. They are separate, so that loading a version never delays a pause."""
        return [
            PeriodicTask("ledger deployments", self.refresh_models, DECISION_POLL_SECONDS),
            PeriodicTask("ledger pauses", self.refresh_pauses, DECISION_POLL_SECONDS),
            PeriodicTask("ledger states", self.refresh_states, STATE_POLL_SECONDS),
            PeriodicTask("lake revisions", self.refresh_revisions, LAKE_POLL_SECONDS),
            PeriodicTask("Triton connections", self.reconnect_triton, TRITON_RETRY_SECONDS),
        ]

    def refresh_all(self) -> None:
        """Run each periodic task once, in the calling thread."""
        for task in self.create_periodic_tasks():
            with self.error_tracker.capture_errors(task.name):
                task.run()

    def get_load_errors(self) -> dict[str, str]:
        """Return why a version failed to load, by model name."""
        errors = self.error_tracker.copy_errors()
        return {name: errors[name] for name in self._states if name in errors}

    def refresh_models(self) -> None:
        """Load each deployed version that is not loaded. If that fails, the model's previous version still serves."""
        with self._refresh_lock:
            deployments = self._workspace.ledger.deployments.get_current_by_model()
            self._refresh_model_states()
            undeployed_states = []
            for name, state in self._states.items():
                if state.champion and name in deployments:
                    with self.error_tracker.capture_errors(name):
                        self._serve_version(Version.from_record(deployments[name]), state)
                else:
                    self._unload_model(name)
                    undeployed_states.append(state)
            for state in undeployed_states:
                # Only the readiness of a process that serves nothing depends on these, and one may need MLflow.
                with self.error_tracker.capture_errors(state.name):
                    self._check_undeployed_champion(state.name, None if self.models else state.champion)
        if not self.ready_event.is_set():
            self.refresh_pauses()  # A paused model must not answer in the first moments after a start.
            self.ready_event.set()

    def refresh_pauses(self) -> None:
        """Read which models are paused."""
        self.pause_decisions = load_pause_decisions(self._workspace)

    def refresh_states(self) -> None:
        """Read each model's newest adaptive state, and update its data age metric."""
        for name, model in self.models.items():
            model.adaptive_states = self._read_adaptive_states(model.version, model.local_forecaster)
            newest_forecast = self._workspace.ledger.forecasts.find_latest(name)
            if newest_forecast:
                DATA_AGE_GAUGE.labels(name).set((self._workspace.clock() - newest_forecast.as_of) / SECOND_NS)

    def refresh_revisions(self) -> None:
        """Read the revisions of each model's series, so that GET can flag inputs that the live step left behind."""
        for model in self.models.values():
            if model.local_forecaster.spec.follow:
                series_names = list_input_series(model.local_forecaster)
                manifests = {name: self._workspace.lake.find_manifest(name) for name in series_names}
                model.lake_revisions = {name: manifest.revision for name, manifest in manifests.items() if manifest}

    def reconnect_triton(self) -> None:
        """Try Triton again for each model that has fallen back to this process."""
        for model in self.models.values():
            self._attach_triton(model)

    def _refresh_model_states(self) -> None:
        """Fold again the state of each model that has new decisions."""
        states = {}
        for name, decision_count in self._workspace.ledger.decisions.count_by_model().items():
            state = self._states.get(name)
            is_current = state is not None and len(state.decisions) == decision_count
            states[name] = state if state and is_current else load_model_state(self._workspace, name)
        self._states = states

    def _serve_version(self, version: Version, state: ModelState) -> None:
        model = self.models.get(version.name)
        if model and model.state is not state:
            model.local_forecaster = bind_to_lake(model.local_forecaster, state)
            model.state = state
        if not model or model.version != version:
            self.models = self.models | {version.name: self._load_model(version, state)}
            self._set_undeployed_champion(version.name, None)
            VERSION_GAUGE.labels(version.name).set(version.number)

    def _unload_model(self, name: str) -> None:
        if name in self.models:
            self.models = {other_name: model for other_name, model in self.models.items() if other_name != name}
            # A multiprocess gauge keeps its last value after the removal, and the alert on it must end.
            for gauge in (VERSION_GAUGE, DATA_AGE_GAUGE):
                gauge.labels(name).set(0)

    def _check_undeployed_champion(self, name: str, champion: Version | None) -> None:
        """Open a champion that has no deployment, because a bundle that fails here fails in the live step too."""
        if champion == self.undeployed_champions.get(name) or champion in self._batch_versions:
            return
        self._set_undeployed_champion(name, None)
        if champion:
            try:
                self._open_version(champion)
            except BatchOnlyModelError:
                self._batch_versions.add(champion)
            else:
                self._set_undeployed_champion(name, champion)

    def _set_undeployed_champion(self, name: str, champion: Version | None) -> None:
        champions = self.undeployed_champions | {name: champion}
        self.undeployed_champions = {model_name: version for model_name, version in champions.items() if version}

    def _open_version(self, version: Version, session: TritonSession | None = None) -> Forecaster:
        return open_bundle(self._workspace, self._workspace.registry.fetch_bundle_directory(version), session)

    def _load_model(self, version: Version, state: ModelState) -> LoadedModel:
        forecaster = bind_to_lake(self._open_version(version), state)
        adaptive_states = self._read_adaptive_states(version, forecaster)
        model = LoadedModel(version, state, forecaster, adaptive_states, ExogenousWatermarks(forecaster))
        FALLBACK_COUNTER.labels(version.name)  # Export a zero, so that the first fallback shows as an increase.
        self._attach_triton(model)
        return model

    def _read_adaptive_states(self, version: Version, forecaster: Forecaster) -> list[AdaptiveState]:
        stored_state = self._workspace.ledger.adaptive_states.find_latest(version.name, version.number)
        return resolve_adaptive_states(forecaster, stored_state)

    def _attach_triton(self, model: LoadedModel) -> None:
        if not self._triton_client or model.triton_forecaster:
            return
        if not model.triton_error:
            model.triton_error = "Triton has not given this version's saved answers yet."
        with self.error_tracker.capture_errors(model.version.name, "Triton"):
            session = TritonSession(self._triton_client, model.version)
            model.triton_forecaster = bind_to_lake(self._open_version(model.version, session), model.state)
