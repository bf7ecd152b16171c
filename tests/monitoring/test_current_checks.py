"""Every check is current, while the statistical tests keep their spaced looks."""

import pandas as pd
from monitoring.live_loop import check_at_time, forecast_at_time, get_close_times

from tidecast.core.time import HOUR_NS, MINUTE_NS
from tidecast.monitoring import rules
from tidecast.monitoring.monitor import Monitor
from tidecast.storage.ledger.rule_results import RuleResult

RULES = ("age", "feed", "drift", "sharpe", "coverage", "loss", "weights", "rollback")


def test_each_check_is_current_and_only_looks_stay_in_the_history(workspace, trained_model, live_bars, append_bars):
    append_bars(1430)
    rule_results = workspace.ledger.rule_results
    close_times = get_close_times(live_bars).tolist()
    now_ns = 0
    monitor = Monitor(workspace, "never", simulated_clock=lambda: now_ns)
    for index in (1400, 1401, 1402, 1410, 1421, 1422, 1429):
        now_ns = close_times[index]
        forecast_at_time(workspace, now_ns)
        results = {result.rule: result for result in monitor.check_model("m")}
        assert {(result.as_of, result.at) for result in results.values()} == {(now_ns, now_ns)}
        assert results["coverage"].numbers["outcomes"] == index - 1349
        assert results["drift"].value is not None
        # The rollback rule tests after 168 outcomes, and drift once half of its window is after the training data.
        assert pd.Timestamp(results["rollback"].numbers["next_test"]).value == close_times[1349] + 168 * HOUR_NS
        assert pd.Timestamp(results["drift"].numbers["next_test"]).value == close_times[1442]
    history = rule_results.list_for_model("m", "loss")
    assert [result.as_of for result in history] == [close_times[index] for index in (1400, 1421, 1429)]

    row_count = len(rule_results.list_for_model("m", *RULES))
    for _ in range(3):
        now_ns += MINUTE_NS
        monitor.check_model("m")
    assert len(rule_results.list_for_model("m", *RULES)) == row_count
    current_results = rule_results.get_current("m")
    assert {rule: result.at for rule, result in current_results.items()} == dict.fromkeys(RULES, now_ns)
    assert current_results["age"].value == 180
    assert rule_results.get_current("m", version_number=1) == {}


def test_checks_between_looks_add_no_drift_test(workspace, trained_model, live_bars, append_bars, monkeypatch):
    append_bars()
    close_times = get_close_times(live_bars)
    sigmas = iter([0.0, 9.0, 9.0, 9.0, 9.0])

    def mock_drift(model, drift_bars):
        value = next(sigmas)
        return RuleResult("drift", "fired" if value > 2 else "ok", "", value, threshold=2)

    monkeypatch.setattr(rules, "evaluate_drift", mock_drift)
    for index in (1440, 1441, 1460, 1461, 1462):
        check_at_time(workspace, close_times[index], "never")
    history = workspace.ledger.rule_results.list_for_model("m", "drift")
    assert [(result.as_of, result.status, result.numbers["is_alarm_active"]) for result in history] == [
        (close_times[1440], "ok", False),
        (close_times[1460], "waiting", True),
        (close_times[1461], "fired", True),
        (close_times[1462], "waiting", True),
    ]
    assert pd.Timestamp(history[1].numbers["next_test"]).value == close_times[1461]
