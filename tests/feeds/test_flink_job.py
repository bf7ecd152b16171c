"""The SQL job, on Flink's real mini-cluster."""

import os
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest
from flink_cluster import read_sink_rows, run_flink_job
from pandas.testing import assert_frame_equal
from support import wait_until

from tidecast.core.time import parse_duration_ns
from tidecast.data.aggregate import aggregate_ticks, join_quotes
from tidecast.feeds.bar_consumer import VALUE_COLUMNS, store_bars
from tidecast.feeds.events import CompletenessMarker, Quote, Trade
from tidecast.feeds.tick_publisher import format_tick

START_MS = 1_704_067_200_000
INTERVALS = ("1s", "5s", "30s", "1m")
MALFORMED_TIME_MS = START_MS + 4000
MALFORMED_LINES = [
    "nonsense",
    f"{MALFORMED_TIME_MS},1,a,buy,abc,1,1",
    f"{MALFORMED_TIME_MS},1,a,buy,-1,1,1",
    f"{MALFORMED_TIME_MS},1,a,buy,Infinity,1,1",
    f"{MALFORMED_TIME_MS},1,a,buy,NaN,1,1",
    f"{MALFORMED_TIME_MS},1,a",
    f"{MALFORMED_TIME_MS},1,,buy,1,1,1",
    f"{MALFORMED_TIME_MS},1,a,quote,1",
    f"{MALFORMED_TIME_MS},1,a,what",
    f"{MALFORMED_TIME_MS * 1000},1,a,buy,1,1,1",
    f"{MALFORMED_TIME_MS // 1000},1,a,buy,1,1,1",
    "9999999999999,1,a,buy,1,1,1",
]


@pytest.fixture
def job_directory(tmp_path):
    if "TIDECAST_TEST_FLINK" not in os.environ:
        pytest.skip("source .ci/flink.sh")
    (tmp_path / "ticks").mkdir()
    return tmp_path


def add_tick_file(job_directory, file_name, lines):
    """Add a file to the job's input with an atomic rename, so that the job never reads it half written."""
    temporary_path = job_directory / file_name
    temporary_path.write_text("\n".join(lines) + "\n")
    temporary_path.rename(job_directory / "ticks" / file_name)


def store_job_output(lake, job_directory, allow_partial):
    """Write the job's bars to the lake as the Kafka consumer would, and return the rejected messages."""
    bars = read_sink_rows(job_directory / "bars")
    messages = [SimpleNamespace(value=lambda bar=bar: msgspec.json.encode(bar)) for bar in bars]
    return store_bars(lake, messages, INTERVALS, allow_partial)


def generate_ticks(generator, symbol, count=900):
    """Return `count` trades and `count` quotes within three minutes, with many equal timestamps."""
    trade_times_ms, quote_times_ms = np.sort(generator.integers(0, 1800, (2, count))) * 100 + START_MS
    prices, bids = generator.integers(90, 110, (2, count)).astype(float).tolist()
    sizes = generator.integers(1, 9, count).astype(float).tolist()
    sides = generator.choice(["buy", "sell"], count).tolist()
    trades = [Trade(symbol, *fields) for fields in zip(trade_times_ms, sides, prices, sizes, strict=True)]
    quotes = [
        Quote(symbol, time_ms, bid, ask=bid + size, bid_qty=size, ask_qty=2)
        for time_ms, bid, size in zip(quote_times_ms, bids, sizes, strict=True)
    ]
    return trades, quotes


def aggregate_events(events, step_ns):
    ticks = pd.DataFrame(events)
    return aggregate_ticks(ticks.assign(timestamp=pd.to_datetime(ticks["time_ms"], unit="ms", utc=True)), step_ns, [])


