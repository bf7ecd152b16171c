"""A mirror joins to the same values as its source, and its watermark is when the next value joins."""

import numpy as np
import pandas as pd
import pytest
from fake_exchange import HOUR_SECONDS, START_SECONDS, FakeExchange, serve_exchange

from tidecast.core.settings import Settings
from tidecast.core.time import HOUR_NS, SECOND_NS
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.data.exogenous import join_exogenous_series
from tidecast.data.mirrors import build_lake_config, get_series_name, update_mirrors
from tidecast.data.watermarks import WatermarkReader
from tidecast.spec.source import ExogenousSeriesConfig
from tidecast.storage.context import Storage


def create_hourly_bars(start, count):
    times_ns = pd.Timestamp(start).value + HOUR_NS * np.arange(count)
    return Bars(times_ns, {"close": np.ones(count)}, Calendar(HOUR_NS))


def create_table(frequency, row_count, column="close"):
    timestamps = pd.date_range(end="2024-03-01", periods=row_count, freq=frequency)
    return pd.DataFrame({"timestamp": timestamps, column: 100.0 + np.arange(row_count)})


def assert_joins_equal(storage, bars, config):
    expected_columns = join_exogenous_series(storage, bars, [config]).columns
    mirror_columns = join_exogenous_series(storage, bars, [build_lake_config(config, "1h")]).columns
    pd.testing.assert_frame_equal(pd.DataFrame(mirror_columns), pd.DataFrame(expected_columns))


def find_watermark_ns(storage, config):
    reader = WatermarkReader(storage, build_lake_config(config, "1h"), Calendar(HOUR_NS))
    return reader.find_watermark_ns(storage.lake.get_manifest(reader.series_name))


BARS = create_hourly_bars("2024-01-01", 24 * 120)
SCHEDULED_SERIES = {
    "hourly bars": (create_table("h", 2000), {"kind": "price"}),
    "hourly closes": (create_table("h", 2000), {"reading": {"label": "close"}}),
    "aggregated closes": (create_table("15min", 4000), {"reading": {"interval": "1h", "label": "close"}}),
    "aggregated bars": (create_table("15min", 4000)[:-1], {"reading": {"interval": "1h"}}),
    "local times": (create_table("h", 2000), {"reading": {"timezone": "Asia/Tokyo"}}),
    "daily values": (create_table("D", 200, "level"), {"delay": "1d"}),
    "weekday values": (create_table("B", 200, "level")[:-4], {"delay": "1d"}),
    "monthly values": (create_table("MS", 60, "level"), {"delay": "2w", "max_age": "2mo"}),
    "weeks labelled Friday": (create_table("W-FRI", 100), {"delay": "1d", "max_age": "2w"}),
    "weeks labelled Sunday": (
        create_table("W-SUN", 100),
        {"delay": "1d", "max_age": "2w", "reading": {"label": "close"}},
    ),
    "months labelled last": (create_table("ME", 60), {"delay": "1d", "max_age": "2mo"}),
}


@pytest.mark.parametrize(("table", "fields"), SCHEDULED_SERIES.values(), ids=SCHEDULED_SERIES)
def test_mirror_equals_its_file_and_watermark_is_the_first_bar_that_the_next_row_changes(
    workspace, tmp_path, table, fields
):
    path = tmp_path / "series.csv"
    config = ExogenousSeriesConfig.parse({"name": "x", "source": str(path), "delay": 0} | fields)
    table.to_csv(path, index=False)
    update_mirrors(workspace, [config], "1h", int(BARS.time[0]))
    assert_joins_equal(workspace, BARS, config)
    *_, complete_values = join_exogenous_series(workspace, BARS, [config]).columns.values()
    series_name = get_series_name(config, "1h")
    manifest = workspace.lake.get_manifest(series_name)
    update_mirrors(workspace, [config], "1h")
    assert workspace.lake.get_manifest(series_name) == manifest

    removed_row_count = 4 if "interval" in fields.get("reading", {}) else 1
    table[:-removed_row_count].to_csv(path, index=False)
    update_mirrors(workspace, [config], "1h")
    assert_joins_equal(workspace, BARS, config)
    *_, partial_values = join_exogenous_series(workspace, BARS, [config]).columns.values()
    has_changed = ~np.isclose(complete_values, partial_values, equal_nan=True)
    assert find_watermark_ns(workspace, config) == BARS.as_of[np.argmax(has_changed)]


@pytest.mark.parametrize("column", ["headline", "amount"])
def test_irregular_events_are_mirrored_and_have_no_watermark(workspace, tmp_path, column):
    seconds = np.sort(np.random.default_rng(0).choice(60 * 86_400, 300, replace=False))
    values = ["A great rally", "A terrible crash", "A great rally"] * 100 if column == "headline" else seconds % 97
    table = pd.DataFrame({"timestamp": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"), column: values})
    pd.concat([table, table[-1:]]).to_csv(tmp_path / "events.csv", index=False)
    config = ExogenousSeriesConfig(name="x", source=str(tmp_path / "events.csv"), delay="5m")
    update_mirrors(workspace, [config], "1h", int(BARS.time[0]))
    assert_joins_equal(workspace, BARS, config)
    assert find_watermark_ns(workspace, config) is None


def test_exchange_mirror_is_updated_with_one_request_and_joined_with_none(monkeypatch):
    open_times = [START_SECONDS + HOUR_SECONDS * index for index in range(1500)]
    exchange = FakeExchange(open_times, now=open_times[-10])
    config = ExogenousSeriesConfig(name="eth", source="binance:ETH/USDT", delay="0", kind="price")
    bars = create_hourly_bars(open_times[300] * SECOND_NS, 1195)
    with serve_exchange(exchange) as url:
        monkeypatch.setenv("TIDECAST_EXCHANGE_URL", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        storage = Storage(Settings())
        update_mirrors(storage, [config], "1h")
        assert storage.lake.list_series() == []
        update_mirrors(storage, [config], "1h", int(bars.time[0]))
        assert find_watermark_ns(storage, config) == open_times[-9] * SECOND_NS

        exchange.now = open_times[-1]
        exchange.page_requests.clear()
        update_mirrors(storage, [config], "1h")
        join_exogenous_series(storage, bars, [build_lake_config(config, "1h")])
        assert len(exchange.page_requests) == 1
        assert_joins_equal(storage, bars, config)
