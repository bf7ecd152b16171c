"""Which new rows the lake refuses, which it accepts, and what `replace` leaves."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import expect_error, simulate_bars

from tidecast.data import validation
from tidecast.data.bar_checks import count_quirks
from tidecast.data.conflicts import SeriesConflictError
from tidecast.data.ingest import ingest_to_lake
from tidecast.spec.source import ReadOptions
from tidecast.storage.manifest import AppendResult

PRICES = ["open", "high", "low", "close"]
BARS = simulate_bars(600, seed=1)[["timestamp", *PRICES, "volume"]]
OTHER_BARS = simulate_bars(600, seed=2)[["timestamp", *PRICES, "volume"]]
STORED = BARS[100:400].reset_index(drop=True)


def scale_prices(bars, factor):
    return bars.assign(**{name: bars[name] * factor for name in PRICES})


def shift_times(rows, offset):
    return rows.assign(timestamp=rows["timestamp"] + pd.Timedelta(offset))


def scale_rows(bars, start_index, stop_index, factor):
    return scale_prices(bars, np.where((start_index <= bars.index) & (bars.index < stop_index), factor, 1))


def create_values(seed, level=50):
    scores = level * np.exp(np.random.default_rng(seed).normal(0, 0.03, 200).cumsum())
    return pd.DataFrame({"timestamp": pd.date_range("2023-01-01", periods=200, tz="UTC"), "score": scores})


def create_crash():
    bars = scale_prices(BARS[400:410], 0.3)
    bars.loc[400, ["open", "high"]] = BARS["close"][399]
    return bars


@pytest.fixture
def ingest(workspace, monkeypatch):
    monkeypatch.setattr(validation, "validate_bars", count_quirks)  # Great Expectations takes 0.3 s a call.

    def ingest_rows(rows, replace=False):
        return ingest_to_lake(workspace, rows, ReadOptions(), "series", replace=replace).append_result

    return ingest_rows


CONTRADICTIONS = {
    "another asset": (scale_prices(OTHER_BARS, 20), "rows_revised"),
    "another asset at the same price": (OTHER_BARS, "rows_revised"),
    "a few bars of another asset": (scale_prices(OTHER_BARS[200:204], 20), "rows_revised"),
    "two hours later": (shift_times(STORED, "2h"), "rows_shifted"),
    "5:30 earlier": (shift_times(STORED, "-330min"), "rows_shifted"),
    "shifted past the end": (shift_times(BARS[394:400], "8h"), "rows_shifted"),
    "interleaved": (shift_times(OTHER_BARS, "30min"), "rows_off_grid"),
    "off the grid after the end": (shift_times(BARS[420:], "330min"), "rows_off_grid"),
    "a jump after the end": (scale_prices(OTHER_BARS[400:], 20), "implausible_jump"),
    "a jump before the start": (scale_prices(OTHER_BARS[:100], 0.05), "implausible_jump"),
    "part of the series in cents": (scale_prices(BARS[300:], 100), "implausible_jump"),
}
UPDATES = {
    "an overlapping update": BARS[350:],
    "earlier history": BARS[:100],
    "revisions of the newest bars": scale_rows(BARS[397:401], 397, 400, 1 + np.array([1, -2, 3, 0]) / 1000),
    "rounded prices": BARS.round(2),
    "a split and dividends": scale_rows(scale_rows(scale_rows(BARS, 0, 450, 0.25), 0, 300, 0.99), 0, 200, 0.98),
    "a long gap": shift_times(scale_prices(OTHER_BARS, 6), "730D"),
    "a crash": create_crash(),
    "a crash without opens": scale_prices(BARS[400:410], 0.5)[["timestamp", "close"]],
    "a single bad newest bar": scale_prices(BARS[400:401], 100),
}


@pytest.mark.parametrize("case", CONTRADICTIONS)
def test_contradicting_bars_are_refused_unless_they_replace(workspace, ingest, case):
    bars, code = CONTRADICTIONS[case]
    ingest(STORED)
    sizes = workspace.lake.store.list_sizes()
    with expect_error(code, SeriesConflictError):
        ingest(bars)
    assert workspace.lake.store.list_sizes() == sizes

    ingest(bars, replace=True)
    series = workspace.lake.read("series")
    is_in_range = series["timestamp"].between(*bars["timestamp"].iloc[[0, -1]])
    assert_frame_equal(series[is_in_range].reset_index(drop=True), bars.reset_index(drop=True))
    assert series["timestamp"].dt.minute.nunique() == 1
    assert series["close"].is_unique
    workspace.lake.restore("series", 1)
    assert_frame_equal(workspace.lake.read("series"), STORED, check_exact=True)


@pytest.mark.parametrize("case", UPDATES)
def test_consistent_bars_are_accepted(workspace, ingest, case):
    bars = UPDATES[case]
    ingest(STORED)
    ingest(bars)
    closes = workspace.lake.read("series").set_index("timestamp")["close"]
    assert list(closes[bars["timestamp"]]) == list(bars["close"])


def test_bad_ticks_and_frozen_runs_can_be_corrected(workspace, ingest):
    corrupted = scale_rows(scale_rows(BARS[:400], 50, 51, 0.01), 399, 400, 100)
    corrupted.loc[200:299, PRICES] = BARS["close"][199]
    ingest(corrupted)
    assert ingest(BARS[400:]) == AppendResult(added=200)
    assert ingest(BARS[50:52]) == AppendResult(revised=1, unchanged=1)
    assert ingest(BARS[200:300]) == AppendResult(revised=100)
    assert ingest(BARS[399:400]) == AppendResult(revised=1)
    assert_frame_equal(workspace.lake.read("series"), BARS)


def test_another_symbol_needs_an_overlap(ingest):
    ingest(STORED.assign(symbol="MATIC"))
    with expect_error("series_source_mismatch", SeriesConflictError):
        ingest(BARS[400:].assign(symbol="POL"))
    assert ingest(BARS[398:].assign(symbol="POL")) == AppendResult(added=200, unchanged=2)


def test_replacement_keeps_the_rows_outside_its_range(workspace, ingest):
    ingest(BARS)
    closes = OTHER_BARS.loc[200:299, ["timestamp", "close"]].drop(250)
    assert ingest(closes, replace=True) == AppendResult(revised=99, removed=1)
    assert_frame_equal(workspace.lake.read("series"), pd.concat([BARS[:200], closes, BARS[300:]], ignore_index=True))


def test_exogenous_series_is_guarded_too(ingest):
    values = create_values(seed=1)
    ingest(values[:150])
    for rows, code in [
        (create_values(seed=2), "rows_revised"),
        (shift_times(values, "1D"), "rows_shifted"),
        (shift_times(values[150:], "8h"), "rows_off_grid"),
        (create_values(seed=2, level=1e6)[150:], "implausible_jump"),
    ]:
        with expect_error(code, SeriesConflictError):
            ingest(rows)
    restated = values.assign(score=values["score"] + np.random.default_rng(0).normal(0, 0.01, 200))
    assert ingest(restated) == AppendResult(added=50, revised=150)
