"""The history of a series, and restores."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from support import expect_error, simulate_bars

from tidecast.core.errors import InputError
from tidecast.storage import lake_history, manifest
from tidecast.storage.frames import get_times_ns
from tidecast.storage.lake import Lake, RestoreResult
from tidecast.storage.manifest import AppendResult, Origin

BARS = simulate_bars(100)
WRITES = st.tuples(
    st.sampled_from(["append", "replace", "restore"]),
    st.integers(0, 30),
    st.integers(1, 20),
    st.integers(1, 3),
    st.sampled_from(["volume", "funding"]),
)


@settings(max_examples=15)
@given(st.lists(WRITES, min_size=2, max_size=6))
def test_every_revision_of_any_sequence_of_writes_is_restored(tmp_path_factory, writes):
    lake = Lake(str(tmp_path_factory.mktemp("lake")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manifest, "MAX_TAIL_ROWS", 4)
        patch.setattr(manifest, "MAX_PART_ROWS", 16)
        patch.setattr(lake_history, "REVISIONS_PER_BLOCK", 3)
        lake.append("any", BARS.loc[10:20, ["timestamp", "close"]], "1h")
        frames_by_revision = {1: lake.read("any")}
        for action, start_index, row_count, stride, column in writes:
            rows = BARS[["timestamp"]][start_index : start_index + row_count : stride]
            rows = rows.assign(close=float(stride), **{column: 1.0})
            times_ns = get_times_ns(rows)
            if action == "append":
                lake.append("any", rows, "1h")
            elif action == "replace":
                lake.replace("any", rows, "1h", (times_ns[0], times_ns[-1] + 1))
            else:
                lake.restore("any", 1 + start_index % len(frames_by_revision))
            frames_by_revision.setdefault(lake.get_manifest("any").revision, lake.read("any"))
        for revision, expected in frames_by_revision.items():
            lake.restore("any", revision)
            assert_frame_equal(lake.read("any"), expected, check_exact=True)


def test_history_is_complete_and_the_manifest_stays_bounded(store_uri, monkeypatch):
    monkeypatch.setattr(lake_history, "REVISIONS_PER_BLOCK", 4)
    lake = Lake(store_uri)
    for index in range(10):
        lake.append("eth", BARS[index : index + 1], "1h", origin=Origin(f"file {index}"))
    history = lake.read_history("eth")
    assert [(record.revision, record.source, record.added) for record in history] == [
        (index + 1, f"file {index}", 1) for index in range(10)
    ]
    assert lake.get_manifest("eth").recent_writes == history[8:]
    assert lake.read_history("eth", 3) == history[7:]
    assert lake.restore("eth", 3) == RestoreResult(11, AppendResult(unchanged=3, removed=7), [])
    assert lake.get_manifest("eth").revised == 7
    with expect_error("revision_not_found", InputError):
        lake.restore("eth", 12)


def test_restore_reverts_the_kind_and_tells_texts_of_one_time_apart(tmp_path):
    lake = Lake(str(tmp_path))
    texts = pd.DataFrame({"timestamp": BARS["timestamp"][[0, 0, 1]].array, "text": ["up", "down", "flat"]})
    lake.append("news", texts[:1], None)
    lake.append("news", texts, None)
    lake.replace("news", BARS, "1h")
    for revision, expected in [(1, texts[:1]), (2, texts), (3, BARS)]:
        lake.restore("news", revision)
        assert_frame_equal(lake.read("news"), expected)
    assert lake.get_manifest("news").interval == "1h"


def test_removed_bars_are_no_longer_marked_as_fetched(tmp_path):
    lake = Lake(str(tmp_path))
    times_ns = get_times_ns(BARS).tolist()
    for stop_index in (50, 99):
        lake.append("eth", BARS[:stop_index], "1h", ("binance:ETH/USDT", (times_ns[0], times_ns[stop_index])))
    lake.restore("eth", 1)
    assert lake.get_manifest("eth").fetched == {"binance:ETH/USDT": [(times_ns[0], times_ns[50])]}


def test_revisions_without_records_are_restored_from_their_superseded_rows(tmp_path):
    lake = Lake(str(shutil.copytree(Path(__file__).parents[1] / "stored/lake_format_1", tmp_path / "lake")))
    original = lake.read("eth")
    [superseded_key] = lake.store.list_sizes("series/eth/superseded")
    [superseded_close] = lake.read_frame(superseded_key)["close"]
    lake.append("eth", BARS[["timestamp", "close"]], "1h")
    history = lake.read_history("eth")
    assert [(record.is_complete, record.revised) for record in history] == [(False, 0), (False, 1), (True, 0)]
    assert lake.restore("eth", 2).unrecorded_revisions == []
    assert_frame_equal(lake.read("eth"), original)
    assert lake.restore("eth", 1).unrecorded_revisions == [2]
    np.testing.assert_array_equal(lake.read("eth")["close"], [1.0, superseded_close, 3.0])
