"""Promotion requests from processes that must not fit models."""

import shutil

import pytest
from support import QUICK_SPEC, simulate_bars, wait_until

from tidecast.core.settings import Settings
from tidecast.promotion import assessment
from tidecast.promotion.alias_sync import reconcile_champion_alias
from tidecast.promotion.operations import rollback_champion
from tidecast.promotion.requests import launch_pending_requests, request_promotion, run_pending_request
from tidecast.promotion.resolution import resolve_version
from tidecast.promotion.state import load_model_state
from tidecast.runtime import kubernetes_jobs
from tidecast.training import ensemble
from tidecast.workflows.pipeline import train_model
from tidecast.workspace import Workspace

ACTOR = "dashboard"
# Versions 1 and 2 were promoted in turn, and the other two wait for a manual promotion, after a change of policy.
CHAMPION = 2
FEW_NEW_BARS = 3
MANY_NEW_BARS = 4


@pytest.fixture(scope="module")
def home_with_four_versions(tmp_path_factory, empty_mlflow_database):
    directory = tmp_path_factory.mktemp("requests")
    shutil.copy(empty_mlflow_database, directory)
    workspace = Workspace(Settings.for_directory(directory))
    bars = simulate_bars(3000, signal=0.35)
    for bar_count, policy in ((2190, "auto"), (2200, "auto"), (2210, "manual"), (3000, "manual")):
        train_model(workspace, bars[:bar_count], "m", **QUICK_SPEC, promotion=policy)
    with workspace.ledger.begin_transaction() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return directory


@pytest.fixture
def workspace(home_with_four_versions, home):
    shutil.copytree(home_with_four_versions, home)
    return Workspace.from_environment()


@pytest.fixture
def pod_workspace(workspace):
    """In a pod, a request starts no runner."""
    return Workspace(workspace.settings.with_overrides(kubernetes_service_host="127.0.0.1"))


@pytest.fixture
def fitting_disabled(monkeypatch):
    monkeypatch.setattr(ensemble, "run_walk_forward", lambda *_: pytest.fail("fitted in the requesting process"))


def request_version(workspace, number, force_reason=None):
    return request_promotion(workspace, resolve_version(workspace, f"m@{number}"), ACTOR, force_reason)


def list_new_actions(workspace):
    return [decision.action for decision in load_model_state(workspace, "m").decisions[5:]]


@pytest.mark.usefixtures("fitting_disabled")
@pytest.mark.parametrize(
    ("number", "force_reason", "action"),
    [(FEW_NEW_BARS, None, "promote"), (1, None, "refuse"), (MANY_NEW_BARS, "a drill", "promote")],
)
def test_request_is_decided_at_once_if_no_fit_is_needed(workspace, number, force_reason, action):
    assert request_version(workspace, number, force_reason).action == action
    assert list_new_actions(workspace) == [action]


def test_request_that_needs_a_fit_is_recorded_once_and_decided_by_its_runner(pod_workspace):
    request = request_version(pod_workspace, MANY_NEW_BARS)
    assert request_version(pod_workspace, MANY_NEW_BARS) == request
    assert load_model_state(pod_workspace, "m").champion.number == CHAMPION

    decision = run_pending_request(pod_workspace, "m", MANY_NEW_BARS)
    assert (decision.actor, decision.previous, decision.checks[-1]["name"]) == (ACTOR, CHAMPION, "champion")
    assert run_pending_request(pod_workspace, "m", MANY_NEW_BARS) is None
    assert list_new_actions(pod_workspace) == ["request", "promote"]


def test_rollback_during_the_fits_ends_the_request(pod_workspace, monkeypatch):
    request_version(pod_workspace, MANY_NEW_BARS)
    compare_with_champion = assessment.compare_with_champion

    def rollback_and_compare(*arguments):
        rollback_champion(pod_workspace, "m", ACTOR)
        return compare_with_champion(*arguments)

    monkeypatch.setattr(assessment, "compare_with_champion", rollback_and_compare)
    assert run_pending_request(pod_workspace, "m", MANY_NEW_BARS) is None
    assert list_new_actions(pod_workspace) == ["request", "rollback"]


@pytest.mark.usefixtures("fitting_disabled")
def test_moved_alias_becomes_a_request_and_is_moved_back_meanwhile(pod_workspace):
    with pod_workspace.registry.open_client() as client:
        client.set_registered_model_alias("m", "champion", str(MANY_NEW_BARS))
    decision = reconcile_champion_alias(pod_workspace, "m")
    assert (decision.action, decision.version, decision.actor) == ("request", MANY_NEW_BARS, "mlflow")
    assert pod_workspace.registry.get_champion_aliases() == {"m": CHAMPION}
    assert reconcile_champion_alias(pod_workspace, "m") is None


def test_monitor_starts_one_job_and_cancels_the_request_if_the_job_fails(pod_workspace, monkeypatch):
    request_version(pod_workspace, MANY_NEW_BARS)
    monitor_workspace = Workspace(pod_workspace.settings.with_overrides(job_template="components/job.yaml"))
    jobs = []
    termination_reasons = iter([None, "OOMKilled"])
    monkeypatch.setattr(kubernetes_jobs, "create_job", lambda _, job: jobs.append(job))
    monkeypatch.setattr(kubernetes_jobs, "get_termination_reason", lambda *_: next(termination_reasons))

    launch_pending_requests(monitor_workspace, "m")
    assert list_new_actions(pod_workspace) == ["request"]
    launch_pending_requests(monitor_workspace, "m")
    assert list_new_actions(pod_workspace) == ["request", "cancel"]
    assert "OOMKilled" in load_model_state(pod_workspace, "m").decisions[-1].reason

    assert len({job["metadata"]["name"] for job in jobs}) == 1
    [container] = jobs[0]["spec"]["template"]["spec"]["containers"]
    assert container["command"] == ["tidecast", "models", "run-request", "m", str(MANY_NEW_BARS)]


def test_request_is_cancelled_if_its_process_exits_without_a_decision(workspace, monkeypatch):
    monkeypatch.setattr("sys.executable", shutil.which("false"))
    request_version(workspace, MANY_NEW_BARS)

    def is_request_closed():
        launch_pending_requests(workspace, "m")
        return not load_model_state(workspace, "m").pending_requests

    wait_until(is_request_closed)
    assert list_new_actions(workspace) == ["request", "cancel"]


@pytest.mark.slow
@pytest.mark.usefixtures("fitting_disabled")
def test_request_outside_a_cluster_is_decided_by_a_background_process(workspace):
    assert request_version(workspace, MANY_NEW_BARS).action == "request"
    launch_pending_requests(workspace, "m")  # The monitor must neither start a second process nor cancel the first.
    wait_until(lambda: workspace.registry.get_champion_aliases() == {"m": MANY_NEW_BARS}, 240, poll_seconds=0.5)
    assert list_new_actions(workspace) == ["request", "promote"]
