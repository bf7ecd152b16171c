"""The tests behind `point_skill` and `range_skill`, which training and `compare` share.

Both are Diebold-Mariano tests of the gain over the baseline, less the part that tick rounding can explain. Throughout,
`runs` are the labeled outcomes of one forecaster on identical rows, one for each seed, `ticks` is the relative tick
size at each of these rows, and `horizon` is the number of consecutive rows whose outcomes overlap.
"""

from collections.abc import Sequence

import numpy as np

from tidecast.evaluation.metrics import compute_pinball_loss
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.evaluation.significance import compute_positive_mean_p_value
from tidecast.evaluation.tick_size import compute_quantile_loss_allowance, compute_squared_error_allowance

# GARCH's intervals are too wide for about this many bars after one outlier.
EPISODE_BARS = 64
MAX_EPISODE_FRACTION = 0.1  # of the rows


def compute_point_skill_p_value(runs: Sequence[ForecastOutcomes], ticks: np.ndarray, horizon: int) -> float:
    """Return the one-sided p-value for a lower squared error than the random walk's."""
    actual = runs[0].actual
    gains = actual**2 - np.mean([(actual - run.point) ** 2 for run in runs], axis=0)
    if not gains.any():
        return 1.0
    return compute_positive_mean_p_value(gains - compute_squared_error_allowance(actual, ticks), horizon)


def compute_range_skill_p_value(
    runs: Sequence[ForecastOutcomes], baseline: np.ndarray, ticks: np.ndarray, horizon: int
) -> float:
    """Return the one-sided p-value for a lower quantile loss than that of `baseline`, of shape (rows, levels).

    The gain must also be significant without its most favorable episode, so that one bar cannot decide the verdict.
    Intervals that are the baseline's own, moved by the point forecast, have a p-value of 1.
    """
    if all(np.allclose(run.quantiles - run.point[:, None], baseline, rtol=1e-6, atol=1e-12) for run in runs):
        return 1.0
    actual = runs[0].actual
    baseline_loss = compute_pinball_loss(actual, baseline)
    model_loss = np.mean([compute_pinball_loss(actual, run.quantiles) for run in runs], axis=0)
    gains = baseline_loss - model_loss - compute_quantile_loss_allowance(actual, ticks) * baseline_loss.mean()
    return max(
        compute_positive_mean_p_value(gains, horizon),
        compute_positive_mean_p_value(_drop_best_episode(gains, horizon), horizon),
    )


def _drop_best_episode(gains: np.ndarray, horizon: int) -> np.ndarray:
    """Remove the consecutive rows with the largest sum of `gains`."""
    row_count = min(EPISODE_BARS + horizon - 1, int(MAX_EPISODE_FRACTION * len(gains)))
    cumulative = np.cumsum(np.append(0, gains))
    start = int(np.argmax(cumulative[row_count:] - cumulative[: len(cumulative) - row_count]))
    return np.delete(gains, slice(start, start + row_count))
