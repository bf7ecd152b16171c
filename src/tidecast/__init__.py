"""Crypto price forecasts with calibrated prediction intervals, and a tested verdict on their skill."""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# These dependencies send usage reports unless they are disabled before their first import.
_TELEMETRY_DEFAULTS = {
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "EVIDENTLY_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# MLflow has no other way to set these. By default it retries an unreachable server for four minutes.
_MLFLOW_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
for _variable, _value in (_TELEMETRY_DEFAULTS | _MLFLOW_DEFAULTS).items():
    os.environ.setdefault(_variable, _value)

# Each public name is imported on first use, so that a command loads only the libraries that it needs.
_PUBLIC_NAME_MODULES = {
    "CorruptArtifactError": "tidecast.core.errors",
    "InputError": "tidecast.core.errors",
    "ServiceUnavailableError": "tidecast.core.errors",
    "Spec": "tidecast.spec",
    "TidecastError": "tidecast.core.errors",
    "compare": "tidecast.python_api",
    "load": "tidecast.python_api",
    "read_bars": "tidecast.python_api",
    "train": "tidecast.python_api",
}
__all__ = list(_PUBLIC_NAME_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_NAME_MODULES:
        raise AttributeError(f"module 'tidecast' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC_NAME_MODULES[name]), name)
