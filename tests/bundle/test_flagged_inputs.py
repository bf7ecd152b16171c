"""Forecasts of a saved model from bars with data errors: their width and their notes."""

import numpy as np
import pytest
from corruptions import freeze_prices, insert_crash, insert_gap, scale_prices
from support import PRICE_COLUMNS, simulate_bars, train_model

import tidecast
from tidecast.bundle.forecaster import Forecaster
from tidecast.data.anomalies import AnomalyKind
from tidecast.data.bars import Bars

BARS = simulate_bars(2000, signal=0.2)
TRAINING_BARS = freeze_prices(scale_prices(BARS[:1500], 0.01, 1000, 1001), 400, 500)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIDECAST_HOME", str(tmp_path_factory.mktemp("home")))
        train_model(TRAINING_BARS, lookback=200)
        return tidecast.load("m@1")


def compute_widths(forecasts):
    return np.log(forecasts.q95 / forecasts.q05).to_numpy()


def test_training_names_the_flags_and_scores_without_them(model):
    manifest = model.manifest
    assert manifest.failed_checks == []
    assert manifest.data.quirks[AnomalyKind.FROZEN.label] == 100
    assert sum(AnomalyKind.UNIT_CHANGE.label in note for note in manifest.data.notes) == 1
    assert manifest.scores[0].pinball_ratio == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("adapt", [False, True])
@pytest.mark.parametrize(
    ("bars", "kind"),
    [
        (scale_prices(BARS, 100, 1800, 1801), AnomalyKind.UNIT_CHANGE),
        (scale_prices(BARS, 0.5, 1800), AnomalyKind.SPLIT),
        (insert_gap(scale_prices(BARS, 1.6, 1800), 1800, "196D"), AnomalyKind.GAP),
    ],
    ids=["tick", "split", "gap"],
)
def test_flagged_bar_gets_a_note_and_leaves_the_intervals(model, bars, kind, adapt):
    clean = model.forecast(BARS, since=BARS.timestamp[1700], adapt=adapt)
    forecasts = model.forecast(bars, since=BARS.timestamp[1700], adapt=adapt)
    assert clean.attrs["notes"] == []
    assert kind.create_note(1, bars.timestamp[1800].value).message in forecasts.attrs["notes"]
    np.testing.assert_allclose(compute_widths(forecasts), compute_widths(clean), rtol=0.25)


def test_real_crash_widens_the_intervals(model):
    forecast = model.forecast(insert_crash(BARS, 0.8, 1999))
    assert compute_widths(forecast)[0] > 2 * compute_widths(model.forecast(BARS))[0]
    prediction = model.predict(Bars.from_frame(insert_crash(BARS, 0.8, 1999)), 1998)
    assert [[note.code for note in notes] for notes in prediction.get_row_notes()] == [[], ["out_of_range"]]


def test_row_notes_cover_the_rows_that_read_the_flagged_bar(model):
    bars = Bars.from_frame(scale_prices(BARS, 0.5, 1800))
    row_notes = model.predict(bars, 1700).get_row_notes()
    noted_rows = [1700 + row for row, notes in enumerate(row_notes) if "split" in {note.code for note in notes}]
    assert noted_rows == list(range(1800, 1800 + 200 - 64))
    assert model.predict(bars[:1801], 1800).summarize_notes() == row_notes[100]


def test_model_trained_without_masking_keeps_its_inputs_and_gets_the_notes(model):
    manifest = model.manifest.model_copy(update={"masks_anomalies": False})
    forecaster = Forecaster(model.storage, manifest, model.session)
    np.testing.assert_array_equal(forecaster.forecast(BARS)[PRICE_COLUMNS], model.forecast(BARS)[PRICE_COLUMNS])
    prediction = forecaster.predict(Bars.from_frame(scale_prices(BARS, 0.5, 1999)), 1999)
    assert prediction.inputs.returns[-1] == pytest.approx(np.log(0.5), abs=0.05)
    assert "split" in {note.code for note in prediction.summarize_notes()}
