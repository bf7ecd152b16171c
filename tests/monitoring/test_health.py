"""What `status` reports, and its exit status."""

import json
import time

import pytest
from monitoring.live_loop import check_at_time, forecast_at_time, get_close_times

from tidecast.core.time import HOUR_NS
from tidecast.monitoring import rules
from tidecast.monitoring.drift_report import list_drift_reports
from tidecast.monitoring.health import check_model
from tidecast.storage.ledger.rule_results import RuleResult


def test_status_of_an_empty_home_succeeds(run_cli):
    assert run_cli("status")[0] == 0


@pytest.mark.slow
def test_status_succeeds_after_one_live_step_and_one_check(workspace, trained_model, append_bars, run_cli, monkeypatch):
    monkeypatch.setattr(rules, "evaluate_drift", lambda *_: RuleResult("drift", "ok", "", 0.0, threshold=2))
    append_bars()
    exit_status, stdout, _ = run_cli("status")
    assert (exit_status, stdout.count("PROBLEM")) == (1, 3)  # Two services never ran, and the model is not served.

    assert run_cli("live", "--once")[0] == 0
    check_times = {json.loads(run_cli("monitor", "m", "--json")[1])["findings"][0]["value"] for _ in range(2)}
    assert len(check_times) == 2
    assert list_drift_reports(workspace, "m") == []
    exit_status, stdout, _ = run_cli("status")
    assert (exit_status, stdout.count("PROBLEM")) == (0, 0)

    run_cli("models", "pause", "m")
    exit_status, stdout, _ = run_cli("status", "--json")
    assert (exit_status, json.loads(stdout)["models"][0]["problem_codes"]) == (1, ["paused"])


def test_drift_and_its_refused_retraining_stay_problems(workspace, trained_model, high_volatility_bars, append_bars):
    append_bars(bars=high_volatility_bars)
    now_ns = get_close_times(high_volatility_bars)[-1]
    forecast_at_time(workspace, now_ns)
    for _ in range(2):
        check_at_time(workspace, now_ns, "never")
    assert workspace.ledger.rule_results.get_current("m")["drift"].status == "waiting"
    attempt = workspace.ledger.attempts.open_attempt("m", "drift", "Drifted.", 0, {}, "local", time.time_ns())
    workspace.ledger.attempts.record_result(attempt.id, 3, promoted=False, reason="Worse than the champion.")
    assert {"drift", "retraining_refused"} <= set(check_model(workspace, "m").problem_codes)


@pytest.mark.parametrize(("lag_bars", "expected_codes"), [(0, []), (3, ["not_forecast", "not_checked"])])
def test_scheduler_that_stopped_is_a_problem(
    workspace, trained_model, live_bars, append_bars, lag_bars, expected_codes
):
    append_bars()
    now_ns = get_close_times(live_bars)[-1] - lag_bars * HOUR_NS
    forecast_at_time(workspace, now_ns)
    check_at_time(workspace, now_ns, "never")
    assert [code for code in check_model(workspace, "m").problem_codes if code.startswith("not_")] == expected_codes


def test_damaged_graph_is_a_problem(workspace, trained_model, home):
    codes_before = set(check_model(workspace, "m").problem_codes)
    for graph_path in home.rglob("*.onnx"):
        graph_path.write_bytes(b"damaged")
    assert set(check_model(workspace, "m").problem_codes) > codes_before
