"""Recorded outcomes follow the backfills and revisions of the followed series."""

from dataclasses import replace

import numpy as np
import pytest
from monitoring.live_loop import forecast_at_time, get_close_times

from tidecast.monitoring.monitor import Monitor
from tidecast.promotion.policy import change_policy
from tidecast.storage.ledger.decisions import DecisionRepository

OHLC_COLUMNS = ["open", "high", "low", "close"]


@pytest.fixture
def ingest_and_check(workspace, trained_model, live_bars):
    """Appends bars, runs the live step and one long-lived monitor, and returns the number of outcomes it scores."""
    close_times = get_close_times(live_bars)
    now_ns = 0
    monitor = Monitor(workspace, "never", simulated_clock=lambda: now_ns)

    def run_cycle(bars, newest_index, series_name="m"):
        nonlocal now_ns
        now_ns = int(close_times[newest_index])
        workspace.lake.append(series_name, bars, "1h")
        forecast_at_time(workspace, now_ns)
        return {result.rule: result for result in monitor.check_model("m")}["coverage"].numbers["outcomes"]

    return run_cycle


def read_outcomes(workspace, live_bars, horizon):
    """Return the outcomes by the index of the bar that each forecast was made at."""
    rows = workspace.ledger.forecasts.read("m", horizon=horizon, role="champion")
    return rows["actual"].set_axis(np.searchsorted(get_close_times(live_bars), rows["as_of"]))


def test_outcomes_are_filled_after_a_backfill_and_corrected_after_a_revision(workspace, live_bars, ingest_and_check):
    ingest_and_check(live_bars[:1400].drop([1370]), 1399)
    outcome_count = ingest_and_check(live_bars[1400:1410], 1409)
    assert read_outcomes(workspace, live_bars, 3).loc[1367:1369].isna().all()

    assert ingest_and_check(live_bars[1370:1371], 1409) > outcome_count
    for horizon in (1, 3):
        outcomes = read_outcomes(workspace, live_bars, horizon)[:-horizon]
        np.testing.assert_array_equal(outcomes, live_bars["close"][outcomes.index + horizon])

    revised_bars = live_bars[:1410].copy()
    revised_bars.loc[1380, OHLC_COLUMNS] *= 1.002
    ingest_and_check(revised_bars, 1409)
    outcomes = read_outcomes(workspace, live_bars, 1)[:-1]
    np.testing.assert_array_equal(outcomes, revised_bars["close"][outcomes.index + 1])


def test_split_adjustment_of_the_whole_series_keeps_the_outcomes(workspace, live_bars, ingest_and_check):
    ingest_and_check(live_bars[:1400], 1399)
    expected_outcomes = read_outcomes(workspace, live_bars, 1)
    adjusted_bars = live_bars[:1400].copy()
    adjusted_bars[OHLC_COLUMNS] /= 2
    ingest_and_check(adjusted_bars, 1399)
    np.testing.assert_array_equal(read_outcomes(workspace, live_bars, 1), expected_outcomes)


def test_forecast_from_a_tick_that_was_corrected_is_never_scored(workspace, live_bars, ingest_and_check):
    broken_bars = live_bars[:1400].copy()
    broken_bars.loc[1399, OHLC_COLUMNS] *= 10
    ingest_and_check(broken_bars, 1399)
    ingest_and_check(live_bars[:1400], 1399)
    ingest_and_check(live_bars[:1410], 1409)
    for horizon in (1, 3):
        outcomes = read_outcomes(workspace, live_bars, horizon)[:-horizon]
        assert outcomes.index[outcomes.isna()].tolist() == [1399]
        assert outcomes[1399 - horizon] == live_bars["close"][1399]


def test_changed_follow_keeps_earlier_outcomes_and_corrects_later_ones(
    workspace, live_bars, ingest_and_check, monkeypatch
):
    ingest_and_check(live_bars[:1400], 1399)
    expected_outcomes = read_outcomes(workspace, live_bars, 1).loc[:1398]
    venue_bars = live_bars[:1410].copy()
    venue_bars[OHLC_COLUMNS] *= 1.00005
    workspace.lake.append("venue", venue_bars[:1400], "1h")
    changed_at = int(get_close_times(live_bars)[1399]) + 1
    record_decision = DecisionRepository.record
    monkeypatch.setattr(
        DecisionRepository, "record", lambda self, decision: record_decision(self, replace(decision, at=changed_at))
    )
    assert change_policy(workspace, "m", {"follow": "lake:venue"}, "test")
    ingest_and_check(venue_bars, 1409, "venue")

    venue_bars.loc[1405, OHLC_COLUMNS] *= 1.002
    ingest_and_check(venue_bars, 1409, "venue")
    outcomes = read_outcomes(workspace, live_bars, 1)
    np.testing.assert_array_equal(outcomes.loc[:1398], expected_outcomes)
    assert outcomes[1404] == venue_bars["close"][1405]
