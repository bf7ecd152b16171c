import json
import subprocess
import sys
import time

import numpy as np
import optuna
import pandas as pd
import pytest
from support import expect_error

import tidecast
from tidecast import Spec
from tidecast.core.errors import InputError
from tidecast.training.folds import find_fold_starts
from tidecast.workflows.tuning import tune_spec
from tidecast.workspace import Workspace

SOURCE = "sim:bars=1500,signal=0.4"
OVERREGULARIZED_SPEC = Spec.parse(
    {"source": SOURCE, "members": {"ridge": {"alpha": 1e7}}, "features": ["close", "returns"]}
)


@pytest.fixture
def workspace(home, tmp_path_factory, monkeypatch):
    """A workspace whose MLflow database all of these tests share, since creating one takes seconds."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.getbasetemp() / 'tuning.db'}")
    return Workspace.from_environment()


def load_stored_trials(home):
    url = f"sqlite:///{home / 'studies.db'}"
    studies = [optuna.load_study(study_name=name, storage=url) for name in optuna.get_all_study_names(url)]
    return [trial for study in studies for trial in study.trials]


def start_tune_command(directory, *options):
    OVERREGULARIZED_SPEC.save(directory / "spec.yaml")
    command = [sys.executable, "-m", "tidecast", "tune", "--spec", "spec.yaml", "--out", "tuned.yaml", "--json"]
    return subprocess.Popen([*command, *options], cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize("sampler", ["tpe", "grid", "ade"])
def test_each_sampler_improves_on_overregularized_settings(workspace, sampler):
    result = tune_spec(workspace, OVERREGULARIZED_SPEC, sampler=sampler, trial_limit=3)
    [summary] = result.summaries
    assert summary.best < 0.99 < summary.untuned
    assert result.spec.members[0].settings == summary.settings
    assert result.spec.tuning.trials == 3


def test_bars_from_the_first_fold_on_do_not_affect_the_result(workspace, tmp_path):
    bars = tidecast.read_bars(SOURCE)
    result = tune_spec(workspace, OVERREGULARIZED_SPEC, bars, trial_limit=3)
    as_of = bars["timestamp"] + pd.Timedelta("1h")
    is_test_bar = as_of > result.spec.tuning.until
    assert is_test_bar.sum() == 750

    workspace_without_studies = Workspace(workspace.settings.with_overrides(home=tmp_path / "other"))
    bars.loc[is_test_bar, ["open", "high", "low", "close"]] *= np.random.default_rng(0).uniform(1, 2, (750, 1))
    assert tune_spec(workspace_without_studies, OVERREGULARIZED_SPEC, bars, trial_limit=3) == result
    # No fold tests on the bars that tuning used, even if the spec asks for an earlier start.
    assert find_fold_starts(result.spec.with_overrides(folds={"start": 0.2}), as_of.array.asi8)[0] == 750


def test_second_run_resumes_the_study_and_logs_each_trial_once(workspace, home):
    spec = OVERREGULARIZED_SPEC.with_overrides(name="resumed")
    tune_spec(workspace, spec, trial_limit=3)
    assert tune_spec(workspace, spec, trial_limit=5).spec.tuning.trials == 5

    experiment_id = workspace.registry.ensure_experiment()
    with workspace.registry.open_client() as client:
        runs = client.search_runs([experiment_id], "tags.`tidecast.tuning` = 'resumed'")
    assert len(runs) == 5
    expected_alphas = {json.dumps(trial.params["alpha"]) for trial in load_stored_trials(home)}
    assert {run.data.params["ridge.alpha"] for run in runs} == expected_alphas


def test_tuning_a_tuned_spec_adds_to_its_trial_count(workspace):
    tuned_spec = tune_spec(workspace, OVERREGULARIZED_SPEC, trial_limit=2).spec
    assert tune_spec(workspace, tuned_spec, trial_limit=3).spec.tuning.trials == 5


def test_grid_search_tries_each_point_once_and_prunes_poor_ones(workspace, home):
    alphas = [1, 2, 3, 4, 5, 1e7, 2e7, 3e7, 4e7, 5e7]
    space = {"ridge": {"alpha": alphas}}
    [summary] = tune_spec(workspace, OVERREGULARIZED_SPEC, sampler="grid", space=space, trial_limit=99).summaries
    assert sorted(json.loads(trial.params["alpha"]) for trial in load_stored_trials(home)) == alphas
    assert summary.pruned > 0


def test_time_limit_stops_a_search_without_a_trial_limit(workspace):
    start_time = time.monotonic()
    assert tune_spec(workspace, OVERREGULARIZED_SPEC, time_limit_seconds=0.5).spec.tuning.trials >= 1
    assert time.monotonic() - start_time < 60


def test_settings_are_kept_if_no_trial_is_better(workspace):
    spec = OVERREGULARIZED_SPEC.with_overrides(members=["ridge"])
    result = tune_spec(workspace, spec, space={"ridge": {"alpha": [1e9]}}, trial_limit=1)
    assert result.spec.members == spec.members


def test_diverged_trials_are_counted_and_raise_only_if_all_fail(workspace):
    spec = OVERREGULARIZED_SPEC.with_overrides(members={"tcn": {"max_steps": 3}})
    space = {"tcn": {"rate": [0.001, 1e30], "lookback": [4, 50]}}
    [summary] = tune_spec(workspace, spec, sampler="grid", space=space, metric="mape").summaries
    assert (summary.trials, summary.failed) == (4, 2)
    assert "tcn diverged" in summary.error
    with expect_error("all_trials_failed", InputError) as error:
        tune_spec(workspace, spec, space={"tcn": {"rate": [1e30]}}, trial_limit=1)
    assert "tcn" in str(error.value)


def test_range_model_is_scored_relative_to_garch(workspace):
    result = tune_spec(workspace, OVERREGULARIZED_SPEC, sampler="grid", space={"volatility": {"max_steps": [5]}})
    assert 0.8 < result.summaries[0].best < 1.2


@pytest.mark.parametrize(
    ("options", "expected_code", "expected_value"),
    [
        ({"sampler": "random"}, "unknown_name", "ade, grid, tpe"),
        ({"metric": "mae"}, "unknown_name", "mape, rmse"),
        ({"space": {"mlp": {"rate": [1]}}}, "unknown_name", "ridge, volatility"),
        ({"space": {"ridge": {"alfa": [1]}}}, "unknown_name", "alpha, features"),
        ({"space": {"ridge": {"alpha": [-1]}}}, "invalid_setting", "alpha"),
        ({"space": {"ridge": {"alpha": 3}}}, "invalid_search_space", "ridge.alpha"),
        ({"space": {"ridge": {"alpha": {"low": 3, "high": 1}}}}, "invalid_search_space", "ridge.alpha"),
        ({"space": {"ridge": None}}, "empty_search_space", "--space"),
        ({"source": "sim:bars=300"}, "insufficient_data", "150 bars"),
    ],
)
def test_invalid_argument_raises_an_input_error(workspace, options, expected_code, expected_value):
    with expect_error(expected_code, InputError) as error:
        tune_spec(workspace, OVERREGULARIZED_SPEC, **options)
    assert expected_value in str(error.value)


@pytest.mark.parametrize(("option", "value"), [("--time", "soon"), ("--time", "0"), ("--out", "tuned.txt")])
def test_command_rejects_an_invalid_option(run_cli, option, value):
    exit_status, _, stderr = run_cli("tune", SOURCE, option, value)
    assert exit_status == 2
    assert option in stderr


@pytest.mark.slow
def test_two_processes_share_a_study_and_train_accepts_the_tuned_spec(tmp_path, home):
    processes = [start_tune_command(tmp_path, "--trials", "60") for _ in range(2)]
    outputs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert all(b"Trial" in stderr for _, stderr in outputs)
    trials = load_stored_trials(home)
    assert len(trials) in (60, 61)  # Both processes can start the last trial at the same time.
    assert len({trial.params["alpha"] for trial in trials}) == len(trials)
    assert tidecast.train(spec=tmp_path / "tuned.yaml").manifest.spec.tuning.trials in (60, 61)


@pytest.mark.slow
def test_killed_grid_search_resumes_and_repeats_the_interrupted_point(tmp_path, home):
    (tmp_path / "space.yaml").write_text("volatility: {width: [2, 3, 4, 5]}")
    options = ["--sampler", "grid", "--space", "space.yaml"]
    with start_tune_command(tmp_path, *options) as process:
        assert any(line.startswith(b"Trial 1") for line in process.stderr)
        while not any(trial.params and not trial.state.is_finished() for trial in load_stored_trials(home)):
            assert process.poll() is None
        process.kill()

    stdout, stderr = start_tune_command(tmp_path, *options).communicate()
    assert json.loads(stdout)["trials"] == 4, stderr
    trials = load_stored_trials(home)
    assert sorted(trial.params["width"] for trial in trials if trial.state.name == "COMPLETE") == ["2", "3", "4", "5"]
    assert len(trials) == 5
