"""Feature selection and outlier detection. Both read only the training rows of one fold."""

from dataclasses import replace

import numpy as np

from tidecast.core.errors import InputError
from tidecast.models.member import Training
from tidecast.spec import SelectionConfig
from tidecast.training.binning import (
    assign_quantile_bins,
    compute_mutual_information,
    count_bin_pairs,
    encode_bin_pairs,
)

MAX_INFORMATION_ROWS = 20_000  # More rows are subsampled to estimate mutual information.
SHAP_ROW_COUNT = 1000
ISOLATION_TREE_COUNT = 50


def select_features(training_data: Training, config: SelectionConfig) -> np.ndarray:
    """Drop constant features, then keep the best by mutual information, and of those the best by SHAP value.

    Returns
    -------
    numpy.ndarray
        Column indices: best first if `config` ranks them, and otherwise ascending.

    Raises
    ------
    InputError
        With the code `constant_features`, if no feature varies.
    """
    table = training_data.inputs.table
    columns = np.flatnonzero(np.fmax.reduce(table, initial=-np.inf) > np.fmin.reduce(table, initial=np.inf))
    if not len(columns):
        raise InputError(
            "No feature varies in a fold's training rows. Check the data and the spec's `features`.",
            code="constant_features",
        )
    if config.information or config.products:
        columns = _rank_by_mutual_information(training_data, columns)[: config.information]
    if config.shap:
        columns = _rank_by_shap_value(training_data, columns)[: config.shap]
    return columns


def find_outlier_rows(training_data: Training, outlier_fraction: float) -> np.ndarray:
    """Find the indices of the most anomalous `outlier_fraction` of rows, by Isolation Forest (Liu et al., 2008)."""
    if not outlier_fraction:
        return np.array([], int)
    from sklearn.ensemble import IsolationForest

    table = np.nan_to_num(training_data.inputs.table[:, training_data.selected])
    forest = IsolationForest(n_estimators=ISOLATION_TREE_COUNT, random_state=training_data.seed).fit(table)
    normality_scores = forest.score_samples(table)
    return np.flatnonzero(normality_scores < np.quantile(normality_scores, outlier_fraction))


def _rank_by_mutual_information(training_data: Training, columns: np.ndarray) -> np.ndarray:
    """Sort `columns` by their mutual information with the target of the shortest horizon, highest first."""
    table = training_data.inputs.table
    target = training_data.targets[:, 0]
    rows = np.flatnonzero(~np.isnan(target))[:: len(table) // MAX_INFORMATION_ROWS + 1]
    target_bins = assign_quantile_bins(target[rows])
    scores = np.empty(len(columns))
    for index, column in enumerate(columns):
        pair_codes = encode_bin_pairs(target_bins, assign_quantile_bins(table[rows, column]))
        scores[index] = compute_mutual_information(count_bin_pairs(pair_codes))
    return columns[np.argsort(-scores, kind="stable")]


def _rank_by_shap_value(training_data: Training, columns: np.ndarray) -> np.ndarray:
    """Sort `columns` by their mean absolute SHAP value in a default XGBoost fit, highest first."""
    from tidecast.models.members.xgboost import XGBoost

    inputs = training_data.inputs
    fitted = XGBoost().fit(replace(training_data, selected=columns))
    [ranking] = fitted.explain(inputs.sample_batch(SHAP_ROW_COUNT)).values()
    return np.array([inputs.names.index(name) for name in ranking.index])
