"""A live forecast waits for its exogenous values, flags those that are late, and reads them from the lake."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from live_fixtures import FORECAST_PATH
from support import PRICE_COLUMNS, simulate_bars, to_request_body, train_model

import tidecast
from tidecast.core.time import HOUR_NS, MINUTE_NS, SECOND_NS
from tidecast.serving import mirror_updater
from tidecast.serving.late_inputs import MAX_WAIT_NS
from tidecast.serving.live_step import LiveStep
from tidecast.workspace import Workspace

TRAINING_BAR_COUNT = 1490


@pytest.fixture(scope="module")
def other_bars(live_bars):
    return simulate_bars(seed=5).assign(timestamp=live_bars["timestamp"])


@pytest.fixture(scope="module")
def index_path(tmp_path_factory):
    return tmp_path_factory.mktemp("exogenous") / "index.csv"


@pytest.fixture(scope="module")
def write_index(index_path, live_bars):
    """A function that writes a series with a value at the close of every 24th bar: the last is that of bar 1,497."""
    timestamps = live_bars["timestamp"][1496::-24][::-1] + pd.Timedelta("1h")
    frame = pd.DataFrame({"timestamp": timestamps, "level": np.random.default_rng(0).normal(50, 10, len(timestamps))})
    return lambda has_last_value: frame[: None if has_last_value else -1].to_csv(index_path, index=False)


@pytest.fixture(scope="module")
def exogenous_home(tmp_path_factory, empty_mlflow_database, live_bars, other_bars, index_path, write_index):
    directory = tmp_path_factory.mktemp("trained_with_exogenous")
    shutil.copy(empty_mlflow_database, directory)
    write_index(has_last_value=False)
    outside = [
        {"name": "other", "source": "lake:other", "delay": 0, "kind": "price"},
        {"name": "index", "source": str(index_path), "delay": 0},
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIDECAST_HOME", str(directory))
        Workspace.from_environment().lake.append("other", other_bars[:TRAINING_BAR_COUNT], "1h")
        assert train_model(live_bars[:TRAINING_BAR_COUNT], follow="m", outside=outside).promoted
    return directory


@pytest.fixture
def installation(home, exogenous_home, write_index, start_installation):
    shutil.copytree(exogenous_home, home)
    write_index(has_last_value=False)
    return start_installation(TRAINING_BAR_COUNT)


@pytest.fixture
def close_next_bar(installation, live_bars, other_bars):
    """A function that advances by one bar, with or without that of `lake:other`, and returns the bar count."""

    def append_next_bar(has_other_bar):
        lake = installation.workspace.lake
        bar_count = lake.get_manifest("m").row_count + 1
        installation.now_ns += HOUR_NS
        lake.append("m", live_bars[:bar_count], "1h")
        if has_other_bar:
            lake.append("other", other_bars[:bar_count], "1h")
        installation.run_live_step()
        return bar_count

    return append_next_bar


def assert_served_from(installation, bars, expected_codes):
    """Compare GET with the library, which reads the spec's own sources."""
    [row] = installation.get_forecast()["forecasts"]
    expected = tidecast.load("m").forecast(bars).iloc[0]
    assert pd.Timestamp(row["as_of"]) == expected["as_of"]
    np.testing.assert_allclose([row[column] for column in PRICE_COLUMNS], list(expected[PRICE_COLUMNS]), rtol=1e-7)
    assert installation.get_note_codes() == expected_codes


def read_ledger_codes(installation):
    notes_by_row = installation.workspace.ledger.forecasts.read("m", include_notes=True)["notes"]
    return [[note.code for note in notes] for notes in notes_by_row]


def test_bar_waits_for_a_series_that_arrives_just_after_it(
    installation, close_next_bar, live_bars, other_bars, run_cli
):
    bar_count = close_next_bar(has_other_bar=False)
    assert_served_from(installation, live_bars[: bar_count - 1], ["input_pending"])

    installation.now_ns += MAX_WAIT_NS - 1
    installation.workspace.lake.append("other", other_bars[:bar_count], "1h")
    installation.run_live_step()
    assert_served_from(installation, live_bars[:bar_count], [])
    assert read_ledger_codes(installation) == [[], []]
    assert run_cli("ledger", "verify", "m")[0] == 0


def test_row_is_flagged_at_the_deadline_and_recomputed_when_the_value_arrives(
    installation, close_next_bar, live_bars, other_bars, run_cli
):
    bar_count = close_next_bar(has_other_bar=False)
    installation.now_ns += MAX_WAIT_NS
    installation.run_live_step()
    assert_served_from(installation, live_bars[:bar_count], ["late_input"])

    bar_count = close_next_bar(has_other_bar=False)  # A series that has stopped delays no further bar.
    assert_served_from(installation, live_bars[:bar_count], ["late_input"])
    response = installation.client.post(FORECAST_PATH, json=to_request_body(live_bars[:bar_count]))
    assert response.json()["notes"] == installation.get_forecast()["notes"]

    installation.workspace.lake.append("other", other_bars[:bar_count], "1h")
    installation.run_live_step()
    assert_served_from(installation, live_bars[:bar_count], [])
    assert read_ledger_codes(installation) == [[], ["late_input"], ["late_input"]]
    exit_status, stdout, _ = run_cli("ledger", "verify", "m", "--json")
    assert (exit_status, json.loads(stdout)["corrected"]) == (0, 2)

    forecast_before_revision = installation.get_forecast()
    revised_bar = other_bars[bar_count - 3 : bar_count - 2]
    installation.workspace.lake.append("other", revised_bar.assign(close=revised_bar["close"] * 1.02), "1h")
    installation.run_live_step()
    assert_served_from(installation, live_bars[:bar_count], [])
    assert installation.get_forecast() != forecast_before_revision


