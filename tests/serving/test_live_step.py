"""The live step forecasts each bar once, and puts promotions into effect."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PRICE_COLUMNS, find_free_port, train_model, wait_until

import tidecast
from tidecast.core.time import HOUR_NS, SECOND_NS
from tidecast.promotion.alias_sync import FORCE_REASON_TAG
from tidecast.promotion.state import load_model_state
from tidecast.serving.forecast_stream import ForecastStream
from tidecast.serving.live_step import LiveStep
from tidecast.workspace import Workspace


def get_deployed_version(workspace, name="m"):
    deployment = workspace.ledger.deployments.get_current_by_model().get(name)
    return deployment.version if deployment else None


def get_last_decision(workspace):
    return workspace.ledger.decisions.list_for_model("m")[-1]


def move_champion_alias(workspace, version_number, force_reason=None):
    with workspace.registry.open_client() as client:
        if force_reason:
            client.set_model_version_tag("m", str(version_number), FORCE_REASON_TAG, force_reason)
        client.set_registered_model_alias("m", "champion", str(version_number))


def get_close_time(bars, bar_count):
    """Return the `as_of` of the last of the first `bar_count` hourly bars."""
    return bars["timestamp"].iloc[bar_count - 1].value + HOUR_NS


def block_forecasts(monkeypatch, model_name):
    """Make one model's batches hang. Return an event that is set when one hangs, and one that releases them."""
    blocked_event = threading.Event()
    release_event = threading.Event()
    compute_next_batch = ForecastStream.compute_next_batch

    def compute_after_release(stream):
        if stream.version.name == model_name:
            blocked_event.set()
            release_event.wait()
        return compute_next_batch(stream)

    monkeypatch.setattr(ForecastStream, "compute_next_batch", compute_after_release)
    return blocked_event, release_event


def test_concurrent_live_steps_forecast_each_bar_once(trained_model, live_bars, append_bars, workspace):
    now_ns = get_close_time(live_bars, 1500)
    clocked_workspace = Workspace(workspace.settings, lambda: now_ns)
    live_steps = [LiveStep(clocked_workspace) for _ in range(3)]
    for bar_count in (1351, 1360, 1361, 1500):
        append_bars(bar_count)
        now_ns += SECOND_NS  # longer than any poll interval
        with ThreadPoolExecutor() as pool:
            list(pool.map(LiveStep.run_once, live_steps))
    rows = workspace.ledger.forecasts.read("m")
    expected = tidecast.load("m").forecast(live_bars, since=live_bars["timestamp"][1350])
    assert rows["as_of"].tolist() == expected["as_of"].array.asi8.tolist()
    np.testing.assert_allclose(rows[PRICE_COLUMNS], expected[PRICE_COLUMNS], rtol=1e-7)
    assert rows["late"][:-8].all()
    assert not rows["late"].iloc[-1]
    assert [live_step.error_tracker.active_errors for live_step in live_steps] == [{}, {}, {}]


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["startup", "bulk_ingest"])
def test_blocked_catch_up_delays_no_forecast_or_promotion_of_another_model(
    trained_model, live_bars, append_bars, workspace, monkeypatch, cause
):
    def train_other_model(bar_count):
        assert train_model(live_bars[:bar_count], "other", follow="other").promoted

    def wait_for_forecast(name, bar_count):
        as_of = get_close_time(live_bars, bar_count)
        wait_until(lambda: workspace.ledger.forecasts.find_latest(name, as_of=as_of))

    train_other_model(1490)
    live_step = LiveStep(workspace)
    if cause == "bulk_ingest":
        live_step.run_once()
    append_bars()
    blocked_event, release_event = block_forecasts(monkeypatch, "m")
    with live_step.run_in_background():
        try:
            assert blocked_event.wait(60)
            for bar_count in (1491, 1492):
                workspace.lake.append("other", live_bars[:bar_count], "1h")
                wait_for_forecast("other", bar_count)
            train_other_model(1492)
            wait_until(lambda: get_deployed_version(workspace, "other") == 2)
            assert not workspace.ledger.forecasts.find_latest("m", since=get_close_time(live_bars, 1351))
        finally:
            release_event.set()
        wait_for_forecast("m", 1500)
    assert len(workspace.ledger.forecasts.read("m", horizon=1)) == 151


def test_alias_moved_in_mlflow_goes_through_the_gate_unless_forced(trained_model, workspace):
    live_step = LiveStep(workspace)
    live_step.run_once()

    move_champion_alias(workspace, 1)
    assert tidecast.load("m").version == 2
    live_step.reconciler.reconcile_aliases()
    wait_until(lambda: not load_model_state(workspace, "m").pending_requests)
    live_step.run_once()
    assert get_last_decision(workspace).action == "refuse"
    assert workspace.registry.get_champion_aliases() == {"m": 2}
    assert get_deployed_version(workspace) == 2

    move_champion_alias(workspace, 1, force_reason="Version 2 was trained on bad bars.")
    live_step.reconciler.reconcile_aliases()
    live_step.run_once()
    assert get_last_decision(workspace).forced
    assert workspace.registry.get_champion_aliases() == {"m": 1}
    assert get_deployed_version(workspace) == 1


@pytest.mark.slow
def test_version_that_fails_its_saved_answers_is_reverted(trained_model, live_bars, workspace):
    live_step = LiveStep(workspace)
    live_step.run_once()
    train_model(live_bars[:1400], follow="m", horizons=[1, 3])
    registry = workspace.registry
    answers_path = registry.fetch_bundle_directory(registry.get_version("m", 3)) / "answers.json"
    shifted_answers = np.array(json.loads(answers_path.read_text())) + 0.01
    answers_path.write_text(json.dumps(shifted_answers.tolist()))
    live_step.run_once()
    assert get_last_decision(workspace).action == "revert"
    assert registry.get_champion_aliases() == {"m": 2}
    assert get_deployed_version(workspace) == 2


def test_rollback_serves_on_a_new_machine_while_mlflow_is_down(
    trained_model, home, append_bars, run_cli, monkeypatch, tmp_path
):
    LiveStep(Workspace.from_environment()).run_once()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{find_free_port()}")
    assert run_cli("models", "rollback", "m")[0] == 0
    LiveStep(Workspace.from_environment()).run_once()

    monkeypatch.setenv("TIDECAST_LAKE", str(home / "lake"))
    monkeypatch.setenv("TIDECAST_LEDGER", f"sqlite:///{home}/ledger.db")
    monkeypatch.setenv("TIDECAST_HOME", str(tmp_path / "other"))
    append_bars()
    new_workspace = Workspace.from_environment()
    LiveStep(new_workspace).run_once()
    assert get_deployed_version(new_workspace) == 1
    assert new_workspace.ledger.forecasts.find_latest("m").version == 1

    status = json.loads(run_cli("status", "--json")[1])
    failing_services = {service["name"] for service in status["services"] if not service["ok"]}
    assert failing_services == {"MLflow", "live step", "monitor"}
    [problem] = status["models"][0]["problems"]
    assert "models release m" in problem
