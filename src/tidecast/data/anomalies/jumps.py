"""Bad ticks, unit changes, unadjusted splits and bad ranges.

A real crash trades through its range, on high volume. A data error is a discontinuity between two bars, or a price that
contradicts its own bar. Every size here is an absolute natural logarithm of a price ratio.
"""

from math import exp, log

import numpy as np

from tidecast.core.time import DAY_NS
from tidecast.data.anomalies.flags import AnomalyKind
from tidecast.data.bars import Bars

_REFERENCE_BARS = 3
JUMP_CONTEXT_BARS = _REFERENCE_BARS + 1  # The return out of a bad tick reads the flag of the tick.

MIN_JUMP = 0.09  # No smaller return is flagged.
MIN_CLOSURE_JUMP = 0.2
LARGE_JUMP = log(1.8)
UNVERIFIED_JUMP = log(3.8)  # replaces `LARGE_JUMP` where no volume can confirm a real move
EXTREME_JUMP = log(8)
IMPOSSIBLE_JUMP = log(50)

# Multiples of the local volatility that a distance without trades, and any other move, must exceed.
DISCONTINUITY_MULTIPLE = 3
MOVE_MULTIPLE = 10
MIN_DAILY_VOLATILITY = 0.03  # scaled by the square root of time

# Multiples of the median volume of the reference bars.
SURGE_VOLUME_RATIO = 2.5
ORDINARY_VOLUME_RATIO = 1.5

SPLIT_SIZES = np.log([1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50])
# A jump matches a ratio within this multiple of the local volatility, and within these limits.
RATIO_TOLERANCE_MULTIPLE = 2
MIN_RATIO_TOLERANCE = 0.01
MAX_RATIO_TOLERANCE = 0.035
UNIT_TOLERANCE = 0.1
# The fraction of a jump that may remain after the next bar, if that bar reverses a flagged or an unflagged jump.
MAX_FLAGGED_REMAINDER = 0.5
MAX_UNFLAGGED_REMAINDER = 0.05


