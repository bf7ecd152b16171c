"""Defects of a feed, which would otherwise be mistaken for drift.

Jumps and frozen prices are those that the shared detector flags, so a real crash is never a defect.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel

from tidecast.data.anomalies import Anomalies
from tidecast.data.bars import Bars

VOLUME_BLOCKS_PER_WINDOW = 24
MIN_VOLUME_BLOCK_BARS = 5
MIN_FROZEN_LIMIT = 4
FROZEN_LIMIT_FACTOR = 2
LONG_WEEKEND_BARS = 72  # hourly
MIN_VOLUME_LIMIT = 30.0
VOLUME_LIMIT_FACTOR = 3
# One change of unit shows in up to two windows, so the two windows with the largest ratios are ignored.
IGNORED_VOLUME_WINDOW_COUNT = 2
_MIN_VOLUME_RATIO = 1e-9  # keeps the ratio finite for a block without volume


class FeedLimits(BaseModel):
    """The limits of the symptoms that a healthy feed also has. The fields are stored in `reference.json`.

    Attributes
    ----------
    frozen
        The longest acceptable run of flagged bars that repeat the previous close.
    volume
        The largest acceptable change of the volume, as a ratio that is measured as `FeedDefects.volume` is.
    """

    frozen: int
    volume: float

    @classmethod
    def fit(cls, bars: Bars, anomalies: Anomalies, window: int) -> Self:
        """Set each limit well above what recurs in the windows of the training `bars`. One incident raises neither."""
        window_count = len(bars) // window

        def compute_window_maxima(values: np.ndarray) -> np.ndarray:
            return np.sort(values[-window_count * window :].reshape(window_count, window).max(axis=1))

        run_maxima = compute_window_maxima(_measure_repeat_runs(bars.close))
        volume_maxima = compute_window_maxima(_measure_volume_ratios(bars, anomalies, window))
        return cls(
            frozen=max(FROZEN_LIMIT_FACTOR * int(np.median(run_maxima)), MIN_FROZEN_LIMIT),
            volume=max(
                VOLUME_LIMIT_FACTOR * volume_maxima[:-IGNORED_VOLUME_WINDOW_COUNT].max(initial=0), MIN_VOLUME_LIMIT
            ),
        )

    def get_frozen_limit(self, window: int) -> int:
        """Return `frozen`, capped so that a frozen run is found within half a `window` whatever the training data."""
        return min(self.frozen, max(window // 2, LONG_WEEKEND_BARS))


@dataclass(frozen=True)
class FeedDefects:
    """The size of each defect at each bar, and 0 where the bar does not have it. Arrays have shape (bars,).

    Attributes
    ----------
    frozen
        The length so far of a flagged run of repeated closes.
    jump
        The ratio between a flagged close and the previous one, in the direction that exceeds 1.
    volume
        The ratio, likewise, between the median volume of the bar's block and that of the preceding window, after
        dividing out any change of the volatility in the same direction.
    """

    frozen: np.ndarray
    jump: np.ndarray
    volume: np.ndarray

    @property
    def is_defective(self) -> np.ndarray:
        """Whether each bar has any defect."""
        return self.frozen + self.jump + self.volume > 0

    def count_bars_until_clear(self, bar_count: int) -> int:
        """Return how many more bars it takes until the newest `bar_count` bars have no defect."""
        is_defective = self.is_defective[-bar_count:]
        if not is_defective.any():
            return 0
        return bar_count - int(np.argmax(is_defective[::-1]))


def find_feed_defects(bars: Bars, anomalies: Anomalies, limits: FeedLimits, window: int) -> FeedDefects:
    """Find the flagged jumps, and the frozen runs and changes of volume unit beyond `limits`.

    Parameters
    ----------
    anomalies
        The detector's flags of `bars`.
    window
        The number of earlier bars whose volume is the reference. The first `window` bars have no volume defect.
    """
    run_lengths = _measure_repeat_runs(bars.close)
    close_ratios = np.exp(np.abs(_compute_log_returns(bars.close)))
    volume_ratios = _measure_volume_ratios(bars, anomalies, window)
    return FeedDefects(
        frozen=np.where(anomalies.is_stale & (run_lengths > limits.get_frozen_limit(window)), run_lengths, 0),
        jump=np.where(anomalies.is_jump, close_ratios, 0),
        volume=np.where(volume_ratios > limits.volume, volume_ratios, 0),
    )


def _compute_log_returns(close: np.ndarray) -> np.ndarray:
    log_close = np.log(close)
    return np.diff(log_close, prepend=log_close[:1])


def _measure_repeat_runs(close: np.ndarray) -> np.ndarray:
    """Count the consecutive bars, up to each bar, that repeat the previous close."""
    indices = np.arange(len(close))
    has_changed = np.diff(close, prepend=np.nan) != 0
    return indices - np.maximum.accumulate(np.where(has_changed, indices, 0))


def _compute_traded_medians(volumes: np.ndarray) -> np.ndarray:
    """Return the median of the positive volumes in each row, or 0 if it has none. A thin market has many zeros."""
    sorted_volumes = np.sort(np.nan_to_num(volumes), axis=1)
    block_bars = volumes.shape[1]
    median_indices = np.minimum(((sorted_volumes <= 0).sum(axis=1) + block_bars) // 2, block_bars - 1)
    return sorted_volumes[np.arange(len(volumes)), median_indices]


def _measure_volume_ratios(bars: Bars, anomalies: Anomalies, window: int) -> np.ndarray:
    """Compare each block of bars with the window before it. Frozen and filler bars are skipped, and get the ratio 1."""
    ratios = np.ones(len(bars))
    block_bars = max(window // VOLUME_BLOCKS_PER_WINDOW, MIN_VOLUME_BLOCK_BARS)
    reference_block_count = max(window // block_bars, 1)
    indices = np.flatnonzero(~anomalies.is_stale)
    blocks = indices[len(indices) % block_bars :].reshape(-1, block_bars)
    if "volume" not in bars.columns or len(blocks) <= reference_block_count:
        return ratios

    def compare_with_reference(block_values: np.ndarray) -> np.ndarray:
        references = np.median(sliding_window_view(block_values[:-1], reference_block_count), axis=1)
        values = block_values[reference_block_count:]
        return np.divide(values, references, out=np.ones(len(values)), where=references > 0)

    volume_ratios = compare_with_reference(_compute_traded_medians(bars.columns["volume"][blocks]))
    return_sizes = np.where(anomalies.has_bad_return, 0, np.abs(_compute_log_returns(bars.close)))
    volatility_ratios = compare_with_reference(return_sizes[blocks].mean(axis=1))
    # A crash multiplies the volume and the volatility together, and a change of unit only the volume.
    increases = volume_ratios / np.maximum(volatility_ratios, 1)
    decreases = np.clip(volatility_ratios, None, 1) / np.maximum(volume_ratios, _MIN_VOLUME_RATIO)
    ratios[blocks[reference_block_count:]] = np.maximum(np.maximum(increases, decreases), 1)[:, None]
    return ratios
