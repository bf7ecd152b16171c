"""XGBoost: gradient-boosted trees (Chen and Guestrin, 2016)."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import onnx
import xgboost as xgb
from pydantic import Field

from tidecast.models.member import DistributedBackend
from tidecast.models.trees import Rows, Trees
from tidecast.models.worker_group import WorkerGroup, get_worker_group

HISTOGRAM_BINS = 64
NVIDIA_CONTROL_DEVICE = Path("/dev/nvidiactl")


class XGBoost(Trees):
    distributed_backend: ClassVar[DistributedBackend | None] = "xgboost"

    gamma: float = Field(1.7, ge=0)  # the minimum loss reduction of a split
    column_sample: float = Field(0.5, gt=0, le=1)  # the fraction of features that each tree sees
    min_leaf: int = Field(50, ge=1)  # the minimum total sample weight of a leaf

    def grow(self, train: Rows, validation: Rows | None, seed: int) -> xgb.Booster:
        workers = get_worker_group()
        checkpoint = workers.begin_fit()
        if checkpoint:
            return xgb.Booster(model_file=bytearray(checkpoint))
        train = _select_shard(train, workers)
        if validation is not None:
            validation = _select_shard(validation, workers)
        booster = self._train_booster(train, validation, seed, _select_device(workers))
        booster.set_param("device", "cpu")
        workers.save_checkpoint(lambda: bytes(booster.save_raw()), finished=True)
        return booster

    def _train_booster(self, train: Rows, validation: Rows | None, seed: int, device: str) -> xgb.Booster:
        parameters = {
            "device": device,
            "max_depth": self.depth,
            "eta": self.rate,
            "subsample": self.subsample,
            "colsample_bytree": self.column_sample,
            "gamma": self.gamma,
            "lambda": self.l2,
            "min_child_weight": self.min_leaf,
            "max_bin": HISTOGRAM_BINS,
            "base_score": 0.0,
            "seed": seed,
        }
        train_matrix = xgb.QuantileDMatrix(train.features, train.target, weight=train.weights, max_bin=HISTOGRAM_BINS)
        if validation is None:
            return xgb.train(parameters, train_matrix, self.trees)
        return xgb.train(
            parameters,
            train_matrix,
            self.trees,
            evals=[(xgb.DMatrix(validation.features, validation.target), "validation")],
            callbacks=[xgb.callback.EarlyStopping(rounds=self.patience or 1, save_best=True)],
            verbose_eval=False,
        )

    def apply(self, booster: xgb.Booster, features: np.ndarray) -> np.ndarray:
        return booster.inplace_predict(features)

    def export(self, booster: xgb.Booster, columns: int) -> onnx.ModelProto:
        from onnxmltools import convert_xgboost
        from onnxmltools.convert.common.data_types import FloatTensorType

        return convert_xgboost(booster, initial_types=[("x", FloatTensorType([None, columns]))], target_opset=15)

    def shap(self, booster: xgb.Booster, features: np.ndarray) -> np.ndarray:
        # The last column is the bias term.
        return booster.predict(xgb.DMatrix(features), pred_contribs=True)[:, :-1]


def _select_shard(rows: Rows, workers: WorkerGroup) -> Rows:
    """Return this worker's rows. XGBoost's collective sums the histograms of all workers."""
    shard = workers.get_shard(len(rows.target))
    return Rows(rows.features[shard], rows.target[shard], rows.weights[shard])


def _select_device(workers: WorkerGroup) -> str:
    has_cuda = NVIDIA_CONTROL_DEVICE.exists() and xgb.build_info()["USE_CUDA"]
    has_exclusive_gpu = workers.size == 1 or workers.gpu_index is not None
    return f"cuda:{workers.gpu_index or 0}" if has_cuda and has_exclusive_gpu else "cpu"


MEMBERS = {"xgboost": XGBoost}
