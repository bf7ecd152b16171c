"""The lake, in a directory and on a real S3 server."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from support import expect_error, simulate_bars

import tidecast
from tidecast.core.errors import CorruptArtifactError, InputError
from tidecast.data.bars import Bars
from tidecast.data.snapshots import load_snapshot, save_snapshot
from tidecast.storage import manifest
from tidecast.storage.frames import get_times_ns
from tidecast.storage.lake import Lake
from tidecast.storage.manifest import AppendResult

BARS = simulate_bars(300)
LAKE_FORMAT_1 = Path(__file__).parents[1] / "stored/lake_format_1"


@pytest.fixture
def lake(store_uri, monkeypatch):
    """An empty lake with small parts, which `lake:` sources read too."""
    monkeypatch.setenv("TIDECAST_LAKE", store_uri)
    monkeypatch.setattr(manifest, "MAX_TAIL_ROWS", 8)
    monkeypatch.setattr(manifest, "MAX_PART_ROWS", 64)
    return Lake(store_uri)


def test_append_is_idempotent(lake):
    assert lake.append("eth", BARS[:200], "1h") == AppendResult(added=200)
    assert lake.append("eth", BARS[150:], "1h") == AppendResult(added=100, unchanged=50)
    sizes = lake.store.list_sizes()
    revision = lake.get_manifest("eth").revision
    assert lake.append("ETH", BARS, "1h") == AppendResult(unchanged=300)
    assert lake.store.list_sizes() == sizes
    assert lake.get_manifest("eth").revision == revision
    assert_frame_equal(tidecast.read_bars("lake:eth"), BARS, check_exact=True)
    assert lake.list_series() == ["eth"]
    assert lake.find_manifest("btc") is None
    with expect_error("series_not_found", InputError):
        lake.read("btc")


def test_read_selects_a_time_range_or_the_newest_rows(lake):
    lake.append("eth", BARS, "1h")
    times_ns = get_times_ns(BARS)
    assert_frame_equal(lake.read("eth", last_row_count=70), BARS[-70:].reset_index(drop=True))
    assert_frame_equal(lake.read("eth", times_ns[60], times_ns[130]), BARS[60:130].reset_index(drop=True))
    assert_frame_equal(lake.read("eth", until_ns=times_ns[130], last_row_count=5), BARS[125:130].reset_index(drop=True))
    assert_frame_equal(lake.read("eth", since_ns=times_ns[-1] + 1), BARS[:0])
    assert_frame_equal(tidecast.read_bars("lake:eth", interval="4h"), tidecast.read_bars(BARS, interval="4h"))


def test_appending_and_reading_the_newest_bar_load_only_the_tail_part(lake, monkeypatch):
    lake.append("eth", BARS[:259], "1h")
    loaded_row_counts = []
    read_frame = lake.read_frame

    def record_read(key):
        frame = read_frame(key)
        loaded_row_counts.append(len(frame))
        return frame

    monkeypatch.setattr(lake, "read_frame", record_read)
    lake.append("eth", BARS[259:260], "1h")
    lake.read("eth", last_row_count=2)
    assert loaded_row_counts == [3, 4]


def test_revisions_are_counted_and_leave_snapshots_unchanged(lake):
    lake.append("eth", BARS, "1h")
    digest = save_snapshot(lake, Bars.from_frame(tidecast.read_bars("lake:eth")))
    revised_bars = BARS.copy()
    revised_bars.loc[[3, 250], "volume"] += 1
    assert lake.append("eth", revised_bars, "1h") == AppendResult(revised=2, unchanged=298)
    assert lake.get_manifest("eth").revised == 2
    assert_frame_equal(lake.read("eth"), revised_bars)
    [superseded_key] = lake.store.list_sizes("series/eth/superseded")
    assert_frame_equal(lake.read_frame(superseded_key), BARS.loc[[3, 250]].reset_index(drop=True))
    assert Bars.from_frame(revised_bars).compute_digest() != digest
    assert_frame_equal(load_snapshot(lake, digest[:8]), BARS, check_exact=True)


def test_unknown_or_altered_snapshot_is_rejected(lake):
    digest = save_snapshot(lake, Bars.from_frame(BARS))
    with expect_error("snapshot_not_found", InputError):
        load_snapshot(lake, "0" * 64)
    lake.write_frame(f"snapshots/{digest}.parquet", BARS[1:])
    with expect_error("lake_object_corrupt", CorruptArtifactError):
        load_snapshot(lake, digest)


def test_absent_columns_are_kept_and_new_columns_are_added(lake):
    lake.append("eth", BARS[:100], "1h")
    assert lake.append("eth", BARS[["timestamp", "close"]][:100], "1h") == AppendResult(unchanged=100)
    lake.append("eth", BARS[100:].assign(funding=0.5), "1h")
    assert_frame_equal(lake.read("eth"), BARS.assign(funding=np.where(BARS.index < 100, np.nan, 0.5)))


def test_incompatible_rows_and_unsafe_names_are_rejected(lake):
    lake.append("eth", BARS, "1h")
    with expect_error("series_kind_mismatch", InputError) as error:
        lake.append("eth", BARS[::4], "4h")
    assert error.match("1h.*4h")
    with expect_error("column_type_mismatch", InputError):
        lake.append("eth", BARS.assign(volume="high"), "1h")
    with expect_error("invalid_series_name", InputError):
        lake.append("../eth", BARS, "1h")


@pytest.mark.parametrize("interrupted_method", ["put", "compare_and_swap", "delete"])
def test_interrupted_append_is_atomic(lake, monkeypatch, interrupted_method):
    lake.append("eth", BARS[:4], "1h")

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(lake.store, interrupted_method, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        lake.append("eth", BARS, "1h")
    reopened_lake = Lake(lake.uri)
    is_committed = interrupted_method == "delete"
    assert_frame_equal(reopened_lake.read("eth"), BARS if is_committed else BARS[:4])
    reopened_lake.append("eth", BARS, "1h")
    assert_frame_equal(reopened_lake.read("eth"), BARS)


@pytest.mark.parametrize("has_concurrent_writer", [False, True])
def test_commit_with_a_lost_response_loses_no_rows(lake, monkeypatch, has_concurrent_writer):
    lake.append("eth", BARS[:4], "1h")
    compare_and_swap = lake.store.compare_and_swap

    def swap_but_report_conflict(*arguments):
        assert compare_and_swap(*arguments)
        if has_concurrent_writer:
            Lake(lake.uri).append("eth", BARS[200:], "1h")
        return False

    monkeypatch.setattr(lake.store, "compare_and_swap", swap_but_report_conflict)
    lake.append("eth", BARS[4:200], "1h")
    assert_frame_equal(lake.read("eth"), BARS if has_concurrent_writer else BARS[:200])


def test_concurrent_writer_threads_and_a_reader_lose_no_rows(lake):
    lake.append("eth", BARS[:1], "1h")

    def append_every_third_row(start_row):
        writer_lake = Lake(lake.uri)
        return sum(writer_lake.append("eth", BARS[row : row + 1], "1h").added for row in range(start_row, 46, 3))

    observed_row_counts = []
    with ThreadPoolExecutor(3) as executor:
        futures = [executor.submit(append_every_third_row, start_row) for start_row in (1, 2, 3)]
        while not all(future.done() for future in futures):
            observed_row_counts.append(len(lake.read("eth")))
    assert [future.result() for future in futures] == [15, 15, 15]
    assert observed_row_counts == sorted(observed_row_counts)
    assert_frame_equal(lake.read("eth"), BARS[:46])
    assert len(lake.store.list_sizes("series/eth/parts")) == len(lake.get_manifest("eth").parts)


def test_concurrent_writer_processes_lose_no_rows(lake):
    script = """
