"""Training, gating and using a model of a wide table, through the public interfaces."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from support import expect_error

import tidecast
from benchmarks.wide import LABEL_SPAN_ROWS, generate_table
from tidecast.core.errors import InputError
from tidecast.serving.live_step import LiveStep

QUICK_OPTIONS = {"target": "label", "members": "ridge", "folds": {"count": 2}}


def list_failed_gate_checks(workspace, name):
    latest_decision = workspace.ledger.decisions.list_for_model(name)[-1]
    return [check["name"] for check in latest_decision.checks if not check["passed"]]


def test_trained_model_predicts_a_shuffled_table_in_each_file_format(registry_home, training_table, run_cli, tmp_path):
    training_path = tmp_path / "train.parquet"
    training_table.set_index("timestamp").to_parquet(training_path)
    exit_status, stdout, _ = run_cli("train", training_path, "--target", "Label", "--name", "drw", "--json")
    assert exit_status == 0
    result = json.loads(stdout)
    [verdict] = result["horizons"]
    assert result["promoted"] is True
    assert verdict["point_skill"] is True
    assert verdict["horizon"] >= LABEL_SPAN_ROWS - 2

    test_path = tmp_path / "test.parquet"
    ground_truth = generate_table(test_path, 3000, 80, seed=2, planted_correlation=0.6, shuffled=True)
    _, stdout, _ = run_cli("forecast", "drw", "--data", test_path)
    predictions = pd.read_csv(io.StringIO(stdout))
    assert list(predictions) == ["ID", "prediction"]
    assert predictions["ID"].tolist() == list(range(1, 3001))
    assert predictions["prediction"].corr(ground_truth["signal"]) > 0.8

    test_table = pd.read_parquet(test_path)
    test_table.drop(columns="ID").set_axis(pd.RangeIndex(7, 3007, name="ID")).to_parquet(tmp_path / "indexed.parquet")
    test_table[test_table.columns[::-1]].rename(columns=str.upper).to_csv(tmp_path / "test.csv", sep=";", index=False)
    for file_name, expected_first_id in (("indexed.parquet", 7), ("test.csv", 1)):
        other_predictions = tidecast.load("drw").forecast(tmp_path / file_name)
        assert other_predictions["ID"][0] == expected_first_id
        np.testing.assert_allclose(other_predictions["prediction"], predictions["prediction"], atol=1e-4)

    # An ID that a spreadsheet would evaluate as a formula is escaped.
    test_table.assign(ID="=A" + test_table["ID"].astype(str)).to_parquet(test_path)
    _, stdout, _ = run_cli("forecast", "drw", "--data", test_path)
    assert stdout.splitlines()[1].startswith("'=A1,")


def test_tabular_champion_is_described_but_not_served_or_monitored(registry_home, workspace, training_table, run_cli):
    result = tidecast.train(training_table, "drw", **QUICK_OPTIONS)
    assert result.promoted
    _, stdout, _ = run_cli("models", "show", "drw")
    assert f"{result.manifest.score.pearson:.4f}" in stdout
    exit_status, _, stderr = run_cli("monitor", "drw")
    assert exit_status == 2
    assert "tidecast forecast drw --data" in stderr

    live_step = LiveStep(workspace)
    live_step.run_once()
    assert live_step.error_tracker.active_errors == {}
    assert workspace.ledger.deployments.get_current_by_model() == {}
    assert len(workspace.ledger.decisions.list_for_model("drw")) == 1
    _, stdout, _ = run_cli("status", "--json")
    assert json.loads(stdout)["models"][0]["problems"] == []


def test_gate_refuses_a_noise_target_and_a_spec_worse_than_the_champion(registry_home, workspace, training_table):
    noise = np.random.default_rng(0).normal(size=len(training_table))
    assert not tidecast.train(training_table.assign(label=noise), "m", **QUICK_OPTIONS).promoted
    assert list_failed_gate_checks(workspace, "m") == ["baseline"]

    assert tidecast.train(training_table.sample(frac=1, random_state=0), "m", **QUICK_OPTIONS).promoted

    assert not tidecast.train(training_table, "m", **QUICK_OPTIONS, selection={"information": 6}).promoted
    assert list_failed_gate_checks(workspace, "m") == ["champion"]
    champion_check = workspace.ledger.decisions.list_for_model("m")[-1].checks[-1]
    assert champion_check["numbers"]["pearson"] < champion_check["numbers"]["limit"]


def test_sequence_model_sorts_rows_by_time_and_rejects_a_table_without_times(registry_home, training_table):
    tidecast.train(training_table, "m", **QUICK_OPTIONS | {"members": {"cnn": {"lookback": 8, "max_steps": 100}}})
    model = tidecast.load("m@1")
    reversed_predictions = model.forecast(training_table[::-1])["prediction"]
    np.testing.assert_allclose(reversed_predictions[::-1], model.forecast(training_table)["prediction"])
    with expect_error("missing_time_column", InputError):
        model.forecast(training_table.drop(columns="timestamp"))


@pytest.mark.parametrize(
    ("overrides", "expected_code", "expected_value"),
    [
        ({"target": "y"}, "unknown_name", "'y'"),
        ({"members": "garch"}, "member_requires_prices", "garch"),
        ({"follow": "m"}, "invalid_setting", "follow"),
    ],
)
def test_invalid_option_raises_an_input_error(training_table, overrides, expected_code, expected_value):
    with expect_error(expected_code, InputError) as error:
        tidecast.train(training_table, "m", **QUICK_OPTIONS | overrides)
    assert expected_value in str(error.value)
