"""The detector of bad prices: what it flags, what it leaves, and that it reads only a bounded past."""

import numpy as np
import pandas as pd
import pytest
from corruptions import (
    OHLC,
    fill_weekends,
    freeze_prices,
    insert_crash,
    insert_gap,
    repeat_bar,
    round_to_tick,
    scale_prices,
)
from hypothesis import given
from hypothesis import strategies as st

from tidecast.core.time import DAY_NS, MINUTE_NS
from tidecast.data.anomalies import CONTEXT_BARS, JUMP_CONTEXT_BARS, AnomalyKind, detect_anomalies
from tidecast.data.bar_checks import count_quirks
from tidecast.data.bars import Bars
from tidecast.data.simulation import SimulationConfig, simulate_market
from tidecast.models.targets import compute_forward_returns

BARS = simulate_market(SimulationConfig(bars=1200))
CLOSES = BARS[["timestamp", "close"]]
DAILY_BARS = simulate_market(SimulationConfig(bars=600, volatility=0.02), DAY_NS)
STOCK_BARS = DAILY_BARS.assign(timestamp=pd.bdate_range("2020-01-01", periods=600, tz="UTC"))
CRASH_DAYS = ["2020-03-12", "2020-03-13", "2025-10-10", "2025-10-11"]


def find_flags(frame):
    kinds = detect_anomalies(Bars.from_frame(frame)).kinds
    return {row: AnomalyKind(kinds[row]).code for row in np.flatnonzero(kinds).tolist()}


@pytest.mark.parametrize("frame", [BARS, CLOSES, DAILY_BARS, STOCK_BARS], ids=["hourly", "closes", "daily", "stock"])
@pytest.mark.parametrize(
    ("factor", "code"), [(0.01, "unit_change"), (100, "unit_change"), (10, "unit_change"), (0.5, "split"), (5, "split")]
)
def test_level_shift_flags_one_bar_and_a_tick_flags_two(frame, factor, code):
    assert find_flags(scale_prices(frame, factor, 500)) == {500: code}
    assert find_flags(scale_prices(frame, factor, 500, 501)) == {500: code, 501: "bad_tick"}


@pytest.mark.parametrize("frame", [BARS, DAILY_BARS, STOCK_BARS], ids=["hourly", "daily", "stock"])
def test_three_for_two_split_is_flagged(frame):
    assert find_flags(scale_prices(frame, 2 / 3, 500)) == {500: "split"}


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (scale_prices(BARS, 1.2, 500, 501), {500: "bad_tick", 501: "bad_tick"}),
        (scale_prices(BARS, 1.3, 500, 501, ["close"]), {500: "bad_tick", 501: "bad_tick"}),
        (scale_prices(BARS, 10, 500, 501, ["high", "close"]), {500: "unit_change", 501: "bad_tick"}),
        (scale_prices(CLOSES, 1.3, 500, 501), {501: "bad_tick"}),
        (scale_prices(BARS, 100, 500, 501, ["high"]), {500: "bad_range"}),
        (scale_prices(BARS, 0.1, 500, 501, ["low"]), {500: "bad_range"}),
        (scale_prices(BARS, 0.01, 500, 501, ["open"]), {500: "bad_range"}),
        (scale_prices(BARS, 100, 500, 502), {500: "unit_change", 502: "unit_change"}),
        (insert_gap(BARS, 1199, "200D"), {1199: "gap"}),
        (insert_gap(BARS, 500, "2h"), {}),
    ],
)
def test_bad_price_is_flagged_with_its_kind(frame, expected):
    assert find_flags(frame) == expected


@pytest.mark.parametrize(
    ("frame", "first_row"),
    [
        (freeze_prices(BARS, 800, 1100), 800),
        (repeat_bar(BARS, 800, 1100), 800),
        (freeze_prices(CLOSES, 800, 1100), 803),
    ],
    ids=["flat", "repeated", "closes"],
)
def test_frozen_run_is_flagged_to_its_end(frame, first_row):
    flags = find_flags(frame)
    assert flags == dict.fromkeys(range(first_row, 1100), "frozen") | {1100: "catch_up"}


@pytest.mark.parametrize("frame", [BARS, DAILY_BARS], ids=["hourly", "daily"])
def test_every_filler_bar_is_flagged(frame):
    anomalies = detect_anomalies(Bars.from_frame(fill_weekends(frame)))
    np.testing.assert_array_equal(anomalies.kinds == AnomalyKind.FILLER, frame.timestamp.dt.weekday >= 5)


