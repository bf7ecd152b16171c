"""The canonical frame: `timestamp` in UTC nanoseconds, then float64 or text columns, in ascending time order."""

from typing import Literal

import numpy as np
import pandas as pd

SeriesKind = Literal["bars", "trades", "quotes", "texts", "values"]
UTC_DTYPE = pd.DatetimeTZDtype("ns", "UTC")


def infer_kind(frame: pd.DataFrame) -> SeriesKind:
    """Classify a canonical frame by its column names. A frame that matches no other kind holds `values`."""
    if "close" in frame:
        return "bars"
    if "price" in frame and "quantity" in frame:
        return "trades"
    if "bid" in frame and "ask" in frame:
        return "quotes"
    if "text" in frame:
        return "texts"
    return "values"


def get_times_ns(frame: pd.DataFrame) -> np.ndarray:
    """Return the `timestamp` column as an int64 view of shape (rows,), in nanoseconds since the Unix epoch."""
    return frame["timestamp"].array.asi8


def to_timestamps(times_ns: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """Convert int64 nanoseconds since the Unix epoch to values for a `timestamp` column."""
    return pd.DatetimeIndex(times_ns, dtype=UTC_DTYPE).array
