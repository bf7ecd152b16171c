"""After any change to the lake or any outage, the served forecast equals the recomputed one, or says why not."""

import json

import numpy as np
import pandas as pd
import pytest
from live_fixtures import FORECAST_PATH
from support import PRICE_COLUMNS, perturb_from_row, to_request_body

import tidecast
from tidecast.core.time import HOUR_NS, SECOND_NS
from tidecast.storage.ledger.database import Database, LedgerUnavailableError
from tidecast.storage.object_store import LocalStore, ObjectStoreUnavailableError

OHLC_COLUMNS = ["open", "high", "low", "close"]


def scale_bar(bars, row_index, factor):
    scaled_bars = bars.copy()
    scaled_bars.loc[row_index, OHLC_COLUMNS] *= factor
    return scaled_bars


def assert_served_from(installation, bars):
    document = installation.get_forecast()
    expected = tidecast.load("m").forecast(bars)
    assert pd.Timestamp(document["forecasts"][0]["as_of"]) == expected["as_of"][0]
    np.testing.assert_allclose(pd.DataFrame(document["forecasts"])[PRICE_COLUMNS], expected[PRICE_COLUMNS], rtol=1e-7)
    assert document.get("notes", []) == expected.attrs["notes"]


def test_newest_bar_at_ten_times_the_price_is_flagged_everywhere_and_its_correction_is_served(
    trained_model, live_bars, append_bars, start_installation, run_cli, tmp_path
):
    corrupt_bars = scale_bar(live_bars, 1499, 10)
    append_bars(bars=corrupt_bars)
    installation = start_installation()
    forecasts = installation.workspace.ledger.forecasts
    rows = forecasts.read("m", include_notes=True)
    flagged_notes = rows["notes"].iloc[-1]
    messages = [note.message for note in flagged_notes]
    assert {"bad_tick", "unit_change", "split"} & {note.code for note in flagged_notes}
    assert not any(rows["notes"][:-2])
    assert installation.get_forecast()["notes"] == messages
    assert installation.client.post(FORECAST_PATH, json=to_request_body(corrupt_bars)).json()["notes"] == messages

    append_bars()
    installation.run_live_step()
    assert_served_from(installation, live_bars)
    assert "notes" not in installation.get_forecast()
    pd.testing.assert_frame_equal(forecasts.read("m", include_notes=True), rows)

    exit_status, stdout, _ = run_cli("ledger", "verify", "m", "--json")
    result = json.loads(stdout)
    assert (exit_status, result["differing"], result["flagged"], result["corrected"]) == (0, 0, 2, 2)
    for suffix in ("parquet", "csv"):
        assert run_cli("ledger", "export", "m", "--out", tmp_path / f"rows.{suffix}")[0] == 0
    assert pd.read_parquet(tmp_path / "rows.parquet")["notes"].map(list).tolist()[-3:] == [[], messages, messages]
    assert pd.read_csv(tmp_path / "rows.csv")["notes"].iloc[-1] == " ".join(messages)


def test_revision_backfill_restore_and_replacement_are_served(trained_model, live_bars, start_installation, workspace):
    lake = workspace.lake
    bars_with_gap = live_bars[:1499].drop(index=1480)
    lake.append("m", bars_with_gap, "1h")
    gap_revision = lake.get_manifest("m").revision
    installation = start_installation()
    assert_served_from(installation, bars_with_gap)

    revised_bars = scale_bar(live_bars, 1490, 1.004)
    replaced_bars = perturb_from_row(live_bars, 1300)[1000:]
    changes = [
        (lambda: lake.append("m", live_bars[:1499], "1h"), live_bars[:1499]),
        (lambda: lake.append("m", live_bars, "1h"), live_bars),
        (lambda: lake.append("m", revised_bars, "1h"), revised_bars),
        (lambda: lake.restore("m", gap_revision), bars_with_gap),
        (lambda: lake.replace("m", replaced_bars, "1h"), replaced_bars),
    ]
    for change_series, expected_bars in changes:
        change_series()
        installation.model_cache.refresh_all()
        assert "lake:m" in installation.get_forecast()["notes"][-1]
        installation.run_live_step()
        assert_served_from(installation, expected_bars)

    lake.replace("m", live_bars[-20:], "1h")
    installation.run_live_step()
    assert installation.get_note_codes()[-1] == "update_failed"


@pytest.mark.parametrize(
    ("owner", "method_name", "error_type"),
    [(LocalStore, "get", ObjectStoreUnavailableError), (Database, "insert_missing_rows", LedgerUnavailableError)],
)
def test_forecast_has_a_note_during_an_outage_and_recovers(
    trained_model, live_bars, append_bars, start_installation, monkeypatch, owner, method_name, error_type
):
    def raise_outage(*_):
        raise error_type("Connection refused.")

    append_bars(1499)
    installation = start_installation()
    append_bars()
    with monkeypatch.context() as patch:
        patch.setattr(owner, method_name, raise_outage)
        installation.run_live_step()
        assert installation.get_note_codes() == ["update_failed"]
        assert "Connection refused." in installation.get_forecast()["notes"][0]
    installation.run_live_step()
    assert_served_from(installation, live_bars)
    assert installation.live_step.error_tracker.active_errors == {}


def test_stuck_replica_does_not_overwrite_a_newer_bar_or_a_correction(
    trained_model, live_bars, append_bars, start_installation
):
    append_bars(1499)
    installation = start_installation()
    stuck_replicas = []
    for bars in (scale_bar(live_bars, 1499, 1.004), live_bars):
        stuck_replicas.append(installation.live_step)
        append_bars(bars=bars)
        installation.restart_live_step()
        installation.now_ns += 5 * SECOND_NS
        for replica in stuck_replicas:
            replica.worker.refresh_online_store()
        assert_served_from(installation, bars)


def test_bar_stored_before_its_close_is_forecast_when_it_closes(
    trained_model, live_bars, append_bars, start_installation
):
    append_bars()
    installation = start_installation(bar_count=1499)
    assert_served_from(installation, live_bars[:1499])
    installation.now_ns += HOUR_NS
    installation.run_live_step()
    assert_served_from(installation, live_bars)
