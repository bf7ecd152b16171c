"""The forecasts of a saved version: causality, invariance to history length and units, and input validation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PRICE_COLUMNS, expect_error, perturb_from_row, simulate_bars

import tidecast
from tidecast.core.errors import InputError

BARS = simulate_bars(2400, signal=0.3)
TRAINING_BAR_COUNT = 1800


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIDECAST_HOME", str(tmp_path_factory.mktemp("home")))
        tidecast.train(BARS[:TRAINING_BAR_COUNT], "m", horizons=[1, 12], folds={"count": 2})
        return tidecast.load("m@1")


@given(row=st.integers(1700, 2399), adapt=st.booleans(), truncate=st.booleans())
def test_later_bars_change_no_earlier_forecast(model, row, adapt, truncate):
    changed_bars = BARS[:row] if truncate else perturb_from_row(BARS, row)
    expected = model.forecast(BARS, since=BARS.timestamp[1650], adapt=adapt)
    forecasts = model.forecast(changed_bars, since=BARS.timestamp[1650], adapt=adapt)
    earlier_count = (expected.as_of <= BARS.timestamp[row]).sum()
    pd.testing.assert_frame_equal(forecasts[:earlier_count], expected[:earlier_count], rtol=1e-8)


@given(row=st.integers(700, 2400), extra_bar_count=st.integers(0, 50))
def test_any_sufficient_history_gives_the_same_forecast(model, row, extra_bar_count):
    expected = model.forecast(BARS, since=BARS.timestamp[row - 1] + pd.Timedelta("1h"))[:2]
    forecasts = model.forecast(BARS[row - model.history_bars - extra_bar_count : row])
    pd.testing.assert_frame_equal(forecasts, expected, rtol=1e-8)


def test_adaptation_starts_at_the_end_of_training_regardless_of_since(model):
    fixed = model.forecast(BARS, since=BARS.timestamp[1700], adapt=False)
    adapted = model.forecast(BARS, since=BARS.timestamp[1700], adapt=True)
    assert (fixed.in_sample == (fixed.as_of < BARS.timestamp[TRAINING_BAR_COUNT])).all()
    pd.testing.assert_frame_equal(fixed[fixed.in_sample], adapted[adapted.in_sample], rtol=1e-8)
    assert not np.allclose(fixed[PRICE_COLUMNS][-2:], adapted[PRICE_COLUMNS][-2:], rtol=1e-6)
    latest = model.forecast(BARS, adapt=True)
    np.testing.assert_allclose(latest[PRICE_COLUMNS], adapted[PRICE_COLUMNS][-2:], rtol=1e-8)


def test_forecast_has_increasing_quantiles_and_correct_times(model):
    forecasts = model.forecast(BARS)
    assert list(forecasts) == ["as_of", "target_time", "horizon", "last_close", *PRICE_COLUMNS, "version", "in_sample"]
    assert (forecasts.as_of == BARS.timestamp.iloc[-1] + pd.Timedelta("1h")).all()
    assert list(forecasts.target_time - forecasts.as_of) == [pd.Timedelta("1h"), pd.Timedelta("12h")]
    assert (np.diff(forecasts[PRICE_COLUMNS[1:]]) > 0).all()


def test_forecast_is_invariant_to_the_units_of_price_and_volume(model):
    rescaled_bars = BARS.copy()
    rescaled_bars[["open", "high", "low", "close"]] *= 1e-7
    rescaled_bars[["volume", "taker_buy_volume"]] *= 1e6
    expected = model.forecast(BARS)[PRICE_COLUMNS]
    np.testing.assert_allclose(model.forecast(rescaled_bars)[PRICE_COLUMNS] * 1e7, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("bars", "code", "named_value"),
    [
        (BARS[:50], "insufficient_history", "50"),
        (BARS[::2], "interval_mismatch", "2h"),
        (BARS.drop(columns="volume"), "missing_column", "volume"),
        (BARS.assign(close=BARS.close.mask(BARS.index == 2390, -1)), "invalid_bars", "row 2391"),
    ],
)
def test_unsuitable_bars_raise_an_input_error_that_names_the_value(model, bars, code, named_value):
    with expect_error(code, InputError) as error:
        model.forecast(bars)
    assert named_value in str(error.value)


def test_missing_values_add_a_note_that_names_the_column(model):
    complete_notes = model.forecast(BARS).attrs["notes"]
    notes = model.forecast(BARS.assign(volume=BARS.volume.mask(BARS.index > 2380))).attrs["notes"]
    assert not any("volume" in note for note in complete_notes)
    assert any("missing" in note and "volume" in note for note in notes)
