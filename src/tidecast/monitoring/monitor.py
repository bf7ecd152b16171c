"""One check of a model: take a snapshot, update the adaptive state, apply the rules, and execute their actions."""

from typing import Literal

from tidecast.core.errors import ServiceUnavailableError
from tidecast.core.time import Clock
from tidecast.monitoring import retraining
from tidecast.monitoring.actions import execute_plan
from tidecast.monitoring.monitored_model import MonitoredModel, load_monitored_model
from tidecast.monitoring.outcome_corrections import reconcile_outcomes
from tidecast.monitoring.policy import RetrainingPolicy, evaluate_inputs, plan_check
from tidecast.monitoring.snapshot import read_evidence, take_snapshot
from tidecast.monitoring.state_updater import StateUpdater
from tidecast.promotion.resolution import require_champion
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.registry.version import Version
from tidecast.storage.ledger.attempts import INLINE_LAUNCHER
from tidecast.storage.ledger.database import LedgerUnavailableError
from tidecast.storage.ledger.forecasts import RecentForecastReader
from tidecast.storage.ledger.rule_results import RuleResult
from tidecast.workspace import Workspace

MonitoredRole = Literal["champion", "shadow"]


class Monitor:
    """Checks live models. Several monitors may run at once, since each check holds a per-model lock in the ledger.

    Parameters
    ----------
    policy
        What starts a retraining.
    simulated_clock
        Replaces the workspace's clock in a replay. Retraining then runs in this process, so that it takes no simulated
        time.
    """

    def __init__(
        self, workspace: Workspace, policy: RetrainingPolicy = "drw", *, simulated_clock: Clock | None = None
    ) -> None:
        self.workspace = workspace
        self._policy = policy
        self._clock = simulated_clock or workspace.clock
        if simulated_clock:
            self._launcher_name = INLINE_LAUNCHER
        else:
            self._launcher_name = retraining.select_launcher(workspace.settings)
        self._models: dict[tuple[str, MonitoredRole], MonitoredModel] = {}
        # By name: the champion and the correction count at which each reader's cache is valid, and the reader.
        self._forecast_readers: dict[str, tuple[tuple[Version, int], RecentForecastReader]] = {}

    def load_model(
        self, version: Version, role: MonitoredRole = "champion", model_state: ModelState | None = None
    ) -> MonitoredModel:
        """Open `version`, or reuse it if it had `role` and the same policy in the last check."""
        model_state = model_state or load_model_state(self.workspace, version.name)
        model = self._models.get((version.name, role))
        spec = model.forecaster.manifest.spec if model else None
        if not model or not spec or model.version != version or model_state.apply_policy(spec) != spec:
            model = load_monitored_model(self.workspace, version, model_state)
            self._models[version.name, role] = model
        return model

    def check_model(self, name: str, outage: str | None = None) -> list[RuleResult]:
        """Record the new outcomes of the model `name`, apply every rule, act on the results, and return them.

        Parameters
        ----------
        outage
            Describes an outage that the caller has found, which the `outage` rule then reports.

        Raises
        ------
        ServiceUnavailableError
            If an outage prevents the check. The `outage` rule records it, unless it is the ledger's.
        """
        workspace = self.workspace
        with workspace.ledger.lock(retraining.get_monitor_lock_key(name)):
            now_ns = self._clock()
            launcher_outage = retraining.reconcile_attempt(workspace, name, now_ns)
            model_state = load_model_state(workspace, name)
            try:
                results, previous_results, starts_retraining = self._apply_rules(model_state, now_ns)
            except LedgerUnavailableError:
                raise
            except ServiceUnavailableError as error:
                previous_results = workspace.ledger.rule_results.get_latest_by_rule(name)
                self._record_outage(model_state, f"The check failed. {error}", previous_results, now_ns)
                raise
            if starts_retraining:
                launcher_outage = retraining.reconcile_attempt(workspace, name, now_ns)
            outage = " ".join(filter(None, [outage, launcher_outage]))
            previous_results = previous_results | {"age": results[0]}
            return results + self._record_outage(model_state, outage, previous_results, now_ns)

    def _apply_rules(
        self, model_state: ModelState, now_ns: int
    ) -> tuple[list[RuleResult], dict[str, RuleResult], bool]:
        """Return the new results, the previous ones, and whether an attempt was opened."""
        workspace = self.workspace
        ledger = workspace.ledger
        champion_version = model_state.champion or require_champion(workspace, model_state.name)
        champion = self.load_model(champion_version, "champion", model_state)
        shadow = self.load_model(model_state.shadow, "shadow", model_state) if model_state.shadow else None
        updaters = [StateUpdater(ledger, model) for model in (champion, shadow) if model]
        snapshot = take_snapshot(ledger, model_state, champion, shadow, updaters, now_ns)

        inputs = evaluate_inputs(snapshot)
        for updater in updaters:
            updater.update_from_bars(snapshot.bars, snapshot.defects, may_adapt=inputs.is_feed_valid)
        progress = reconcile_outcomes(ledger, snapshot)

        forecast_reader = self._get_forecast_reader(champion_version, progress.correction_count)
        evidence = read_evidence(ledger, snapshot, forecast_reader)
        plan = plan_check(snapshot, inputs, evidence, progress, self._policy)
        results = execute_plan(workspace, snapshot, plan, self._launcher_name)
        return results, snapshot.previous_results, plan.starts_retraining

    def _record_outage(
        self, model_state: ModelState, outage: str, previous_results: dict[str, RuleResult], now_ns: int
    ) -> list[RuleResult]:
        """Record and return the result of the `outage` rule, which has one only during an outage and at its end."""
        previous_result = previous_results.get("outage")
        was_fired = previous_result is not None and previous_result.status == "fired"
        if not outage and not was_fired:
            return []
        result = RuleResult(
            "outage",
            "fired" if outage else "ok",
            f"{outage} The monitor retries at each check." if outage else "The outage has ended.",
            name=model_state.name,
            version=model_state.champion.number if model_state.champion else 0,
            as_of=previous_results["age"].as_of if "age" in previous_results else now_ns,
            at=now_ns,
        )
        self.workspace.ledger.rule_results.record(
            [result], previous_results, ["outage"] if outage and was_fired else []
        )
        return [result]

    def _get_forecast_reader(self, champion: Version, correction_count: int) -> RecentForecastReader:
        cache_key = (champion, correction_count)
        stored_key, reader = self._forecast_readers.get(champion.name, (None, None))
        if reader is None or stored_key != cache_key:
            reader = RecentForecastReader(self.workspace.ledger.forecasts, champion.name)
            self._forecast_readers[champion.name] = (cache_key, reader)
        return reader
