"""Chronos-2 (Ansari et al., 2025) as a zero-shot reference in comparisons. It is never served."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.spec import QUANTILES

MEMBER_NAME = "chronos"
MODEL_ID = "amazon/chronos-2"
# Any price before its release may have been in its training data.
RELEASE_TIME_NS = pd.Timestamp("2025-10-20", tz="UTC").value
CONTEXT_BARS = 512
BATCH_SIZE = 16


def require_installation() -> None:
    """Raise an `InputError` with the code `chronos_not_installed` unless the optional package is installed."""
    if not find_spec("chronos"):
        raise InputError(
            'Chronos-2 is not installed. Install it with: pip install ".[chronos]"', code="chronos_not_installed"
        )


def forecast_quantiles(
    close: np.ndarray,
    row_indices: np.ndarray,
    horizons: tuple[int, ...],
    report_progress: Callable[[float], None] = lambda fraction: None,
) -> np.ndarray:
    """Forecast the quantiles of the log return after each of the given bars.

    One bar ahead, the model reads returns. Quantiles of returns cannot be summed, so further ahead it reads log prices.

    Parameters
    ----------
    close
        Shape (bars,). Closing prices, oldest first.
    row_indices
        Shape (rows,). The bars to forecast from. Each forecast reads up to `CONTEXT_BARS` bars that end there.
    horizons
        In bars, ascending.
    report_progress
        Called after each batch with the fraction of rows before it.

    Returns
    -------
    numpy.ndarray
        Shape (rows, horizons, 7), ascending along the last axis.
    """
    padded_log_close = np.concatenate([np.full(CONTEXT_BARS, np.nan), np.log(close)])
    windows = sliding_window_view(padded_log_close, CONTEXT_BARS + 1)
    quantiles = np.empty((len(row_indices), len(horizons), len(QUANTILES)))
    for start in range(0, len(row_indices), BATCH_SIZE):
        batch_rows = slice(start, start + BATCH_SIZE)
        log_close = windows[row_indices[batch_rows]]
        if horizons[-1] > 1:
            relative_log_close = log_close[:, 1:] - log_close[:, -1:]
            quantiles[batch_rows] = _predict_quantiles(relative_log_close, horizons[-1])[:, np.array(horizons) - 1]
        if horizons[0] == 1:
            quantiles[batch_rows, :1] = _predict_quantiles(np.diff(log_close), 1)
        report_progress(start / len(row_indices))
    return np.sort(quantiles)


def _predict_quantiles(series: np.ndarray, step_count: int) -> np.ndarray:
    """Map `series` of shape (rows, context) to the quantiles of its next values, (rows, step_count, 7)."""
    batch = series[:, None].astype(np.float32)
    row_quantiles, _ = _load_pipeline().predict_quantiles(batch, step_count, list(QUANTILES))
    return np.concatenate([quantiles.numpy() for quantiles in row_quantiles])


@cache
def _load_pipeline() -> Any:
    require_installation()
    from chronos import Chronos2Pipeline

    from tidecast.models.nn.devices import select_device

    try:
        return Chronos2Pipeline.from_pretrained(MODEL_ID, device_map=select_device().type)
    except OSError as error:
        raise ServiceUnavailableError(
            f"Cannot load {MODEL_ID} from Hugging Face: {error}", code="chronos_unavailable"
        ) from None