def find_jumps(bars: Bars, missing_bar_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the bars with a discontinuous close or an implausible range.

    Parameters
    ----------
    missing_bar_counts
        Shape (bars,). The number of missing bars before each bar.

    Returns
    -------
    indices : ndarray of int
        The flagged bars, ascending.
    kinds : ndarray of int
        The `AnomalyKind` of each.
    """
    indices = _find_candidate_indices(bars)
    if not len(indices):
        return indices, indices

    with np.errstate(all="ignore"):  # A missing value or a zero volume makes a comparison false.
        candidates = _Candidates(bars, indices, missing_bar_counts[indices])
        is_jump = candidates.find_jumps()
        is_reversal = candidates.find_reversals(is_jump)
        has_bad_range = candidates.find_bad_ranges()
    decades = np.rint(candidates.size / log(10))
    is_unit_change = (decades > 0) & (np.abs(candidates.size - decades * log(10)) < UNIT_TOLERANCE)
    kinds = np.select(
        [is_reversal, is_jump & is_unit_change, is_jump & candidates.has_split_ratio, is_jump, has_bad_range],
        [AnomalyKind.BAD_TICK, AnomalyKind.UNIT_CHANGE, AnomalyKind.SPLIT, AnomalyKind.BAD_TICK, AnomalyKind.BAD_RANGE],
    )
    is_flagged = (kinds != AnomalyKind.NONE) & (indices >= JUMP_CONTEXT_BARS)
    return indices[is_flagged], kinds[is_flagged]


def _find_candidate_indices(bars: Bars) -> np.ndarray:
    """Select the few bars that move enough to be flagged, so that the rules cost nothing on the others."""
    close = bars.close
    previous_close = np.concatenate([close[:1], close[:-1]])
    upper_close = np.maximum(close, previous_close)
    lower_close = np.minimum(close, previous_close)
    all_nan = np.full(len(bars), np.nan)
    open_price = bars.columns.get("open", all_nan)
    high = bars.columns.get("high", all_nan)
    low = bars.columns.get("low", all_nan)

    highest_price = np.fmax(np.fmax(high, open_price), upper_close)
    lowest_price = np.fmin(np.fmin(low, open_price), lower_close)
    is_wide = highest_price > lowest_price * exp(LARGE_JUMP)
    has_moved = upper_close > lower_close * exp(MIN_JUMP)
    if not has_moved.any() and not is_wide.any():
        return np.empty(0, int)
    is_traded = (upper_close <= high * exp(MIN_JUMP)) & (low <= lower_close * exp(MIN_JUMP)) & (low < high)
    is_candidate = is_wide | (has_moved & ~is_traded)
    is_candidate[1:] |= has_moved[1:] & is_candidate[:-1]  # a possible reversal
    is_candidate[:_REFERENCE_BARS] = False
    return np.flatnonzero(is_candidate)


def _compute_row_medians(values: np.ndarray) -> np.ndarray:
    """`np.median` for `_REFERENCE_BARS` columns, at a tenth of its overhead. NaN counts as the largest value."""
    return np.sort(values, axis=1)[:, _REFERENCE_BARS // 2]


class _Candidates:
    """Measurements of the bars at `indices` against their reference bars. Arrays have shape (len(indices),)."""

    def __init__(self, bars: Bars, indices: np.ndarray, missing_bar_counts: np.ndarray) -> None:
        windows = indices[:, None] + np.arange(-_REFERENCE_BARS, 1)  # the reference bars, then the candidate

        def get_log_values(name: str) -> np.ndarray:
            return np.log(bars.columns[name][windows]) if name in bars.columns else np.full(windows.shape, np.nan)

        closes = get_log_values("close")
        highs = get_log_values("high")
        lows = get_log_values("low")
        self.indices = indices
        self.previous_close = closes[:, -2]
        self.open = get_log_values("open")[:, -1]
        self.high = highs[:, -1]
        self.low = lows[:, -1]
        self.close = closes[:, -1]
        self.log_return = self.close - self.previous_close
        self.size = np.abs(self.log_return)

        # Some files repeat the close as the high and the low, so a range counts only if it is not always zero.
        reference_range = _compute_row_medians(np.fmax(highs - lows, 0)[:, :-1])
        self.has_range = self.high - self.low + reference_range > 0

        # The median range and the smaller return are unaffected by one bad tick among the reference bars.
        step_ns = bars.calendar.step
        reference_returns = np.abs(np.diff(closes[:, :-1], axis=1))
        min_volatility = MIN_DAILY_VOLATILITY * np.sqrt(step_ns / DAY_NS * (1 + missing_bar_counts))
        self.volatility = np.max([reference_range, reference_returns.min(axis=1), min_volatility], axis=0)
        self.is_large_move = self.size > MOVE_MULTIPLE * self.volatility

        # While a market is closed or its feed is stale, the price can move without a recorded trade.
        elapsed_ns = bars.time[indices] - bars.time[indices - 1]
        follows_session_end = bars.calendar.has_closures & ((step_ns >= DAY_NS) | (elapsed_ns > step_ns))
        self.follows_closure = follows_session_end | (missing_bar_counts > 0) | ~reference_returns.any(axis=1)

        # A split multiplies the traded quantity or the traded value, and only real news multiplies both.
        log_volumes = get_log_values("volume")
        self.volume_ratio = np.exp(log_volumes[:, -1] - _compute_row_medians(log_volumes[:, :-1]))
        self.has_volume_surge = self.volume_ratio * np.exp(np.minimum(self.log_return, 0)) > SURGE_VOLUME_RATIO

        ratio_tolerance = np.clip(RATIO_TOLERANCE_MULTIPLE * self.volatility, MIN_RATIO_TOLERANCE, MAX_RATIO_TOLERANCE)
        opening_size = np.abs(self.open - self.previous_close)
        ratio_size = np.where(opening_size > MIN_JUMP, opening_size, self.size)
        self.has_split_ratio = np.abs(ratio_size[:, None] - SPLIT_SIZES).min(axis=1) < ratio_tolerance

    def find_jumps(self) -> np.ndarray:
        """Return whether the close is discontinuous with the previous close."""
        is_jump = np.where(self.has_range, self._find_jumps_with_range(), self._find_jumps_without_range())
        is_impossible = self.is_large_move & (self.size > IMPOSSIBLE_JUMP)
        return (is_jump | is_impossible) & (self.size > MIN_JUMP)

    def find_reversals(self, is_jump: np.ndarray) -> np.ndarray:
        """Return whether the close returns from a bad tick in the previous bar.

        Without a range, a moderate tick cannot be told from a crash until the next bar reverses it exactly.
        """
        is_isolated_move = ~self.has_range & self.is_large_move & ~self.has_volume_surge
        is_possible_tick = is_isolated_move & (self.size > MIN_CLOSURE_JUMP)
        max_remainders = self.size * np.select(
            [is_jump, is_possible_tick], [MAX_FLAGGED_REMAINDER, MAX_UNFLAGGED_REMAINDER]
        )
        remainders = np.abs(self.log_return[1:] + self.log_return[:-1])
        is_reversal = np.zeros(len(self.indices), bool)
        is_reversal[1:] = (np.diff(self.indices) == 1) & (remainders < max_remainders[:-1])
        return is_reversal & (self.size > MIN_JUMP)

    def find_bad_ranges(self) -> np.ndarray:
        """Return whether the open, high or low is implausibly far from both this close and the previous one."""
        upper_wick = np.fmax(self.high, self.open) - np.maximum(self.close, self.previous_close)
        lower_wick = np.minimum(self.close, self.previous_close) - np.fmin(self.low, self.open)
        wick = np.fmax(upper_wick, lower_wick)
        is_long = wick > np.maximum(LARGE_JUMP, MOVE_MULTIPLE * self.volatility)
        lacks_volume = np.where(
            np.isnan(self.volume_ratio), wick > EXTREME_JUMP, self.volume_ratio < SURGE_VOLUME_RATIO
        )
        return is_long & (lacks_volume | (wick > IMPOSSIBLE_JUMP))

    def _find_jumps_with_range(self) -> np.ndarray:
        min_distance = np.maximum(MIN_JUMP, DISCONTINUITY_MULTIPLE * self.volatility)
        contradicts_range = np.maximum(self.close - self.high, self.low - self.close) > min_distance

        untraded_distance = np.maximum(self.previous_close - self.high, self.low - self.previous_close)
        is_error_in_session = self.has_split_ratio | ~self.has_volume_surge
        max_real_distance = np.where(np.isnan(self.volume_ratio), UNVERIFIED_JUMP, LARGE_JUMP)
        is_error_after_closure = (
            (untraded_distance > MIN_CLOSURE_JUMP)
            & (self.has_split_ratio | (untraded_distance > max_real_distance))
            & ~self.has_volume_surge
        )
        is_error = np.where(self.follows_closure, is_error_after_closure, is_error_in_session)
        is_discontinuous = (untraded_distance > min_distance) & (is_error | (self.size > EXTREME_JUMP))

        # A bad last trade also sets the high or the low, so the range covers it. Only the volume exposes it.
        is_unsupported = (self.size > LARGE_JUMP) & (self.volume_ratio < ORDINARY_VOLUME_RATIO)
        is_unsupported |= (self.size > EXTREME_JUMP) & ~(self.volume_ratio > SURGE_VOLUME_RATIO)
        return contradicts_range | is_discontinuous | (self.is_large_move & is_unsupported)

    def _find_jumps_without_range(self) -> np.ndarray:
        # Real crashes are often as large as a 3:2 split, so that ratio counts only in markets that have splits.
        is_split = self.has_split_ratio & (self.follows_closure | (self.size > LARGE_JUMP))
        is_unsupported = (self.size > LARGE_JUMP) & (self.volume_ratio < ORDINARY_VOLUME_RATIO)
        is_error = (is_split | is_unsupported | (self.size > UNVERIFIED_JUMP)) & ~self.has_volume_surge
        return self.is_large_move & (is_error | (self.size > EXTREME_JUMP))
