"""The returns on which the time-series members, GARCH and ARIMA, are estimated."""

import numpy as np
from scipy.ndimage import median_filter, minimum_filter

from tidecast.features.inputs import Inputs

MAX_FIT_RETURNS = 100_000
# Each return is clipped to this multiple of the median absolute return around it: about 10 standard deviations.
MAX_MEDIAN_MULTIPLE = 15.0
LOCAL_WINDOW = 51  # nonzero returns


def select_fit_returns(inputs: Inputs) -> np.ndarray:
    """Return the newest unflagged log returns of `inputs` as float64, with outliers clipped."""
    return clip_outliers(inputs.valid_returns[-MAX_FIT_RETURNS:].astype(np.float64))


def clip_outliers(returns: np.ndarray) -> np.ndarray:
    """Clip `returns`, of shape (rows,), so that one of them has a bounded effect on a fit.

    The limit follows the local volatility. It ignores zeros, which are the majority on a coarse tick grid.
    """
    is_nonzero = returns != 0
    limits = np.zeros(len(returns))
    limits[is_nonzero] = MAX_MEDIAN_MULTIPLE * median_filter(np.abs(returns[is_nonzero]), LOCAL_WINDOW)
    return np.clip(returns, -limits, limits)


def dither_zeros(returns: np.ndarray) -> np.ndarray:
    """Replace each zero in `returns` with a seeded uniform draw within half of the smallest nonzero return around it.

    A zero on a tick grid stands for any move under half a tick. Many exact zeros make a likelihood unbounded, and the
    fitted intervals then collapse.
    """
    is_nonzero = returns != 0
    if not is_nonzero.any():
        return returns
    ticks = minimum_filter(np.abs(returns[is_nonzero]), LOCAL_WINDOW)
    previous_nonzero_indices = np.maximum(np.cumsum(is_nonzero) - 1, 0)
    draws = np.random.default_rng(0).uniform(-0.5, 0.5, len(returns))
    return np.where(is_nonzero, returns, draws * ticks[previous_nonzero_indices])
