"""Quantile bins, and the mutual information of two binned variables."""

import numpy as np

BIN_COUNT = 8
MISSING_BIN = BIN_COUNT  # The bin of NaN.
MAX_EDGE_SAMPLE_SIZE = 80_000  # Longer arrays are subsampled to find the bin edges.

_TABLE_SIDE = BIN_COUNT + 1


def assign_quantile_bins(values: np.ndarray, reference_values: np.ndarray | None = None) -> np.ndarray:
    """Assign each value to one of `BIN_COUNT` equal-frequency bins, or to `MISSING_BIN`.

    Parameters
    ----------
    values
        Shape (rows,).
    reference_values
        The values whose quantiles are the bin edges. By default, `values`.

    Returns
    -------
    numpy.ndarray
        Shape (rows,), uint8.
    """
    if reference_values is None:
        reference_values = values
    sample = reference_values[:: len(values) // MAX_EDGE_SAMPLE_SIZE + 1]
    sorted_sample = np.sort(sample[~np.isnan(sample)])
    bins = np.zeros(len(values), np.uint8)
    if len(sorted_sample):
        for edge in sorted_sample[np.arange(1, BIN_COUNT) * len(sorted_sample) // BIN_COUNT]:
            bins += values > edge
    bins[np.isnan(values)] = MISSING_BIN
    return bins


def encode_bin_pairs(target_bins: np.ndarray, feature_bins: np.ndarray) -> np.ndarray:
    """Combine two arrays of bins, of shape (rows,), into each row's flat index in their contingency table."""
    return target_bins * np.uint8(_TABLE_SIDE) + feature_bins


def count_bin_pairs(pair_codes: np.ndarray) -> np.ndarray:
    """Count the codes of `encode_bin_pairs`, in a table of shape (BIN_COUNT + 1, BIN_COUNT + 1)."""
    return np.bincount(pair_codes, minlength=_TABLE_SIDE**2).reshape(_TABLE_SIDE, _TABLE_SIDE)


def compute_mutual_information(counts: np.ndarray) -> float:
    """Compute the plug-in estimate of mutual information, in nats, from a two-dimensional contingency table."""
    joint = counts / max(counts.sum(), 1)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    is_observed = joint > 0
    return float(np.sum(joint[is_observed] * np.log(joint[is_observed] / independent[is_observed])))
