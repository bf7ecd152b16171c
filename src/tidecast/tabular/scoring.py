"""Scoring a tabular model's out-of-fold predictions, with tests that allow for overlapping labels."""

import numpy as np

from tidecast.evaluation.metrics import compute_pearson
from tidecast.evaluation.significance import compute_diebold_mariano_p_value, compute_positive_mean_p_value
from tidecast.tabular.fitting import OutOfFoldPredictions
from tidecast.tabular.manifest import TabularScore

MAX_AUTOCORRELATION = 0.02  # Labels at a lag with less autocorrelation than this do not overlap.
MIN_ROWS_PER_SPAN = 20  # The estimated span is at most about 1/20 of the rows.


def estimate_label_span(target: np.ndarray) -> int:
    """Estimate the number of rows that one label spans: the first lag at which its autocorrelation vanishes.

    Parameters
    ----------
    target
        Shape (rows,), in time order, NaN where unknown.
    """
    centered = np.nan_to_num(target - np.nanmean(target))
    power_spectrum = np.abs(np.fft.rfft(centered, 2 * len(centered))) ** 2
    autocovariance = np.fft.irfft(power_spectrum)[: len(centered) // MIN_ROWS_PER_SPAN + 2]
    uncorrelated_lags = np.flatnonzero(autocovariance < MAX_AUTOCORRELATION * autocovariance[0])
    return int(uncorrelated_lags[0]) if len(uncorrelated_lags) else len(autocovariance)


def score_predictions(
    predictions: OutOfFoldPredictions, target: np.ndarray, label_span: int, significance_level: float
) -> TabularScore:
    """Score the predictions against each fold's training mean.

    Parameters
    ----------
    target
        Shape (rows,), for all rows in time order.
    label_span
        The number of rows that one label spans, which sets the lags of the tests' standard errors.
    """
    actual = target[predictions.test_rows]
    is_labeled = ~np.isnan(actual)
    actual_excess = (actual - predictions.baseline)[is_labeled]
    predicted_excess = (predictions.blended - predictions.baseline)[is_labeled]
    squared_errors = (actual_excess - predicted_excess) ** 2
    baseline_squared_errors = actual_excess**2
    point_p_value = compute_diebold_mariano_p_value(squared_errors, baseline_squared_errors, label_span)
    cross_products = (actual_excess - actual_excess.mean()) * (predicted_excess - predicted_excess.mean())

    row_offset = predictions.test_rows.start
    fold_rows = [slice(fold.test_start - row_offset, fold.test_end - row_offset) for fold in predictions.folds]
    return TabularScore(
        outcomes=len(actual_excess),
        point_skill=point_p_value < significance_level,
        pearson=compute_pearson(actual, predictions.blended),
        pearson_p=compute_positive_mean_p_value(cross_products, label_span),
        rmse_ratio=float(np.sqrt(np.mean(squared_errors) / np.mean(baseline_squared_errors))),
        point_p=point_p_value,
        level=significance_level,
        fold_pearsons=[compute_pearson(actual[rows], predictions.blended[rows]) for rows in fold_rows],
        member_pearsons=[compute_pearson(actual, outputs) for outputs in predictions.member_outputs.T],
    )
