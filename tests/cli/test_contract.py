import json
from pathlib import Path

import pytest

from tidecast.models.nn.fitted_module import FittedModule

EXAMPLE_SPEC_PATH = Path(__file__).parents[2] / "examples" / "own_model.yaml"


@pytest.mark.slow
def test_plugin_member_from_the_spec_passes_with_exit_status_0(run_cli):
    exit_status, stdout, _ = run_cli("contract", "catboost", "--spec", EXAMPLE_SPEC_PATH, "--json")
    assert exit_status == 0
    assert [check["name"] for check in json.loads(stdout)] == ["shape", "seed", "causality", "export", "signal"]


def test_failed_check_gives_exit_status_1(run_cli, monkeypatch):
    original_predict = FittedModule.predict
    monkeypatch.setattr(FittedModule, "predict", lambda self, batch: original_predict(self, batch)[:, :1])
    exit_status, stdout, _ = run_cli("contract", "ridge")
    assert exit_status == 1
    assert stdout.splitlines()[1].split()[:2] == ["shape", "FAIL"]
