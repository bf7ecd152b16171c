"""Bars of markets that close, generated without the code under test."""

from functools import cache

import exchange_calendars
import numpy as np
import pandas as pd

from tidecast.data import sources
from tidecast.spec.source import ReadOptions


@cache
def load_sessions(name):
    """Return the exchange's sessions, with the UTC columns open, break_start, break_end and close."""
    return exchange_calendars.get_calendar(name, start="2022-01-01", end="2024-12-31").schedule


def create_weekday_sessions(zone, open_hour, close_hour, start, end):
    """Return sessions without holidays. A negative `open_hour` is on the evening before."""
    dates = pd.bdate_range(start, end)
    boundaries = {"open": open_hour, "close": close_hour}
    return pd.DataFrame(
        {
            name: (dates + pd.Timedelta(hours=hour)).tz_localize(zone).tz_convert("UTC")
            for name, hour in boundaries.items()
        },
        index=dates,
    )


def split_sessions(sessions, interval):
    """Return the `open`, `close` and session `date` of each bar. Bars restart after a break."""
    step = pd.Timedelta(interval)
    rows = []
    for session in sessions.itertuples():
        periods = [(session.open, session.close)]
        if pd.notna(getattr(session, "break_start", None)):
            periods = [(session.open, session.break_start), (session.break_end, session.close)]
        for start, end in periods:
            for open_ns in range(start.value, end.value, step.value):
                rows.append((open_ns, min(open_ns + step.value, end.value), session.Index))
    return pd.DataFrame(rows, columns=["open", "close", "date"])


def create_price_frame(timestamps, zone="UTC"):
    """Return bars with a distinct close for each timestamp, which is a datetime or int64 nanoseconds in UTC."""
    index = pd.DatetimeIndex(pd.to_datetime(timestamps, utc=True)).tz_convert(zone)
    return pd.DataFrame({"timestamp": index, "close": 100 + 0.01 * np.arange(len(index)), "volume": 1.0})


def read_result(source, storage=None, model_calendar=None, **options):
    return sources.read_bars(storage, source, ReadOptions(**options), model_calendar)


def get_target_times(bars, horizon):
    return bars.calendar.get_close_times(bars.calendar.advance(bars.time, horizon))


def parse_times(*timestamps):
    return np.array([pd.Timestamp(timestamp).value for timestamp in timestamps])
