import exchange_calendars
import numpy as np
import pandas as pd
import pytest
from market_sessions import (
    create_price_frame,
    create_weekday_sessions,
    get_target_times,
    load_sessions,
    parse_times,
    read_result,
    split_sessions,
)
from numpy.testing import assert_array_equal
from support import expect_error

from tidecast.core.errors import InputError
from tidecast.core.time import DAY_NS, HOUR_NS, MINUTE_NS
from tidecast.data.calendar import Calendar, exchanges
from tidecast.data.calendar.exchanges import EXCHANGE_PROFILES, FIXED_HOLIDAYS_SINCE
from tidecast.data.calendar.inference import infer_calendar

# Each has clock changes in its zone, or crosses UTC midnight, or opens off the hour.
UNKNOWN_MARKETS = {
    "new_york": ("America/New_York", 9.5, 15),
    "sydney": ("Australia/Sydney", 10, 16),
    "india": ("Asia/Kolkata", 9.25, 15.25),
    "futures": ("America/New_York", -6, 17),
    "currencies": ("America/New_York", -7, 17),
}


def assert_bar_times(bars, expected_closes):
    assert_array_equal(bars.as_of, expected_closes)
    for horizon in (1, 5):
        assert_array_equal(get_target_times(bars, horizon)[:-horizon], expected_closes[horizon:])
    assert_array_equal(bars.calendar.advance(bars.time[1:], -1), bars.time[:-1])
    assert not bars.calendar.count_missing_bars(bars.time).any()


def assert_daily_aggregates(frame, expected_bars):
    daily = read_result(frame, interval="1d")
    sessions = expected_bars.assign(price=frame["close"]).groupby("date")
    assert_array_equal(daily.frame["timestamp"].dt.tz_localize(None), sessions.size().index)
    assert_array_equal(daily.frame["close"], sessions["price"].last())
    assert_array_equal(daily.frame["volume"], sessions.size())
    assert_bar_times(daily.to_bars(), sessions["close"].last().to_numpy())


@pytest.mark.parametrize(
    ("name", "interval"),
    [
        ("XNYS", "1h"),
        ("XNYS", "5min"),
        *(
            pytest.param(name, interval, marks=pytest.mark.slow)
            for name, interval in [("XBOM", "30min"), ("XASX", "1h"), ("CMES", "1h"), ("XHKG", "1h"), ("XLON", "1h")]
        ),
    ],
)
def test_exchange_hours_give_exact_times_across_holidays_half_days_and_clock_changes(name, interval):
    expected = split_sessions(load_sessions(name)["2023-09-18":"2024-04-19"], interval)
    frame = create_price_frame(expected["open"])
    result = read_result(frame)
    assert result.calendar.name == name
    assert [note.code for note in result.notes] == ["calendar_inferred"]
    assert_bar_times(result.to_bars(), expected["close"].to_numpy())
    assert_daily_aggregates(frame, expected)


@pytest.mark.parametrize("market", UNKNOWN_MARKETS)
@pytest.mark.parametrize("states_zone", [False, True])
def test_unknown_market_keeps_its_sessions_in_its_own_zone(market, states_zone):
    zone, open_hour, close_hour = UNKNOWN_MARKETS[market]
    expected = split_sessions(create_weekday_sessions(zone, open_hour, close_hour, "2023-09-18", "2024-04-19"), "30min")
    frame = create_price_frame(expected["open"], zone if states_zone else "UTC")
    bars = read_result(frame).to_bars()
    assert bars.calendar.name is None
    assert_bar_times(bars, expected["close"].to_numpy())
    assert_daily_aggregates(frame, expected)


def test_stated_zone_gives_the_clock_change_that_the_bars_have_not_seen():
    expected = split_sessions(create_weekday_sessions("America/New_York", 8, 15, "2024-01-22", "2024-03-22"), "1h")
    history = create_price_frame(expected["open"][:200], "America/New_York")
    calendar = read_result(history).calendar
    assert calendar.description == "Mon-Fri 08:00-15:00 (America/New_York)"
    assert_array_equal(calendar.advance(expected["open"].to_numpy()[:-1], 1), expected["open"][1:])


