"""The faults of real price data, applied to a frame of simulated bars. Each function returns a copy."""

import numpy as np
import pandas as pd

PRICE_COLUMNS = ["open", "high", "low", "close"]
VOLUME_COLUMNS = ["volume", "taker_buy_volume"]
SATURDAY = 5


def freeze_bars(bars: pd.DataFrame, start_index: int, end_index: int) -> pd.DataFrame:
    """Set every price of `bars[start_index:end_index]` to the previous close. The volumes go on."""
    return _repeat_previous_close(bars, (bars.index >= start_index) & (bars.index < end_index))


def flatten_weekends(bars: pd.DataFrame) -> pd.DataFrame:
    """Replace the bars of each Saturday and Sunday with flat bars of zero volume."""
    is_weekend = (bars["timestamp"].dt.dayofweek >= SATURDAY).to_numpy()
    corrupted = _repeat_previous_close(bars, is_weekend)
    corrupted.loc[is_weekend, VOLUME_COLUMNS] = 0.0
    return corrupted


def scale_bars(bars: pd.DataFrame, factor: float, start_index: int, end_index: int | None = None) -> pd.DataFrame:
    """Multiply the prices of `bars[start_index:end_index]` by `factor`: a bad tick, a split or a change of unit."""
    corrupted = bars.copy()
    corrupted.loc[bars.index[start_index:end_index], PRICE_COLUMNS] *= factor
    return corrupted


def insert_crash(bars: pd.DataFrame, factor: float, index: int) -> pd.DataFrame:
    """Make one bar fall by `factor` through its range and on high volume, so that it is not flagged."""
    corrupted = scale_bars(bars, factor, index)
    corrupted.loc[index, ["open", "high"]] = bars.loc[index, ["open", "high"]]
    corrupted.loc[index, VOLUME_COLUMNS] *= 20
    return corrupted


def drop_bars(bars: pd.DataFrame, start_index: int, end_index: int) -> pd.DataFrame:
    """Remove `bars[start_index:end_index]`."""
    return bars.drop(bars.index[start_index:end_index]).reset_index(drop=True)


def round_prices(bars: pd.DataFrame, relative_tick: float) -> pd.DataFrame:
    """Round the prices to a tick of `relative_tick` times the median close."""
    tick = relative_tick * bars["close"].median()
    return bars.assign(**{name: np.maximum((bars[name] / tick).round(), 1) * tick for name in PRICE_COLUMNS})


def _repeat_previous_close(bars: pd.DataFrame, is_repeated: np.ndarray) -> pd.DataFrame:
    last_close = bars["close"].mask(is_repeated).ffill()
    return bars.assign(**{name: bars[name].mask(is_repeated, last_close) for name in PRICE_COLUMNS})
