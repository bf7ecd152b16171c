"""Screening a wide table's columns for each fold. One column is read at a time, so the table is never in memory."""

from dataclasses import dataclass

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.progress import ProgressCallback
from tidecast.tabular.dataset import RowIndexer, TabularDataset
from tidecast.tabular.leakage import is_copy_of_target
from tidecast.training.binning import (
    BIN_COUNT,
    assign_quantile_bins,
    compute_mutual_information,
    count_bin_pairs,
    encode_bin_pairs,
)
from tidecast.training.folds import Fold

# The number of columns that a fold keeps, unless `selection.information` sets it.
MIN_FEATURES = 10
MAX_FEATURES = 50
NONLINEAR_FEATURE_COUNT = 5  # These are ranked by mutual information, to find effects that are not monotonic.

PERIOD_COUNT = 32  # A fold's training rows are split into this many consecutive periods.
MIN_T_STATISTIC = 3.5  # Of a column's covariance with the target over those periods.
MIN_MUTUAL_INFORMATION = 1e-12  # A column with no more than this is constant or empty.


@dataclass(frozen=True)
class ScreeningResult:
    """The columns that each fold keeps, the number screened, and how many of those are constant in the last fold.

    `target_copies` are the kept columns that restate the target.
    """

    columns_by_fold: list[list[str]]
    candidate_count: int
    constant_count: int
    target_copies: list[str]


def screen_columns(
    dataset: TabularDataset,
    row_order: RowIndexer,
    candidate_names: list[str],
    target: np.ndarray,
    folds: list[Fold],
    column_limit: int | None,
    progress: ProgressCallback,
) -> ScreeningResult:
    """Choose each fold's columns from its own training rows.

    Parameters
    ----------
    row_order
        Sorts the dataset's rows by time.
    target
        Shape (rows,), in time order.
    column_limit
        The number of columns to keep, or None to keep those that are significant.

    Raises
    ------
    InputError
        With the code `constant_features`, if a fold has no informative column.
    """
    # The bin edges come from the first fold's training rows, which precede every test row.
    reference_rows = folds[0].train_rows
    target_bins = assign_quantile_bins(target, target[reference_rows])
    t_statistics = np.zeros((len(folds), len(candidate_names)))
    information = np.zeros_like(t_statistics)
    copy_names = []
    for column_index, name in enumerate(candidate_names):
        progress("Screening columns", 0.4 * column_index / len(candidate_names))
        values = dataset.read_column(name)[row_order]
        pair_codes = encode_bin_pairs(target_bins, assign_quantile_bins(values, values[reference_rows]))
        if is_copy_of_target(count_bin_pairs(pair_codes)):
            copy_names.append(name)
        for fold_index, fold in enumerate(folds):
            counts = _count_pairs_by_period(pair_codes[fold.train_rows])
            t_statistics[fold_index, column_index] = _compute_covariance_t_statistic(counts)
            information[fold_index, column_index] = compute_mutual_information(counts.sum(axis=0))

    columns_by_fold = []
    for fold_t_statistics, fold_information in zip(t_statistics, information, strict=True):
        column_indices = _rank_columns(fold_t_statistics, fold_information, column_limit)
        if not column_indices:
            raise InputError(
                "No column varies with the target in a fold's training rows. Check the table.", code="constant_features"
            )
        columns_by_fold.append([candidate_names[index] for index in column_indices])
    constant_count = int(np.sum(information[-1] <= MIN_MUTUAL_INFORMATION))
    target_copies = [name for name in copy_names if any(name in columns for columns in columns_by_fold)]
    return ScreeningResult(columns_by_fold, len(candidate_names), constant_count, target_copies)


def _count_pairs_by_period(pair_codes: np.ndarray) -> np.ndarray:
    """Return contingency tables of shape (PERIOD_COUNT, BIN_COUNT, BIN_COUNT), without the missing values."""
    counts = np.array([count_bin_pairs(period) for period in np.array_split(pair_codes, PERIOD_COUNT)])
    return counts[:, :BIN_COUNT, :BIN_COUNT]


def _compute_covariance_t_statistic(counts: np.ndarray) -> float:
    """Compute the absolute t-statistic of the per-period covariance between the target's bin and the column's.

    Two autocorrelated series agree by chance for long stretches, so a correlation over all rows would overstate the
    evidence.
    """
    joint = counts / max(counts.sum(), 1)
    bins = np.arange(counts.shape[1])
    centered_target_bins = bins - bins @ joint.sum(axis=(0, 2))
    centered_column_bins = bins - bins @ joint.sum(axis=(0, 1))
    covariances = centered_target_bins @ joint @ centered_column_bins
    return float(abs(covariances.mean()) / (covariances.std(ddof=1) + 1e-18) * len(counts) ** 0.5)


def _rank_columns(t_statistics: np.ndarray, information: np.ndarray, column_limit: int | None) -> list[int]:
    """List the columns to keep: the best by t-statistic, then by mutual information, then more up to the limit."""
    by_t_statistic = np.argsort(-t_statistics).tolist()
    significant_count = int(np.sum(t_statistics > MIN_T_STATISTIC))
    monotonic_count = min(max(significant_count, MIN_FEATURES), MAX_FEATURES - NONLINEAR_FEATURE_COUNT)
    ranking = by_t_statistic[:monotonic_count] + np.argsort(-information)[:NONLINEAR_FEATURE_COUNT].tolist()
    if column_limit:
        ranking += by_t_statistic
    return [index for index in dict.fromkeys(ranking) if information[index] > MIN_MUTUAL_INFORMATION][:column_limit]