def test_extended_hours_have_the_exchanges_holidays_and_half_days():
    sessions = load_sessions("XNYS")["2023-09-18":"2024-04-19"]
    extended = sessions.assign(
        open=sessions["open"] - pd.Timedelta("5.5h"), close=sessions["close"] + pd.Timedelta("4h")
    )
    expected = split_sessions(extended, "1h")
    bars = read_result(create_price_frame(expected["open"])).to_bars()
    assert bars.calendar.description == "XNYS Mon-Fri 04:00-20:00 (America/New_York)"
    assert_bar_times(bars, expected["close"].to_numpy())


def test_hourly_bars_on_the_clock_match_the_exchange():
    sessions = load_sessions("XNYS")["2023-10-02":"2023-12-15"]
    expected = split_sessions(sessions.assign(open=sessions["open"].dt.floor("h")), "1h")
    bars = read_result(create_price_frame(expected["open"])).to_bars()
    assert (bars.calendar.name, bars.calendar.alignment, bars.calendar.bars_per_week) == ("XNYS", "clock", 35)
    assert_bar_times(bars, expected["close"].to_numpy())


@pytest.mark.parametrize("stamp", ["date", "local_midnight", "open"])
def test_daily_bars_close_with_their_session(stamp):
    sessions = load_sessions("XNYS")["2023"::]
    timestamps = {
        "date": sessions.index,
        "local_midnight": sessions.index.tz_localize("America/New_York"),
        "open": sessions["open"],
    }
    bars = read_result(create_price_frame(timestamps[stamp])).to_bars()
    assert bars.calendar.description == "XNYS (America/New_York)"
    assert_bar_times(bars, sessions["close"].array.asi8)


def test_real_daily_bars_since_1980_have_exact_target_times(real_data):
    bars = read_result(real_data / "market/aapl_1d.parquet").to_bars()
    assert bars.calendar.name == "XNYS"
    assert_bar_times(bars, bars.as_of)
    assert bars.as_of[-1] == pd.Timestamp("2026-05-19 16:00", tz="America/New_York").value


@pytest.mark.parametrize("has_holidays", [True, False])
def test_missing_trading_days_are_a_gap(has_holidays):
    dates = load_sessions("XNYS").index if has_holidays else pd.bdate_range("2022", "2025")
    bars = read_result(create_price_frame(dates.delete(slice(300, 430)))).to_bars()
    missing_counts = bars.calendar.count_missing_bars(bars.time)
    assert bars.calendar.name == ("XNYS" if has_holidays else None)
    assert (missing_counts[299], missing_counts.sum()) == (130, 130)


def test_single_missing_session_is_a_gap_only_where_holidays_are_known():
    known = read_result(create_price_frame(load_sessions("XNYS").index.delete(100))).to_bars()
    unknown = read_result(create_price_frame(pd.bdate_range("2022", "2025").delete(100))).to_bars()
    assert known.calendar.count_missing_bars(known.time).sum() == 1
    assert unknown.calendar.count_missing_bars(unknown.time).sum() == 0


@pytest.mark.parametrize("outage_hours", [20, 36])
def test_continuous_market_with_an_outage_stays_continuous(outage_hours):
    time = pd.date_range("2024-01-01", periods=12 * 1440, freq="min").asi8
    for start_index in range(60, len(time) - 60 * outage_hours, 300):
        calendar = infer_calendar(np.delete(time, slice(start_index, start_index + 60 * outage_hours)))
        assert calendar == Calendar(MINUTE_NS)


