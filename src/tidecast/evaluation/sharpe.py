"""The uncertainty of a Sharpe ratio: its bootstrap confidence interval, and its correction for multiple trials."""

import numpy as np

from tidecast.evaluation.backtest import compute_sharpe_ratio
from tidecast.evaluation.significance import choose_lag_count, compute_standard_error

RESAMPLE_COUNT = 1000
MAX_BLOCKS_PER_RESAMPLE = 2000  # A longer series gets longer blocks.
_MIN_VARIANCE_FACTOR = 1e-12


def bootstrap_sharpe_interval(returns: np.ndarray, horizon: int, periods_per_year: float = 1) -> tuple[float, float]:
    """Return the 95% percentile interval of the Sharpe ratio, from a seeded circular block bootstrap.

    Parameters
    ----------
    returns
        The return per bar, shape (rows,).
    horizon
        The forecast horizon in bars. The blocks are longer than the overlap that it causes.
    periods_per_year
        Annualizes the bounds. By default they are per bar.
    """
    if not returns.any():
        return 0.0, 0.0
    row_count = len(returns)
    block_rows = min(choose_lag_count(row_count, horizon), row_count // 4)
    block_rows = max(block_rows, row_count // MAX_BLOCKS_PER_RESAMPLE, 1)
    block_starts = np.random.default_rng(0).integers(row_count, size=(RESAMPLE_COUNT, row_count // block_rows))

    means = _compute_resample_means(returns, block_starts, block_rows)
    mean_squares = _compute_resample_means(returns**2, block_starts, block_rows)
    deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    ratios = np.divide(means, deviations, out=np.zeros(RESAMPLE_COUNT), where=deviations > 0)
    lower, upper = np.quantile(ratios, [0.025, 0.975])
    return float(lower * periods_per_year**0.5), float(upper * periods_per_year**0.5)


def _compute_resample_means(values: np.ndarray, block_starts: np.ndarray, block_rows: int) -> np.ndarray:
    """The mean of each resample, from the sums of circular blocks. `block_starts` has shape (resamples, blocks)."""
    cumulative = np.cumsum(np.concatenate([[0], values, values[: block_rows - 1]]))
    block_sums = cumulative[block_rows:] - cumulative[:-block_rows]
    return block_sums[block_starts].mean(axis=1) / block_rows


def compute_deflated_sharpe(returns: np.ndarray, horizon: int, trial_count: int) -> float | None:
    """Return `deflate_sharpe_ratio` for a strategy's returns per bar, shape (rows,), or None if it never traded."""
    if not returns.std():
        return None
    standardized = (returns - returns.mean()) / returns.std()
    # Autocorrelated returns count as fewer independent observations.
    effective_count = max(min(len(returns), compute_standard_error(standardized, horizon) ** -2), 2)
    return deflate_sharpe_ratio(
        compute_sharpe_ratio(returns),
        observation_count=effective_count,
        skewness=np.mean(standardized**3),
        kurtosis=np.mean(standardized**4),
        trial_count=trial_count,
        # The ratios of the other trials are assumed to vary like those of strategies without skill.
        trial_variance=1 / effective_count,
    )


def deflate_sharpe_ratio(
    sharpe_ratio: float,
    observation_count: float,
    skewness: float,
    kurtosis: float,
    trial_count: int,
    trial_variance: float,
) -> float:
    """Return the deflated Sharpe ratio (Bailey and López de Prado, 2014).

    It is the probability that the true ratio exceeds the expected maximum of `trial_count` trials without skill.

    Parameters
    ----------
    sharpe_ratio
        The estimate per bar, not annualized.
    skewness, kurtosis
        The standardized moments of the returns. The kurtosis of a normal distribution is 3.
    trial_variance
        The variance of the ratio per bar across the trials.
    """
    from scipy.special import ndtr, ndtri

    expected_max_z_score = 0.0
    if trial_count > 1:
        gamma = np.euler_gamma
        expected_max_z_score = (1 - gamma) * ndtri(1 - 1 / trial_count)
        expected_max_z_score += gamma * ndtri(1 - 1 / (trial_count * np.exp(1)))
    variance_factor = 1 - skewness * sharpe_ratio + (kurtosis - 1) / 4 * sharpe_ratio**2
    standard_error = np.sqrt(max(variance_factor, _MIN_VARIANCE_FACTOR) / (observation_count - 1))
    return float(ndtr((sharpe_ratio - expected_max_z_score * trial_variance**0.5) / standard_error))
