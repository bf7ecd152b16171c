"""Causal decomposition of the close: at each bar, the last value of each mode of the trailing window.

Each method is the module of that name, and provides `compute_endpoints(close, window, mode_count)`.
"""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

import numpy as np

from tidecast.core.errors import InputError
from tidecast.data.bars import Bars
from tidecast.spec import DecompositionConfig

MODE_COLUMN_PREFIX = "mode."


def get_mode_names(config: DecompositionConfig) -> list[str]:
    """Return `0`, `1`, ... for the modes, followed by `residual`."""
    return [*map(str, range(config.modes)), "residual"]


def compute_rolling_modes(close: np.ndarray, config: DecompositionConfig) -> np.ndarray:
    """Decompose every full trailing window of `close`.

    Returns
    -------
    np.ndarray
        The last value of each mode and of the residual, in units of price, shape (modes + 1, len(close) - window + 1).
        Each column sums to the last close of its window.
    """
    # Imported on demand: only EMD and VMD require numba, which is slow to import.
    method = import_module(f"{__name__}.{config.method}")
    modes = method.compute_endpoints(np.array(close, np.float64), config.window, config.modes)
    residual = close[config.window - 1 :] - modes.sum(axis=0)
    return np.vstack([modes, residual])


def attach_modes(
    bars: Bars,
    config: DecompositionConfig,
    compute_modes: Callable[[np.ndarray, DecompositionConfig], np.ndarray] = compute_rolling_modes,
) -> Bars:
    """Return `bars` with the columns `mode.0`, `mode.1`, ... and `mode.residual`, in place of any earlier ones.

    The columns are NaN before the first full window.

    Parameters
    ----------
    compute_modes
        `compute_rolling_modes`, or an equivalent that uses a cache.

    Raises
    ------
    InputError
        With the code `decomposition_window_too_long`, if there is no full window.
    """
    if len(bars) < config.window:
        raise InputError(
            f"The decomposition window of {config.window:,} bars is longer than the data, which has {len(bars):,}. "
            "Provide more bars, or a shorter window.",
            code="decomposition_window_too_long",
        )
    modes = np.full((config.modes + 1, len(bars)), np.nan)
    modes[:, config.window - 1 :] = compute_modes(bars.close, config)
    columns = {name: values for name, values in bars.columns.items() if not name.startswith(MODE_COLUMN_PREFIX)}
    for name, values in zip(get_mode_names(config), modes, strict=True):
        columns[MODE_COLUMN_PREFIX + name] = values
    return replace(bars, columns=columns)
