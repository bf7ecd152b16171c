"""The tick size of a price series, inferred from its closes, and the forecast gains that rounding to it can explain.

A close on a tick grid is the efficient price plus a rounding error. That error reverts, so it can be forecast, but it
cannot be traded and says nothing about the market (Roll, 1984; Harris, 1990).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Each estimate reads this many price changes. It is renewed after each of the first `UPDATE_INTERVAL` changes from
# `MIN_CHANGE_COUNT` on, and then at that interval.
WINDOW_CHANGES = 64
UPDATE_INTERVAL = 32
MIN_CHANGE_COUNT = 4
# A candidate is the tick if this fraction of the changes is within `GRID_TOLERANCE` ticks of a multiple of it.
MIN_ON_GRID_FRACTION = 0.9
GRID_TOLERANCE = 0.02
SMALL_CHANGE_QUANTILE = 0.1
MIN_RELATIVE_TICK = 1e-6  # A smaller difference between two prices may be floating-point error.
# The best linear forecast of a rounded random walk removes about `share ** 2` of the squared error, where `share` is
# the rounding error's part of the return variance. This factor allows for nonlinear forecasts.
NONLINEAR_GAIN_FACTOR = 4.0


def infer_relative_ticks(close: np.ndarray) -> np.ndarray:
    """Infer the tick size at each row from the closes up to that row.

    Parameters
    ----------
    close
        Shape (rows,), oldest first. The grid may be uniform in the price or in its logarithm.

    Returns
    -------
    numpy.ndarray
        Shape (rows,). The tick as a fraction of the recent price, or 0 where the recent closes show no grid.
    """
    level_rows = np.flatnonzero(np.diff(close, prepend=np.nan) != 0)
    change_counts = np.arange(MIN_CHANGE_COUNT, len(level_rows))
    change_counts = change_counts[(change_counts < UPDATE_INTERVAL) | (change_counts % UPDATE_INTERVAL == 0)]
    ticks = np.zeros(len(close))
    warmup_row_count = level_rows[MIN_CHANGE_COUNT] if len(change_counts) else len(close)
    ticks[1:warmup_row_count] = _bound_initial_ticks(close[:warmup_row_count])
    if not len(change_counts):
        return ticks
    padded_levels = np.concatenate([np.full(WINDOW_CHANGES, np.nan), close[level_rows]])
    windows = sliding_window_view(padded_levels, WINDOW_CHANGES + 1)[change_counts]

    # Dividing by a median keeps one wrong close from inflating the relative tick.
    recent_prices = np.median(windows[:, -MIN_CHANGE_COUNT - 1 :], axis=1, keepdims=True)
    price_grid_ticks = _estimate_grid_steps(windows / recent_prices)
    estimates = np.where(price_grid_ticks > 0, price_grid_ticks, _estimate_grid_steps(np.log(windows)))
    estimate_counts = np.searchsorted(level_rows[change_counts], np.arange(warmup_row_count, len(close)), side="right")
    ticks[warmup_row_count:] = estimates[estimate_counts - 1]
    return ticks


def compute_squared_error_allowance(actual: np.ndarray, ticks: np.ndarray) -> float:
    """Return the reduction of the mean squared error that rounding alone can give a forecast.

    It is at most the variance of the last close's rounding error, and less if the tick is small beside the returns.
    `actual` holds log returns and `ticks` relative tick sizes, both of shape (rows,).
    """
    rounding_variance = _compute_rounding_variance(ticks)
    return rounding_variance * min(NONLINEAR_GAIN_FACTOR * _compute_rounding_share(actual, ticks), 1.0)


def compute_quantile_loss_allowance(actual: np.ndarray, ticks: np.ndarray) -> float:
    """Return the fraction of the quantile loss that is due to the rounding error of the last close.

    The loss is proportional to the standard deviation. The arguments are as in `compute_squared_error_allowance`.
    """
    return 1 - max(1 - _compute_rounding_share(actual, ticks), 0.0) ** 0.5


def _compute_rounding_variance(ticks: np.ndarray) -> float:
    """The mean variance of an error that is uniform over one tick."""
    return float(np.mean(ticks**2) / 12)


def _compute_rounding_share(actual: np.ndarray, ticks: np.ndarray) -> float:
    mean_square = float(np.mean(actual**2))
    return _compute_rounding_variance(ticks) / mean_square if mean_square else 0.0


def _bound_initial_ticks(close: np.ndarray) -> np.ndarray:
    """Before the first estimate, a repeated close indicates a grid, whose tick is at most the smallest change so far.

    The result has shape (rows - 1,), for the rows after the first.
    """
    changes = np.abs(np.diff(np.log(close)))
    has_repeated = np.logical_or.accumulate(changes == 0)
    smallest_changes = np.minimum.accumulate(np.where(changes > 0, changes, np.inf))
    return np.where(has_repeated & np.isfinite(smallest_changes), smallest_changes, 0)


def _estimate_grid_steps(windows: np.ndarray) -> np.ndarray:
    """Return the grid step of each row of `windows`, or 0 if it has none. Leading values may be NaN.

    The candidates are a small change, which tolerates off-grid prices, and the smallest distance between two levels,
    which also finds a tick that is smaller than any change.
    """
    changes = np.abs(np.diff(windows, axis=1))
    change_counts = np.sum(~np.isnan(changes), axis=1, keepdims=True)
    ranks = (SMALL_CHANGE_QUANTILE * change_counts).astype(int)
    small_changes = np.take_along_axis(np.sort(changes, axis=1), ranks, axis=1)
    distances = np.diff(np.sort(windows, axis=1), axis=1)
    min_distances = np.where(distances > MIN_RELATIVE_TICK, distances, np.inf).min(axis=1, keepdims=True)
    # Averaging over all changes removes the floating-point error of one distance, which large multiples would amplify.
    tick_counts = np.nansum((changes / min_distances).round(), axis=1, keepdims=True)
    mean_distances = np.nansum(changes, axis=1, keepdims=True) / np.maximum(tick_counts, 1)

    steps = np.zeros((len(windows), 1))
    for candidates in (mean_distances, small_changes):
        with np.errstate(divide="ignore", invalid="ignore"):  # Two adjacent floats can have the same logarithm.
            multiples = changes / candidates
            is_on_grid = np.abs(multiples - np.maximum(multiples.round(), 1)) < GRID_TOLERANCE
        is_grid = is_on_grid.sum(axis=1, keepdims=True) >= MIN_ON_GRID_FRACTION * change_counts
        steps = np.where(is_grid & (candidates > MIN_RELATIVE_TICK), candidates, steps)
    return steps[:, 0]
