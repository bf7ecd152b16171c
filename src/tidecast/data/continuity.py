"""Tests of whether two sets of rows can belong to one series. Times are ascending int64 nanoseconds."""

from math import log, sqrt

import numpy as np
import pandas as pd

from tidecast.core.time import DAY_NS, HOUR_NS, MONTH_NS
from tidecast.storage.frames import get_times_ns

# Two bars of one series are at least this fraction of an interval apart, even across a clock change.
MIN_SPACING_FRACTION = 0.75
_MAX_INTERLEAVED_FRACTION = 0.25
# Times are on a grid if this many offsets from a multiple of the interval cover this fraction of them.
_MAX_PHASE_COUNT = 4
_MIN_GRID_FRACTION = 0.95

_MIN_SHIFTED_VALUE_COUNT = 4
_MIN_SHIFTED_FRACTION = 0.9

# In log price. The minimum covers float32 and six significant digits.
_MIN_ROUNDING_ERROR = 2e-5
_MAX_ROUNDING_ERROR = 0.01
_MAX_DECIMAL_COUNT = 8

# A join is measured between the nearest prices of this many bars on each side, so that a bad tick cannot decide.
JOIN_BAR_COUNT = 3
# In log price. Without an open, a crash within the first bar counts towards the jump.
_MAX_OPEN_JUMP = log(1.8)
_MAX_CLOSE_JUMP = log(3)
_VOLATILITY_MULTIPLE = 3
_MIN_DAILY_VOLATILITY = 0.015
_DEFAULT_DAILY_VOLATILITY = 0.05
_MIN_VOLATILITY_SAMPLE_SIZE = 10
_RETURN_CLIP_QUANTILE = 0.9


