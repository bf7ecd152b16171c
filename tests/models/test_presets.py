import numpy as np
import pytest
from support import expect_error

import tidecast
from tidecast import Spec
from tidecast.core.errors import InputError
from tidecast.models.members import create_member
from tidecast.models.network import Network
from tidecast.training.tuning.space import with_member_settings

PRESETS = ["ade_tft", "drw", "emd_lstm", "hs_transtcn", "taesn", "vmd_lstm", "wavelet_lstm"]


def create_networks(spec):
    """Return the spec's learners that are neural networks, by name."""
    members = {name: create_member(spec, name) for name in spec.learners}
    return {name: member for name, member in members.items() if isinstance(member, Network)}


@pytest.mark.parametrize("preset", PRESETS)
def test_every_network_of_a_preset_has_a_step_limit(preset):
    networks = create_networks(Spec.from_preset(preset))
    assert networks
    assert [name for name, network in networks.items() if network.max_steps is None] == []


def test_unknown_preset_error_lists_the_valid_names():
    with expect_error("unknown_name", InputError) as error:
        Spec.from_preset("tft")
    assert ", ".join(PRESETS) in str(error.value)


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_preset_trains_passes_the_hard_checks_and_forecasts(preset):
    spec = Spec.from_preset(preset).with_overrides(folds={"count": 2, "start": 0.7})
    for member in spec.members:
        if "max_steps" in member.settings:
            spec = with_member_settings(spec, member.name, {"max_steps": 20, "epochs": 2})
    bars = tidecast.read_bars("sample:nasdaq", since="2009")
    result = tidecast.train(bars, preset, spec)
    assert [check for check in result.manifest.checks if not check.passed] == []
    assert result.promoted, result.reason

    model = tidecast.load(preset)
    forecast = model.forecast(bars)
    assert forecast["horizon"].tolist() == list(spec.horizons)
    assert (forecast["q05"] < forecast["q95"]).all()
    np.testing.assert_allclose(model.forecast(bars.tail(model.history_bars))["point"], forecast["point"], rtol=1e-7)
