"""Multiresolution analysis with the Daubechies db4 wavelet.

The transform is linear, so the last value of each mode is a fixed filter of the window.
"""

import warnings
from functools import cache

import numpy as np
import pywt

IMPULSES_PER_BLOCK = 128


def compute_endpoints(close: np.ndarray, window: int, mode_count: int) -> np.ndarray:
    """Return the last value of each detail, finest first, shape (modes, windows). The residual is the approximation."""
    filters = _get_endpoint_filters(window, mode_count)
    return np.array([np.correlate(close[window - len(weights) :], weights) for weights in filters])


@cache
def _get_endpoint_filters(window: int, mode_count: int) -> list[np.ndarray]:
    """Derive the filter of each detail from the transform's impulse responses."""
    responses = []
    # PyWavelets warns when boundary effects reach every coefficient of a level. They always reach the last value.
    with warnings.catch_warnings(action="ignore"):
        for start in range(0, window, IMPULSES_PER_BLOCK):
            impulses = np.eye(min(IMPULSES_PER_BLOCK, window - start), window, start)
            # The default, periodic extension would make the oldest bar a neighbor of the newest.
            _, *details = pywt.mra(impulses, "db4", mode_count, transform="dwt", mode="symmetric")
            responses.append(np.array([detail[:, -1] for detail in reversed(details)]))
    return [np.trim_zeros(weights, "f") for weights in np.hstack(responses)]
