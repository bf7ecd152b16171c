"""A custom feature: the position of the close within its recent range, from 0 at the minimum to 1 at the maximum."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tidecast.features.past import Past


def compute_channel_position(past: Past) -> dict[str, np.ndarray]:
    """Return one value for each of the newest `past.rows` bars, from at most `past.lookback` bars that end there."""
    features = {}
    for width in past.windows(20, 55):
        closes = sliding_window_view(past.bars.close, width)[-past.rows :]
        minimum = closes.min(axis=1)
        maximum = closes.max(axis=1)
        # A constant price gives NaN, which members treat as a missing value.
        features[f"position_{width}"] = (closes[:, -1] - minimum) / (maximum - minimum)
    return features


FEATURES = {"channel": compute_channel_position}
