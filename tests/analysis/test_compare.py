import json
from pathlib import Path

import pandas as pd
import pytest
import yaml
from support import QUICK_SPEC, expect_error, simulate_bars

import tidecast


def test_command_detects_a_planted_signal_and_escapes_entry_names_in_its_outputs(run_cli, tmp_path):
    entry_name = "=<custom>"
    spec_path = tmp_path / f"{entry_name}.yaml"
    spec_path.write_text(yaml.safe_dump(QUICK_SPEC))
    entry_options = ["--spec", spec_path, "--members", "random_walk,garch"]
    other_options = ["--horizons", "1,4", "--seeds", 2, "--fee", 0.0001, "--out", tmp_path / "out.csv", "--json"]
    exit_status, stdout, _ = run_cli("compare", "sim:bars=2000,signal=0.3", *entry_options, *other_options)
    assert exit_status == 0

    result = json.loads(stdout)
    rows = pd.DataFrame(result["rows"]).query("horizon == 1").set_index("model")
    assert rows["outcomes"].nunique() == 1
    assert rows.index[0] == entry_name
    assert rows.index[rows["point_skill"]].tolist() == [entry_name]
    assert not rows.loc["baseline", "in_confidence_set"]
    assert rows.loc["baseline", "pinball_ratio"] == 1
    assert rows.loc[entry_name, "sharpe_low"] > 0
    assert f"'{entry_name}" in pd.read_csv(tmp_path / "out.csv")["model"].tolist()
    assert "<custom>" not in Path(result["report"]).read_text()


def test_comparison_scores_equal_training_scores(registry_home):
    bars = simulate_bars(signal=0.3)
    table = tidecast.compare(bars, specs=[tidecast.Spec(**QUICK_SPEC)], seeds=1).table.set_index("model")
    [verdict] = tidecast.train(bars, "m", **QUICK_SPEC).horizons
    assert table.loc["model", "rmse_ratio"] == pytest.approx(verdict["rmse_ratio"])
    assert table.loc["model", "pinball_ratio"] == pytest.approx(verdict["pinball_ratio"])


def test_duplicate_entry_names_raise_an_input_error():
    with expect_error("duplicate_entry") as error:
        tidecast.compare("sim:bars=500", members=["ridge", "ridge"])
    assert "ridge" in str(error.value)


@pytest.mark.service
def test_chronos_is_flagged_on_timestamps_before_its_release():
    table = tidecast.compare(simulate_bars(260), members=["chronos"]).table.set_index("model")
    assert table["may_have_seen"].to_dict() == {"chronos": 1, "baseline": 0}
    assert 0.9 < table.loc["chronos", "pinball_ratio"] < 1.3
