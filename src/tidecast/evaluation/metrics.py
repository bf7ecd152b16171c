"""Loss functions and accuracy metrics.

Throughout, `actual` and `point` are log returns of shape (rows,), and `quantiles` are log returns at the levels
`QUANTILES`, of shape (rows, len(QUANTILES)).
"""

from dataclasses import dataclass

import numpy as np

from tidecast.spec import QUANTILES


@dataclass(frozen=True)
class AccuracyMetrics:
    """The accuracy of one forecaster at one horizon. The fields are stored in `manifest.json`.

    Attributes
    ----------
    rmse, mae
        The errors of the log return.
    price_rmse, price_mae, mape
        The errors of the price. `mape` is a fraction.
    pearson
        The correlation of forecast and realized returns, or None if either is constant.
    hit_rate
        The fraction of correct signs, among the rows where the forecast and the return are both nonzero.
    confusion
        The counts of these rows, indexed by [forecast up, down][price up, down].
    pinball
        The mean quantile loss.
    below
        The fraction of outcomes below each quantile.
    coverage_90
        The fraction of outcomes within the 90% prediction interval.
    """

    rmse: float
    mae: float
    price_rmse: float
    price_mae: float
    mape: float
    pearson: float | None
    hit_rate: float | None
    confusion: tuple[tuple[int, int], tuple[int, int]]
    pinball: float
    below: tuple[float, ...]
    coverage_90: float


def compute_pinball_loss(actual: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return the quantile (pinball) loss of each row, averaged over the levels, shape (rows,)."""
    errors = actual[:, None] - quantiles
    return (errors * (np.array(QUANTILES) - (errors < 0))).mean(axis=1)


def is_within_interval(actual: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return 1.0 for each outcome within the 90% prediction interval, bounds included, and otherwise 0.0."""
    return ((actual >= quantiles[:, 0]) & (actual <= quantiles[:, -1])).astype(float)


def compute_pearson(actual: np.ndarray, point: np.ndarray) -> float:
    """Return the Pearson correlation over the rows where `actual` is not NaN, or 0 if either side is constant."""
    is_labeled = ~np.isnan(actual)
    actual = actual[is_labeled]
    point = point[is_labeled]
    if len(actual) == 0 or point.std() == 0 or actual.std() == 0:
        return 0.0
    return float(np.corrcoef(actual, point)[0, 1])


def compute_accuracy(
    actual: np.ndarray, point: np.ndarray, quantiles: np.ndarray, last_close: np.ndarray
) -> AccuracyMetrics:
    """Compute all metrics over labeled rows. `last_close`, of shape (rows,), converts the returns to prices."""
    errors = actual - point
    price_errors = last_close * (np.exp(actual) - np.exp(point))
    true_up, false_up = _count_directions(actual[point > 0])
    false_down, true_down = _count_directions(actual[point < 0])
    signed_count = true_up + false_up + false_down + true_down
    return AccuracyMetrics(
        rmse=float(np.sqrt(np.mean(errors**2))),
        mae=float(np.abs(errors).mean()),
        price_rmse=float(np.sqrt(np.mean(price_errors**2))),
        price_mae=float(np.abs(price_errors).mean()),
        mape=float(np.abs(np.expm1(-errors)).mean()),
        pearson=compute_pearson(actual, point) or None,
        hit_rate=(true_up + true_down) / signed_count if signed_count else None,
        confusion=((true_up, false_up), (false_down, true_down)),
        pinball=float(compute_pinball_loss(actual, quantiles).mean()),
        below=tuple((actual[:, None] < quantiles).mean(axis=0).tolist()),
        coverage_90=float(is_within_interval(actual, quantiles).mean()),
    )


def _count_directions(returns: np.ndarray) -> tuple[int, int]:
    """The numbers of positive and of negative returns."""
    return int(np.sum(returns > 0)), int(np.sum(returns < 0))
