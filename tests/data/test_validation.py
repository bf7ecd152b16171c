import numpy as np
import pandas as pd
import pytest
from support import expect_error

from tidecast import read_bars
from tidecast.core.errors import InputError
from tidecast.data.anomalies import AnomalyKind
from tidecast.data.bar_checks import check_bars, iter_constraints
from tidecast.data.bars import Bars
from tidecast.data.validation import validate_bars


@pytest.fixture
def frame():
    return read_bars("sim:bars=400")


@pytest.mark.parametrize("validator", [validate_bars, check_bars])
@pytest.mark.parametrize(
    ("column", "value", "constraint_name"),
    [
        ("close", np.nan, "close_positive"),
        ("open", 0.0, "open_positive"),
        ("close", np.inf, "close_positive"),
        ("volume", -1.0, "volume_nonnegative"),
        ("high", 1.0, "high_not_below_low"),
        ("close", 1000.0, "close_near_range"),
        ("timestamp", pd.Timestamp("2020-01-01T08:00Z"), "timestamp_increasing"),
    ],
)
def test_invalid_bar_raises_with_its_constraint_and_row(frame, validator, column, value, constraint_name):
    frame.loc[9, column] = value
    bars = Bars.from_frame(frame)
    with expect_error("invalid_bars", InputError) as error:
        validator(bars)
    (constraint,) = (constraint for constraint in iter_constraints(bars) if constraint.name == constraint_name)
    row_label = f"row 10 ({frame.loc[9, 'timestamp']:%Y-%m-%dT%H:%M:%SZ})"
    assert f"{constraint.violation_message} in {row_label}" in str(error.value)


def test_tolerated_irregularities_are_counted(frame):
    assert validate_bars(Bars.from_frame(frame)) == {}
    assert validate_bars(Bars.from_frame(frame[["timestamp", "close"]])) == {"bars with a close but no range": 400}

    frame = frame.drop([20, 21, 90])
    frame.loc[5, "open"] = frame.loc[5, "high"] * 1.01
    frame.loc[[6, 7], ["volume", "taker_buy_volume"]] = 0.0
    frame.loc[8, "close"] *= 1.15
    assert validate_bars(Bars.from_frame(frame)) == {
        "gaps": 2,
        "missing bars": 3,
        "bars with zero volume": 2,
        "opens outside high-low": 1,
        "closes outside high-low": 1,
        AnomalyKind.BAD_TICK.label: 2,
    }


def test_market_closures_are_not_counted_as_gaps():
    counts = validate_bars(Bars.from_frame(read_bars("sample:nasdaq")))
    assert counts["market closures"] > 1000
    assert "gaps" not in counts


def test_real_markets_pass_validation(real_data):
    counts = {}
    for name in ("btc_usd_1d", "aapl_1d", "ethusdt_1h", "xrpeth_1m", "xbtusd_bitmex_1m"):
        bars = Bars.from_frame(read_bars(real_data / f"market/{name}.parquet"))
        counts[name] = validate_bars(bars)
        assert bars.calendar.has_closures == (name == "aapl_1d")
    assert counts["ethusdt_1h"].items() >= {"gaps": 27, "missing bars": 120, "bars with zero volume": 4}.items()
    assert counts["xbtusd_bitmex_1m"]["opens outside high-low"] > 150_000
