"""The `replay` command."""

import json

import pytest

from tidecast.promotion.policy import change_policy


@pytest.mark.slow
def test_replay_compares_policies_without_writing_to_the_real_home(
    workspace, trained_model, high_volatility_bars, run_cli, tmp_path
):
    bars_path = tmp_path / "bars.parquet"
    high_volatility_bars.to_parquet(bars_path)
    decisions_before = workspace.ledger.decisions.list_for_model("m")
    series_before = workspace.lake.list_series()

    since = high_volatility_bars["timestamp"][1350]
    exit_status, stdout, _ = run_cli("replay", "m", "--data", bars_path, "--since", since, "--json")
    assert exit_status == 0
    result = json.loads(stdout)
    assert (result["alarms"][0]["rule"], result["checks"]) == ("drift", 9)
    assert result["retrains"][0]["as_of"] == result["alarms"][0]["as_of"]
    retraining_counts = {entry["policy"]: len(entry["retrains"]) for entry in result["policies"]}
    assert retraining_counts == {"drw": 1, "timer": 0, "never": 0}

    assert workspace.ledger.decisions.list_for_model("m") == decisions_before
    assert workspace.lake.list_series() == series_before
    assert workspace.ledger.forecasts.find_latest("m") is None


@pytest.mark.slow
def test_version_trained_after_since_is_retrained_without_those_bars(trained_model, live_bars, run_cli, tmp_path):
    bars_path = tmp_path / "bars.parquet"
    live_bars.to_parquet(bars_path)
    options = ["--data", bars_path, "--since", live_bars["timestamp"][1300], "--policy", "never", "--json"]
    # Both versions have the same spec. Only version 1 was trained before --since.
    first, second = (json.loads(run_cli("replay", model, *options)[1]) for model in ("m@1", "m@2"))
    assert first["pinball_ratio"] == pytest.approx(second["pinball_ratio"], rel=1e-9)


@pytest.mark.slow
def test_replay_uses_the_current_policy_of_the_name(workspace, trained_model, high_volatility_bars, run_cli, tmp_path):
    bars_path = tmp_path / "bars.parquet"
    high_volatility_bars.to_parquet(bars_path)
    change_policy(workspace, "m", {"monitoring.drift_sigma": None}, "user:test")
    options = ["--data", bars_path, "--since", high_volatility_bars["timestamp"][1350], "--policy", "never", "--json"]
    alarms = json.loads(run_cli("replay", "m", *options)[1])["alarms"]
    assert "drift" not in [alarm["rule"] for alarm in alarms]
