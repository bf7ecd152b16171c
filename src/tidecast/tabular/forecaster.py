"""Batch prediction with a tabular model, and the bundle that stores one."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tidecast.bundle.io import SAMPLE_FILE, open_verified, write_answers
from tidecast.bundle.session import OnnxSession
from tidecast.core.errors import InputError
from tidecast.core.notes import Note, get_messages
from tidecast.features.inputs import Inputs
from tidecast.tabular.dataset import RowIndexer, TabularDataset
from tidecast.tabular.manifest import TabularManifest


class TabularForecaster:
    """An opened tabular bundle. `version` is its number in the registry, if it has one."""

    def __init__(self, manifest: TabularManifest, session: OnnxSession, version: int | None = None) -> None:
        self.manifest = manifest
        self.session = session
        self.version = version
        self.spec = manifest.spec

    def forecast(self, table: object, since: Any = None, adapt: bool = False, **options: Any) -> pd.DataFrame:
        """Predict every row of a frame, or of a Parquet or delimited file.

        The other parameters are those of a model of bars, and are rejected.

        Returns
        -------
        pandas.DataFrame
            The columns `ID` and `prediction`, in the table's row order. `attrs["notes"]` counts the missing inputs.

        Raises
        ------
        InputError
            With the code `unsupported_option` or `no_rows`, or `missing_time_column` if the model reads several rows.
        """
        if since or adapt or options:
            raise InputError(
                "A tabular model predicts every row. Omit --since, --adapt and the read options.",
                code="unsupported_option",
            )
        dataset = TabularDataset(table)
        row_order = self._get_row_order(dataset)
        if not dataset.row_count:
            raise InputError("The table has no rows.", code="no_rows")

        values = dataset.read_matrix(self.manifest.features, row_order)
        blended_outputs = self.predict_members(values) @ self.manifest.weights
        predictions = np.empty(dataset.row_count)
        predictions[row_order] = self.manifest.mean + self.manifest.deviation * blended_outputs
        frame = pd.DataFrame({"ID": dataset.read_ids(), "prediction": predictions})
        frame.attrs["notes"] = get_messages(_describe_missing_values(values))
        return frame

    def predict_members(self, values: np.ndarray) -> np.ndarray:
        """Map `values` of shape (rows, features), in time order, to standardized outputs of shape (rows, members)."""
        batch_outputs = []
        for batch in to_member_inputs(self.manifest.features, values, self.manifest.window).iter_batches():
            contiguous_batch = {name: np.ascontiguousarray(array) for name, array in batch.items()}
            [points] = self.session.runtime.run(None, contiguous_batch)
            batch_outputs.append(points)
        return np.concatenate(batch_outputs)

    def _get_row_order(self, dataset: TabularDataset) -> RowIndexer:
        """Sort the rows by time if a prediction reads more than one."""
        window = self.manifest.window
        if window == 1:
            return slice(None)
        times = dataset.read_times()
        if times is None:
            raise InputError(
                f"This model reads {window} consecutive rows, and the table has no time column to order them by. "
                "Train it with members that read one row, such as ridge,xgboost,mlp.",
                code="missing_time_column",
            )
        return np.argsort(times, kind="stable")


def to_member_inputs(names: Sequence[str], values: np.ndarray, window: int) -> Inputs:
    """Convert `values` of shape (rows, names), in time order, to inputs. History before the first row is NaN."""
    row_count = len(values)
    if window > 1:
        values = np.pad(values, ((window - 1, 0), (0, 0)), constant_values=np.nan)
    return Inputs(tuple(names), window, values, returns=np.zeros(row_count, np.float32), scale=np.ones(row_count))


def write_tabular_bundle(
    bundle_directory: Path, manifest: TabularManifest, graph: bytes, sample_values: np.ndarray
) -> None:
    """Create a bundle. `sample_values`, of shape (rows, features), are the rows on which each opening is verified."""
    manifest.write(bundle_directory, graph)
    pd.DataFrame(sample_values, columns=manifest.features).to_parquet(bundle_directory / SAMPLE_FILE)
    if not manifest.failed_checks:
        forecaster = TabularForecaster(manifest, OnnxSession(graph))
        write_answers(bundle_directory, _compute_answers(bundle_directory, forecaster))


def open_tabular_bundle(bundle_directory: Path) -> TabularForecaster:
    """Open a bundle, and verify that it reproduces its saved answers."""
    manifest = TabularManifest.read(bundle_directory)
    return open_verified(
        bundle_directory, manifest, partial(TabularForecaster, manifest), partial(_compute_answers, bundle_directory)
    )


def _compute_answers(bundle_directory: Path, forecaster: TabularForecaster) -> np.ndarray:
    return forecaster.predict_members(pd.read_parquet(bundle_directory / SAMPLE_FILE).to_numpy())


def _describe_missing_values(values: np.ndarray) -> list[Note]:
    missing_count = int(np.isnan(values).sum())
    if not missing_count:
        return []
    message = f"Missing or infinite inputs, treated as in training: {missing_count:,}."
    return [Note("missing_inputs", missing_count, message)]
