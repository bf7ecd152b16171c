"""The combination of the rules for stale prices, gaps and jumps."""

import numpy as np

from tidecast.core.time import HOUR_NS
from tidecast.data.anomalies.flags import Anomalies, AnomalyKind
from tidecast.data.anomalies.jumps import find_jumps
from tidecast.data.anomalies.stale import flag_stale_bars
from tidecast.data.bars import Bars

CONTEXT_BARS = 64
# A gap is long if it lasts an hour, within these limits on the number of missing bars. Shorter gaps are normal in
# thin markets.
_MIN_LONG_GAP_BARS = 3
_MAX_SHORT_GAP_BARS = 30


def detect_anomalies(bars: Bars, context_bars: int = CONTEXT_BARS) -> Anomalies:
    """Flag bad ticks, unit changes, unadjusted splits, frozen runs, filler bars and long gaps.

    Parameters
    ----------
    bars
        Valid bars, as `check_bars` accepts them.
    context_bars
        A flag depends on its own bar and on at most this many earlier bars, never on a later one. Jumps and bad ranges
        depend on `JUMP_CONTEXT_BARS` earlier bars only, and are not flagged in bars that have fewer.
    """
    kinds = np.zeros(len(bars), np.uint8)
    if len(bars) < 2:
        return Anomalies(bars.time, kinds)

    step_ns = bars.calendar.step
    missing_bar_counts = np.zeros(len(bars), np.int64)
    if np.diff(bars.time).max() > step_ns:
        missing_bar_counts[1:] = bars.calendar.count_missing_bars(bars.time)
    long_gap_bars = min(max(HOUR_NS // step_ns, _MIN_LONG_GAP_BARS), _MAX_SHORT_GAP_BARS)

    # A later rule overrides an earlier one. Rules with a short context come last, so they never depend on a long one.
    flag_stale_bars(bars, context_bars, kinds)
    jump_indices, jump_kinds = find_jumps(bars, missing_bar_counts)
    kinds[missing_bar_counts >= long_gap_bars] = AnomalyKind.GAP
    if len(jump_indices):
        is_kept = (jump_kinds != AnomalyKind.BAD_RANGE) | (kinds[jump_indices] != AnomalyKind.GAP)
        kinds[jump_indices[is_kept]] = jump_kinds[is_kept]
    return Anomalies(bars.time, kinds)
