"""The search spaces that apply when the user gives none, in the form of a `--space` file."""

from typing import Any

_NETWORK_RATE = {"low": 0.0001, "high": 0.01, "log": True}
_NETWORK_SPACE = {"rate": _NETWORK_RATE, "batch": [16, 32, 64], "dropout": [0.1, 0.2, 0.3]}
_RECURRENT_SPACE = _NETWORK_SPACE | {"layers": [[32], [50], [100]]}
_ARIMA_SPACE = {"p": [0, 1, 2, 3], "q": [0, 1, 2]}
_TREE_SPACE = {  # From the DRW paper.
    "depth": {"low": 6, "high": 20},
    "rate": {"low": 0.01, "high": 0.3, "log": True},
    "subsample": {"low": 0.05, "high": 0.8},
}

DEFAULT_SPACES: dict[str, dict[str, Any]] = {
    "ridge": {"alpha": {"low": 1.0, "high": 1e6, "log": True}},
    "xgboost": _TREE_SPACE,
    "lightgbm": _TREE_SPACE,
    "mlp": {"rate": _NETWORK_RATE, "layers": [[64, 32], [256, 64], [512, 256, 64]], "dropout": [[0.1], [0.3, 0.2]]},
    "lstm": _RECURRENT_SPACE,
    "gru": _RECURRENT_SPACE,
    "cnn": _NETWORK_SPACE,
    "tcn": _NETWORK_SPACE,
    "transformer": _NETWORK_SPACE,
    "hs_transtcn": _NETWORK_SPACE,
    "cnn_lstm_attention": {"rate": _NETWORK_RATE, "dropout": [0.1, 0.2, 0.3]},
    "lstm_attention": {"rate": _NETWORK_RATE, "lookback": [24, 48], "layers": [[32, 16], [64, 32]], "heads": [1, 2, 4]},
    "tft": {  # From the ADE-TFT paper, except for `rate`.
        "lookback": {"low": 2, "high": 12},
        "rate": _NETWORK_RATE,
        "batch": {"low": 5, "high": 20},
        "width": [2, 4, 8],
        "heads": {"low": 1, "high": 4},
    },
    "arima": _ARIMA_SPACE,
    "arima_garch": _ARIMA_SPACE,
}
