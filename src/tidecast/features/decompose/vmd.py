"""Variational mode decomposition (Dragomiretskiy and Zosso, 2014): no dual ascent, no DC mode, uniform initialization.

The spectrum of a mirrored window is its discrete cosine transform times a fixed phase, and the method applies only real
filters to it. The solver therefore works on one real number per frequency.
"""

import numpy as np
from numba import njit
from scipy.fft import dct

from tidecast.features.decompose.parallel import map_over_windows

ALPHA = 2000.0  # the bandwidth penalty
TOLERANCE = 1e-7
# TOLERANCE is absolute. To be independent of the unit of price, it is applied in units in which the root mean square
# change per bar is this value, as it is for hourly ETH in dollars.
REFERENCE_PRICE_CHANGE = 10.0
MAX_ITERATIONS = 498  # the last iterate that the reference implementation returns


def compute_endpoints(close: np.ndarray, window: int, mode_count: int) -> np.ndarray:
    """Return the last value of each mode, in ascending order of initial center frequency, shape (modes, windows)."""
    endpoint_weights = _compute_endpoint_weights(window)

    def decompose_block(windows: np.ndarray) -> np.ndarray:
        tolerances = TOLERANCE * np.square(np.diff(windows)).mean(axis=1) / REFERENCE_PRICE_CHANGE**2
        # Transform without the price level and add it back, so that its rounding error stays in the DC bin.
        spectra = dct(windows - windows[:, -1:], overwrite_x=True)
        spectra[:, 0] += 2 * window * windows[:, -1]
        return _decompose_spectra(spectra, tolerances, endpoint_weights, mode_count)

    return map_over_windows(decompose_block, close, window)


def _compute_endpoint_weights(window: int) -> np.ndarray:
    """The row of the inverse transform that gives the last value of a window."""
    weights = np.cos(np.pi * np.arange(window) * (window - 0.5) / window) / window
    weights[0] /= 2
    # The reference implementation copies the highest frequency into the Nyquist bin.
    shift = window // 2
    weights[-1] += np.cos(np.pi * (window - 1) * (0.5 - shift) / window) * (-1) ** (shift + window - 1) / (2 * window)
    return weights


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _decompose_spectra(
    spectra: np.ndarray, tolerances: np.ndarray, endpoint_weights: np.ndarray, mode_count: int
) -> np.ndarray:
    """Alternate between each mode's Wiener filter and its center frequency until convergence. Overwrites `spectra`."""
    row_count, bin_count = spectra.shape
    endpoints = np.empty((mode_count, row_count))
    frequencies = np.arange(bin_count) / (2 * bin_count)
    modes = np.empty((mode_count, bin_count))
    centers = np.empty(mode_count)
    for row in range(row_count):
        residual = spectra[row]
        modes[:] = 0
        for k in range(mode_count):
            centers[k] = 0.5 * k / mode_count
        for _ in range(MAX_ITERATIONS):
            squared_change = 0.0
            for k in range(mode_count):
                mode = modes[k]
                center = centers[k]
                power = 0.0
                first_moment = 0.0
                for i in range(bin_count):
                    previous = mode[i]
                    offset = frequencies[i] - center
                    unexplained = residual[i] + previous  # the spectrum minus all other modes
                    updated = unexplained / (1 + ALPHA * offset * offset)
                    mode[i] = updated
                    residual[i] = unexplained - updated
                    power += updated * updated
                    first_moment += updated * updated * frequencies[i]
                    squared_change += (updated - previous) * (updated - previous)
                if power > 0:
                    centers[k] = first_moment / power
            if squared_change <= 2 * bin_count * tolerances[row]:
                break
        for k in range(mode_count):
            endpoint = 0.0
            for i in range(bin_count):
                endpoint += modes[k, i] * endpoint_weights[i]
            endpoints[k, row] = endpoint
    return endpoints