import sys
import tidecast
from tidecast.storage.lake import Lake

bars = tidecast.read_bars("sim:bars=40")
lake = Lake(sys.argv[1])
print(flush=True)
input()  # Both writers start at the same time.
for row in range(int(sys.argv[2]), 40, 2):
    lake.append("eth", bars[row : row + 1], "1h")
"""
    command = [sys.executable, "-c", script, lake.uri]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*command, "0"], **pipes) as even, subprocess.Popen([*command, "1"], **pipes) as odd:
        assert even.stdout.readline() == odd.stdout.readline() == b"\n"
        even.stdin.write(b"\n")
        odd.stdin.write(b"\n")
        assert even.wait() == odd.wait() == 0
    assert_frame_equal(lake.read("eth"), BARS[:40])


def test_corrupt_or_missing_part_is_reported_by_key(lake):
    lake.append("eth", BARS[:20], "1h")
    [key] = lake.store.list_sizes("series/eth/parts")
    data = bytearray(lake.store.get(key))
    data[120] ^= 1
    lake.store.put(key, bytes(data))
    with expect_error("lake_object_corrupt", CorruptArtifactError) as error:
        lake.read("eth")
    assert key in str(error.value)
    lake.store.delete(key)
    with expect_error("lake_object_corrupt", CorruptArtifactError) as error:
        lake.read("eth")
    assert key in str(error.value)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 50), st.integers(1, 2)), min_size=1, max_size=6))
def test_any_sequence_of_appends_matches_a_dictionary(tmp_path_factory, appends):
    lake = Lake(str(tmp_path_factory.mktemp("lake")))
    expected_closes = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manifest, "MAX_TAIL_ROWS", 4)
        patch.setattr(manifest, "MAX_PART_ROWS", 16)
        for start_row, row_count, close in appends:
            rows = BARS[["timestamp"]][start_row : start_row + row_count].assign(close=float(close))
            previous_closes = [expected_closes.get(timestamp) for timestamp in rows["timestamp"]]
            added = previous_closes.count(None)
            unchanged = previous_closes.count(close)
            assert lake.append("any", rows, "1h") == AppendResult(added, row_count - added - unchanged, unchanged)
            expected_closes |= dict.fromkeys(rows["timestamp"], close)
    assert list(lake.read("any").itertuples(index=False, name=None)) == sorted(expected_closes.items())


def test_lake_of_format_1_is_readable_and_appendable(tmp_path, monkeypatch):
    lake = Lake(str(shutil.copytree(LAKE_FORMAT_1, tmp_path / "lake")))
    monkeypatch.setenv("TIDECAST_LAKE", lake.uri)
    hours = pd.date_range("2024-01-01", periods=4, freq="h", tz="UTC")
    bars = pd.DataFrame({"timestamp": hours, "close": [1.0, 2.5, 3.0, 4.0], "volume": [10.0, 20.0, np.nan, 40.0]})
    assert_frame_equal(tidecast.read_bars("lake:eth"), bars[:3])
    assert lake.get_manifest("eth").revised == 1
    assert list(lake.get_manifest("eth").fetched) == ["binance:ETH/USDT"]
    assert list(lake.read("news")["text"]) == ["up", "down"]
    assert_frame_equal(load_snapshot(lake, "97fa5a1cc2ab3072"), bars[:3])
    assert lake.append("eth", bars, "1h") == AppendResult(added=1, unchanged=3)
    assert_frame_equal(lake.read("eth"), bars)


def test_newer_format_is_rejected(tmp_path):
    (tmp_path / "lake.json").write_text('{"format": 2}')
    with expect_error("unsupported_lake_format", InputError):
        Lake(str(tmp_path))
