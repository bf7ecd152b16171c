"""Data errors and real market events to insert into a frame of bars. Each function returns a copy."""

import numpy as np
import pandas as pd

OHLC = ["open", "high", "low", "close"]


def scale_prices(bars, factor, start, end=None, columns=OHLC):
    """Multiply the rows from `start` to `end`, exclusive: a bad tick, or without `end` a unit change or a split."""
    bars = bars.copy()
    bars.loc[bars.index[start:end], bars.columns.intersection(columns)] *= factor
    return bars


def freeze_prices(bars, start, end):
    """Set every price of the rows to the previous close. The volume keeps changing."""
    bars = bars.copy()
    bars.loc[bars.index[start:end], bars.columns.intersection(OHLC)] = bars.close.iloc[start - 1]
    return bars


def repeat_bar(bars, start, end):
    bars = bars.copy()
    for name in bars.columns.drop("timestamp"):
        bars.loc[bars.index[start:end], name] = bars[name].iloc[start - 1]
    return bars


def fill_weekends(bars):
    """Replace Saturdays and Sundays with flat zero-volume bars."""
    bars = bars.copy()
    is_weekend = bars.timestamp.dt.weekday >= 5
    friday_close = bars.close.mask(is_weekend).ffill()
    for name in OHLC:
        bars.loc[is_weekend, name] = friday_close
    bars.loc[is_weekend, ["volume", "taker_buy_volume"]] = 0.0
    return bars


def insert_gap(bars, row, duration):
    bars = bars.copy()
    bars.loc[bars.index[row:], "timestamp"] += pd.Timedelta(duration)
    return bars


def insert_crash(bars, factor, row):
    """A real fall: the bar opens at the previous close, and trades down on ten times the volume."""
    bars = scale_prices(bars, factor, row + 1)
    bars = scale_prices(bars, factor, row, row + 1, ["low", "close"])
    return scale_prices(bars, 10, row, row + 1, ["volume"])


def round_to_tick(bars, tick):
    return bars.assign(**{name: np.round(bars[name] / tick) * tick for name in OHLC})
