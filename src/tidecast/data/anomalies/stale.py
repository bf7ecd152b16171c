"""Frozen runs and filler bars: closes that a feed copied from an earlier bar.

Thin markets, stablecoins and coarse ticks repeat closes too. A run is therefore judged against how often the close
repeated before the run began.
"""

import numpy as np

from tidecast.core.time import HOUR_NS
from tidecast.data.anomalies.flags import AnomalyKind
from tidecast.data.bars import Bars

# A run is frozen if it is this improbable at the earlier repeat rate, and that rate is at most `MAX_REPEAT_RATE`.
MAX_RUN_PROBABILITY = 1e-7
MAX_REPEAT_RATE = 1 / 8
MIN_FILLER_DURATION_NS = HOUR_NS
# A price with so few significant digits, or this close to 1, can stay constant for long while it trades.
COARSE_PRICE_DIGITS = 4
PEG_TOLERANCE = 0.005


def flag_stale_bars(bars: Bars, context_bars: int, kinds: np.ndarray) -> None:
    """Write `FROZEN`, `FILLER` and `CATCH_UP` into `kinds`, of shape (bars,), from `context_bars` earlier bars."""
    is_repeat = np.zeros(len(bars), bool)
    is_repeat[1:] = bars.close[1:] == bars.close[:-1]
    if not _has_suspicious_repeat(bars, is_repeat):
        return

    # `CATCH_UP` reads the previous bar's flag, which takes one bar of the context.
    repeats = _Repeats(bars, is_repeat, window_bars=context_bars - 1)
    is_frozen = repeats.find_frozen()
    has_no_trades = repeats.find_untraded()
    is_filler = has_no_trades & (is_frozen | repeats.find_long_untraded_runs())
    kinds[repeats.indices[is_frozen]] = AnomalyKind.FROZEN
    kinds[repeats.indices[is_filler]] = AnomalyKind.FILLER

    next_indices = repeats.indices[is_frozen | is_filler] + 1
    next_indices = next_indices[next_indices < len(bars)]
    kinds[next_indices[~is_repeat[next_indices]]] = AnomalyKind.CATCH_UP


def _has_suspicious_repeat(bars: Bars, is_repeat: np.ndarray) -> bool:
    """The fast path: no rule flags a single repeat that has a range and a new, positive volume."""
    indices = np.flatnonzero(is_repeat)
    if not len(indices):
        return False
    is_suspicious = is_repeat[indices - 1]
    if "volume" in bars.columns:
        volume = bars.columns["volume"]
        is_suspicious |= (volume[indices] == 0) | (volume[indices] == volume[indices - 1])
    if "high" in bars.columns and "low" in bars.columns:
        is_suspicious |= bars.columns["high"][indices] == bars.columns["low"][indices]
    return bool(is_suspicious.any())


class _Repeats:
    """The bars whose close equals the previous one. Attributes and results have one value for each of `indices`.

    Each bar's window of `window_bars` bars is divided into its run of repeats and the earlier bars.
    """

    def __init__(self, bars: Bars, is_repeat: np.ndarray, window_bars: int) -> None:
        self.indices = np.flatnonzero(is_repeat)
        self._bars = bars
        self._is_repeat = is_repeat
        self._window_bars = window_bars
        self._window_lengths = np.minimum(self.indices, window_bars)
        self._run_lengths = self._measure_runs(is_repeat)
        self._earlier_bar_counts = self._window_lengths - self._run_lengths
        self._earlier_repeat_counts = self._count_in_window(is_repeat) - self._run_lengths
        self._all_nan = np.full(len(bars), np.nan)
        self._has_zero_volume = self._get_column("volume") == 0

    def find_frozen(self) -> np.ndarray:
        """Return whether the repeat is implausible for a market that trades."""
        is_liquid = self._earlier_repeat_counts <= MAX_REPEAT_RATE * self._earlier_bar_counts
        has_long_reference = 4 * self._earlier_bar_counts >= self._window_bars
        is_long_run = 4 * self._run_lengths > 3 * self._window_bars
        repeat_rate = (self._earlier_repeat_counts + 1) / (self._earlier_bar_counts + 2)  # Laplace's estimate
        is_improbable = has_long_reference & (repeat_rate**self._run_lengths < MAX_RUN_PROBABILITY)

        has_fine_price = ~_is_coarse(self._bars.close[self.indices])
        has_same_volume = self._match_previous("volume")
        is_constant = is_long_run & (has_fine_price | has_same_volume)

        high = self._get_column("high")
        low = self._get_column("low")
        is_duplicate = has_same_volume & self._match_previous("high") & self._match_previous("low")
        is_duplicate &= has_fine_price & (high > low)[self.indices] & ~self._has_zero_volume[self.indices]

        # The first bar without a range or trades after only active ones. The run's first close may be inactive too.
        is_inactive = (high == low) | self._has_zero_volume
        was_always_active = self._count_in_window(is_inactive) <= self._run_lengths + 1
        is_sudden = is_inactive[self.indices] & was_always_active & (self._earlier_repeat_counts == 0)
        return (is_liquid & (is_improbable | is_constant)) | is_duplicate | (is_sudden & has_long_reference)

    def find_untraded(self) -> np.ndarray:
        """Return whether the volume is zero. Some vendors report zero for every bar, which does not count."""
        change_counts = self._earlier_bar_counts - self._earlier_repeat_counts
        untraded_change_counts = self._count_in_window(self._has_zero_volume & ~self._is_repeat)
        reports_volume = 2 * untraded_change_counts < change_counts
        return self._has_zero_volume[self.indices] & (reports_volume | (self._run_lengths == self._window_bars))

    def find_long_untraded_runs(self) -> np.ndarray:
        """Return whether the volume has been zero for `MIN_FILLER_DURATION_NS`, or for the whole window."""
        min_run_length = min(MIN_FILLER_DURATION_NS / self._bars.calendar.step, self._window_bars)
        return self._measure_runs(self._has_zero_volume & self._is_repeat) >= min_run_length

    def _get_column(self, name: str) -> np.ndarray:
        return self._bars.columns.get(name, self._all_nan)

    def _match_previous(self, column_name: str) -> np.ndarray:
        values = self._get_column(column_name)
        return values[self.indices] == values[self.indices - 1]

    def _count_in_window(self, condition: np.ndarray) -> np.ndarray:
        cumulative_counts = np.cumsum(condition)
        return cumulative_counts[self.indices] - cumulative_counts[self.indices - self._window_lengths]

    def _measure_runs(self, condition: np.ndarray) -> np.ndarray:
        """Count the consecutive bars of the window, ending at each repeat, for which `condition` holds."""
        last_false_indices = np.maximum.accumulate(np.where(condition, 0, np.arange(len(condition))))
        return np.minimum(self.indices - last_false_indices[self.indices], self._window_bars)


def _is_coarse(prices: np.ndarray) -> np.ndarray:
    significands = prices / 10 ** (np.floor(np.log10(prices)) + 1 - COARSE_PRICE_DIGITS)
    has_few_digits = np.abs(significands - np.rint(significands)) < 1e-3  # allows for storage as float32
    return has_few_digits | (np.abs(prices - 1) <= PEG_TOLERANCE)
