import pytest
from member_fitting import fit_first_fold, measure_export_error


@pytest.mark.parametrize("name", ["lstm", "cnn", "tcn", "hs_transtcn", "tft", "lstm_attention"])
def test_network_with_one_feature_and_one_step_fits_and_exports(name):
    fitted, dataset = fit_first_fold(name, {"max_steps": 3, "lookback": 1}, features=["close"])
    assert measure_export_error(fitted, dataset.inputs[:9]) < 1e-4
