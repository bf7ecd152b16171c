"""Filter weights and sliding windows. Weights are always ordered from the oldest bar to the newest."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class FilterBank:
    """Named finite filters that are applied to one series together.

    Attributes
    ----------
    matrix
        The weights, left-padded with zeros to one length, shape (filters, width). With it, a single row needs one
        matrix product.
    """

    def __init__(self, weights_by_name: dict[str, np.ndarray]) -> None:
        self.names = list(weights_by_name)
        self.weights = list(weights_by_name.values())
        width = max(map(len, self.weights))
        self.matrix = np.array([np.pad(weights, (width - len(weights), 0)) for weights in self.weights])


@cache
def get_exponential_weights(span: float, width: int) -> np.ndarray:
    """Return `width` weights that sum to 1, with the smoothing factor 2 / (span + 1). They are equal if span is inf."""
    weights = (1 - 2 / (span + 1)) ** np.arange(width - 1, -1, -1.0)
    return weights / weights.sum()


@cache
def get_moving_average_filters(*widths: int) -> FilterBank:
    """Return simple moving averages, each named after its width."""
    return FilterBank({str(width): get_exponential_weights(np.inf, width) for width in widths})


def get_sliding_windows(values: np.ndarray, width: int) -> np.ndarray:
    """Return a view of every `width` consecutive rows: shape (rows, ...) becomes (rows - width + 1, width, ...)."""
    # For a single forecast, the overhead of `sliding_window_view` would exceed the cost of most features.
    if len(values) == width:
        return values[None]
    return np.moveaxis(sliding_window_view(values, width, axis=0), -1, 1)
