import numpy as np
import pytest
from support import expect_error, simulate_bars

from tidecast.core.errors import InputError
from tidecast.data.bars import Bars
from tidecast.evaluation.leakage import find_noncausal_features
from tidecast.features.decompose import attach_modes
from tidecast.features.inputs import Featurizer
from tidecast.spec import DecompositionConfig, Spec

BARS = Bars.from_frame(simulate_bars(1000))


def test_window_longer_than_the_data_is_rejected():
    with expect_error("decomposition_window_too_long", InputError) as error:
        attach_modes(BARS[:63], DecompositionConfig(method="emd", window=64, modes=3))
    assert "64" in str(error.value)
    assert "63" in str(error.value)


@pytest.mark.parametrize("method", ["wavelet", "vmd", "emd"])
def test_features_from_attached_modes_are_causal_and_sum_to_the_return(method):
    spec = Spec.parse({"features": ["modes"], "decompose": {"method": method, "window": 64, "modes": 3}})
    featurizer = Featurizer(spec, lookback=65, window=3)
    inputs = featurizer.compute_inputs(attach_modes(BARS, spec.decompose))
    assert inputs.names == ("modes.0", "modes.1", "modes.2", "modes.residual")
    assert find_noncausal_features(featurizer, BARS, inputs) == []
    relative_changes = (np.diff(BARS.close) / BARS.close[1:])[-len(inputs) :]
    np.testing.assert_allclose(inputs.table.sum(axis=1), relative_changes / inputs.scale, atol=1e-4)
