"""No look-ahead in training: later bars change no out-of-fold forecast, and a noncausal feature is rejected."""

import numpy as np
import pytest
from support import QUICK_SPEC, expect_error, perturb_from_row, simulate_bars, train_model

import tidecast
from tidecast.data.bars import Bars
from tidecast.models.nn.scaler import Scaler
from tidecast.spec import Spec
from tidecast.training.dataset import Dataset
from tidecast.training.ensemble import run_walk_forward

BARS = simulate_bars(2400, signal=0.3)
FIXED_FOLDS = {"borders": [BARS.timestamp[row] for row in (1200, 1600, 2000)]}
FEATURE_SELECTION = {"selection": {"information": 20, "shap": 9, "products": 3}, "weighting": {"outliers": 0.01}}


def has_look_ahead(spec, row):
    """Return whether perturbing the bars from `row` on changes any out-of-fold forecast made before that bar closed."""
    original_run = run_walk_forward(spec, Bars.from_frame(BARS))
    perturbed_run = run_walk_forward(spec, Bars.from_frame(perturb_from_row(BARS, row)))
    is_earlier = original_run[0].as_of <= BARS.timestamp[row].value
    assert is_earlier.sum() > 100
    assert not np.array_equal(original_run[0].quantiles[~is_earlier], perturbed_run[0].quantiles[~is_earlier])
    return any(
        not np.array_equal(getattr(original, field)[is_earlier], getattr(perturbed, field)[is_earlier])
        for original, perturbed in zip(original_run, perturbed_run, strict=True)
        for field in ("point", "quantiles", "baseline", "members")
    )


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        (1600, {}),  # The perturbation starts at a fold border, which exposes a label that crosses the purge gap.
        (2100, QUICK_SPEC | {"members": ["ridge", "garch"], "blend": "stack"}),
        (1700, QUICK_SPEC | {"members": {"xgboost": {"patience": 5}, "mlp": {"patience": 2}}, "blend": "mean"}),
        (1600, QUICK_SPEC | FEATURE_SELECTION),
    ],
)
def test_perturbing_later_bars_changes_no_earlier_out_of_fold_forecast(row, settings):
    assert not has_look_ahead(Spec.parse(settings | {"horizons": [1, 12], "folds": FIXED_FOLDS}), row)


def test_scaler_fitted_on_all_rows_is_detected_as_look_ahead(monkeypatch):
    get_training_data = Dataset.get_training_data
    initialize_scaler = Scaler.__init__
    full_tables = []

    def record_full_table(dataset, fold):
        full_tables.append(dataset.inputs.table)
        return get_training_data(dataset, fold)

    def initialize_on_full_table(scaler, _training_table, *arguments, **keywords):
        initialize_scaler(scaler, full_tables[-1], *arguments, **keywords)

    monkeypatch.setattr(Dataset, "get_training_data", record_full_table)
    monkeypatch.setattr(Scaler, "__init__", initialize_on_full_table)
    assert has_look_ahead(Spec.parse(QUICK_SPEC | {"folds": FIXED_FOLDS}), 1700)


def test_noncausal_plugin_feature_blocks_promotion_and_loading(registry_home, tmp_path):
    plugin_path = tmp_path / "peek.py"
    plugin_path.write_text("import numpy\nFEATURES = {'peek': lambda past: {'next': numpy.roll(past.returns, -1)}}")
    result = train_model(BARS, features=["close", "peek"], plugins=[str(plugin_path)])
    assert not result.promoted
    assert "peek.next" in result.reason
    with expect_error("failed_checks") as error:
        tidecast.load("m@1")
    assert "peek.next" in str(error.value)
