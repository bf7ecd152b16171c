"""When each rule fires, and which action follows."""

import numpy as np
import pandas as pd
import pytest
from monitoring.live_loop import check_at_time, get_close_times, replay_bars
from support import simulate_bars, train_model

import tidecast
from tidecast.core.time import DAY_NS, HOUR_NS
from tidecast.evaluation.check import Check
from tidecast.monitoring import policy, rules
from tidecast.monitoring.actions import Plan, RollBackChampion
from tidecast.storage.ledger.rule_results import RuleResult


@pytest.mark.parametrize(("sigmas", "expected_delay_bars"), [(2.6, 21), (2.4, 168)])
def test_large_drift_fires_at_the_next_check_and_small_drift_after_a_window(
    workspace, registry_home, monkeypatch, sigmas, expected_delay_bars
):
    bars = simulate_bars(1800)
    train_model(bars[:1500], follow="m")
    first_test_time = get_close_times(bars)[1499 + 84]

    def mock_drift(model, drift_bars):
        if drift_bars.as_of[-1] <= first_test_time:
            return RuleResult("drift", "ok", "", value=0, threshold=2)
        return RuleResult("drift", "fired", "", value=sigmas, threshold=2)

    monkeypatch.setattr(rules, "evaluate_drift", mock_drift)
    first_alarm = next(alarm for alarm in replay_bars(workspace, bars, 1500).alarms if alarm["rule"] == "drift")
    assert pd.Timestamp(first_alarm["as_of"]).value == first_test_time + expected_delay_bars * HOUR_NS


@pytest.mark.slow
def test_sharpe_rule_fires_after_the_signal_ends_and_at_most_once_per_window(workspace, registry_home):
    bars = simulate_bars(2700, signal=0.5, volatility=0.01, break_at=2000, break_signal=0, break_volatility=1)
    train_model(bars[:1500], follow="m", monitoring={"sharpe_window": "10d", "drift_sigma": None})
    alarm_times = [pd.Timestamp(alarm["as_of"]).value for alarm in replay_bars(workspace, bars, 1500).alarms]
    close_times = get_close_times(bars)
    assert close_times[2000] < alarm_times[0] <= close_times[2480]
    assert np.diff(alarm_times).min() >= 10 * DAY_NS


@pytest.mark.slow
def test_shadow_version_is_promoted_once_it_has_min_outcomes(workspace, trained_model, live_bars):
    ledger = workspace.ledger
    result = train_model(live_bars[:1360], follow="m", horizons=[1, 3], promotion="shadow", min_outcomes=80)
    assert not result.promoted

    replay_bars(workspace, live_bars[:1420], 1360)
    assert ledger.rule_results.get_latest_by_rule("m")["shadow"].status == "waiting"
    assert tidecast.load("m").version == 2
    assert set(ledger.forecasts.read("m", version=3)["role"]) == {"shadow"}

    replay_bars(workspace, live_bars, 1420)
    assert tidecast.load("m").version == 3
    assert ledger.rule_results.get_latest_by_rule("m")["shadow"].reason.startswith("Version 3 is promoted.")
    assert ledger.decisions.list_for_model("m")[-1].checks[-1]["name"] == "live"
    champion_rows = ledger.forecasts.read("m", role="champion", horizon=1)
    assert champion_rows["as_of"].tolist() == get_close_times(live_bars)[1349:].tolist()


@pytest.mark.slow
def test_new_champion_that_underperforms_the_baseline_is_rolled_back(workspace, registry_home):
    bars = simulate_bars(1900, signal=0.7, break_at=1550, break_signal=-0.7, break_volatility=1)
    for bar_count in (1500, 1550):
        assert train_model(bars[:bar_count], follow="m").promoted
    replay_bars(workspace, bars, 1550)
    decision = workspace.ledger.decisions.list_for_model("m")[-1]
    assert (decision.action, decision.actor, decision.version) == ("rollback", "monitor", 1)
    *earlier_results, last_result = workspace.ledger.rule_results.list_for_model("m", "rollback")
    assert last_result.status == "fired"
    assert {result.status for result in earlier_results} == {"waiting"}
    assert "rollback" not in workspace.ledger.rule_results.get_current("m")


@pytest.mark.slow
def test_rollback_and_shadow_verdict_in_one_check_report_no_promotion(workspace, trained_model, live_bars, monkeypatch):
    train_model(live_bars[:1360], follow="m", horizons=[1, 3], promotion="shadow")
    workspace.lake.append("m", live_bars[:1380], "1h")
    now_ns = get_close_times(live_bars)[1379]
    rollback_plan = Plan([RuleResult("rollback", "fired", "", numbers={"windows": 1})], [RollBackChampion("Worse.")])
    shadow_verdict = (RuleResult("shadow", "ok", ""), Check("live", True, "", {}))
    monkeypatch.setattr(policy, "_plan_rollback", lambda *_: rollback_plan)
    monkeypatch.setattr(rules, "evaluate_shadow", lambda *_: shadow_verdict)

    results = {result.rule: result for result in check_at_time(workspace, now_ns)}
    assert results["shadow"].status == "waiting"
    assert "is promoted" not in results["shadow"].reason
    assert tidecast.load("m").version == 1