def is_off_grid(stored_times: np.ndarray, new_times: np.ndarray, step_ns: int, allows_clock_change: bool) -> np.ndarray:
    """Flag the new times whose offset within the interval no stored time has. None is flagged if there is no grid."""
    phases, counts = np.unique(stored_times % step_ns, return_counts=True)
    has_grid = np.sort(counts)[-_MAX_PHASE_COUNT:].sum() >= _MIN_GRID_FRACTION * len(stored_times)
    if step_ns % MONTH_NS == 0 or not has_grid or len(phases) > max(len(stored_times) // 2, 1):
        return np.zeros(len(new_times), bool)
    phases = phases[counts > (1 - _MIN_GRID_FRACTION) * len(stored_times)]
    if allows_clock_change and step_ns > HOUR_NS:
        phases = np.concatenate([phases, phases - HOUR_NS, phases + HOUR_NS]) % step_ns
    return ~np.isin(new_times % step_ns, phases)


def find_interleaved_time(stored_times: np.ndarray, new_times: np.ndarray, step_ns: int) -> int | None:
    """Return the first new time that lies between stored ones, if many do of those that are near a stored time."""
    indices = np.searchsorted(stored_times, new_times)
    previous_times = stored_times[np.maximum(indices - 1, 0)]
    next_times = stored_times[np.minimum(indices, len(stored_times) - 1)]
    distances = np.minimum(np.abs(new_times - previous_times), np.abs(next_times - new_times))
    is_near = distances < MIN_SPACING_FRACTION * step_ns
    is_interleaved = is_near & (distances > 0)
    if is_interleaved.sum() <= _MAX_INTERLEAVED_FRACTION * is_near.sum():
        return None
    return int(new_times[np.argmax(is_interleaved)])


def find_time_shift(stored: pd.Series, new: pd.Series) -> int:
    """Return by how many nanoseconds `new` repeats `stored` later, or 0. Both are indexed by time, and have no NaN."""
    # Only a value that occurs once identifies a row.
    distinct_stored = stored.drop_duplicates(keep=False)
    distinct_new = new.drop_duplicates(keep=False)
    _, stored_indices, new_indices = np.intersect1d(distinct_stored, distinct_new, return_indices=True)
    shifts = distinct_new.index[new_indices] - distinct_stored.index[stored_indices]
    distinct_shifts, counts = np.unique(shifts, return_counts=True)
    if not len(counts) or counts.max() < _MIN_SHIFTED_VALUE_COUNT:
        return 0
    shift_ns = int(distinct_shifts[counts.argmax()])
    counterparts = stored.reindex(new.index - shift_ns).to_numpy()
    is_repeated = (counterparts == new.to_numpy())[~np.isnan(counterparts)]
    return shift_ns if is_repeated.mean() >= _MIN_SHIFTED_FRACTION else 0


def estimate_rounding_error(stored_prices: np.ndarray, new_prices: np.ndarray) -> np.ndarray:
    """Return for each pair of prices the largest log ratio that the number of their decimals explains."""
    error = sum(_find_decimal_unit(prices) / 2 / prices for prices in (stored_prices, new_prices))
    return _MIN_ROUNDING_ERROR + np.minimum(error, _MAX_ROUNDING_ERROR)


def is_adjustment(stored_prices: np.ndarray, new_prices: np.ndarray) -> bool:
    """Return whether most returns are unchanged, as when each span between splits and dividends has one factor."""
    stored_returns = np.diff(np.log(stored_prices))
    new_returns = np.diff(np.log(new_prices))
    rounding_error = estimate_rounding_error(stored_prices, new_prices)
    is_unchanged = np.abs(new_returns - stored_returns) <= rounding_error[1:] + rounding_error[:-1]
    is_moving = (stored_returns != 0) | (new_returns != 0)
    return bool(2 * np.sum(is_unchanged & is_moving) >= is_moving.sum())


def estimate_volatility(frames: list[pd.DataFrame], step_ns: int) -> float:
    """Return the highest standard deviation of one bar's log return among `frames`, with outliers clipped."""
    bar_scale = sqrt(step_ns / DAY_NS)
    estimates = []
    for frame in frames:
        sizes = np.abs(np.diff(np.log(frame["close"].to_numpy())))
        if len(sizes) >= _MIN_VOLATILITY_SAMPLE_SIZE:
            clipped_sizes = np.minimum(sizes, 2 * np.quantile(sizes, _RETURN_CLIP_QUANTILE, method="lower"))
            estimates.append(sqrt(np.mean(clipped_sizes**2)))
    return max(*estimates, _MIN_DAILY_VOLATILITY * bar_scale) if estimates else _DEFAULT_DAILY_VOLATILITY * bar_scale


def is_implausible_price_jump(earlier: pd.DataFrame, later: pd.DataFrame, step_ns: int) -> bool:
    """Return whether the prices of `later` are too far from those of `earlier`, for the time between the two.

    A crash trades down from an open that is near the previous close, so it is no jump.
    """
    later_prices = later["close"].to_numpy()[:JOIN_BAR_COUNT]
    limit = _MAX_CLOSE_JUMP
    first_open = later["open"].iloc[0] if "open" in later else np.nan
    if first_open > 0:
        later_prices = np.append(later_prices, first_open)
        limit = _MAX_OPEN_JUMP
    earlier_prices = earlier["close"].to_numpy()[-JOIN_BAR_COUNT:]
    jump = np.abs(np.log(later_prices[:, None] / earlier_prices)).min()
    elapsed_bar_count = (get_times_ns(later)[0] - get_times_ns(earlier)[-1]) / step_ns
    volatility = estimate_volatility([earlier, later], step_ns)
    return bool(jump > limit + _VOLATILITY_MULTIPLE * volatility * sqrt(elapsed_bar_count))


def _find_decimal_unit(prices: np.ndarray) -> float:
    """Return the unit of the last decimal that the prices have, or 0 if they are not rounded."""
    for decimal_count in range(_MAX_DECIMAL_COUNT + 1):
        if np.allclose(prices, prices.round(decimal_count), rtol=1e-13, atol=0):
            return 10.0**-decimal_count
    return 0.0
