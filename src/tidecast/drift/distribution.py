"""Feature drift: the KL divergence of a window from a reference period, standardized by that period's own windows."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from tidecast.data.bars import Bars
from tidecast.features.inputs import Featurizer, stack_features

# The quantile levels of the bin edges. They are dense in the tails, where a regime change appears first.
EDGE_LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
MISSING_BIN = len(EDGE_LEVELS) + 1  # the index of the last bin, which counts missing values
STRIDES_PER_WINDOW = 8  # Consecutive reference windows start one stride apart.
# A feature with a higher mean divergence in the reference period barely varies within a window, and only adds noise.
MAX_MEAN_DIVERGENCE = 0.25
PSEUDOCOUNT = 0.5  # added to each bin, so that an empty bin has a finite logarithm
MIN_DIVERGENCE = 1e-9
MIN_SIGMA = 1e-3
# The standard deviation of few windows understates the error of a new one. This factor approximates Student's t.
SMALL_SAMPLE_FACTOR = 2.5


def compute_unscaled_features(featurizer: Featurizer, bars: Bars, scale: float) -> tuple[list[str], np.ndarray]:
    """Compute the non-calendar features with a constant `scale`, because volatility scaling would hide drift.

    Returns
    -------
    names : list[str]
    values : np.ndarray
        float32, shape (len(names), len(bars) - lookback + 1).
    """
    blocks = []
    for past in featurizer.iter_chunks(bars):
        past.scale = np.full(past.rows, scale)
        all_features = featurizer.compute_features(past)
        features = {name: values for name, values in all_features.items() if not name.startswith("calendar.")}
        blocks.append(stack_features(features, past.rows))
    return list(features), np.concatenate(blocks, axis=1)


class ReferenceDistribution(BaseModel):
    """The histogram of each feature in the reference period. The fields are stored in `reference.json`.

    The drift statistic of a window is the logarithm of its mean KL divergence across the features.

    Attributes
    ----------
    edges
        The bin edges of each feature.
    shares
        The probability of each bin, for each feature.
    usual
        The mean divergence of each feature over the reference windows.
    mean, sigma
        The mean and the standard deviation of the drift statistic over the reference windows.
    """

    names: list[str]
    edges: list[list[float]]
    shares: list[list[float]]
    usual: list[float]
    mean: float
    sigma: float

    @classmethod
    def fit(cls, names: list[str], values: np.ndarray, window: int) -> Self | None:
        """Fit to `values` of shape (len(names), rows), for windows of `window` rows. Return None if none varies."""
        is_varying = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
        if not is_varying.any():
            return None
        edges = _compute_bin_edges(values)[is_varying]
        total_counts, window_counts = _count_sliding_windows(_assign_bins(values[is_varying], edges), window)
        # A live window is not part of the reference period, so each reference window is compared with the other rows.
        divergences = _compute_kl_divergence(
            _to_probabilities(window_counts), _to_probabilities(total_counts - window_counts)
        )
        mean_divergences = divergences.mean(axis=1)
        is_selected = mean_divergences <= max(MAX_MEAN_DIVERGENCE, np.median(mean_divergences))
        statistics = np.log(divergences[is_selected].mean(axis=0))
        return cls(
            names=np.array(names)[is_varying][is_selected].tolist(),
            edges=edges[is_selected].tolist(),
            shares=_to_probabilities(total_counts[is_selected, 0]).round(8).tolist(),
            usual=mean_divergences[is_selected].round(6).tolist(),
            mean=statistics.mean(),
            sigma=max(statistics.std() * (1 + SMALL_SAMPLE_FACTOR * window / values.shape[1]), MIN_SIGMA),
        )

    def measure_drift(self, names: list[str], values: np.ndarray) -> tuple[float, np.ndarray]:
        """Measure one window, given as `values` of shape (len(names), rows).

        Returns
        -------
        z_score : float
            The drift statistic, in standard deviations above its reference mean.
        divergences : np.ndarray
            The KL divergence of each of `self.names`, in nats.
        """
        feature_indices = [names.index(name) for name in self.names]
        bins = _assign_bins(values[feature_indices], np.array(self.edges, np.float32))
        divergences = _compute_kl_divergence(_to_probabilities(_count_bins(bins)), np.array(self.shares))
        return float((np.log(divergences.mean()) - self.mean) / self.sigma), divergences


def _compute_bin_edges(values: np.ndarray) -> np.ndarray:
    """The quantiles `EDGE_LEVELS` of each feature, ignoring NaN, which sorts last."""
    finite_counts = np.isfinite(values).sum(axis=1)
    ranks = (np.array(EDGE_LEVELS) * finite_counts[:, None]).astype(int)
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=1), ranks, axis=1))


def _assign_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.zeros(values.shape, np.uint8)
    for edge in edges.T:
        bins += values > edge[:, None]
    bins[~np.isfinite(values)] = MISSING_BIN
    return bins


def _count_bins(bins: np.ndarray) -> np.ndarray:
    """Replace the last axis of `bins` with its histogram."""
    return np.stack([(bins == index).sum(axis=-1, dtype=np.int32) for index in range(MISSING_BIN + 1)], axis=-1)


def _count_sliding_windows(bins: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The histograms of all rows, shape (features, 1, bins), and of each window, shape (features, windows, bins)."""
    stride = max(window // STRIDES_PER_WINDOW, 1)
    stride_count = window // stride
    strides = bins[:, bins.shape[1] % stride :].reshape(len(bins), -1, stride)
    cumulative = np.cumsum(np.pad(_count_bins(strides), ((0, 0), (1, 0), (0, 0))), axis=1)
    return cumulative[:, -1:], cumulative[:, stride_count:] - cumulative[:, :-stride_count]


def _to_probabilities(counts: np.ndarray) -> np.ndarray:
    smoothed = counts + PSEUDOCOUNT
    return smoothed / smoothed.sum(axis=-1, keepdims=True)


def _compute_kl_divergence(observed: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return np.maximum((observed * np.log(observed / reference)).sum(axis=-1), MIN_DIVERGENCE)