@pytest.mark.parametrize("name", ["xrpeth_1m", "btcusdt_1h", "btc_usd_1d", "xbtusd_bitmex_1m", "filusdt_perp_1m"])
def test_real_crypto_markets_are_continuous(real_data, name):
    assert read_result(real_data / f"market/{name}.parquet").calendar.description == "24/7"


def test_weekdays_without_holidays_build_no_exchange_calendar(monkeypatch):
    monkeypatch.setattr(exchanges, "load_exchange", pytest.fail)
    dates = pd.bdate_range("2015", "2024")
    calendar = infer_calendar(dates[~np.isin(dates.strftime("%m%d"), ["0101", "1225"])].asi8)
    assert calendar.description == "Mon-Fri (UTC)"


def test_continuous_daily_bars_at_local_midnight_follow_clock_changes():
    midnights = pd.date_range("2023-01-01", "2024-01-01", tz="America/New_York")
    frame = create_price_frame(midnights[:-1])
    bars = read_result(frame).to_bars()
    assert not bars.calendar.has_closures
    assert_bar_times(bars, midnights.asi8[1:])
    expected_closes = frame.groupby(midnights[:-1].month)["close"].last()
    assert_array_equal(read_result(frame, interval="1mo").frame["close"], expected_closes)


def test_regular_week_repeats_beyond_the_known_holidays():
    calendar = Calendar(DAY_NS, name="XNYS", timezone="America/New_York")
    fridays = parse_times("1950-06-02", "2100-01-08")
    assert_array_equal(calendar.advance(fridays, 1), fridays + 3 * DAY_NS)
    assert calendar.get_close_times(fridays)[1] == fridays[1] + 21 * HOUR_NS


def test_calendar_option_overrides_inference_and_rejects_a_mismatch():
    weekdays = create_price_frame(load_sessions("XNYS").index[:8])
    assert read_result(weekdays, calendar="nasdaq").calendar.name == "XNYS"
    assert not read_result(weekdays, calendar="24/7").calendar.has_closures
    with expect_error("calendar_mismatch", InputError):
        read_result("sim:bars=300,interval=1d", calendar="XNYS")
    with pytest.raises(InputError, match="XNYS"):
        read_result(weekdays, calendar="XNYZ")


def test_model_calendar_replaces_inference_and_rejects_another_market():
    expected = split_sessions(load_sessions("XNYS")["2023-11-24":"2023-11-27"], "1h")
    calendar = Calendar(DAY_NS, name="XNYS", timezone="America/New_York")
    result = read_result(create_price_frame(expected["open"]), model_calendar=calendar, interval="1d")
    assert_array_equal(result.to_bars().as_of, parse_times("2023-11-24 18:00", "2023-11-27 21:00"))
    with expect_error("calendar_mismatch", InputError):
        read_result("sim:bars=300,interval=1d", model_calendar=calendar)


def test_trades_are_aggregated_from_the_open():
    minutes = split_sessions(create_weekday_sessions("Asia/Kolkata", 9.25, 15.5, "2024-01-08", "2024-01-26"), "5min")
    trades = create_price_frame(minutes["open"]).rename(columns={"close": "price", "volume": "quantity"})
    frame = read_result(trades, interval="30m").frame
    assert list(frame["timestamp"][:2].dt.strftime("%H:%M")) == ["03:45", "04:15"]
    assert list(frame["volume"][:13]) == [6] * 12 + [3]


@pytest.mark.slow
def test_profiles_agree_with_exchange_calendars():
    weekdays = pd.bdate_range(FIXED_HOLIDAYS_SINCE, "2025-12-31")
    for profile in EXCHANGE_PROFILES:
        calendar = exchange_calendars.get_calendar(profile.name, start=weekdays[0], end=weekdays[-1])
        open_time = calendar.open_times[-1][1]
        assert (str(calendar.tz), 60 * open_time.hour + open_time.minute) == (profile.zone, profile.open_minute)
        assert not np.isin(100 * calendar.sessions.month + calendar.sessions.day, profile.fixed_holidays).any()
