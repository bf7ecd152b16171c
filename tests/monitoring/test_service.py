"""The monitor's cycle, and the metrics that it exports."""

import pytest
from monitoring.live_loop import replay_bars
from prometheus_client import CollectorRegistry

from tidecast.monitoring import service
from tidecast.monitoring.metrics import GAUGE_DESCRIPTIONS, MonitorMetricsCollector
from tidecast.monitoring.monitor import Monitor
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.storage.ledger.decisions import Decision


def test_every_gauge_is_exported_with_the_value_in_the_ledger(workspace, trained_model, live_bars):
    replay_bars(workspace, live_bars, 1350)
    registry = CollectorRegistry()
    registry.register(MonitorMetricsCollector(workspace))
    results = workspace.ledger.rule_results.get_latest_by_rule("m")

    values = {key: registry.get_sample_value(f"tidecast_{key}", {"model": "m"}) for key in GAUGE_DESCRIPTIONS}
    assert None not in values.values()
    assert values == {
        "drift_sigma": results["drift"].value,
        "drift_threshold": 2,
        "sharpe": results["sharpe"].value,
        "sharpe_threshold": 1.5,
        "coverage": results["coverage"].value,
        "coverage_off": 0,
        "pinball_ratio": results["loss"].value,
        "data_stale": 0,
        "feed_broken": 0,
        "outage": 0,
        "paused": 0,
        "retraining_failed": 0,
    }
    weight_labels = {"model": "m", "horizon": "3", "member": "ridge"}
    assert registry.get_sample_value("tidecast_weight", weight_labels) == pytest.approx(1)
    assert registry.get_sample_value("tidecast_retrainings", {"model": "m", "state": "failed"}) == 0


def test_cycle_launches_requests_of_every_model_and_continues_after_an_error(workspace, trained_model, monkeypatch):
    decisions = workspace.ledger.decisions
    decisions.record(Decision("broken", "promote", 1, "missing-run", None, "user", "Its bundle does not exist."))
    decisions.record(Decision("refused", "refuse", 1, "missing-run", None, "gate", "It has no champion."))
    launched_names = []
    monkeypatch.setattr(service, "launch_pending_requests", lambda workspace, name: launched_names.append(name))

    error_tracker = ErrorTracker("monitor")
    service.run_cycle(Monitor(workspace, "never"), error_tracker)
    assert launched_names == ["broken", "m", "refused"]
    assert list(error_tracker.active_errors) == ["broken"]
    assert workspace.ledger.rule_results.get_latest_by_rule("m")["feed"].status == "ok"
