"""The bounded influence of one row on the adaptive state, and the recalibration of the baseline."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from tidecast.core.time import HOUR_NS
from tidecast.data.calendar import Calendar
from tidecast.features.inputs import Inputs
from tidecast.models.adaptive import AdaptiveState, ModelOutputs, compute_forecasts
from tidecast.spec import QUANTILES, Spec

ROW_COUNT = 3000
SCALE = 0.01
INITIAL_STATE = AdaptiveState.create_initial(member_count=2)


def run_adaptation(state=INITIAL_STATE, spec=None, baseline_factor=1.0, outlier=None):
    """Adapt to a signal that the first of two members knows. `outlier` names the value that is wrong in one row."""
    generator = np.random.default_rng(0)
    points = generator.normal(0, 0.25, (ROW_COUNT, 2, 1))
    actual = SCALE * (points[:, 0] + generator.normal(size=(ROW_COUNT, 1)))
    scale = np.full(ROW_COUNT, SCALE)
    ranges = np.tile(norm.ppf(QUANTILES), (ROW_COUNT, 1, 1))
    baseline = baseline_factor * ranges
    if outlier:
        {"actual": actual, "points": points, "scale": scale, "ranges": ranges}[outlier][2900] *= -1000
    inputs = Inputs((), 1, np.empty((ROW_COUNT, 0)), np.zeros(ROW_COUNT + 30, np.float32), np.abs(scale))
    outputs = ModelOutputs(points, ranges, baseline)
    [forecast] = compute_forecasts(spec or Spec(), Calendar(HOUR_NS), [state], outputs, inputs, actual)
    return forecast


@pytest.mark.parametrize("outlier", ["actual", "points", "scale", "ranges"])
def test_one_row_has_a_bounded_effect_on_the_state(outlier):
    expected = run_adaptation(baseline_factor=1.3).state
    state = run_adaptation(baseline_factor=1.3, outlier=outlier).state
    assert expected.shrinkage > 0.8
    assert state.shrinkage == pytest.approx(expected.shrinkage, abs=0.2)
    assert state.weights == pytest.approx(expected.weights, abs=0.05)
    assert state.trust == pytest.approx(expected.trust, abs=0.05)
    assert state.offsets == pytest.approx(expected.offsets, abs=0.002)
    assert state.baseline_offsets == pytest.approx(expected.baseline_offsets, abs=0.002)


def test_baseline_is_recalibrated():
    true_q95 = SCALE * norm.ppf(0.95) * np.hypot(1, 0.25)
    assert run_adaptation(baseline_factor=0.7).baseline[-1, -1] == pytest.approx(true_q95, rel=0.1)


def test_garch_ranges_are_the_baseline_around_the_point():
    forecast = run_adaptation(spec=Spec.parse({"ranges": "garch"}), baseline_factor=0.7)
    np.testing.assert_allclose(forecast.quantiles - forecast.point[:, None], forecast.baseline, atol=1e-15)


def test_state_without_baseline_offsets_keeps_the_raw_baseline():
    forecast = run_adaptation(replace(INITIAL_STATE, baseline_offsets=None), baseline_factor=0.7)
    assert forecast.baseline[-1] == pytest.approx(0.7 * SCALE * norm.ppf(QUANTILES))
    assert forecast.state.baseline_offsets is None