@pytest.mark.service
def test_real_trades_give_the_reference_bars(workspace, job_directory, real_data):
    trades = [
        Trade("XRP", row.timestamp.value // 10**6, row.side, row.price, row.quantity)
        for row in pd.read_parquet(real_data / "market/xrpeth_trades.parquet").itertuples()
    ]
    add_tick_file(job_directory, "all", [format_tick(trade, index) for index, trade in enumerate(trades)])
    with run_flink_job(job_directory) as process:
        assert process.wait(240) == 0
    assert read_sink_rows(job_directory / "dead") == []
    assert store_job_output(workspace.lake, job_directory, allow_partial=True) == []
    expected = pd.read_parquet(real_data / "market/xrpeth_1m.parquet")
    expected["timestamp"] = expected["timestamp"].dt.as_unit("ns")
    assert_frame_equal(workspace.lake.read("xrp-1m")[expected.columns], expected, rtol=1e-12, atol=0)


@pytest.mark.service
def test_shuffled_ticks_are_aggregated_and_late_or_malformed_ones_rejected(workspace, job_directory):
    generator = np.random.default_rng(0)
    trades_a, quotes_a = generate_ticks(generator, "a")
    trades_b, quotes_b = generate_ticks(generator, "b")
    markers = [CompletenessMarker(symbol, START_MS + 1000 * second) for symbol in "ab" for second in range(180)]
    missing_marker = CompletenessMarker("b", START_MS + 100_000)
    markers.remove(missing_marker)
    events = [*trades_a, *trades_b, *quotes_a, *quotes_b, *markers]
    arrival_order = np.argsort([event.time_ms + generator.integers(0, 900) for event in events])
    lines = [format_tick(events[index], index) for index in arrival_order]
    watermark_line = format_tick(CompletenessMarker("a", START_MS + 190_000), 0)  # closes the last windows
    late_line = format_tick(Trade("a", START_MS + 30_000, "buy", 1000, 1000), 0)
    add_tick_file(job_directory, "first", [*lines[:100], *MALFORMED_LINES, *lines[100:], watermark_line])

    def count_minute_bars():
        return sum(bar["interval"] == "1m" for bar in read_sink_rows(job_directory / "bars"))

    with run_flink_job(job_directory, continuous=True) as process:
        wait_until(lambda: process.poll() is not None or count_minute_bars() == 6, timeout_seconds=180)
        assert process.poll() is None
        add_tick_file(job_directory, "second", [late_line])
        wait_until(lambda: len(read_sink_rows(job_directory / "dead")) > len(MALFORMED_LINES))
    reason_by_line = {row["message"]: row["reason"] for row in read_sink_rows(job_directory / "dead")}
    assert reason_by_line == dict.fromkeys(MALFORMED_LINES, "malformed") | {late_line: "late"}

    rejected_messages = store_job_output(workspace.lake, job_directory, allow_partial=False)
    assert {rejected.reason for rejected in rejected_messages} == {"partial"}
    incomplete_time = pd.Timestamp(missing_marker.time_ms, unit="ms", tz="UTC")
    for symbol, trades, quotes in [("a", trades_a, quotes_a), ("b", trades_b, quotes_b)]:
        for interval in INTERVALS:
            step_ns = parse_duration_ns(interval)
            expected = join_quotes(aggregate_events(trades, step_ns), aggregate_events(quotes, step_ns))
            if symbol == missing_marker.source:
                is_complete = expected["timestamp"] != incomplete_time.floor(f"{step_ns}ns")
                expected = expected[is_complete].reset_index(drop=True)
            bars = workspace.lake.read(f"{symbol}-{interval}")
            assert_frame_equal(bars, expected[["timestamp", *VALUE_COLUMNS]], check_dtype=False)


def test_script_escapes_client_properties_and_is_never_printed_with_them(run_cli, tmp_path):
    config_path = tmp_path / "client.properties"
    config_path.write_text("# Java's names\nsasl.jaas.config = login password='a=b';\n")
    script_path = tmp_path / "job.sql"
    arguments = ["flink-sql", "--kafka", "k:9092", "--prefix", "prod", "--kafka-config", config_path]
    status, stdout, _ = run_cli(*arguments)
    assert (status, stdout) == (2, "")

    status, _, _ = run_cli(*arguments, "--out", script_path)
    assert status == 0
    script = script_path.read_text()
    assert script.count("""'properties.sasl.jaas.config' = 'login password=''a=b'';'""") == 3
    assert all(f"'topic' = 'prod.{name}'" in script for name in ("ticks", "bars", "dead"))
    assert not script_path.stat().st_mode & 0o007
