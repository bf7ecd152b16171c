"""`Past`, the argument of every feature function. It is part of the plugin API, so its public names are fixed."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from tidecast.data.bars import Bars
from tidecast.features.filters import FilterBank, get_exponential_weights

MIN_SCALE = 1e-7  # keeps ratios finite when the price is constant over the whole lookback
MAX_FORWARD_FILL_BARS = 3

# The volatility estimate is an exponential mean of absolute returns, plus a multiple of their long-run mean.
_FAST_SCALE_SPAN = 48
_FAST_SCALE_WIDTH = 192
_SLOW_SCALE_WEIGHT = 0.4

Weights = TypeVar("Weights")


class BarMask(NamedTuple):
    """The flagged bars of a `Past`. Each array is boolean, of shape (len(bars),).

    Attributes
    ----------
    is_excluded
        Means skip these bars.
    has_bad_return
        The return into the bar is not a one-bar market return.
    is_linked
        The return into the bar has been chain-linked out of the prices.
    width
        `is_excluded` and `has_bad_return` hold only for this many of a row's newest bars.
    """

    is_excluded: np.ndarray
    has_bad_return: np.ndarray
    is_linked: np.ndarray
    width: int


class Past:
    """The history from which features are computed.

    A feature returns one value for each of the last `rows` bars. For each of these rows it may read `lookback` bars:
    the row's own and those before it. Methods take `values` of shape (len(bars),), and unless stated otherwise return
    shape (rows,). Jumps and long gaps are chain-linked out of the prices, and means skip flagged bars.
    """

    def __init__(self, bars: Bars, lookback: int, mask: BarMask | None = None) -> None:
        self._mask = mask
        self.bars = bars
        self.lookback = lookback
        self.rows = len(bars) - lookback + 1

    @property
    def longest(self) -> int:
        """The maximum filter width. It is below `lookback`, because returns and forward fills read earlier bars."""
        return self.lookback - MAX_FORWARD_FILL_BARS - 1

    @cached_property
    def log_close(self) -> np.ndarray:
        """The natural logarithm of each close, shape (len(bars),)."""
        return np.log(self.bars.close)

    @cached_property
    def returns(self) -> np.ndarray:
        """The log return of each bar, shape (len(bars),). It is 0 for the first bar."""
        returns = np.zeros(len(self.bars))
        returns[1:] = self.log_close[1:] - self.log_close[:-1]
        if self._mask:
            returns[self._mask.is_linked] = 0  # Linking leaves a rounding error, which has a sign.
        return returns

    @cached_property
    def recent_returns(self) -> np.ndarray:
        """`returns` with 0 for each flagged one. Only lags below half of `lookback` may be read from it."""
        if self._mask:
            return np.where(self._mask.has_bad_return, 0, self.returns)
        return self.returns

    @cached_property
    def scale(self) -> np.ndarray:
        """The volatility per bar at each row. It uses absolute returns, so that a single crash does not dominate it."""
        absolute_returns = np.abs(self.returns)
        fast_mean = self.mean(absolute_returns, _FAST_SCALE_WIDTH, span=_FAST_SCALE_SPAN)
        slow_mean = self.mean(absolute_returns, self.longest)
        if self._mask:
            # Flagged bars count at the long-run mean, or the first few returns after a frozen run would set the scale.
            weights = get_exponential_weights(_FAST_SCALE_SPAN, min(_FAST_SCALE_WIDTH, self.longest))
            flagged_weight = self.filter(self._mask.is_excluded.astype(float), weights[-self._mask.width :])
            fast_mean = (1 - flagged_weight) * np.nan_to_num(fast_mean) + flagged_weight * slow_mean
        return np.maximum(fast_mean + _SLOW_SCALE_WEIGHT * slow_mean, MIN_SCALE)

    def has(self, *columns: str) -> bool:
        """Return whether the bars have all of `columns`."""
        return all(name in self.bars.columns for name in columns)

    def column(self, name: str) -> np.ndarray:
        """Return a column, shape (len(bars),), with missing values forward-filled for up to three bars."""
        original = self.bars.columns[name]
        if not math.isnan(original.sum()):
            return original
        filled = original.copy()
        for lag in range(1, MAX_FORWARD_FILL_BARS + 1):
            filled[lag:] = np.where(np.isnan(filled[lag:]), original[:-lag], filled[lag:])
        return filled

    def windows(self, *widths: int) -> list[int]:
        """Return those of `widths` that do not exceed `longest`."""
        return [width for width in widths if width <= self.longest]

    def lag(self, values: np.ndarray, bars: int = 0) -> np.ndarray:
        """Return the value `bars` bars before each row; by default, the value at the row itself."""
        end_index = len(values) - bars
        return values[end_index - self.rows : end_index]

    def filter(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the values up to each row. `weights` are ordered from oldest to newest.

        Each sum is computed independently. A running sum would carry rounding errors from before the lookback.
        """
        return np.correlate(values[-(self.rows + len(weights) - 1) :], weights)

    def mean(self, values: np.ndarray, width: int, span: float = np.inf) -> np.ndarray:
        """Return the mean of the last `width` values at each row, ignoring NaN and flagged bars.

        `width` is capped at `longest`. A finite `span` makes the mean exponentially weighted.
        """
        weights = get_exponential_weights(span, min(width, self.longest))
        if self._mask and self.rows == 1:
            return self._compute_masked_row_means(values, weights[None])[0]
        if self._mask:
            return self._compute_masked_means(values, [weights], self._mask)[0]
        return _apply_ignoring_nan(self.filter, values, weights)

    def apply_filter_bank(self, values: np.ndarray, bank: FilterBank) -> np.ndarray:
        """Apply `filter` with each set of weights in `bank`, giving shape (filters, rows)."""
        if self.rows == 1:
            return bank.matrix @ values[-bank.matrix.shape[1] :, None]
        return np.array([self.filter(values, weights) for weights in bank.weights])

    def compute_weighted_means(self, values: np.ndarray, bank: FilterBank) -> np.ndarray:
        """Apply a bank whose filters each sum to 1, ignoring NaN and flagged bars, giving shape (filters, rows)."""
        if self._mask and self.rows == 1:
            return self._compute_masked_row_means(values, bank.matrix)
        if self._mask:
            return self._compute_masked_means(values, bank.weights, self._mask)
        return _apply_ignoring_nan(self.apply_filter_bank, values, bank)

    @cached_property
    def _is_included_in_last_row(self) -> np.ndarray:
        is_included = np.ones(len(self.bars), bool)
        if self._mask:
            is_included[-self._mask.width :] = ~self._mask.is_excluded[-self._mask.width :]
        return is_included

    def _compute_masked_row_means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`_compute_masked_means` for a single row, with `weights` of shape (filters, width), in two products."""
        width = weights.shape[1]
        is_included = self._is_included_in_last_row[-width:] & ~np.isnan(values[-width:])
        total_weights = weights @ is_included
        total_weights[total_weights == 0] = np.nan
        return (weights @ np.where(is_included, values[-width:], 0) / total_weights)[:, None]

    @np.errstate(invalid="ignore")
    def _compute_masked_means(self, values: np.ndarray, filters: list[np.ndarray], mask: BarMask) -> np.ndarray:
        """Renormalize each filter over the values that are neither NaN nor excluded, giving shape (filters, rows)."""
        length = self.rows + max(map(len, filters)) - 1
        is_present = ~np.isnan(values[-length:])
        terms = np.array([np.where(is_present, values[-length:], 0), is_present])  # of the sums and of the weights
        included_terms = terms * ~mask.is_excluded[-length:]
        means = np.empty((len(filters), self.rows))
        for index, weights in enumerate(filters):
            totals = np.array([self.filter(series, weights[-mask.width :]) for series in included_terms])
            if len(weights) > mask.width:
                totals += [self.filter(series[: -mask.width], weights[: -mask.width]) for series in terms]
            means[index] = totals[0] / totals[1]
        return means


def _apply_ignoring_nan(
    apply_weights: Callable[[np.ndarray, Weights], np.ndarray], values: np.ndarray, weights: Weights
) -> np.ndarray:
    """Compute a weighted mean, and renormalize the weights over the values that are not NaN."""
    means = apply_weights(values, weights)
    if math.isnan(means.sum()):
        is_present = ~np.isnan(values)
        sums = apply_weights(np.where(is_present, values, 0), weights)
        means = sums / apply_weights(is_present.astype(float), weights)
    return means


Feature = Callable[[Past], dict[str, np.ndarray]]
