"""Forecasts by other libraries, for `benchmarks.peers`.

Each function takes the closes, the number of bars to train on, the indices of the bars to forecast from and a horizon.
It returns the quantiles of the log return, of shape (rows, 7).
"""

import logging
import warnings

import numpy as np
import pandas as pd

from benchmarks.training import QUIET_TRAINER_OPTIONS
from tidecast.models import chronos
from tidecast.spec import QUANTILES

LOOKBACK = 48
STEP_COUNT = 600
BATCH_SIZE = 256
MAX_NETWORK_TRAINING_BARS = 40_000
NETWORK_SIZES = {
    "NHITS": {"mlp_units": [[128, 128]] * 3},
    "LSTM": {"encoder_hidden_size": 64, "decoder_hidden_size": 64, "encoder_n_layers": 1},
    "TFT": {"hidden_size": 32},
}
MIN_PRICE_RATIO = 1e-3  # A network on prices can predict a negative one, which has no logarithm.

MAX_STATISTICAL_TRAINING_BARS = 2000
STATISTICAL_CONTEXT_BARS = 256
STATSFORECAST_QUANTILE_KEYS = ["lo-90", "lo-80", "lo-50", "mean", "hi-50", "hi-80", "hi-90"]


def forecast_with_neuralforecast(
    model_name: str, close: np.ndarray, training_count: int, row_indices: np.ndarray, horizon: int, on_returns: bool
) -> np.ndarray:
    """Train a network on log returns if `on_returns`, or else on prices."""
    from neuralforecast import NeuralForecast, models
    from neuralforecast.losses.pytorch import MQLoss

    logging.disable(logging.WARNING)
    series = close
    unit = 1.0
    if on_returns:
        # Each return spans the whole horizon, so the quantiles of the last step are those of the horizon's return.
        series = np.log(close / np.concatenate([np.full(horizon, close[0]), close[:-horizon]]))
        unit = series[:training_count][-MAX_NETWORK_TRAINING_BARS:].std()
    # NHITS overfits a short series within STEP_COUNT, so it stops early. The LSTM does better with all its steps.
    stops_early = model_name == "NHITS" and training_count < MAX_NETWORK_TRAINING_BARS
    validation_count = training_count // 10 if stops_early else 0
    early_stopping_options = {"val_check_steps": 10, "early_stop_patience_steps": 2} if stops_early else {}
    model = getattr(models, model_name)(
        h=horizon,
        input_size=LOOKBACK,
        max_steps=STEP_COUNT,
        windows_batch_size=BATCH_SIZE,
        valid_batch_size=1024,
        scaler_type="identity" if on_returns else "robust",
        loss=MQLoss(quantiles=list(QUANTILES)),
        **early_stopping_options,
        **NETWORK_SIZES[model_name],
        **QUIET_TRAINER_OPTIONS,
    )
    forecaster = NeuralForecast([model], freq=1)
    training_series = series[None, :training_count][:, -MAX_NETWORK_TRAINING_BARS:]
    windows = series[row_indices[:, None] + np.arange(1 - LOOKBACK, 1)]
    with warnings.catch_warnings(action="ignore"):
        forecaster.fit(_to_long_frame(training_series / unit), val_size=validation_count)
        predictions = forecaster.predict(_to_long_frame(windows / unit))
    last_steps = predictions.filter(like=model_name).to_numpy(np.float64)[horizon - 1 :: horizon]
    quantiles = np.sort(last_steps) * unit
    if on_returns:
        return quantiles
    return np.log(np.maximum(quantiles / close[row_indices, None], MIN_PRICE_RATIO))


def forecast_with_statsforecast(
    model_name: str, close: np.ndarray, training_count: int, row_indices: np.ndarray, horizon: int
) -> np.ndarray:
    """Fit once on the log price of the newest training bars, then apply the model to each row's context."""
    from statsforecast import models

    log_price_percent = 100 * np.log(close / close[training_count - 1])
    training_series = log_price_percent[:training_count][-MAX_STATISTICAL_TRAINING_BARS:]
    quantiles = []
    with warnings.catch_warnings(action="ignore"):
        model = getattr(models, model_name)().fit(training_series)
        for row in row_indices:
            context = log_price_percent[row + 1 - STATISTICAL_CONTEXT_BARS : row + 1]
            # A fitted model keeps its initial level, so the context is shifted to start there.
            context = context - context[0] + training_series[0]
            forecast = model.forward(context, horizon, level=[50, 80, 90])
            quantiles.append([np.asarray(forecast[key])[-1] - context[-1] for key in STATSFORECAST_QUANTILE_KEYS])
    return np.array(quantiles) / 100


def forecast_with_chronos(close: np.ndarray, training_count: int, row_indices: np.ndarray, horizon: int) -> np.ndarray:
    """Forecast zero-shot, so `training_count` is unused."""
    return chronos.forecast_quantiles(close, row_indices, (horizon,))[:, 0]


def _to_long_frame(series: np.ndarray) -> pd.DataFrame:
    """Convert an array of shape (series, steps) to neuralforecast's long format."""
    series_ids, steps = np.indices(series.shape).reshape(2, -1)
    return pd.DataFrame({"unique_id": series_ids, "ds": steps, "y": series.ravel()})
