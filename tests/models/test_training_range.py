"""A stablecoin model in a depeg, and on ordinary days."""

import numpy as np
import pytest
from support import simulate_bars, train_model

import tidecast
from tidecast.data.bars import Bars
from tidecast.features.inputs import Inputs
from tidecast.models.training_range import compute_extreme_return, find_out_of_range_rows

TRAINING_BAR_COUNT = 1500
DEPEG_CLOSES = [0.99, 0.95, 0.88]


def simulate_stablecoin(final_closes):
    close = np.append(1 + np.random.default_rng(0).normal(0, 0.0003, 2500), final_closes)
    open_prices = np.append(1, close[:-1])
    high = np.maximum(open_prices, close) + 0.0001
    low = np.minimum(open_prices, close) - 0.0001
    return simulate_bars(len(close)).assign(open=open_prices, high=high, low=low, close=close)


def to_inputs(returns):
    row_count = len(returns) - 30
    return Inputs((), 1, np.empty((row_count, 0)), returns.astype(np.float32), np.full(row_count, 0.005))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIDECAST_HOME", str(tmp_path_factory.mktemp("home")))
        train_model(simulate_stablecoin([])[:TRAINING_BAR_COUNT], horizons=[1, 6])
        return tidecast.load("m@1")


@pytest.mark.slow
@pytest.mark.parametrize("adapt", [False, True])
@pytest.mark.parametrize("depeg_bar_count", [1, 2, 3])
def test_depeg_gives_no_change_with_a_note(model, depeg_bar_count, adapt):
    forecasts = model.forecast(simulate_stablecoin(DEPEG_CLOSES[:depeg_bar_count]), adapt=adapt)
    assert (forecasts.point == forecasts.last_close).all()
    assert (forecasts.q05 < forecasts.last_close).all()
    assert (forecasts.q95 > forecasts.last_close).all()
    assert any("baseline" in note for note in forecasts.attrs["notes"])


@pytest.mark.slow
def test_only_the_depeg_yields_to_the_baseline(model):
    bars = Bars.from_frame(simulate_stablecoin(DEPEG_CLOSES))
    prediction = model.predict(bars, TRAINING_BAR_COUNT)
    assert np.flatnonzero(prediction.is_out_of_range).tolist() == [1000, 1001, 1002]
    assert "out_of_range" in [note.code for note in prediction.get_row_notes()[-1]]
    for forecast in prediction.horizons:
        assert forecast.point[:-3].all()
        np.testing.assert_array_equal(forecast.quantiles[-3:], forecast.baseline[-3:])


def test_fat_tailed_returns_are_rarely_out_of_range():
    returns = np.diff(np.log(simulate_bars(22_000).close.to_numpy()))
    extreme_return = compute_extreme_return(to_inputs(returns[:2000]))
    assert find_out_of_range_rows(to_inputs(returns[2000:]), extreme_return).mean() < 0.001


def test_one_wrong_close_does_not_set_the_training_range():
    returns = np.random.default_rng(0).normal(0, 0.005, 1000)
    returns[500:502] = [-4.6, 4.6]
    assert compute_extreme_return(to_inputs(returns)) < 0.02
