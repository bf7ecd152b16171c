"""Applying a compiled kernel to every sliding window, on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

VALUES_PER_BLOCK = 1 << 16


def map_over_windows(kernel: Callable[[np.ndarray], np.ndarray], close: np.ndarray, window: int) -> np.ndarray:
    """Apply `kernel` to blocks of windows, and concatenate its results along the rows.

    `kernel` maps shape (rows, window) to (modes, rows). It receives a copy, which it may overwrite.
    """
    windows = sliding_window_view(close, window)
    block_rows = VALUES_PER_BLOCK // window

    def process_block(start: int) -> np.ndarray:
        return kernel(windows[start : start + block_rows].copy())

    if len(windows) <= block_rows:
        return process_block(0)
    # Unlike numba's threading layer, Python threads are safe beside PyTorch's OpenMP and under concurrent callers.
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as executor:
        return np.hstack(list(executor.map(process_block, range(0, len(windows), block_rows))))
