import numpy as np
import pytest
import torch
from member_fitting import fit_first_fold
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA as ReferenceARIMA

from tidecast.evaluation.metrics import is_within_interval
from tidecast.models.members.arima import ARIMA, ArmaFilter
from tidecast.models.nn.tensors import to_tensor


def test_arima_parameters_and_forecasts_match_statsmodels():
    returns = lfilter([1, 0.5], [1, -0.6, 0.3], np.random.default_rng(0).normal(size=3000))
    model = ARIMA().estimate_arma(returns)
    reference = ReferenceARIMA(returns, order=(2, 0, 1), trend="n")
    parameters = np.r_[-model.ar[1:], model.ma[1:]]
    np.testing.assert_allclose(parameters, reference.fit().params[:3], atol=0.01)

    forecasts = ArmaFilter(model, 100, (1, 2, 7))(to_tensor([returns[-100:]]), torch.ones(1, 1))[0]
    expected = reference.filter([*parameters, 1]).forecast(7).cumsum() / np.sqrt(np.arange(1, 8))
    np.testing.assert_allclose(forecasts, expected[[0, 1, 6]], atol=1e-5)


def test_arima_of_order_zero_predicts_no_change():
    fitted, dataset = fit_first_fold("arima", {"p": 0, "q": 0})
    assert not fitted.predict(dataset.inputs.to_batch()).any()


def test_arima_garch_has_nominal_coverage_on_autocorrelated_returns():
    fitted, dataset = fit_first_fold("arima_garch", {}, "sim:bars=8000,signal=0.6", horizons=[8])
    unit = dataset.inputs.scale[:-8, None] * 8**0.5
    quantiles = fitted.predict(dataset.inputs.to_batch())[:-8, 0, 1:] * unit
    assert is_within_interval(dataset.actual[:-8, 0], quantiles).mean() == pytest.approx(0.9, abs=0.025)
