"""The quantity that every member predicts."""

import numpy as np

from tidecast.data.anomalies import CONTEXT_BARS, Anomalies, detect_anomalies
from tidecast.data.bars import Bars


def compute_forward_returns(bars: Bars, horizons: tuple[int, ...], start_index: int = 0) -> np.ndarray:
    """Compute the log return from each bar's close to the close one horizon later.

    Parameters
    ----------
    bars
        Oldest first.
    horizons
        In bars.
    start_index
        The first bar to compute returns from. Earlier bars are the context of the anomaly detector.

    Returns
    -------
    numpy.ndarray
        Shape (len(bars) - start_index, horizons). NaN where the return starts at a flagged close, spans a missing or
        flagged bar, or ends after the last bar.
    """
    context_start = max(start_index - CONTEXT_BARS, 0)
    anomalies = detect_anomalies(bars[context_start:])[start_index - context_start :]
    return compute_masked_returns(bars[start_index:], anomalies, horizons)


def compute_masked_returns(bars: Bars, anomalies: Anomalies, horizons: tuple[int, ...]) -> np.ndarray:
    """Return what `compute_forward_returns` does, given the flag of each bar."""
    log_close = np.log(bars.close)
    is_break = anomalies.has_bad_return
    is_break[1:] |= bars.calendar.count_missing_bars(bars.time) > 0
    breaks_so_far = np.cumsum(is_break)
    forward_returns = np.full((len(bars), len(horizons)), np.nan)
    for column, horizon in enumerate(horizons):
        is_unbroken = breaks_so_far[horizon:] == breaks_so_far[:-horizon]
        forward_returns[:-horizon, column] = np.where(is_unbroken, log_close[horizon:] - log_close[:-horizon], np.nan)
    forward_returns[anomalies.has_bad_close] = np.nan
    return forward_returns
