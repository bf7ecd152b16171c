"""LightGBM: gradient-boosted trees that grow leaf by leaf (Ke et al., 2017)."""

import lightgbm as lgb
import numpy as np
import onnx
from pydantic import Field

from tidecast.models.trees import Rows, Trees


class LightGBM(Trees):
    leaves: int = Field(31, ge=2, le=131_072)  # the maximum number in one tree
    column_sample: float = Field(0.5, gt=0, le=1)  # the fraction of features that each tree sees
    min_leaf: int = Field(50, ge=1)  # the minimum number of rows in a leaf

    def grow(self, train: Rows, validation: Rows | None, seed: int) -> lgb.Booster:
        parameters = {
            "objective": "regression",
            "max_depth": self.depth,
            "num_leaves": self.leaves,
            "learning_rate": self.rate,
            "bagging_fraction": self.subsample,
            "bagging_freq": 1,
            "feature_fraction": self.column_sample,
            "lambda_l2": self.l2,
            "min_data_in_leaf": self.min_leaf,
            "max_bin": 63,
            "boost_from_average": False,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        train_set = lgb.Dataset(train.features, train.target, weight=train.weights)
        if validation is None:
            return lgb.train(parameters, train_set, self.trees)
        validation_set = train_set.create_valid(validation.features, validation.target)
        early_stopping = lgb.early_stopping(self.patience or 1, verbose=False)
        return lgb.train(parameters, train_set, self.trees, [validation_set], callbacks=[early_stopping])

    def apply(self, booster: lgb.Booster, features: np.ndarray) -> np.ndarray:
        return np.asarray(booster.predict(features), np.float32)

    def export(self, booster: lgb.Booster, columns: int) -> onnx.ModelProto:
        from onnxmltools import convert_lightgbm
        from onnxmltools.convert.common.data_types import FloatTensorType

        return convert_lightgbm(booster, initial_types=[("x", FloatTensorType([None, columns]))], target_opset=15)

    def shap(self, booster: lgb.Booster, features: np.ndarray) -> np.ndarray:
        # The last column is the bias term.
        return np.asarray(booster.predict(features, pred_contrib=True))[:, :-1]


MEMBERS = {"lightgbm": LightGBM}
