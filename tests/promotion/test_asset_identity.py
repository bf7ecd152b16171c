"""Telling assets apart, with and without overlapping bars."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidecast.core.time import DAY_NS, HOUR_NS
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.promotion.asset_identity import compare_assets, find_series_conflict

START_NS = pd.Timestamp("2020-01-01", tz="UTC").value


def create_bars(seed, price=100.0, bar_count=3000):
    returns = 0.005 * np.random.default_rng(seed).standard_t(4, bar_count)
    time = START_NS + HOUR_NS * np.arange(bar_count)
    return Bars(time, {"close": price * np.exp(returns.cumsum())}, Calendar(HOUR_NS))


def scale_prices(bars, factor):
    return replace(bars, columns={"close": bars.close * factor})


@given(seed=st.integers(0, 10_000), split_index=st.integers(300, 2000), gap=st.integers(-200, 500))
def test_parts_of_one_series_are_one_asset_and_a_tenfold_price_is_another(seed, split_index, gap):
    bars = create_bars(seed)
    earlier = bars[:split_index]
    later = bars[split_index + gap :]
    assert compare_assets(later, earlier).conclusion == compare_assets(earlier, later).conclusion == "same"

    other = create_bars(seed + 1)[split_index + gap :]
    other = scale_prices(other, 10 * later.close[0] / other.close[0])
    assert compare_assets(other, earlier).conclusion == compare_assets(earlier, other).conclusion == "different"


def test_split_adjustment_and_bad_ticks_do_not_make_another_asset():
    bars = create_bars(0)
    factors = np.ones(len(bars))
    factors[[100, 1499]] = 100
    corrupted = scale_prices(bars, factors)
    assert compare_assets(scale_prices(corrupted, 0.25), bars).conclusion == "same"
    assert compare_assets(corrupted[:1500], bars[1500:]).conclusion == "same"


def test_similar_prices_years_apart_are_inconclusive():
    bars = create_bars(0)
    later = replace(bars, time=bars.time + 1000 * DAY_NS)
    assert compare_assets(scale_prices(later, bars.close[-1] / 100), bars).conclusion == "unknown"


def test_followed_series_is_compared_at_a_shorter_interval(workspace):
    hourly = create_bars(0, bar_count=2400)
    daily = Bars(hourly.time[::24], {"close": hourly.close[23::24]}, Calendar(DAY_NS))
    for name, bars in {"own": hourly, "other": create_bars(1), "daily": daily}.items():
        workspace.lake.append(name, bars.to_frame(), bars.calendar.interval)
    assert find_series_conflict(workspace.lake, "lake:own", daily) is None
    assert find_series_conflict(workspace.lake, "lake:other", daily).code == "followed_series_mismatch"
    assert find_series_conflict(workspace.lake, "lake:daily", hourly).code == "incompatible_followed_series"


@pytest.mark.parametrize("file_names", [("btcusdt_1h", "ethusdt_1h"), ("btc_usd_1d", "eth_usd_1d")])
def test_bitcoin_is_never_taken_for_ether(real_data, file_names):
    bitcoin, ether = (Bars.from_frame(pd.read_parquet(real_data / f"market/{name}.parquet")) for name in file_names)
    assert compare_assets(bitcoin, ether).conclusion == "different"
    for index in np.linspace(300, len(ether) - 300, 20, dtype=int):
        assert compare_assets(ether[index:], ether[:index]).conclusion == "same"
        later_bitcoin = bitcoin[np.searchsorted(bitcoin.time, ether.time[index]) :]
        if later_bitcoin:
            assert compare_assets(later_bitcoin, ether[:index]).conclusion == "different"
