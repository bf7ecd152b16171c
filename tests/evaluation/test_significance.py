import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidecast.evaluation.significance import choose_lag_count, compute_positive_mean_p_value, compute_standard_error


@given(seed=st.integers(0, 999), row_count=st.integers(60, 400), horizon=st.integers(1, 15))
def test_standard_error_matches_the_direct_newey_west_sum(seed, row_count, horizon):
    values = np.random.default_rng(seed).normal(size=row_count).cumsum()
    centered = values - values.mean()
    lag_count = choose_lag_count(row_count, horizon)
    weighted_autocovariances = [
        (1 - lag / (lag_count + 1)) * centered[lag:] @ centered[:-lag] for lag in range(1, lag_count + 1)
    ]
    relative_width = (lag_count + 1) / row_count
    bias_factor = 1 - relative_width + relative_width**2 / 3
    expected = np.sqrt((centered @ centered + 2 * sum(weighted_autocovariances)) / bias_factor) / row_count
    assert compute_standard_error(values, horizon) == pytest.approx(expected)


@pytest.mark.parametrize(("row_count", "horizon"), [(100, 1), (250, 24), (3000, 24)])
def test_overlapping_losses_do_not_inflate_the_false_positive_rate(row_count, horizon):
    generator = np.random.default_rng(0)
    p_values = []
    for _ in range(3000):
        overlapping_sums = np.convolve(generator.standard_t(5, row_count + horizon), np.ones(horizon), "valid")
        p_values.append(compute_positive_mean_p_value(overlapping_sums, horizon))
    assert 0.03 < np.mean(np.array(p_values) < 0.05) < 0.065
