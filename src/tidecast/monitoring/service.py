"""The monitor as a long-running service, which checks every live model in each cycle."""

import logging
import threading
from collections.abc import Iterable

from prometheus_client import REGISTRY

from tidecast.core.errors import ServiceUnavailableError, TidecastError
from tidecast.monitoring.drift_report import DriftReport, write_drift_report
from tidecast.monitoring.metrics import MonitorMetricsCollector
from tidecast.monitoring.monitor import Monitor
from tidecast.promotion.requests import launch_pending_requests
from tidecast.promotion.resolution import require_champion
from tidecast.promotion.state import list_model_names, load_model_state
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.runtime.periodic_tasks import PeriodicTask, run_periodic_tasks
from tidecast.storage.ledger.rule_results import RuleResult
from tidecast.workspace import Workspace

logger = logging.getLogger(__name__)

SERVICE_NAME = "monitor"
HEARTBEAT_INTERVAL_SECONDS = 10.0


def list_live_models(workspace: Workspace) -> list[str]:
    """Return the sorted names of the models whose champion follows a series.

    A model whose bundle cannot be read is included, so that its check reports the error.
    """
    live_names = []
    for name in list_model_names(workspace):
        try:
            model_state = load_model_state(workspace, name)
            champion = model_state.champion
            if champion and model_state.apply_policy(workspace.registry.fetch_description(champion).spec).follow:
                live_names.append(name)
        except (TidecastError, OSError):
            live_names.append(name)
    return live_names


def find_registry_outage(workspace: Workspace) -> str | None:
    """Describe the outage of the MLflow server, if there is one. A check reads cached bundles, and would not notice."""
    if not workspace.settings.mlflow_tracking_uri:
        return None
    try:
        workspace.registry.list_model_names()
    except ServiceUnavailableError as error:
        return str(error)
    return None


def write_report_if_due(workspace: Workspace, results: Iterable[RuleResult], force: bool = False) -> DriftReport | None:
    """Write the drift report for a check's `results` if drift has fired or `force` is set. It takes seconds."""
    for result in results:
        if result.rule == "drift" and (force or result.status == "fired"):
            return write_drift_report(workspace, result)
    return None


def run_cycle(monitor: Monitor, error_tracker: ErrorTracker, model_name: str | None = None) -> None:
    """Launch pending promotion requests and check each live model, or only `model_name`.

    An error in one model is recorded in `error_tracker`, and does not stop the others.
    """
    workspace = monitor.workspace
    for name in [model_name] if model_name else list_model_names(workspace):
        with error_tracker.capture_errors(name, "promotion request"):
            launch_pending_requests(workspace, name)
    outage = find_registry_outage(workspace)
    for name in [model_name] if model_name else list_live_models(workspace):
        with error_tracker.capture_errors(name):
            previous_results = workspace.ledger.rule_results.get_latest_by_rule(name)
            results = monitor.check_model(name, outage)
            _log_new_alarms(results, previous_results)
            write_report_if_due(workspace, results)
        error_tracker.record_progress()
    error_tracker.record_progress()  # A cycle without models is progress too.


def run_monitor_service(workspace: Workspace, model_name: str | None, interval_seconds: float) -> None:
    """Run a cycle every `interval_seconds`, and export the metrics, until the process is interrupted.

    Parameters
    ----------
    model_name
        The only model to check, which must be live at start-up. With None, every live model is checked.
    """
    monitor = Monitor(workspace)
    error_tracker = ErrorTracker(SERVICE_NAME)
    if model_name:
        monitor.load_model(require_champion(workspace, model_name))
    REGISTRY.register(MonitorMetricsCollector(workspace))

    def record_heartbeat() -> None:
        workspace.ledger.heartbeats.record(error_tracker.service, error_tracker.copy_errors())

    tasks = [
        PeriodicTask("cycle", lambda: run_cycle(monitor, error_tracker, model_name), interval_seconds),
        PeriodicTask("heartbeat", record_heartbeat, HEARTBEAT_INTERVAL_SECONDS),
    ]
    with run_periodic_tasks(error_tracker, tasks):
        threading.Event().wait()


def _log_new_alarms(results: Iterable[RuleResult], previous_results: dict[str, RuleResult]) -> None:
    already_fired_rules = {rule for rule, result in previous_results.items() if result.status == "fired"}
    for result in results:
        if result.status == "fired" and result.rule not in already_fired_rules:
            fields = {"model": result.name, "rule": result.rule, "value": result.value}
            logger.warning(result.reason, extra={"fields": fields})
