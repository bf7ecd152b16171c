import numpy as np
import pandas as pd
import pytest
from bar_files import get_note_counts, read_with_notes, write_file
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from tidecast import read_bars
from tidecast.spec.source import ReadOptions

TRADES_CSV = """\
1,10.0,1.0,10.0,1704067200000,False,True
2,12.0,2.0,24.0,1704067200000,True,True
3,9.0,4.0,36.0,1704067259999,False,True
4,11.0,8.0,88.0,1704067380000,True,True
"""
QUOTES_CSV = """\
time,bid_price,ask_price,bid_size,ask_size
1704067201000,9.0,11.0,5,6
1704067259000,8.5,9.0,7,8
1704067260000,1.0,2.0,1,1
"""


def test_trades_and_quotes_aggregate_to_bars_with_order_flow_and_spread(tmp_path):
    trades_path = write_file(tmp_path, TRADES_CSV, "trades.csv")
    quotes_path = write_file(tmp_path, QUOTES_CSV, "quotes.csv")
    bars = read_bars([quotes_path, trades_path], interval="1m")
    assert list(bars.pop("timestamp").dt.minute) == [0, 3]
    prices = {"open": [10, 11], "high": [12, 11], "low": [9, 11], "close": [9, 11]}
    order_flow = {"volume": [7, 8], "trade_count": [3, 1], "taker_buy_volume": [5, 0], "taker_sell_volume": [2, 8]}
    order_book = {"spread": [0.5, None], "bid_qty": [7, None], "ask_qty": [8, None]}
    assert_frame_equal(bars, pd.DataFrame(prices | order_flow | order_book, dtype=float))
    assert list(read_bars(quotes_path, interval="1m")["close"]) == [8.75, 1.5]


def test_real_trades_aggregate_to_the_reference_bars_exactly(real_data):
    expected = pd.read_parquet(real_data / "market/xrpeth_1m.parquet")
    bars = read_bars(real_data / "market/xrpeth_trades.parquet", interval="1m")
    assert_frame_equal(bars[expected.columns], expected, check_exact=True, check_dtype=False)
    np.testing.assert_allclose(bars["taker_buy_volume"] + bars["taker_sell_volume"], bars["volume"])


@given(st.integers(0, 30), st.integers(100, 200), st.sampled_from([2, 4, 6, 24]))
def test_resampling_matches_pandas_and_drops_partial_bars(start_index, end_index, hours):
    bars = read_bars("sim:bars=200")[start_index:end_index]
    aggregations = {"open": "first", "high": "max", "low": "min", "close": "last"}
    aggregations |= {"volume": "sum", "taker_buy_volume": "sum"}
    groups = bars.resample(f"{hours}h", on="timestamp")
    expected = groups.agg(aggregations)[groups.size() == hours].reset_index()
    assert_frame_equal(read_bars(bars, interval=f"{hours}h"), expected)


def test_bars_missing_within_a_resampled_bar_are_counted():
    result = read_with_notes(read_bars("sim:bars=48").drop([5, 6]), ReadOptions(interval="1d"))
    assert get_note_counts(result)["missing_bars_in_aggregate"] == 2


@pytest.mark.parametrize(
    ("interval", "open_date", "last_trading_date"),
    [("1w", "1999-01-04", "1999-01-08"), ("1M", "1999-01-01", "1999-01-29")],
)
def test_trading_days_resample_to_calendar_weeks_and_months(interval, open_date, last_trading_date):
    daily_closes = read_bars("sample:nasdaq").set_index("timestamp")["close"]
    first_bar = read_bars("sample:nasdaq", interval=interval).iloc[0]
    assert first_bar["timestamp"] == pd.Timestamp(open_date, tz="UTC")
    assert first_bar["close"] == daily_closes[last_trading_date]
