import numpy as np
import pytest

from tidecast import Spec
from tidecast.models.members import BUILT_IN_MEMBERS
from tidecast.models.nn.fitted_module import FittedModule
from tidecast.training.contract import check_member

SMALL_NETWORK = {"features": ["close", "candle"], "lookback": 6, "max_steps": 100, "rate": 0.005, "patience": None}
QUICK_SETTINGS = dict.fromkeys(["lstm", "gru", "cnn", "tcn", "lstm_attention"], SMALL_NETWORK) | {
    "transformer": SMALL_NETWORK | {"width": 16},
    "hs_transtcn": SMALL_NETWORK | {"width": 16},
    "tft": SMALL_NETWORK | {"width": 8, "rate": 0.01, "power_transform": True},
    "cnn_lstm_attention": SMALL_NETWORK | {"filters": [8, 16], "width": 16},
}


@pytest.mark.parametrize("name", BUILT_IN_MEMBERS)
def test_built_in_member_passes_every_check(name):
    checks = check_member(name, Spec.parse({"members": [{name: QUICK_SETTINGS.get(name, {})}]}))
    assert [check for check in checks if not check.passed] == []
    assert [check.name for check in checks[:4]] == ["shape", "seed", "causality", "export"]


@pytest.mark.parametrize(
    ("corrupt_outputs", "expected_failures"),
    [
        pytest.param(lambda outputs: outputs[:, :1], {"shape"}, id="missing_horizon"),
        pytest.param(
            lambda outputs: outputs + np.random.default_rng().normal(size=outputs.shape),
            {"seed", "export"},
            id="unseeded_noise",
        ),
        pytest.param(lambda outputs: outputs - outputs.mean(axis=0), {"causality"}, id="batch_mean"),
        pytest.param(lambda outputs: -outputs, {"export", "signal"}, id="inverted_sign"),
    ],
)
def test_defective_member_fails_the_corresponding_checks(monkeypatch, corrupt_outputs, expected_failures):
    original_predict = FittedModule.predict
    monkeypatch.setattr(FittedModule, "predict", lambda self, batch: corrupt_outputs(original_predict(self, batch)))
    assert {check.name for check in check_member("ridge") if not check.passed} >= expected_failures
