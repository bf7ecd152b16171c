"""An outage is alerted and retried, and an expired attempt is cancelled."""

import time
from unittest.mock import Mock

import pytest
from support import expect_error

from tidecast.core.errors import ServiceUnavailableError
from tidecast.core.time import HOUR_NS
from tidecast.monitoring import retraining, service
from tidecast.monitoring.health import check_model
from tidecast.monitoring.launchers import job
from tidecast.monitoring.monitor import Monitor
from tidecast.registry.client import RegistryUnavailableError
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.runtime.kubernetes_jobs import KubernetesUnavailableError
from tidecast.storage.object_store import ObjectStoreUnavailableError
from tidecast.workspace import Workspace


@pytest.fixture
def job_launcher(monkeypatch):
    launcher = Mock(spec=job)
    launcher.find_failure.return_value = None
    monkeypatch.setitem(retraining.LAUNCHERS, "job", launcher)
    return launcher


def open_job_attempt(workspace, age_hours=0):
    opened_at = time.time_ns() - age_hours * HOUR_NS
    return workspace.ledger.attempts.open_attempt("m", "drift", "Drifted.", 0, {"name": "m"}, "job", opened_at)


def get_statuses(results):
    return {result.rule: result.status for result in results}


@pytest.mark.parametrize("operation", ["launch_attempt", "find_failure"])
def test_launcher_outage_stops_no_rule_and_fails_no_attempt(trained_model, job_launcher, webhook_events, operation):
    workspace = Workspace.from_environment()
    attempt = open_job_attempt(workspace)
    getattr(job_launcher, operation).side_effect = KubernetesUnavailableError("Cannot reach Kubernetes.")
    monitor = Monitor(workspace, "never")
    for _ in range(3):
        statuses = get_statuses(monitor.check_model("m"))
    assert (statuses["outage"], statuses["feed"]) == ("fired", "ok")
    assert "outage" in check_model(workspace, "m").problem_codes
    assert webhook_events.count("outage") == 1
    assert len(workspace.ledger.rule_results.list_for_model("m", "outage")) == 1

    getattr(job_launcher, operation).side_effect = None
    assert get_statuses(monitor.check_model("m"))["outage"] == "ok"
    assert "outage" not in get_statuses(monitor.check_model("m"))
    attempt = workspace.ledger.attempts.get(attempt.id)
    assert (attempt.state, attempt.started) == ("open", True)


def test_lake_and_mlflow_outages_are_alerted_until_they_end(trained_model, webhook_events, monkeypatch):
    workspace = Workspace.from_environment()
    monitor = Monitor(workspace, "never")
    with monkeypatch.context() as patch:
        patch.setattr(workspace.lake.store, "get", Mock(side_effect=ObjectStoreUnavailableError("S3 is down.")))
        for _ in range(2):
            with expect_error(ObjectStoreUnavailableError.code, ServiceUnavailableError):
                monitor.check_model("m")
    assert "outage" in check_model(workspace, "m").problem_codes
    monitor.check_model("m")
    assert "outage" not in check_model(workspace, "m").problem_codes

    remote_workspace = Mock(settings=workspace.settings.with_overrides(mlflow_tracking_uri="http://mlflow.invalid"))
    remote_workspace.registry.list_model_names.side_effect = RegistryUnavailableError("MLflow is down.")
    outage = service.find_registry_outage(remote_workspace)
    monkeypatch.setattr(service, "find_registry_outage", lambda workspace: outage)
    service.run_cycle(monitor, ErrorTracker("monitor"))
    assert workspace.ledger.rule_results.get_current("m")["outage"].reason.startswith("MLflow is down.")
    assert webhook_events.count("outage") == 2


def test_expired_attempt_cannot_promote_and_is_cancelled_once_the_launcher_answers(workspace, job_launcher):
    attempts = workspace.ledger.attempts
    attempt = open_job_attempt(workspace, age_hours=13)
    assert not attempts.is_open(attempt.id)

    job_launcher.cancel_attempt.side_effect = [KubernetesUnavailableError("Cannot reach Kubernetes."), None]
    outages = [retraining.reconcile_attempt(workspace, "m", time.time_ns()) for _ in range(3)]
    assert [outage is not None for outage in outages] == [True, False, False]
    assert job_launcher.cancel_attempt.call_count == 2
    attempt = attempts.get(attempt.id)
    assert (attempt.state, attempt.trigger) == ("failed", "Drifted.")
    assert attempts.is_open(open_job_attempt(workspace, age_hours=11).id)


def test_late_result_of_an_expired_attempt_is_no_refusal(workspace):
    attempt = open_job_attempt(workspace, age_hours=13)
    workspace.ledger.attempts.record_result(attempt.id, 3, promoted=False, reason="Cancelled.")
    assert workspace.ledger.attempts.get(attempt.id).state == "failed"
