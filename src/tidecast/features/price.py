"""The feature groups `close`, `candle`, `returns` and `indicators`. Returns are in units of `Past.scale`."""

from functools import cache

import numpy as np

from tidecast.features.filters import (
    FilterBank,
    get_exponential_weights,
    get_moving_average_filters,
    get_sliding_windows,
)
from tidecast.features.past import Past

RETURN_LAGS = (1, 2, 3, 5, 10)
ROLLING_WIDTHS = (3, 5, 10, 30, 60)
MOVING_AVERAGE_WIDTHS = (5, 10, 30, 60)

RSI_SPAN = 27  # Wilder's smoothing over 14 bars is an exponential mean with this span.
RSI_WIDTH = 112
MACD_FAST_SPAN = 12
MACD_SLOW_SPAN = 26
MACD_SIGNAL_SPAN = 9
MAX_TREND_WIDTH = 128
BOLLINGER_WIDTH = 20

_EPSILON = 1e-12  # keeps a denominator above zero when the price is constant


def compute_close_features(past: Past) -> dict[str, np.ndarray]:
    """The latest return."""
    return {"return": past.lag(past.recent_returns) / past.scale}


def compute_candle_features(past: Past) -> dict[str, np.ndarray]:
    """The log ratios of the open, high and low to the close."""
    close = past.lag(past.bars.close)
    return {
        name: np.log(past.lag(past.bars.columns[name]) / close) / past.scale
        for name in ("open", "high", "low")
        if past.has(name)
    }


def compute_return_features(past: Past) -> dict[str, np.ndarray]:
    """Lagged returns, their rolling means and standard deviations, and the sign of the latest."""
    returns = past.recent_returns
    unscaled = {f"lag_{lag}": past.lag(returns, lag) for lag in RETURN_LAGS}
    unscaled["difference"] = past.lag(returns) - past.lag(returns, 1)

    widths = past.windows(*ROLLING_WIDTHS)
    moving_averages = get_moving_average_filters(*widths)
    means = past.compute_weighted_means(past.returns, moving_averages)
    mean_squares = past.compute_weighted_means(past.returns**2, moving_averages)
    deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    for width, mean, deviation in zip(widths, means, deviations, strict=True):
        unscaled[f"mean_{width}"] = mean * width**0.5
        unscaled[f"deviation_{width}"] = deviation

    scaled = np.array(list(unscaled.values())) / past.scale
    features = dict(zip(unscaled, scaled, strict=True))
    features["sign"] = np.sign(past.lag(returns))
    return features


def compute_indicator_features(past: Past) -> dict[str, np.ndarray]:
    """RSI, MACD, the distance from moving averages, and Bollinger bands, all on the log price."""
    trend_filters = _get_trend_filters(min(past.longest, MAX_TREND_WIDTH))
    trends = past.apply_filter_bank(past.returns, trend_filters) / past.scale
    return {
        "rsi": _compute_rsi(past),
        **dict(zip(trend_filters.names, trends, strict=True)),
        **_compute_bollinger_features(past),
    }


def _compute_rsi(past: Past) -> np.ndarray:
    """The relative strength index, rescaled from [0, 100] to [-1, 1]."""
    mean_return = past.mean(past.returns, RSI_WIDTH, span=RSI_SPAN)
    mean_absolute_return = past.mean(np.abs(past.returns), RSI_WIDTH, span=RSI_SPAN)
    return mean_return / (mean_absolute_return + _EPSILON)


def _compute_bollinger_features(past: Past) -> dict[str, np.ndarray]:
    """The z-score of the close within the Bollinger window, and the window's standard deviation."""
    windows = get_sliding_windows(past.log_close[-(past.rows + BOLLINGER_WIDTH - 1) :], BOLLINGER_WIDTH)
    offsets = windows - past.lag(past.log_close)[:, None]
    mean_offset = offsets.sum(axis=1) / BOLLINGER_WIDTH
    deviation = np.sqrt(np.square(offsets - mean_offset[:, None]).sum(axis=1) / BOLLINGER_WIDTH)
    return {"bollinger": -mean_offset / (deviation + _EPSILON), "bollinger_width": deviation / past.scale}


@cache
def _get_trend_filters(max_width: int) -> FilterBank:
    """The MACD and moving-average features, as weights on returns."""
    macd = _compute_distance_weights(MACD_SLOW_SPAN, max_width) - _compute_distance_weights(MACD_FAST_SPAN, max_width)
    signal_line = np.convolve(macd, get_exponential_weights(MACD_SIGNAL_SPAN, max_width))[-len(macd) :]
    filters = {"macd": macd, "macd_histogram": macd - signal_line}
    for width in MOVING_AVERAGE_WIDTHS:
        if width <= max_width:
            filters[f"average_{width}"] = _compute_distance_weights(np.inf, width)
    return FilterBank(filters)


def _compute_distance_weights(span: float, width: int) -> np.ndarray:
    """The weights on returns that give the log price minus its moving average, whatever the price level."""
    return np.cumsum(get_exponential_weights(span, width))[:-1]
