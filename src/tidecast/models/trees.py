"""The base class of boosted-tree members: one booster per horizon, its ONNX export and its SHAP values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import pandas as pd
from pydantic import Field

from tidecast.features.inputs import Batch
from tidecast.models.member import Fitted, Member, Training
from tidecast.models.onnx_builder import OnnxGraphBuilder


@dataclass(frozen=True)
class Rows:
    """The labeled rows of one horizon.

    Attributes
    ----------
    features
        Shape (rows, columns), float32. NaN is a missing value.
    target
        Shape (rows,), in units of `scale * sqrt(horizon)`. It has no NaN.
    weights
        Shape (rows,). Sample weights.
    """

    features: np.ndarray
    target: np.ndarray
    weights: np.ndarray


class Trees(Member):
    """Gradient-boosted trees. A subclass wraps one library by implementing `grow`, `apply`, `export` and `shap`.

    Trees are invariant to scale and handle missing values, so they read the features without scaling or imputation.

    Attributes
    ----------
    features
        The feature groups or names to read. By default, the selected features.
    trees, depth, rate
        The number of boosting rounds, the maximum depth of a tree, and the learning rate.
    subsample, l2
        The fraction of rows that each tree sees, and the L2 penalty on leaf values.
    patience
        The number of rounds without improvement before early stopping. With None, every tree is grown on all rows.
    """

    features: tuple[str, ...] | None = None
    trees: int = Field(80, ge=1)
    depth: int = Field(4, ge=1, le=32)
    rate: float = Field(0.05, gt=0, le=1)
    subsample: float = Field(0.7, gt=0, le=1)
    l2: float = Field(75.4, ge=0)
    patience: int | None = Field(None, ge=1)

    def grow(self, train: Rows, validation: Rows | None, seed: int) -> Any:
        """Train and return one booster. `validation` is for early stopping, and is None if `patience` is."""
        raise NotImplementedError

    def apply(self, booster: Any, features: np.ndarray) -> np.ndarray:
        """Return the float32 predictions, of shape (rows,), for `features` of shape (rows, columns)."""
        raise NotImplementedError

    def export(self, booster: Any, columns: int) -> onnx.ModelProto:
        """Convert `booster` to an ONNX model with one float32 input of shape (rows, `columns`)."""
        raise NotImplementedError

    def shap(self, booster: Any, features: np.ndarray) -> np.ndarray:
        """Return each feature's contribution to each prediction, of shape (rows, columns)."""
        raise NotImplementedError

    def fit(self, data: Training) -> "FittedBoosters":
        columns = data.columns(self.features)
        train_rows, validation_rows = data.split(self.patience is not None)
        boosters = []
        for target in data.centred.T:
            train = _select_labeled_rows(data, train_rows, columns, target)
            validation = _select_labeled_rows(data, validation_rows, columns, target) if self.patience else None
            boosters.append(self.grow(train, validation, data.seed))
            del train, validation  # Otherwise two horizons' copies of the features would be in memory at once.
        return FittedBoosters(self, boosters, columns, [data.inputs.names[column] for column in columns])


def _select_labeled_rows(data: Training, rows: slice, columns: np.ndarray, target: np.ndarray) -> Rows:
    labeled = np.arange(rows.start, rows.stop)[~np.isnan(target[rows])]
    return Rows(data.inputs.table[np.ix_(labeled, columns)], target[labeled], data.weights[labeled])


@dataclass(frozen=True)
class FittedBoosters(Fitted):
    """One booster per horizon, because a multi-output booster converts to an ONNX model with wrong predictions."""

    member: Trees
    boosters: list[Any]
    columns: np.ndarray
    names: list[str]

    def predict(self, batch: Batch) -> np.ndarray:
        features = self._select_features(batch)
        return np.stack([self.member.apply(booster, features) for booster in self.boosters], axis=1)

    def graph(self, example: Batch) -> onnx.ModelProto:
        builder = OnnxGraphBuilder({"features": example["features"]})
        newest_row = builder.add_node("Gather", "features", -1, axis=1)
        features = builder.add_node("Gather", newest_row, self.columns, axis=1)
        predictions = []
        for index, booster in enumerate(self.boosters):
            model = self.member.export(booster, len(self.columns))
            prediction = builder.inline_model(model, str(index), features)
            predictions.append(builder.add_node("Reshape", prediction, [-1]))
        return builder.build_model({"output": (builder.stack_tensors(predictions, axis=1), [len(predictions)])})

    def explain(self, batch: Batch) -> dict[str, pd.Series]:
        features = self._select_features(batch)
        importances = [np.abs(self.member.shap(booster, features)).mean(axis=0) for booster in self.boosters]
        importance = pd.Series(np.mean(importances, axis=0), self.names)
        return {"mean absolute SHAP value": importance.sort_values(ascending=False)}

    def _select_features(self, batch: Batch) -> np.ndarray:
        return batch["features"][:, -1, self.columns]
