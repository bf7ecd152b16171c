import shutil
from pathlib import Path

import pytest

import tidecast
from tidecast import Spec

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
SOURCE = "sim:bars=1500,signal=0.4"


def train_example_model(spec):
    """Train the model `own`, and assert that it learned the signal with the example's member and feature."""
    result = tidecast.train(SOURCE, "own", spec.with_overrides(folds={"count": 2}))
    assert result.promoted, result.reason
    assert result.horizons[0]["point_skill"]
    assert "channel.position_20" in result.manifest.explanations["catboost"]["mean absolute SHAP value"]


@pytest.mark.slow
def test_model_forecasts_after_its_plugin_files_are_deleted(tmp_path):
    plugin_directory = shutil.copytree(EXAMPLES_DIRECTORY, tmp_path / "examples")
    train_example_model(Spec.load(plugin_directory / "own_model.yaml"))
    shutil.rmtree(plugin_directory)
    assert len(tidecast.load("own").forecast(SOURCE)) == 1


@pytest.mark.slow
def test_member_and_feature_load_from_entry_points(tmp_path, monkeypatch):
    site_directory = shutil.copytree(EXAMPLES_DIRECTORY, tmp_path / "site")
    metadata_directory = site_directory / "own-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: own\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[tidecast.members]\ncatboost = catboost_member:CatBoost\n"
        "[tidecast.features]\nchannel = channel_feature:compute_channel_position\n"
    )
    monkeypatch.syspath_prepend(site_directory)
    train_example_model(Spec.load(site_directory / "own_model.yaml").with_overrides(plugins=[]))
    assert len(tidecast.load("own").forecast(SOURCE)) == 1
