"""Conversions between tensors, arrays and series."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor


def to_tensor(values: object) -> Tensor:
    """Return a float32 copy of an array or of nested lists."""
    return torch.from_numpy(np.array(values, dtype=np.float32))


def aggregate_by_lag(weights: Tensor) -> pd.Series:
    """Average attention weights of shape (..., window) over the leading axes. Lag 0 is the newest step."""
    mean_weights = weights.flatten(0, -2).mean(dim=0)
    return pd.Series(mean_weights.flip(0).numpy()).rename_axis("lag")
