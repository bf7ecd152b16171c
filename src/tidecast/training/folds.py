"""Purged walk-forward folds."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.time import format_timestamp
from tidecast.spec import Spec

MIN_BARS = 200  # At a horizon of one bar.
MIN_BARS_PER_HORIZON_STEP = 10  # Added for each further bar of the longest horizon.
MIN_LABELED_ROWS = 50  # In each fold's training rows, and in the test rows of all folds together.


@dataclass(frozen=True)
class Fold:
    """One split of the rows into training rows and later test rows. Both ranges are half-open.

    Attributes
    ----------
    selected
        The indices of the feature columns that selection kept, best first.
    outliers
        The indices of the down-weighted training rows, relative to `train_start`.
    """

    train_start: int
    train_end: int
    test_start: int
    test_end: int
    selected: tuple[int, ...] = ()
    outliers: tuple[int, ...] = ()

    @property
    def train_rows(self) -> slice:
        return slice(self.train_start, self.train_end)

    @property
    def test_rows(self) -> slice:
        return slice(self.test_start, self.test_end)

    @property
    def has_test_rows(self) -> bool:
        """False for the final fit, which trains on every row."""
        return self.test_start < self.test_end


def find_fold_starts(spec: Spec, as_of: np.ndarray) -> list[int]:
    """Find the index of each fold's first test bar. No fold tests on a bar that tuning has used.

    Parameters
    ----------
    as_of
        Shape (bars,). The close time of each bar in nanoseconds, ascending.

    Returns
    -------
    list of int
        Distinct bar indices, ascending.

    Raises
    ------
    InputError
        With the code `insufficient_data`, or `no_fold` if every fold would start after the last bar.
    """
    bar_count = len(as_of)
    max_horizon = spec.horizons[-1]
    required_bar_count = MIN_BARS + MIN_BARS_PER_HORIZON_STEP * (max_horizon - 1)
    if bar_count < required_bar_count:
        raise InputError(
            f"Too little data: {bar_count:,} bars, from {format_timestamp(as_of[0])} to {format_timestamp(as_of[-1])}. "
            f"A horizon of {max_horizon} requires at least {required_bar_count:,}.",
            code="insufficient_data",
        )

    tuned_bar_count = 0
    if spec.tuning:
        tuned_bar_count = int(np.searchsorted(as_of, pd.Timestamp(spec.tuning.until).value, side="right"))
    requested_starts: np.ndarray
    if spec.folds.borders:
        requested_starts = np.searchsorted(as_of, [pd.Timestamp(border).value for border in spec.folds.borders])
    else:
        first_start = max(spec.folds.start * bar_count, tuned_bar_count)
        requested_starts = np.linspace(first_start, bar_count, spec.folds.count, endpoint=False)

    fold_starts = sorted({int(start) for start in np.maximum(requested_starts, tuned_bar_count) if start < bar_count})
    if not fold_starts:
        raise InputError(
            f"No fold starts before the data ends at {format_timestamp(as_of[-1])}. Move `folds.borders` earlier.",
            code="no_fold",
        )
    return fold_starts


def split_folds(spec: Spec, fold_starts: list[int], actual: np.ndarray) -> list[Fold]:
    """Split the rows into purged walk-forward folds (López de Prado, 2018, chapter 7).

    Training stops the longest horizon before each fold's first test row, so no training label overlaps a test row.

    Parameters
    ----------
    fold_starts
        The index of each fold's first test row, ascending.
    actual
        Shape (rows, horizons). The labels, NaN where unknown.

    Returns
    -------
    list of Fold
        One fold for each start, and then the final fit, which has no test rows.

    Raises
    ------
    InputError
        With the code `insufficient_data`, or `constant_price` if every test label of a horizon is zero.
    """
    row_count = len(actual)
    purged_row_count = spec.horizons[-1]
    max_training_rows = spec.folds.window or row_count

    def create_fold(train_end: int, test_start: int, test_end: int) -> Fold:
        return Fold(max(train_end - max_training_rows, 0), max(train_end, 0), test_start, test_end)

    folds = [create_fold(start - purged_row_count, start, end) for start, end in pairwise([*fold_starts, row_count])]
    folds.append(create_fold(row_count, row_count, row_count))
    _validate_labels(folds, actual, purged_row_count)
    return folds


def count_labeled_rows(actual: np.ndarray) -> int:
    """Count the known labels in `actual`, of shape (rows, horizons), at the horizon that has the fewest."""
    return int(np.sum(~np.isnan(actual), axis=0).min())


def _validate_labels(folds: list[Fold], actual: np.ndarray, max_horizon: int) -> None:
    required_count = MIN_LABELED_ROWS + 2 * max_horizon
    requirement = (
        f"at least {required_count:,} are required ({MIN_LABELED_ROWS} + 2 x max horizon). A return that spans missing "
        "or flagged bars is not a label. Give more bars, a longer --interval or shorter horizons, or change `folds`."
    )
    training_count = min(count_labeled_rows(actual[fold.train_rows]) for fold in folds)
    if training_count < required_count:
        raise InputError(
            f"Too little data: a fold has {training_count:,} labeled training rows; {requirement}",
            code="insufficient_data",
        )
    test_labels = actual[folds[0].test_start :]
    test_count = count_labeled_rows(test_labels)
    if test_count < required_count:
        raise InputError(
            f"Too little data: the folds have {test_count:,} labeled test rows; {requirement}", code="insufficient_data"
        )
    if not np.nan_to_num(test_labels).any(axis=0).all():
        raise InputError(
            "The price is constant over the folds' test rows, so no forecast can be scored. Check the data.",
            code="constant_price",
        )
