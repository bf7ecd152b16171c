"""Finding the columns of a wide table that restate its target, and so cannot have been known beforehand."""

import numpy as np

from tidecast.evaluation.check import Check
from tidecast.training.binning import BIN_COUNT, compute_mutual_information
from tidecast.training.hard_checks import CAUSALITY_CHECK

MAX_RANK_CORRELATION = 0.95  # A copy with noise, or a copy of an overlapping label from a nearby row, exceeds this.
MAX_SHARED_ENTROPY = 0.8  # A function of the target, such as its sign or absolute value, exceeds this.
MIN_ENTROPY_NATS = 0.4  # A column that is nearly constant shares its little entropy with anything, by chance.
MIN_SHARED_ROWS = 100
MAX_LISTED_COLUMNS = 10


def is_copy_of_target(pair_counts: np.ndarray) -> bool:
    """Return whether a column is, in the rows that have both, the target or a function of it.

    Parameters
    ----------
    pair_counts
        The contingency table of the target's and the column's quantile bins, from `count_bin_pairs`.
    """
    counts = pair_counts[:BIN_COUNT, :BIN_COUNT]
    if counts.sum() < MIN_SHARED_ROWS:
        return False
    # The mutual information of a variable with itself is its entropy.
    entropy = min(compute_mutual_information(np.diag(counts.sum(axis=axis))) for axis in (0, 1))
    if entropy < MIN_ENTROPY_NATS:
        return False
    covariance = np.cov(np.indices(counts.shape).reshape(2, -1), fweights=counts.ravel())
    rank_correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    shared_entropy = compute_mutual_information(counts) / entropy
    return bool(abs(rank_correlation) > MAX_RANK_CORRELATION or shared_entropy > MAX_SHARED_ENTROPY)


def check_target_leakage(target_name: str, copy_names: list[str]) -> Check:
    """Return the `causality` check, which fails if any of the model's columns is a copy of the target."""
    if not copy_names:
        return Check(CAUSALITY_CHECK, True, f"No column that it reads is a copy or a function of `{target_name}`.")
    names = ", ".join(f"`{name}`" for name in copy_names[:MAX_LISTED_COLUMNS])
    detail = (
        f"Look-ahead: these columns are copies or functions of the target `{target_name}`, so its scores are no "
        f"evidence of skill: {names}. Remove them from the table."
    )
    return Check(CAUSALITY_CHECK, False, detail)
