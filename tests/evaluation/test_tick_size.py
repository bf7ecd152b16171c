import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidecast.evaluation.tick_size import infer_relative_ticks


def simulate_closes(seed=0, row_count=1000):
    return 100 * np.exp(np.random.default_rng(seed).normal(0, 0.005, row_count).cumsum())


@pytest.mark.parametrize("tick", [0.01, 0.25, 2.5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_price_grid_gives_its_tick(tick, dtype):
    close = ((simulate_closes() / tick).round() * tick).astype(dtype).astype(float)
    ticks = infer_relative_ticks(close)
    assert np.median(ticks * close) == pytest.approx(tick, rel=0.03)


def test_logarithmic_grid_gives_its_tick():
    close = np.exp((np.log(simulate_closes()) / 0.025).round() * 0.025)
    assert infer_relative_ticks(close)[200:] == pytest.approx(0.025, rel=0.05)


def test_repeated_close_gives_a_tick_from_the_first_change():
    assert infer_relative_ticks(np.array([100, 100, 101, 101, 103.0])) == pytest.approx([0, 0, *[0.01] * 3], rel=0.01)


@given(seed=st.integers(0, 999))
def test_continuous_prices_have_no_tick(seed):
    assert infer_relative_ticks(simulate_closes(seed)).mean() < 1e-5


def test_bad_tick_does_not_change_the_estimate():
    close = simulate_closes().round()
    corrupted = close.copy()
    corrupted[500] *= 0.01
    assert infer_relative_ticks(corrupted)[100:] == pytest.approx(infer_relative_ticks(close)[100:], rel=0.15)


@given(row_count=st.integers(0, 1000))
def test_later_closes_change_no_earlier_estimate(row_count):
    close = simulate_closes().round()
    np.testing.assert_array_equal(infer_relative_ticks(close[:row_count]), infer_relative_ticks(close)[:row_count])
