"""The range of returns that a model was trained on, and the rows that lie far outside it."""

import numpy as np

from tidecast.features.inputs import Inputs

# The extreme return is exceeded by this fraction of the training returns, and by at least `MIN_EXCEEDANCES` of them:
# one wrong close makes two outliers.
EXCEEDANCE_FRACTION = 0.001
MIN_EXCEEDANCES = 2
# A row is out of range after a return of this many extreme returns. The return counts less by a factor of
# `RETURN_DECAY` for each bar of its age, up to `RECENT_RETURN_COUNT` bars.
MAX_RETURN_MULTIPLE = 3.0
RETURN_DECAY = 0.9
RECENT_RETURN_COUNT = 31  # All rows have this many, since the minimum lookback is 32 bars.
_AGE_WEIGHTS = (RETURN_DECAY ** np.arange(RECENT_RETURN_COUNT)[::-1]).astype(np.float32)


def compute_extreme_return(inputs: Inputs) -> float:
    """Return a high quantile of the absolute one-bar log returns in `inputs`, without masked returns and zeros."""
    returns = inputs.valid_returns
    magnitudes = np.sort(np.abs(returns[returns != 0]))
    if not len(magnitudes):
        return 0.0
    exceedance_count = max(int(EXCEEDANCE_FRACTION * len(magnitudes)), MIN_EXCEEDANCES)
    return float(magnitudes[max(len(magnitudes) - 1 - exceedance_count, 0)])


def find_out_of_range_rows(inputs: Inputs, extreme_return: float | None) -> np.ndarray:
    """Find the rows with a recent return far above `extreme_return`, or with a volatility scale above it.

    Parameters
    ----------
    extreme_return
        The result of `compute_extreme_return` on the training rows. With None, no row is out of range.

    Returns
    -------
    numpy.ndarray
        Boolean, shape (rows,).
    """
    if extreme_return is None:
        return np.zeros(len(inputs), bool)
    largest_returns = [
        (np.abs(batch["returns"][:, -RECENT_RETURN_COUNT:]) * _AGE_WEIGHTS).max(axis=1)
        for batch in inputs.iter_batches()
    ]
    return (np.concatenate(largest_returns) > MAX_RETURN_MULTIPLE * extreme_return) | (inputs.scale > extreme_return)