def test_daily_file_delays_only_the_bar_at_which_its_value_is_due(installation, close_next_bar, live_bars, write_index):
    for _ in range(6):
        bar_count = close_next_bar(has_other_bar=True)
        assert installation.get_note_codes() == []
    close_next_bar(has_other_bar=True)
    assert_served_from(installation, live_bars[:bar_count], ["input_pending"])
    write_index(has_last_value=True)
    installation.run_live_step()
    assert_served_from(installation, live_bars[: bar_count + 1], [])


def test_get_and_post_do_not_read_the_source_of_a_mirror(installation, live_bars, index_path):
    expected = installation.get_forecast()
    index_path.unlink()
    installation.restart_live_step()
    response = installation.client.post(FORECAST_PATH, json=to_request_body(live_bars[:TRAINING_BAR_COUNT]))
    assert response.json() == installation.get_forecast() == expected
    [subject] = installation.live_step.error_tracker.active_errors
    assert subject.startswith("lake:outside-index-")


def test_live_step_creates_a_mirror_that_training_did_not(installation, live_bars, home):
    [mirror_directory] = (home / "lake/series").glob("outside-index-*")
    shutil.rmtree(mirror_directory)
    body = to_request_body(live_bars[:TRAINING_BAR_COUNT])
    response = installation.client.post(FORECAST_PATH, json=body)
    assert response.status_code == 503
    assert "tidecast live --once" in response.json()["detail"]

    installation.restart_live_step()
    assert installation.live_step.error_tracker.active_errors == {}
    assert_served_from(installation, live_bars[:TRAINING_BAR_COUNT], [])
    assert installation.client.post(FORECAST_PATH, json=body).json() == installation.get_forecast()


def test_version_starts_without_reading_the_source_of_an_existing_mirror(installation, monkeypatch):
    update_calls = []
    monkeypatch.setattr(mirror_updater, "update_mirrors", lambda *arguments: update_calls.append(arguments))
    live_step = LiveStep.from_workspace(installation.workspace)
    live_step.reconciler.reconcile_models()
    assert live_step.worker.get_version("m", "champion").number == 1
    assert update_calls == []


@pytest.mark.slow
def test_bar_waits_for_a_read_of_an_unscheduled_glob(home, tmp_path, live_bars, start_installation):
    def write_events(file_name, times_ns, levels):
        frame = pd.DataFrame({"timestamp": pd.to_datetime(times_ns, utc=True), "level": levels})
        frame.to_csv(tmp_path / file_name, index=False)

    def close_bar(bar_count, preceding_event_level=None):
        """Read the source a minute before the close, so that no periodic read is due at the close."""
        close_ns = live_bars["timestamp"][bar_count - 1].value + HOUR_NS
        installation.now_ns = close_ns - MINUTE_NS
        installation.run_live_step()
        if preceding_event_level:
            write_events(f"events-{bar_count}.csv", [close_ns - 7 * SECOND_NS], [preceding_event_level])
        installation.now_ns = close_ns + SECOND_NS
        installation.workspace.lake.append("m", live_bars[:bar_count], "1h")
        installation.live_step.worker.forecast_pending_bars()

    generator = np.random.default_rng(0)
    offsets_ns = np.sort(generator.choice(1480 * 3600, 700, replace=False)) * SECOND_NS
    write_events("events-0.csv", live_bars["timestamp"][0].value + offsets_ns, generator.normal(50, 10, 700))
    outside = [{"name": "events", "source": str(tmp_path / "events-*.csv"), "delay": 0}]
    assert train_model(live_bars[:1490], follow="m", outside=outside).promoted
    installation = start_installation(1490)

    close_bar(1491, preceding_event_level=70)
    assert_served_from(installation, live_bars[:1490], ["input_pending"])
    installation.run_live_step()
    assert_served_from(installation, live_bars[:1491], [])

    close_bar(1492)  # A read that finds no new row ends the wait too.
    installation.run_live_step()
    assert_served_from(installation, live_bars[:1492], [])

    close_bar(1493)
    installation.now_ns += MAX_WAIT_NS
    installation.live_step.worker.forecast_pending_bars()
    assert_served_from(installation, live_bars[:1493], ["late_input"])
    installation.run_live_step()
    assert_served_from(installation, live_bars[:1493], [])
    assert read_ledger_codes(installation) == [[], [], [], ["late_input"]]
