"""The folds, labels and blend weights of a walk-forward run, and the inputs that it rejects."""

import numpy as np
import pandas as pd
import pytest
from support import QUICK_SPEC, expect_error, simulate_bars

from tidecast.core.errors import InputError
from tidecast.data.bars import Bars
from tidecast.models.targets import compute_forward_returns
from tidecast.spec import Spec
from tidecast.training.dataset import Dataset
from tidecast.training.ensemble import run_walk_forward

SHORT_BARS = simulate_bars(600)


def test_drw_gives_no_weight_to_an_uninformative_member():
    spec = Spec.parse(QUICK_SPEC | {"members": {"ridge": {}, "mlp": {"features": ["calendar"]}}})
    [outcomes] = run_walk_forward(spec, Bars.from_frame(simulate_bars(6000, signal=0.3)))
    ridge_weight, mlp_weight = np.linalg.lstsq(outcomes.members[-500:], outcomes.point[-500:])[0]
    assert ridge_weight > 0.8
    assert abs(mlp_weight) < 0.1


def test_return_across_a_missing_bar_is_unlabeled():
    bars = Bars.from_frame(simulate_bars(400).drop(index=100))
    is_unlabeled = np.isnan(compute_forward_returns(bars, (1, 3))[:-3])
    assert np.flatnonzero(is_unlabeled[:, 0]).tolist() == [99]
    assert np.flatnonzero(is_unlabeled[:, 1]).tolist() == [97, 98, 99]


def test_return_across_a_market_closure_is_labeled():
    weekdays = pd.bdate_range("2020-01-01", periods=400, tz="UTC")
    bars = Bars.from_frame(simulate_bars(400).assign(timestamp=weekdays))
    assert not np.isnan(compute_forward_returns(bars, (1, 3))[:-3]).any()


def test_folds_are_purged_contiguous_and_limited_to_the_rolling_window():
    spec = Spec.parse({"horizons": [1, 10], "folds": {"window": 300}, "members": "ridge"})
    folds = Dataset.build(spec, Bars.from_frame(simulate_bars(2000))).folds
    assert [fold.test_start - fold.train_end for fold in folds] == [10] * 5 + [0]
    assert {fold.train_end - fold.train_start for fold in folds} == {300}
    assert [fold.test_end for fold in folds[:-1]] == [fold.test_start for fold in folds[1:]]


@pytest.mark.parametrize(
    ("bars", "settings", "code", "named_values"),
    [
        (simulate_bars(120), {}, "insufficient_data", ["120"]),
        (SHORT_BARS, {"horizons": 100}, "insufficient_data", ["1,190"]),
        (SHORT_BARS, {"lookback": 500}, "insufficient_data", ["500"]),
        (SHORT_BARS[["timestamp", "close"]].assign(close=5.0), {}, "constant_price", []),
        (SHORT_BARS, {"folds": {"borders": ["2030-01-01"]}}, "no_fold", []),
        (SHORT_BARS, {"members": {"mlp": {"rate": 1e30}}}, "member_diverged", ["mlp"]),
        (SHORT_BARS, {"members": "xgbost"}, "unknown_name", ["'xgbost'", "xgboost"]),
        (SHORT_BARS, {"members": {"xgboost": {"deph": 3}}}, "unknown_name", ["xgboost", "'deph'", "depth"]),
        (SHORT_BARS, {"ranges": "ridge"}, "member_has_no_quantiles", ["ridge"]),
        (SHORT_BARS, {"columns": ["rain"]}, "missing_column", ["rain"]),
    ],
)
def test_untrainable_input_raises_an_input_error_that_names_the_value(bars, settings, code, named_values):
    with expect_error(code, InputError) as error:
        run_walk_forward(Spec.parse(settings), Bars.from_frame(bars))
    for value in named_values:
        assert value in str(error.value)
