import numpy as np
import pytest
from member_fitting import QUICK_NETWORK_SETTINGS, fit_first_fold, measure_export_error

from tidecast.models.members.tft import PriceLoss
from tidecast.models.nn.tensors import to_tensor
from tidecast.training.fitting import predict_in_batches


def test_known_weekday_of_each_horizon_skips_weekends():
    fitted, dataset = fit_first_fold(
        "tft", QUICK_NETWORK_SETTINGS, "sample:nasdaq", horizons=[1, 3], features=["close", "calendar"]
    )
    scaled = fitted.module.scaler.transform_table(dataset.inputs.table).numpy()
    # Each horizon's weekday, mapped back from [-1, 1] to 0..6.
    next_weekday, third_weekday = np.round((scaled[:, [-3, -1]] + 1) * 3).T
    assert set(zip(next_weekday, third_weekday, strict=True)) == {(0, 2), (1, 3), (2, 4), (3, 0), (4, 1)}


def test_predictive_variable_has_the_highest_importance():
    settings = {
        "lookback": 3,
        "max_steps": 300,
        "batch": 64,
        "rate": 0.01,
        "features": ["close", "volume", "calendar"],
        "price_loss": {},
        "power_transform": True,
    }
    fitted, dataset = fit_first_fold("tft", settings, "sim:bars=4000,signal=0.7")
    explanation = fitted.explain(dataset.inputs.to_batch())
    assert explanation["variable importance"].idxmax() == "close.return"
    assert explanation["attention by lag"].sum() == pytest.approx(1, abs=1e-4)
    quantiles = predict_in_batches(fitted, dataset.inputs)[..., 1:]
    assert (np.diff(quantiles) > 0).all()
    assert measure_export_error(fitted, dataset.inputs[:9]) < 1e-4


def test_price_loss_equals_the_errors_computed_on_prices():
    last_close = np.array([[100.0], [300.0]])
    unit = np.array([[0.01], [0.03]])
    point = np.array([[1.0], [-2.0]])
    target = np.array([[0.5], [1.0]])
    forecast_price = last_close * np.exp(point * unit)
    actual_price = last_close * np.exp(target * unit)
    mape = np.abs(forecast_price / actual_price - 1).mean() / unit.mean()
    mse = np.mean((forecast_price - actual_price) ** 2) / unit.mean() ** 2
    loss = PriceLoss(mape=5000, mse=0.001, rmse=7)(*map(to_tensor, (point, target, unit, actual_price)))
    assert loss.item() == pytest.approx(5000 * mape + 0.001 * mse + 7 * mse**0.5, rel=1e-4)
