import numpy as np
import pytest

from tidecast.evaluation.sharpe import bootstrap_sharpe_interval, compute_deflated_sharpe, deflate_sharpe_ratio


@pytest.mark.parametrize(
    ("trial_count", "skewness", "kurtosis", "published_value"),
    [(100, -3, 10, 0.9004), (46, -3, 10, 0.9505), (88, 0, 3, 0.9505)],
)
def test_deflated_ratio_matches_the_example_of_bailey_and_lopez_de_prado(
    trial_count, skewness, kurtosis, published_value
):
    deflated = deflate_sharpe_ratio(2.5 / 250**0.5, 1250, skewness, kurtosis, trial_count, trial_variance=0.5 / 250)
    assert deflated == pytest.approx(published_value, abs=1e-4)


def test_best_of_many_random_strategies_is_not_significant_after_deflation():
    best_returns = max(np.random.default_rng(0).normal(0, 0.01, (200, 1000)), key=np.mean)
    assert compute_deflated_sharpe(best_returns, 1, trial_count=1) > 0.99
    assert compute_deflated_sharpe(best_returns, 1, trial_count=200) < 0.8


def test_interval_matches_arch_and_widens_for_overlapping_returns():
    from arch.bootstrap import CircularBlockBootstrap

    returns = np.convolve(np.random.default_rng(0).normal(0.03, 1, 3009), np.ones(10), "valid")
    bootstrap = CircularBlockBootstrap(50, returns, seed=0)
    expected = bootstrap.conf_int(lambda sample: np.array([sample.mean() / sample.std()]), 1000, method="percentile")
    interval = bootstrap_sharpe_interval(returns, 10)
    assert interval == pytest.approx(expected[:, 0], abs=0.015)
    width_if_independent = 2 * 1.96 / 3000**0.5
    assert np.ptp(interval) > 2.5 * width_if_independent
