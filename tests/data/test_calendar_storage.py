"""A calendar survives the lake and a bundle's manifest, and decides what a live model reads."""

from types import SimpleNamespace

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

from tidecast.core.time import DAY_NS, HOUR_NS
from tidecast.data.calendar import Calendar
from tidecast.data.ingest import ingest_to_lake
from tidecast.serving.series_reader import SeriesReader
from tidecast.serving.staleness import describe_staleness
from tidecast.spec.source import ReadOptions

DAILY_XNYS = Calendar(DAY_NS, name="XNYS", timezone="America/New_York")


def create_manifest(calendar):
    return SimpleNamespace(calendar=calendar, spec=SimpleNamespace(follow="lake:series", name="model"))


def create_source(kind):
    if kind == "unknown_market":
        sessions = create_weekday_sessions("Australia/Adelaide", 8, 13, "2024-01-08", "2024-02-02")
        return create_price_frame(split_sessions(sessions, "1h")["open"], "Australia/Adelaide"), {}
    if kind == "named_calendar":
        return create_price_frame(load_sessions("XNYS").index[:8]), {"calendar": "XNYS"}
    frequency, label = {"friday": ("W-FRI", None), "wednesday": ("W-WED", "close")}[kind]
    return create_price_frame(pd.date_range("2023-01-01", periods=30, freq=frequency)), {"label": label}


@pytest.mark.parametrize("kind", ["unknown_market", "named_calendar", "friday", "wednesday"])
def test_series_reads_back_from_the_lake_as_it_was_ingested(workspace, kind):
    frame, options = create_source(kind)
    expected = ingest_to_lake(workspace, frame, ReadOptions(**options), "series").read_result.to_bars()
    actual = read_result("lake:series", workspace).to_bars()
    assert actual.calendar == expected.calendar
    assert_array_equal(actual.time, expected.time)
    last_rows = read_result("lake:series", workspace, since=str(pd.Timestamp(expected.time[-2]))).to_bars()
    assert_array_equal(last_rows.as_of, expected.as_of[-2:])


def test_series_without_a_stored_calendar_gives_training_and_serving_the_same_periods(workspace):
    frame, _ = create_source("friday")
    workspace.lake.append("series", frame, "1w")
    trained = read_result("lake:series", workspace).to_bars()
    served = SeriesReader(workspace.lake, create_manifest(trained.calendar)).read_bars(0, 0, workspace.clock())
    assert_array_equal(trained.as_of, frame["timestamp"].array.asi8 + DAY_NS)
    assert_array_equal(served.as_of, trained.as_of)


def test_followed_hours_complete_a_daily_bar_at_an_early_close(workspace):
    hours = split_sessions(load_sessions("XNYS")["2023-11-20":"2023-11-27"], "1h")
    workspace.lake.append("series", create_price_frame(hours["open"]), "1h")
    reader = SeriesReader(workspace.lake, create_manifest(DAILY_XNYS))
    previous_close, early_close = parse_times("2023-11-22 21:00", "2023-11-24 18:00")
    assert reader.get_newest_as_of(early_close - 1) == previous_close
    assert not reader.has_new_bars(previous_close, early_close - 1)
    assert reader.has_new_bars(previous_close, early_close)
    assert reader.get_newest_as_of(early_close) == early_close


@pytest.mark.parametrize(
    ("calendar", "deadline"), [(DAILY_XNYS, "2024-04-02 20:00"), (DAILY_XNYS.with_step(HOUR_NS), "2024-04-01 15:30")]
)
def test_inputs_are_not_stale_over_a_holiday(calendar, deadline):
    as_of, deadline_ns = parse_times("2024-03-28 20:00", deadline)  # Good Friday follows.
    assert describe_staleness(create_manifest(calendar), as_of, deadline_ns) is None
    assert describe_staleness(create_manifest(calendar), as_of, deadline_ns + 1) is not None


def test_calendar_with_utc_sessions_keeps_its_times():
    calendar = Calendar.from_dict({"step": DAY_NS, "sessions": [[0, 2], [4, 7]]})
    time = parse_times("2024-03-28", "2024-03-29", "2024-04-10")
    assert_array_equal(calendar.get_close_times(time), time + DAY_NS)
    assert_array_equal(calendar.advance(time, 1), time + DAY_NS * np.array([1, 3, 1]))
    assert (calendar.bars_per_week, calendar.count_missing_bars(time).sum()) == (5, 0)
    assert read_result(create_price_frame(load_sessions("XNYS").index), model_calendar=calendar).calendar == calendar


def test_series_that_began_with_a_few_bars_gets_its_exchange_as_it_grows(workspace):
    frame = create_price_frame(load_sessions("XNYS").index)
    workspace.lake.append("series", frame[:3], "1d", calendar=Calendar(DAY_NS).to_dict())
    workspace.lake.append("series", frame[3:], "1d")
    assert read_result("lake:series", workspace).calendar == DAILY_XNYS


def test_close_times_of_another_calendar_convert_to_those_of_the_same_bars():
    bars = read_result(create_price_frame(load_sessions("XNYS").index)).to_bars()
    converted = bars.convert_close_times(parse_times("2023-11-25", "2030-01-01"), Calendar(DAY_NS))
    assert_array_equal(converted, parse_times("2023-11-24 18:00", "2030-01-01"))
