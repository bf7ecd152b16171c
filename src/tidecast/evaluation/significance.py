"""Hypothesis tests for autocorrelated series.

Throughout, `horizon` is the number of consecutive rows whose outcomes overlap. SciPy and arch are imported on demand,
because reading a manifest imports this module.
"""

import numpy as np

SIGNIFICANCE_LEVEL = 0.05
MAX_BOOTSTRAP_ROWS = 5000
LAGS_PER_HORIZON = 5  # Bartlett weights decay, so the kernel must extend well past the overlap to capture most of it.


def choose_lag_count(row_count: int, horizon: int) -> int:
    """Return the bandwidth of the Newey-West estimator, in lags."""
    return min(max(LAGS_PER_HORIZON * horizon, round(row_count ** (1 / 3))), row_count - 1)


def compute_standard_error(values: np.ndarray, horizon: int) -> float:
    """Return the standard error of the mean of `values`, shape (rows,), after Newey and West (1987).

    The Bartlett-weighted sum of autocovariances is computed in linear time, as the sum of squared moving sums.
    """
    width = choose_lag_count(len(values), horizon) + 1
    cumulative = np.cumsum(np.pad(values - values.mean(), (width, width - 1)))
    moving_sums = cumulative[width:] - cumulative[:-width]
    # Subtracting the sample mean biases the variance downward, increasingly with the relative bandwidth.
    relative_width = width / len(values)
    bias_factor = 1 - relative_width + relative_width**2 / 3
    variance_of_sum = np.sum(moving_sums**2) / width / bias_factor
    return float(np.sqrt(variance_of_sum) / len(values))


def compute_positive_mean_p_value(values: np.ndarray, horizon: int) -> float:
    """Return the p-value of a one-sided Newey-West t-test for a mean above zero, or 1 if `values` is constant."""
    from scipy.special import stdtr

    standard_error = compute_standard_error(values, horizon)
    if not standard_error:
        return 1.0
    # The equivalent degrees of freedom of the Bartlett kernel. For a long horizon there are few.
    degrees_of_freedom = 1.5 * len(values) / choose_lag_count(len(values), horizon)
    return float(stdtr(degrees_of_freedom, -values.mean() / standard_error))


def compute_diebold_mariano_p_value(loss: np.ndarray, reference_loss: np.ndarray, horizon: int) -> float:
    """Return the one-sided p-value for a lower mean of `loss` than of `reference_loss` (Diebold and Mariano, 1995).

    Both have shape (rows,), and refer to the same timestamps.
    """
    return compute_positive_mean_p_value(reference_loss - loss, horizon)


def apply_holm_correction(p_values: list[float]) -> list[float]:
    """Return the adjusted p-values of Holm (1979), which control the family-wise error rate, in the given order."""
    order = np.argsort(p_values)
    multipliers = np.arange(len(order), 0, -1)
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * multipliers)
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def compute_confidence_set_p_values(losses: np.ndarray, horizon: int) -> list[float]:
    """Return each model's p-value for the model confidence set (Hansen, Lunde and Nason, 2011).

    Parameters
    ----------
    losses
        Shape (rows, models).

    Returns
    -------
    list[float]
        A model is excluded from the set if its p-value is below the significance level.
    """
    from arch.bootstrap import MCS

    # The test divides by the standard deviation of each loss difference, so identical models must enter it once.
    unique_columns, unique_index_by_model = np.unique(_find_first_identical_columns(losses), return_inverse=True)
    if len(unique_columns) == 1:
        return [1.0] * losses.shape[1]

    # Averaging consecutive rows preserves the mean losses, and bounds the cost of the bootstrap.
    row_count = len(losses)
    group_rows = row_count // MAX_BOOTSTRAP_ROWS + 1
    groups = losses[row_count % group_rows :, unique_columns].reshape(-1, group_rows, len(unique_columns))
    block_rows = min(choose_lag_count(row_count, horizon), row_count // 4)
    confidence_set = MCS(groups.mean(axis=1), SIGNIFICANCE_LEVEL, block_size=max(block_rows // group_rows, 1), seed=0)
    confidence_set.compute()
    return confidence_set.pvalues.sort_index().to_numpy()[unique_index_by_model, 0].tolist()


def _find_first_identical_columns(matrix: np.ndarray) -> list[int]:
    """For each column, the index of the first column that equals it."""
    return [
        next(index for index, candidate in enumerate(matrix.T) if np.array_equal(candidate, column))
        for column in matrix.T
    ]
