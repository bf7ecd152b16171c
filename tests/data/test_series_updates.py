"""Updates of a lake series keep its rows, labels and calendar consistent."""

import pandas as pd
import pytest
from market_sessions import create_price_frame, create_weekday_sessions, load_sessions, read_result, split_sessions
from pandas.testing import assert_frame_equal
from support import expect_error

from tidecast.core.errors import InputError
from tidecast.data import validation
from tidecast.data.bar_checks import count_quirks
from tidecast.data.ingest import ingest_to_lake
from tidecast.spec.source import ReadOptions
from tidecast.storage.manifest import AppendResult

WEEKDAYS = pd.bdate_range("2024-01-01", periods=60)
HOURLY_BARS = create_price_frame(pd.date_range("2024-01-01", periods=200, freq="h"))


@pytest.fixture
def ingest(workspace, monkeypatch):
    monkeypatch.setattr(validation, "validate_bars", count_quirks)  # Great Expectations takes 0.3 s a call.

    def ingest_rows(rows, replace=False, **options):
        return ingest_to_lake(workspace, rows, ReadOptions(**options), "series", replace=replace)

    return ingest_rows


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    ("frequency", "interval", "label"), [("W-FRI", "1w", None), ("ME", "1mo", None), ("W-SUN", "1w", "close")]
)
def test_period_end_labels_are_migrated_before_an_update(workspace, ingest, frequency, interval, label, replace):
    bars = create_price_frame(pd.date_range("2015-01-01", periods=100, freq=frequency))
    workspace.lake.append("series", bars[:90], interval)
    result = ingest(bars[87:], replace, label=label)
    assert result.append_result == AppendResult(added=10, unchanged=3)
    assert "period_labels_migrated" in [note.code for note in result.read_result.notes]
    assert_frame_equal(workspace.lake.read("series"), read_result(bars, label=label).frame)
    assert workspace.lake.get_manifest("series").revision == 3
    workspace.lake.restore("series", 1)
    assert_frame_equal(workspace.lake.read("series"), bars[:90])
    assert workspace.lake.get_manifest("series").calendar is None


def test_clock_change_refines_the_stored_calendar(workspace, ingest):
    sessions = create_weekday_sessions("America/New_York", -7, 17, "2023-11-13", "2024-07-30")
    bars = create_price_frame(split_sessions(sessions, "1h")["open"])
    assert ingest(bars[:1500]).read_result.calendar.timezone == "UTC"
    ingest(bars[1500:])
    for options in [{}, {"since": "2024-06-01"}]:
        expected = read_result(bars, interval="1d", **options).frame
        assert_frame_equal(read_result("lake:series", workspace, interval="1d", **options).frame, expected)


def test_short_off_grid_update_cannot_replace_the_whole_series(workspace, ingest):
    ingest(HOURLY_BARS)
    update = HOURLY_BARS.assign(timestamp=HOURLY_BARS["timestamp"] + pd.Timedelta("330min")).tail(3)
    with expect_error("replacement_too_short", InputError):
        ingest(update, replace=True)
    assert_frame_equal(workspace.lake.read("series"), HOURLY_BARS)


@pytest.mark.parametrize(("zone", "row_count"), [("Asia/Tokyo", 3), ("Asia/Tokyo", 8), ("America/New_York", 3)])
def test_replacement_at_local_midnight_keeps_the_previous_day(workspace, ingest, zone, row_count):
    bars = create_price_frame(WEEKDAYS)
    ingest(bars)
    ingest(bars.assign(timestamp=WEEKDAYS.tz_localize(zone)).tail(row_count), replace=True)
    assert list(read_result("lake:series", workspace).frame["close"]) == list(bars["close"])


@pytest.mark.parametrize(("interval", "stored_count"), [("1d", 54), ("1h", 49)])
def test_two_bars_across_a_closure_have_the_stored_interval(ingest, interval, stored_count):
    sessions = create_weekday_sessions("Australia/Adelaide", 8, 13, "2024-01-08", "2024-02-02")
    bars = create_price_frame(WEEKDAYS if interval == "1d" else split_sessions(sessions, "1h")["open"])
    ingest(bars[:stored_count])
    assert ingest(bars[stored_count : stored_count + 2]).append_result == AppendResult(added=2)


def test_two_daily_bars_are_not_read_as_hourly_bars(ingest):
    ingest(HOURLY_BARS[:100])
    with expect_error("series_kind_mismatch", InputError):
        ingest(HOURLY_BARS.iloc[[120, 144]])


def test_stated_continuous_calendar_survives_a_longer_file(workspace, ingest):
    bars = create_price_frame(WEEKDAYS)
    ingest(bars[:20], calendar="24/7")
    ingest(bars)
    assert read_result("lake:series", workspace).calendar.name == "24/7"


def test_close_label_is_refused_for_a_series_with_a_calendar(workspace, ingest):
    ingest(HOURLY_BARS)
    with expect_error("label_not_applicable", InputError):
        read_result("lake:series", workspace, label="close")
    ingest(HOURLY_BARS, replace=True, label="close")
    expected = read_result(HOURLY_BARS, label="close").frame
    assert_frame_equal(read_result("lake:series", workspace, label="close").frame, expected)


def test_options_of_an_ingestion_also_read_its_series(workspace, ingest):
    expected = ingest(HOURLY_BARS, label="close").read_result.frame
    assert_frame_equal(read_result("lake:series", workspace, label="close").frame, expected)


def test_daily_series_stores_the_exchange_that_its_updates_show(workspace, ingest):
    bars = create_price_frame(load_sessions("XNYS").index)
    ingest(bars[:8])
    ingest(bars[8:])
    assert read_result("lake:series", workspace, since="2024-12-27").calendar.name == "XNYS"
