"""A home that the released commit created opens whole, gives the same forecasts, and retrains."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released_code import RELEASED_COMMIT, extract_commit, has_commit
from support import PRICE_COLUMNS

import tidecast
from tidecast.workspace import Workspace

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not has_commit(RELEASED_COMMIT), reason="needs the repository's history"),
]
RELATIVE_TOLERANCE = 1e-7


@pytest.fixture
def released_directory(home, tmp_path):
    """Fill `home` with the released code. Returns the directory of its inputs and recorded answers."""
    checkout = tmp_path / "released"
    environment = os.environ | {"PYTHONPATH": str(extract_commit(RELEASED_COMMIT, checkout))}
    script = Path(__file__).with_name("create_released_home.py")
    subprocess.run([sys.executable, script, checkout], cwd=tmp_path, env=environment, check=True)
    assert json.loads((tmp_path / "module.json").read_text()).startswith(str(checkout))
    shutil.rmtree(checkout)  # The plugins must come from the lake.
    return tmp_path


def run_json_command(run_cli, *arguments):
    status, output, error = run_cli(*arguments, "--json")
    assert status == 0, error
    return json.loads(output)


def assert_documents_extend(documents, released_path):
    """Each document has every key and value of the released one. It may have more keys."""
    for document, expected in zip(documents, json.loads(released_path.read_text()), strict=True):
        assert {key: document[key] for key in expected} == expected


def assert_forecasts_unchanged(directory):
    for model in ("followed@1", "followed", "plugin"):
        expected = pd.read_parquet(directory / f"{model}.forecasts.parquet")
        actual = tidecast.load(model).forecast(directory / "bars.parquet", since=expected["as_of"][0], adapt=True)
        pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=RELATIVE_TOLERANCE, atol=0)
    expected = pd.read_parquet(directory / "wide.forecasts.parquet")
    actual = tidecast.load("wide").forecast(directory / "table.parquet")
    pd.testing.assert_frame_equal(actual, expected, rtol=RELATIVE_TOLERANCE, atol=RELATIVE_TOLERANCE)


def assert_records_unchanged(directory, run_cli):
    assert_documents_extend(run_json_command(run_cli, "models", "history", "followed"), directory / "history.json")
    assert_documents_extend(run_json_command(run_cli, "models", "list"), directory / "models.json")
    expected = pd.read_parquet(directory / "ledger.parquet")
    assert len(expected) > 200
    assert run_cli("ledger", "export", "followed", "--out", directory / "exported.parquet")[0] == 0
    pd.testing.assert_frame_equal(pd.read_parquet(directory / "exported.parquet")[expected.columns], expected)
    verification = run_json_command(run_cli, "ledger", "verify", "followed")
    assert (verification["rows"], verification["differing"]) == (len(expected), 0)
    assert verification["largest_gap"] < RELATIVE_TOLERANCE


def assert_live_loop_continues(directory, run_cli):
    ledger = Workspace.from_environment().ledger
    released_state = ledger.adaptive_states.find_latest("followed", 2)
    for name in ("followed", "plugin"):
        assert run_cli("ingest", directory / "bars.parquet", "--name", name)[0] == 0
    assert run_cli("live", "--once")[0] == 0
    assert run_cli("monitor", "followed")[0] == 0

    new_forecasts = ledger.forecasts.read("followed", released_state.as_of + 1)
    assert len(new_forecasts) == 300 * 2
    assert set(new_forecasts["state_id"]) == {released_state.id}
    assert np.isfinite(new_forecasts[PRICE_COLUMNS]).all(axis=None)
    assert ledger.adaptive_states.find_latest("followed", 2).as_of > released_state.as_of


def assert_models_retrain(directory, run_cli):
    for name, next_version in (("followed", 3), ("plugin", 2)):
        status, _, error = run_cli("retrain", name)
        assert status == 0, error
        decision = run_json_command(run_cli, "models", "history", name)[-1]
        assert decision["version"] == next_version
        # Whether a refit beats the champion on a few hundred outcomes is chance, so only its closeness is asserted.
        *other_checks, champion_check = decision["checks"]
        assert all(check["passed"] for check in other_checks), decision["reason"]
        assert champion_check["numbers"]["ratio"] == pytest.approx(1, abs=0.03)
    result = tidecast.train(directory / "table.parquet", "wide", target="label", purge=1, members=["ridge"])
    assert (result.version, result.promoted) == (2, True)


def test_released_home_opens_forecasts_identically_and_retrains(released_directory, run_cli):
    """One test, since the home takes a minute to create, and the later steps change it."""
    assert_forecasts_unchanged(released_directory)
    assert_records_unchanged(released_directory, run_cli)
    assert_live_loop_continues(released_directory, run_cli)
    assert_models_retrain(released_directory, run_cli)
