import numpy as np
import pandas as pd
import pytest
from market_sessions import (
    create_price_frame,
    create_weekday_sessions,
    load_sessions,
    parse_times,
    read_result,
    split_sessions,
)
from numpy.testing import assert_array_equal
from support import expect_error

from tidecast.core.errors import InputError
from tidecast.core.time import DAY_NS, HOUR_NS
from tidecast.data.exogenous import join_exogenous_series
from tidecast.spec.source import ExogenousSeriesConfig

DAILY = create_price_frame(pd.date_range("2021-01-01", "2023-12-31"))


def resample_with_pandas(frequency):
    return DAILY.resample(frequency, on="timestamp").last()[1:-1].reset_index()


def join_closes(workspace, tmp_path, bars, exogenous_frame, **overrides):
    path = tmp_path / "exogenous.csv"
    exogenous_frame.to_csv(path, index=False)
    values = {"name": "x", "source": str(path), "delay": "0", "kind": "price", "max_age": "6mo"} | overrides
    return join_exogenous_series(workspace, bars, [ExogenousSeriesConfig.parse(values)]).columns["outside.x.close"]


@pytest.mark.parametrize(
    ("frequency", "label", "first_open"),
    [
        ("W-FRI", None, "2021-01-04"),
        ("W-SUN", "close", "2021-01-04"),
        ("W-WED", "close", "2021-01-07"),
        ("2W-FRI", None, "2021-01-04"),
        ("ME", None, "2021-02-01"),
        ("BME", None, "2021-02-01"),
        ("QE", None, "2021-04-01"),
        ("BQE", None, "2021-04-01"),
        ("YE", "close", "2022-01-01"),
    ],
)
def test_period_end_labels_neither_leak_nor_lag(workspace, tmp_path, frequency, label, first_open):
    periods = resample_with_pandas(frequency)
    interval = "12mo" if frequency == "YE" else None
    bars = read_result(periods, label=label, interval=interval).to_bars()
    assert bars.time[0] == pd.Timestamp(first_open).value
    assert_array_equal(bars.as_of, periods["timestamp"].array.asi8 + DAY_NS)
    assert_array_equal(join_closes(workspace, tmp_path, bars, DAILY), periods["close"])


@pytest.mark.parametrize("frequency", ["W-SUN", "W-WED"])
def test_ambiguous_weekly_label_is_an_error_that_names_the_flag(frequency):
    periods = resample_with_pandas(frequency)
    with pytest.raises(InputError, match="--label") as raised:
        read_result(periods)
    assert raised.value.code == "ambiguous_label"
    assert_array_equal(read_result(periods, label="open").frame["timestamp"], periods["timestamp"])


@pytest.mark.parametrize("period", ["W", "M"])
@pytest.mark.parametrize("end", ["first", "last"])
def test_first_or_last_trading_day_gives_the_whole_period(period, end):
    sessions = load_sessions("XNYS")["2022-01-01":"2024-11-30"]
    groups = sessions.assign(date=sessions.index).groupby(sessions.index.to_period(period))
    bars = read_result(create_price_frame(groups["date"].agg(end)), calendar="XNYS").to_bars()
    assert_array_equal(bars.time, groups.size().index.start_time.asi8)
    assert_array_equal(bars.as_of, groups["close"].last().array.asi8)


@pytest.mark.parametrize(("frequency", "label"), [("W-FRI", None), ("W-WED", "close"), ("BME", None)])
def test_frame_that_was_read_reads_back_unchanged(frequency, label):
    first = read_result(resample_with_pandas(frequency), label=label)
    second = read_result(first.frame)
    assert second.calendar == first.calendar
    assert_array_equal(second.frame["timestamp"], first.frame["timestamp"])


@pytest.mark.parametrize(("frequency", "delay_days"), [("W-FRI", 0), ("W-FRI", 3), ("ME", 0), ("ME", 10)])
def test_exogenous_period_is_known_from_its_end_plus_the_delay(workspace, tmp_path, frequency, delay_days):
    periods = resample_with_pandas(frequency)
    closes = join_closes(workspace, tmp_path, read_result(DAILY).to_bars(), periods, delay=f"{delay_days}d")
    first_use_dates = DAILY["timestamp"].groupby(closes).first()
    expected_dates = periods["timestamp"] + pd.Timedelta(days=delay_days)
    assert_array_equal(first_use_dates, expected_dates[expected_dates <= DAILY["timestamp"].max()])


def test_exogenous_series_with_an_ambiguous_label_is_never_early(workspace, tmp_path):
    closes = join_closes(workspace, tmp_path, read_result(DAILY).to_bars(), resample_with_pandas("W-SUN"))
    assert np.nanmax(closes - DAILY["close"]) < 0


