"""The feature groups `volume` and `flow`: traded volume, order flow and the order book."""

import numpy as np

from tidecast.features.past import Past

REFERENCE_WIDTH = 60  # Quantities are divided by their mean over this many bars, so their unit does not matter.
_MIN_RELATIVE_VARIANCE = 1e-6  # keeps the z-score finite when the volume is constant


def compute_volume_features(past: Past) -> dict[str, np.ndarray]:
    """The latest volume relative to its rolling mean, and its z-score."""
    if not past.has("volume"):
        return {}
    volume = past.column("volume")
    mean = past.mean(volume, REFERENCE_WIDTH)
    ratio = np.where(mean == 0, 0, past.lag(volume) / mean)
    relative_variance = np.where(mean == 0, 0, past.mean(volume**2, REFERENCE_WIDTH) / mean**2 - 1)
    relative_deviation = np.sqrt(np.maximum(relative_variance, 0) + _MIN_RELATIVE_VARIANCE)
    return {"ratio": np.log1p(ratio), "z_score": (ratio - 1) / relative_deviation}


def compute_flow_features(past: Past) -> dict[str, np.ndarray]:
    """Trade imbalance, book imbalance, depth and spread, as far as the bars have the columns for them."""
    features: dict[str, np.ndarray] = {}
    if past.has("volume", "taker_buy_volume"):
        features |= _compute_trade_features(past)
    if past.has("bid_qty", "ask_qty"):
        features |= _compute_book_features(past)
    if past.has("spread"):
        features["spread"] = past.lag(past.column("spread")) / past.lag(past.bars.close) / past.scale
    return features


def _compute_trade_features(past: Past) -> dict[str, np.ndarray]:
    volume = past.column("volume")
    net_buy_volume = 2 * past.column("taker_buy_volume") - volume
    imbalance = np.where(volume == 0, 0, net_buy_volume / volume)
    return {
        "trade": past.lag(imbalance),
        "trade_lag_1": past.lag(imbalance, 1),
        "trade_lag_2": past.lag(imbalance, 2),
        **{f"trade_mean_{width}": past.mean(imbalance, width) for width in past.windows(5, 30)},
        "net": np.arcsinh(past.lag(net_buy_volume) / past.mean(volume, REFERENCE_WIDTH)),
    }


def _compute_book_features(past: Past) -> dict[str, np.ndarray]:
    bid_quantity = past.column("bid_qty")
    ask_quantity = past.column("ask_qty")
    depth = bid_quantity + ask_quantity
    imbalance = (bid_quantity - ask_quantity) / depth
    return {
        "imbalance": past.lag(imbalance),
        "imbalance_mean_5": past.mean(imbalance, 5),
        "depth": np.log1p(past.lag(depth) / past.mean(depth, REFERENCE_WIDTH)),
    }
