"""The Yahoo source, with yfinance's documented frames behind a mock that has the signature of its `download`."""

import logging
from unittest.mock import create_autospec

import numpy as np
import pandas as pd
import pytest
import yfinance
from support import expect_error

import tidecast
from tidecast.data.ingest import ingest_to_lake
from tidecast.data.sources import read_bars
from tidecast.spec.source import ReadOptions
from tidecast.storage.manifest import AppendResult


@pytest.fixture(autouse=True)
def mock_download(monkeypatch):
    monkeypatch.setattr(yfinance, "download", create_autospec(yfinance.download))
    return yfinance.download


def create_yahoo_frame(index, price_scale=1.0):
    close = price_scale * (100.0 + np.arange(len(index)))
    fields = {"Close": close, "High": close + 1, "Low": close - 1, "Open": close, "Volume": 1000}
    columns = pd.MultiIndex.from_product([list(fields), ["AAPL"]], names=["Price", "Ticker"])
    return pd.DataFrame(fields, index).set_axis(columns, axis=1)


def test_daily_bars_keep_their_dates_and_exclude_the_current_day(workspace, mock_download, monkeypatch):
    mock_download.return_value = create_yahoo_frame(
        pd.bdate_range("2024-01-02", "2024-01-10", name="Date").as_unit("s")
    )
    now_ns = pd.Timestamp("2024-01-10T18:00Z").value
    monkeypatch.setattr(workspace, "clock", lambda: now_ns)
    result = read_bars(workspace, "yahoo:AAPL", ReadOptions(since="2024-01-03"))
    assert list(result.frame.columns) == ["timestamp", "open", "high", "low", "close", "volume"]
    assert list(result.frame["timestamp"]) == list(pd.bdate_range("2024-01-03", "2024-01-09", tz="UTC"))
    assert list(result.frame["close"]) == [101, 102, 103, 104, 105]
    assert "prices_adjusted" in [note.code for note in result.notes]


def test_intraday_bars_are_converted_from_exchange_time_to_utc(mock_download):
    times = ["2024-03-08 14:30", "2024-03-08 15:30", "2024-03-11 09:30", "2024-03-11 10:30"]
    mock_download.return_value = create_yahoo_frame(pd.DatetimeIndex(times, tz="America/New_York", name="Datetime"))
    bars = tidecast.read_bars("yahoo:AAPL", interval="1h", until="2024-03-11T15:00")
    assert list(bars["timestamp"].dt.strftime("%d %H:%M")) == ["08 19:30", "08 20:30", "11 13:30"]
    assert mock_download.call_args.kwargs["interval"] == "1h"


@pytest.mark.parametrize(
    ("interval", "days_ago", "exceeds_retention"), [("5m", 30, False), ("5m", 61, True), ("1h", 61, False)]
)
def test_since_before_the_retention_period_requests_all_retained_bars(
    workspace, mock_download, interval, days_ago, exceeds_retention
):
    today = pd.Timestamp.now("UTC").floor("D")
    times = pd.date_range(end=today - pd.Timedelta(days=1), periods=9, freq=interval.replace("m", "min"))
    mock_download.return_value = create_yahoo_frame(times.rename("Datetime"))
    since = (today - pd.Timedelta(days=days_ago)).isoformat()
    result = read_bars(workspace, "yahoo:AAPL", ReadOptions(interval=interval, since=since))
    assert (mock_download.call_args.kwargs.get("period") == "max") == exceeds_retention
    assert ("history_truncated" in [note.code for note in result.notes]) == exceeds_retention


def test_logged_failure_is_raised_with_its_reason(mock_download):
    def log_failure(*_, **__):
        logging.getLogger("yfinance").error("['NOPE']: possibly delisted; no timezone found")
        return create_yahoo_frame(pd.DatetimeIndex([], name="Date"))

    mock_download.side_effect = log_failure
    with expect_error("yahoo_download_failed") as error:
        tidecast.read_bars("yahoo:NOPE")
    assert error.match("1d.*'NOPE'.*possibly delisted")


def test_ingest_after_a_split_revises_all_stored_bars(workspace, mock_download):
    days = pd.bdate_range("2024-01-02", periods=20, name="Date")
    mock_download.return_value = create_yahoo_frame(days[:15])
    ingest_to_lake(workspace, "yahoo:AAPL", ReadOptions())
    mock_download.side_effect = lambda *_, start, **__: create_yahoo_frame(days, price_scale=0.25).loc[start:]
    result = ingest_to_lake(workspace, "yahoo:AAPL", ReadOptions(since="2024-01-22"))
    assert result.append_result == AppendResult(added=5, revised=15)
