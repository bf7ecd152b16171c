"""A custom member: CatBoost. `Trees` provides the common settings, the validation rows and one booster per horizon."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tidecast.models.trees import Rows, Trees


class CatBoost(Trees):
    border_count: int = 64  # Each field is a setting in the spec.

    def grow(self, train: Rows, validation: Rows | None, seed: int) -> Any:
        from catboost import CatBoostRegressor

        model = CatBoostRegressor(
            iterations=self.trees,
            depth=self.depth,
            learning_rate=self.rate,
            subsample=self.subsample,
            l2_leaf_reg=self.l2,
            border_count=self.border_count,
            early_stopping_rounds=self.patience,
            random_seed=seed,
            allow_writing_files=False,
            verbose=False,
        )
        validation_set = (validation.features, validation.target) if validation else None
        return model.fit(train.features, train.target, sample_weight=train.weights, eval_set=validation_set)

    def apply(self, booster: Any, features: np.ndarray) -> np.ndarray:
        return booster.predict(features).astype(np.float32)

    def export(self, booster: Any, columns: int) -> onnx.ModelProto:
        with tempfile.TemporaryDirectory() as temporary_directory:
            model_path = str(Path(temporary_directory, "model.onnx"))
            booster.save_model(model_path, format="onnx")
            return onnx.load(model_path)

    def shap(self, booster: Any, features: np.ndarray) -> np.ndarray:
        from catboost import Pool

        # The last column is the bias term.
        return booster.get_feature_importance(Pool(features), type="ShapValues")[:, :-1]


MEMBERS = {"catboost": CatBoost}
