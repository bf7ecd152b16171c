"""A copied or moved home is independent of the original."""

import shutil

import mlflow
import pandas as pd
import pytest
from support import simulate_bars, train_model

import tidecast
from tidecast.workspace import Workspace


def read_files(directory):
    return {path: path.read_bytes() for path in (directory / "artifacts").rglob("*") if path.is_file()}


@pytest.mark.parametrize("keep_original", [True, False], ids=["copied", "moved"])
@pytest.mark.slow
def test_relocated_home_reads_and_writes_only_its_own_artifacts(
    keep_original, home, trained_model, live_bars, tmp_path, monkeypatch
):
    expected = tidecast.load("m@1").forecast(live_bars)
    new_home = shutil.copytree(home, tmp_path / "other %home")
    shutil.rmtree(new_home / "bundles")  # The bundles must come from MLflow's artifacts.
    if not keep_original:
        shutil.rmtree(home)
    original_files = read_files(home)
    monkeypatch.setenv("TIDECAST_HOME", str(new_home))

    pd.testing.assert_frame_equal(tidecast.load("m@1").forecast(live_bars), expected)
    file_count = len(read_files(new_home))
    train_model(simulate_bars(600), "other", members="random_walk", ranges="garch")
    assert len(read_files(new_home)) > file_count
    assert read_files(home) == original_files
    assert home.exists() == keep_original

    client = mlflow.MlflowClient(*[Workspace.from_environment().registry.tracking_uri] * 2)
    for name in ("m", "other"):
        assert client.get_model_version_download_uri(name, "1").startswith(new_home.as_uri())
