"""Calendars from training to a forecast."""

import numpy as np
import pandas as pd
import pytest
from market_sessions import load_sessions, split_sessions
from numpy.testing import assert_array_equal
from support import simulate_bars, train_model

import tidecast

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("registry_home")]


@pytest.mark.parametrize("interval", ["1h", "1d"])
def test_target_time_is_the_close_of_the_target_bar(interval):
    sessions = load_sessions("XNYS")
    if interval == "1h":
        expected = split_sessions(sessions["2023-03-01":"2024-04-05"], interval)
    else:
        expected = pd.DataFrame({"open": sessions.index.asi8, "close": sessions["close"].array.asi8})
    bars = simulate_bars(len(expected)).assign(timestamp=pd.to_datetime(expected["open"], utc=True))
    train_model(bars[:-100], horizons=[5])
    forecasts = tidecast.load("m@1").forecast(bars, since=pd.Timestamp(expected["close"].iloc[-300], tz="UTC"))
    assert_array_equal(forecasts["as_of"].array.asi8, expected["close"][-300:])
    assert_array_equal(forecasts["target_time"].array.asi8[:-5], expected["close"][-295:])


def test_noise_labelled_friday_gets_no_skill_from_a_correlated_daily_series(tmp_path):
    dates = pd.bdate_range("2000-01-03", "2023-12-29")
    common_returns, own_returns = np.random.default_rng(0).normal(0, 0.01, (2, len(dates)))
    daily_path = tmp_path / "daily.csv"
    pd.DataFrame({"date": dates, "close": 100 * np.exp(common_returns.cumsum())}).to_csv(daily_path, index=False)
    closes = pd.Series(100 * np.exp(np.cumsum(common_returns + 0.3 * own_returns)), dates, name="close")
    weekly = closes.resample("W-FRI").last().rename_axis("date").reset_index()
    exogenous = {"name": "index", "source": str(daily_path), "delay": "0", "kind": "price"}
    train_model(weekly, horizons=[1], outside=[exogenous])
    forecasts = tidecast.load("m@1").forecast(weekly, since="2018-01-01")[:-1]
    predicted_returns = np.log(forecasts["point"] / forecasts["last_close"])
    actual_returns = np.diff(np.log(weekly["close"]))[-len(forecasts) :]
    assert np.mean((actual_returns - predicted_returns) ** 2) > 0.95 * np.mean(actual_returns**2)