def test_session_bar_sees_exogenous_values_only_up_to_its_close(workspace, tmp_path):
    sessions = load_sessions("XNYS")["2023":"2023"]
    stock = create_price_frame(sessions.index)
    bars = read_result(stock).to_bars()
    hourly = create_price_frame(pd.date_range("2023-01-01", "2024-01-01", freq="h"))
    expected = hourly.set_index("timestamp")["close"][sessions["close"] - pd.Timedelta("1h")]
    np.testing.assert_allclose(join_closes(workspace, tmp_path, bars, hourly), expected)
    np.testing.assert_allclose(join_closes(workspace, tmp_path, bars, stock), stock["close"])


@pytest.mark.parametrize("interval", ["30min", "1h"])
@pytest.mark.parametrize("how", ["flag", "column_name", "inferred"])
def test_intraday_close_times_become_the_exchanges_open_times(interval, how):
    expected = split_sessions(load_sessions("XNYS")["2023-10-02":"2023-12-15"], interval)
    frame = create_price_frame(expected["close"])
    if how == "column_name":
        frame = frame.rename(columns={"timestamp": "close_time"})
    result = read_result(frame, label="close" if how == "flag" else None)
    assert_array_equal(result.to_bars().time, expected["open"])
    assert_array_equal(result.to_bars().as_of, expected["close"])
    assert_array_equal(read_result(frame, model_calendar=result.calendar).to_bars().time, expected["open"])


def test_close_label_of_an_unknown_market_keeps_its_short_last_bar():
    expected = split_sessions(create_weekday_sessions("UTC", 8, 13.5, "2024-01-08", "2024-02-02"), "1h")
    assert_array_equal(
        read_result(create_price_frame(expected["close"]), label="close").to_bars().time, expected["open"]
    )


@pytest.mark.parametrize(("frequency", "step_ns"), [("h", HOUR_NS), ("D", DAY_NS)])
@pytest.mark.parametrize("lead", ["0s", "1s", "1ms"])
def test_close_label_of_a_continuous_market_is_the_closing_instant(frequency, step_ns, lead):
    close_times = pd.date_range("2024-01-01", periods=50, freq=frequency)
    bars = read_result(create_price_frame(close_times - pd.Timedelta(lead)), label="close").to_bars()
    assert_array_equal(bars.time, close_times.asi8 - step_ns)


def test_daily_bars_stamped_with_the_close_are_known_from_then():
    sessions = load_sessions("XNYS")["2023":"2023"]
    for timestamps in (sessions.index, sessions["close"]):
        for label in ("close", None):
            bars = read_result(create_price_frame(timestamps), label=label).to_bars()
            assert_array_equal(bars.as_of, sessions["close"].array.asi8)
        named_frame = create_price_frame(timestamps).rename(columns={"timestamp": "close_time"})
        assert_array_equal(read_result(named_frame).to_bars().as_of, sessions["close"].array.asi8)


def test_monthly_label_in_the_middle_of_the_month_is_ambiguous():
    frame = create_price_frame(pd.date_range("2020-01-01", periods=24, freq="MS") + pd.Timedelta(days=14))
    with expect_error("ambiguous_label", InputError):
        read_result(frame)
    assert read_result(frame, label="close").to_bars().as_of[0] == parse_times("2020-01-16")[0]


@pytest.mark.parametrize(
    ("filename", "interval", "row_count", "first_open", "last_open", "last_close"),
    [
        ("weekly_labelled_friday.csv", None, 20, "2024-01-01", "2024-05-13", 50.38),
        ("daily_new_york_offset_to_monthly.csv", "1mo", 5, "2023-01-01", "2023-05-01", 46.44),
        ("nse_15m_to_30m.csv", "30m", 195, "2024-01-08 03:45", "2024-01-26 09:45", 35.26),
    ],
)
def test_saved_files_get_their_periods(real_data, filename, interval, row_count, first_open, last_open, last_close):
    bars = read_result(real_data / "as_saved_2" / filename, interval=interval).to_bars()
    assert (len(bars), bars.close[-1]) == (row_count, last_close)
    assert_array_equal(bars.time[[0, -1]], parse_times(first_open, last_open))


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Sydney", "UTC"])
def test_daily_bars_at_local_midnight_aggregate_to_their_own_months(zone):
    sessions = load_sessions("XNYS")["2023":"2023"]
    frame = create_price_frame(sessions.index.tz_localize(zone))
    bars = read_result(frame, interval="1mo").to_bars()
    assert_array_equal(bars.close, frame.groupby(sessions.index.month)["close"].last())
    assert_array_equal(bars.as_of, sessions.groupby(sessions.index.month)["close"].last().array.asi8)
