"""Resolving references to versions and bundles."""

import shutil

import pytest
from support import expect_error, simulate_bars, train_model

import tidecast
from tidecast.core.errors import CorruptArtifactError
from tidecast.promotion.resolution import require_champion, resolve_version
from tidecast.workspace import Workspace


@pytest.mark.usefixtures("registry_home")
@pytest.mark.slow
def test_references_resolve_by_number_and_alias_also_with_another_ledger(workspace, tmp_path):
    bars = simulate_bars(signal=0.3)
    train_model(bars[:1490])
    train_model(bars, promotion="manual")
    numbers_by_reference = {"m": 1, "m@Champion": 1, "m@challenger": 2, "m@1": 1, "m@v2": 2}
    other_workspace = Workspace(workspace.settings.with_overrides(ledger=f"sqlite:///{tmp_path / 'other.db'}"))
    for reference, number in numbers_by_reference.items():
        assert resolve_version(workspace, reference).number == number
        assert resolve_version(other_workspace, reference).number == number
    assert require_champion(other_workspace, "m") == require_champion(workspace, "m")

    for reference in ("m@3", "m@0", "m@latest"):
        with expect_error("unknown_version"):
            resolve_version(workspace, reference)
    for reference in ("other", "m' OR name = 'm"):
        with expect_error("unknown_model"):
            resolve_version(workspace, reference)


@pytest.mark.parametrize("file_name", ["model.onnx", "manifest.json", "sample.parquet", "answers.json"])
def test_bundle_with_a_truncated_file_does_not_load(tmp_path, file_name):
    bundle_directory = shutil.copytree("tests/stored/bundle", tmp_path / "bundle")
    file = bundle_directory / file_name
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(CorruptArtifactError):
        tidecast.load(bundle_directory)
