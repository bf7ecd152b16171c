import pandas as pd
from bar_files import assert_bars_equal, create_bars, drop_timezone, read_with_notes

from tidecast import read_bars


def test_symbol_is_selected_from_long_and_wide_tables(tmp_path):
    bars = create_bars()
    other_bars = bars.assign(close=1.0)
    pd.concat([bars.assign(ticker="BTC-USD"), other_bars.assign(ticker="ETH-USD")]).to_csv(tmp_path / "long.csv")
    wide = pd.concat({"BTC-USD": bars.set_index("timestamp"), "ETH-USD": other_bars.set_index("timestamp")}, axis=1)
    wide.swaplevel(axis=1).rename_axis(columns=["Price", "Ticker"]).to_csv(tmp_path / "wide.csv")
    wide.to_csv(tmp_path / "unnamed.csv")
    for source in (tmp_path / "long.csv", tmp_path / "wide.csv", tmp_path / "unnamed.csv", wide):
        assert_bars_equal(read_bars(source, symbol="btc/usd"), bars)


def test_frame_is_normalized_without_being_modified():
    frame = drop_timezone(create_bars()).rename(columns=str.title).set_index("Timestamp")[::-1]
    frame = frame.assign(**{"Funding Rate": 1})
    original = frame.copy()
    assert_bars_equal(read_bars(frame), create_bars().assign(funding_rate=1.0))
    pd.testing.assert_frame_equal(frame, original)


def test_canonical_frame_is_not_copied():
    bars = create_bars()
    assert read_with_notes(bars).frame is bars
