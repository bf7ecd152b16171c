"""Retraining attempts: uniqueness, the local launcher, timeouts and backoff."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from monitoring.live_loop import check_at_time, get_close_times
from support import expect_error

import tidecast
from tidecast.core.errors import InputError
from tidecast.core.time import DAY_NS, MINUTE_NS
from tidecast.monitoring.drift_report import list_drift_reports
from tidecast.monitoring.monitor import Monitor
from tidecast.monitoring.retraining import find_attempt_blocker, start_manual_retraining, wait_for_attempt
from tidecast.workflows import pipeline


def test_two_monitors_and_a_crash_launch_one_attempt(
    workspace, trained_model, high_volatility_bars, append_bars, launched_runs, monkeypatch
):
    append_bars(bars=high_volatility_bars)
    attempts = workspace.ledger.attempts
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(workspace.ledger.rule_results), "record", Mock(side_effect=KeyboardInterrupt))
        Monitor(workspace).check_model("m")
    assert launched_runs == []

    with ThreadPoolExecutor() as executor:
        list(executor.map(lambda monitor: monitor.check_model("m"), [Monitor(workspace), Monitor(workspace)]))
    [attempt] = attempts.list_for_model("m")
    assert launched_runs == [attempt.run]
    assert (attempt.rule, attempt.cutoff) == ("drift", get_close_times(high_volatility_bars)[-1])

    with expect_error("retraining_in_progress", InputError):
        start_manual_retraining(workspace, "m")

    check_at_time(workspace, time.time_ns() + DAY_NS)
    expired_attempt = attempts.get(attempt.id)
    assert expired_attempt.state == "failed"
    assert "12 hours" in expired_attempt.reason
    assert "sigma" in expired_attempt.trigger


@pytest.mark.slow
def test_drift_retrains_in_a_child_process_and_notifies_the_webhook(
    workspace, trained_model, high_volatility_bars, append_bars, run_cli, home, webhook_events
):
    from evidently.ui.workspace import Workspace as EvidentlyWorkspace

    append_bars(bars=high_volatility_bars)
    exit_status, stdout, _ = run_cli("monitor", "m", "--json")
    assert exit_status == 0
    retraining = json.loads(stdout)["retraining"]
    assert (retraining["rule"], retraining["version"]) == ("drift", 3)
    assert webhook_events == ["retraining", "drift", workspace.ledger.decisions.list_for_model("m")[-1].action]
    assert tidecast.load("m@3").train_end == get_close_times(high_volatility_bars)[-1]
    [report] = list_drift_reports(workspace, "m")
    assert (report.as_of, report.version) == (get_close_times(high_volatility_bars)[-1], 2)
    assert f"until {retraining['cutoff']}</h2>".encode() in workspace.lake.store.get(report.key)
    assert [project.name for project in EvidentlyWorkspace(str(home / "evidently")).list_projects()] == ["m"]

    exit_status, stdout, _ = run_cli("retrain", "m", "--json")
    assert (exit_status, json.loads(stdout)["rule"]) == (0, "manual")


def test_failed_retraining_is_retried_with_backoff_and_keeps_the_champion(
    workspace, trained_model, high_volatility_bars, append_bars, run_cli, monkeypatch
):
    error = InputError("Member ridge diverged.", code="member_diverged")
    monkeypatch.setattr(pipeline, "train_model", Mock(side_effect=error))
    append_bars(bars=high_volatility_bars)
    attempt_counts = []
    for elapsed_minutes in (0, 14, 16, 45, 47):
        check_at_time(workspace, get_close_times(high_volatility_bars)[-1] + elapsed_minutes * MINUTE_NS)
        attempt_counts.append(len(workspace.ledger.attempts.list_for_model("m")))
    assert attempt_counts == [1, 1, 2, 2, 3]
    assert tidecast.load("m").version == 2
    assert str(error) in run_cli("status")[1]


@pytest.mark.parametrize(
    ("states", "backoff_minutes"),
    [(["failed"], 15), (["failed"] * 3, 60), (["failed", "refused", "failed"], 15), (["failed"] * 20, 24 * 60)],
)
def test_backoff_doubles_with_each_consecutive_failure_up_to_a_day(states, backoff_minutes):
    history = [SimpleNamespace(state=state, ended=DAY_NS) for state in states]
    retry_time_ns = DAY_NS + backoff_minutes * MINUTE_NS
    assert find_attempt_blocker(history, retry_time_ns - 1) is not None
    assert find_attempt_blocker(history, retry_time_ns) is None


def test_attempt_fails_if_its_process_exits_without_a_result(workspace, trained_model, home, monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    attempt = wait_for_attempt(workspace, start_manual_retraining(workspace, "m"))
    assert attempt.state == "failed"
    assert str(home / "logs" / f"{attempt.run}.log") in attempt.reason