def create_stablecoin_bars():
    close = 1 + np.round(np.random.default_rng(0).normal(0, 4e-5, len(BARS)), 4)
    close[-3:] = [0.99, 0.95, 0.88]
    open_price = np.concatenate([[1], close[:-1]])
    return BARS.assign(
        open=open_price, high=np.maximum(open_price, close), low=np.minimum(open_price, close), close=close
    )


@pytest.mark.parametrize(
    "frame",
    [
        BARS,
        simulate_market(SimulationConfig(bars=2000, volatility=0.1)),
        insert_crash(BARS, 0.5, 500),
        insert_crash(BARS, 0.1, 500),
        insert_crash(BARS, 0.6, 500)[["timestamp", "close"]],
        scale_prices(scale_prices(STOCK_BARS, 0.5, 500), 10, 500, 501, ["volume"]),
        round_to_tick(BARS, 2.5),
        round_to_tick(BARS, 0.5).assign(volume=0.0),
        round_to_tick(simulate_market(SimulationConfig(bars=2000, volatility=0.0005), MINUTE_NS), 0.1),
        create_stablecoin_bars(),
        BARS[:2],
    ],
)
def test_real_market_behavior_is_not_flagged(frame):
    assert find_flags(frame) == {}


CORRUPTED_BARS = Bars.from_frame(
    scale_prices(scale_prices(freeze_prices(fill_weekends(BARS), 800, 1000), 0.01, 300, 301), 0.5, 520)
)


@given(row=st.sampled_from([300, 301, 520, 800, 1000]) | st.integers(CONTEXT_BARS, 1199))
def test_flag_depends_only_on_its_context(row):
    expected = detect_anomalies(CORRUPTED_BARS)
    context_bars = JUMP_CONTEXT_BARS if expected.is_jump[row] else CONTEXT_BARS
    assert detect_anomalies(CORRUPTED_BARS[row - context_bars : row + 1]).kinds[-1] == expected.kinds[row]


def test_labels_skip_flagged_closes_and_returns():
    frame = freeze_prices(scale_prices(BARS, 0.01, 300, 301), 800, 900)
    labels = compute_forward_returns(Bars.from_frame(frame), (3,))[:, 0]
    expected_rows = [*range(297, 302), *range(797, 900), 1197, 1198, 1199]
    assert np.flatnonzero(np.isnan(labels)).tolist() == expected_rows
    np.testing.assert_array_equal(compute_forward_returns(Bars.from_frame(frame), (3,), 301)[:, 0], labels[301:])


def test_flags_are_counted_in_notes_and_quirks():
    bars = Bars.from_frame(freeze_prices(scale_prices(BARS, 0.5, 300), 800, 900))
    notes = detect_anomalies(bars).to_notes()
    assert {note.code: note.count for note in notes} == {"split": 1, "frozen": 100, "catch_up": 1}
    assert "2020-01-13T12:00" in notes[0].message
    assert count_quirks(bars)[AnomalyKind.FROZEN.label] == 100


@pytest.mark.parametrize("name", ["btcusdt_1h", "ethusdt_1h", "btc_usd_1d", "eth_usd_1d", "aapl_1d"])
@pytest.mark.parametrize("columns", [[*OHLC, "volume"], OHLC, ["close"]], ids=["ohlcv", "ohlc", "close"])
def test_real_crashes_are_not_flagged(real_data, name, columns):
    frame = pd.read_parquet(real_data / "market" / f"{name}.parquet", columns=["timestamp", *columns])
    anomalies = detect_anomalies(Bars.from_frame(frame))
    assert not anomalies.is_jump.any()
    assert not anomalies.is_flagged[frame.timestamp.dt.floor("D").isin(pd.to_datetime(CRASH_DAYS, utc=True))].any()


def test_perpetuals_keep_their_crashes_and_lose_their_padding(real_data):
    table = pd.read_parquet(real_data / "market" / "perpetuals_1h.parquet")
    padded_symbols = set()
    for symbol, frame in table.groupby("symbol", observed=True):
        anomalies = detect_anomalies(Bars.from_frame(frame))
        assert not anomalies.is_jump.any()
        if anomalies.kinds[-1] == AnomalyKind.FILLER:
            padded_symbols.add(symbol)
    assert padded_symbols == {"FTTUSDT", "RAYUSDT", "WAVESUSDT"}
