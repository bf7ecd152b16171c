"""The feature group `volatility`: recent activity relative to its long-run level, and its seasonal profile."""

from functools import cache

import numpy as np

from tidecast.core.time import DAY_NS, HOUR_NS, WEEK_NS
from tidecast.features.filters import FilterBank, get_moving_average_filters
from tidecast.features.past import Past

ACTIVITY_WIDTHS = (1, 2, 4, 8, 24, 72, 168, 672)
TREND_WIDTHS = (1, 6, 24, 168)
UNCHANGED_WIDTH = 72
# The offsets of the first and last bar of each seasonal slot, relative to the current bar.
SEASONAL_SLOTS = {"next": (1, 1), "near": (0, 2), "recent": (-2, 0)}
RATIO_FLOOR = 0.05  # added to each ratio, so that a bar without trades has a finite logarithm


def compute_volatility_features(past: Past) -> dict[str, np.ndarray]:
    """The main inputs of the model of the prediction intervals."""
    absolute_returns = np.abs(past.returns)
    activity = {"move": absolute_returns}
    reference_levels = {"move": past.scale}
    if past.has("high", "low"):
        activity["range"] = np.log(past.column("high") / past.column("low"))
        reference_levels["range"] = past.scale
    for name in ("volume", "trade_count"):
        if past.has(name):
            activity[name] = past.column(name)
            reference_levels[name] = past.mean(activity[name], past.longest)

    features: dict[str, np.ndarray] = {}
    widths = past.windows(*ACTIVITY_WIDTHS)
    moving_averages = get_moving_average_filters(*widths)
    for name, values in activity.items():
        means = past.compute_weighted_means(values, moving_averages)
        log_ratios = np.log(means / reference_levels[name] + RATIO_FLOOR)
        for width, log_ratio in zip(widths, log_ratios, strict=True):
            features[f"{name}_{width}"] = log_ratio

    seasonal_names = sorted(activity.keys() & {"range", "volume"}) or ["move"]
    features |= _compute_seasonal_features(past, {name: activity[name] for name in seasonal_names})

    for width in past.windows(*TREND_WIDTHS):
        trend = past.lag(past.log_close) - past.lag(past.log_close, width)
        features[f"trend_{width}"] = np.arcsinh(trend / (past.scale * width**0.5))
    features["unchanged"] = past.mean((absolute_returns == 0).astype(float), UNCHANGED_WIDTH)
    features["level"] = np.log(past.scale)
    return features


def _compute_seasonal_features(past: Past, activity: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The mean activity in each seasonal slot of earlier weeks and days, relative to the overall mean."""
    periods = _find_seasonal_periods(past)
    if not periods:
        return {}
    # Square roots limit the influence of one outlier on the mean of its slot.
    roots = {name: np.sqrt(np.maximum(values, 0)) for name, values in activity.items()}
    overall_means = {name: past.mean(root, past.longest) for name, root in roots.items()}

    features = {}
    for season, period in periods.items():
        filters = _get_seasonal_filters(period, past.longest)
        if season == "daily" and "weekly" in periods:
            slot_means = _compute_means_by_day_type(past, roots, filters)
        else:
            slot_means = {name: past.compute_weighted_means(root, filters) for name, root in roots.items()}
        for name, means in slot_means.items():
            log_ratios = np.log(means / overall_means[name] + RATIO_FLOOR)
            for slot, log_ratio in zip(SEASONAL_SLOTS, log_ratios, strict=True):
                features[f"{name}_{season}_{slot}"] = log_ratio
    return features


def _find_seasonal_periods(past: Past) -> dict[str, int]:
    """The number of bars in a week and in a day, for each season that fits into the lookback twice."""
    calendar = past.bars.calendar
    if calendar.has_closures:
        periods = {"weekly": calendar.bars_per_week}
    else:
        periods = {"weekly": WEEK_NS // calendar.step, "daily": DAY_NS // calendar.step}
    return {season: period for season, period in periods.items() if period > 1 and 2 * period + 3 <= past.longest}


def _compute_means_by_day_type(past: Past, series: dict[str, np.ndarray], filters: FilterBank) -> dict[str, np.ndarray]:
    """Average over earlier weekdays where the next bar is on a weekday, and otherwise over earlier weekend days."""
    weekday_indicator = _is_trading_weekday(past.bars.time).astype(float)
    weekday_fraction = past.compute_weighted_means(weekday_indicator, filters)
    # If every weekend bar is flagged, this is a rounding error, and the weekend mean is undefined.
    weekend_fraction = np.where(weekday_fraction < 1 - 1e-9, 1 - weekday_fraction, np.nan)
    next_is_weekday = _is_trading_weekday(past.lag(past.bars.time) + past.bars.calendar.step)
    means = {}
    for name, values in series.items():
        total = past.compute_weighted_means(values, filters)
        weekday_part = past.compute_weighted_means(values * weekday_indicator, filters)
        weekday_mean = weekday_part / weekday_fraction
        weekend_mean = (total - weekday_part) / weekend_fraction
        means[name] = np.where(next_is_weekday, weekday_mean, weekend_mean)
    return means


def _is_trading_weekday(time_ns: np.ndarray) -> np.ndarray:
    """Whether traditional markets are open: from Sunday to Friday, at 22:00 UTC. The Unix epoch was a Thursday."""
    return (time_ns + 3 * DAY_NS + 2 * HOUR_NS) % WEEK_NS < 5 * DAY_NS


@cache
def _get_seasonal_filters(period: int, width: int) -> FilterBank:
    """Comb filters with equal weights on the bars of each seasonal slot, one or more whole periods earlier."""
    filters = {}
    for slot, (first_offset, last_offset) in SEASONAL_SLOTS.items():
        lags = np.arange(period, width - 2, period)[:, None] - np.arange(first_offset, last_offset + 1)
        filters[slot] = np.bincount(lags.ravel(), minlength=width)[::-1] / lags.size
    return FilterBank(filters)
