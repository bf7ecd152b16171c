"""The loader of MLflow's `python_function` flavor. Every registered version stores this module's name."""

from pathlib import Path
from typing import Any

import pandas as pd

from tidecast.bundle.io import open_any_bundle
from tidecast.core.settings import Settings
from tidecast.storage.context import Storage


class PyfuncModel:
    """A bundle behind the `predict` interface that `mlflow.pyfunc.load_model` expects."""

    def __init__(self, bundle_directory: Path) -> None:
        self.forecaster = open_any_bundle(Storage(Settings()), bundle_directory)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Forecast from the bars in `model_input`. `params` may set `since` and `adapt`."""
        params = params or {}
        # Always pass a frame, so that a string in a request is never interpreted as a source, such as a file path.
        bars = pd.DataFrame(model_input)
        return self.forecaster.forecast(bars, since=params.get("since") or None, adapt=params.get("adapt", False))


def _load_pyfunc(path: str) -> PyfuncModel:
    """MLflow calls this function by name."""
    return PyfuncModel(Path(path))
