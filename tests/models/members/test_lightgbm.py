import numpy as np
import pytest
from member_fitting import fit_first_fold, measure_export_error

from tidecast import read_bars


@pytest.mark.parametrize("missing_in_training", [True, False])
def test_export_routes_missing_values_like_the_booster(missing_in_training):
    frame = read_bars("sim:bars=3000,signal=0.3")
    # A copy of the next return, so that the trees split on this column.
    frame["leaked_return"] = np.log(frame["close"]).diff().shift(-1).fillna(0) * 100 + 0.1
    is_missing = frame.index // 10 % 3 == 0
    if not missing_in_training:
        is_missing &= frame.index > 2000
    frame.loc[is_missing, "leaked_return"] = np.nan
    fitted, dataset = fit_first_fold("lightgbm", {}, frame, columns=["leaked_return"])
    assert measure_export_error(fitted, dataset.inputs) < 1e-5


def test_booster_without_splits_exports():
    fitted, dataset = fit_first_fold("lightgbm", {"min_leaf": 10_000})
    assert measure_export_error(fitted, dataset.inputs) < 1e-6
