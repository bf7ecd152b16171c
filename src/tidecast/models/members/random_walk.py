"""The random walk, which predicts no change: the baseline for point forecasts."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import onnx

from tidecast.features.inputs import Batch
from tidecast.models.member import Fitted, Member, Training
from tidecast.models.onnx_builder import OnnxGraphBuilder


class RandomWalk(Member):
    requires_prices: ClassVar[bool] = True
    is_baseline: ClassVar[bool] = True

    def fit(self, data: Training) -> Fitted:
        return ZeroForecast(len(data.horizons))


@dataclass(frozen=True)
class ZeroForecast(Fitted):
    horizon_count: int

    def predict(self, batch: Batch) -> np.ndarray:
        return np.zeros((len(batch["scale"]), self.horizon_count), np.float32)

    def graph(self, example: Batch) -> onnx.ModelProto:
        builder = OnnxGraphBuilder({"scale": example["scale"]})
        # Subtracting an input from itself gives zeros with the dynamic batch size.
        zero_column = builder.add_node("Sub", "scale", "scale")
        zeros = builder.add_node("Expand", zero_column, [1, self.horizon_count])
        return builder.build_model({"output": (zeros, [self.horizon_count])})


MEMBERS = {"random_walk": RandomWalk}
