"""A plugin that uses the public member API. Users have stored files like it, so it must keep working unchanged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from tidecast.models.member import Fitted, Member
from tidecast.models.sequence import SequenceNetwork


class LeastSquares(Member):
    """A regression on the newest return."""

    def fit(self, data):
        [column] = data.columns(("close.return",))
        assert column in data.selected
        assert data.targets.shape == (len(data.inputs), len(data.horizons))
        train_rows, _ = data.split(False)
        returns = data.inputs.table[train_rows, column]
        weighted_returns = data.weights[train_rows] * returns
        slopes = weighted_returns @ np.nan_to_num(data.centred[train_rows]) / (weighted_returns @ returns)
        return FittedLine(column, slopes.astype(np.float32))


@dataclass(frozen=True)
class FittedLine(Fitted):
    column: int
    slopes: np.ndarray

    def predict(self, batch):
        return batch["features"][:, -1, [self.column]] * self.slopes

    def graph(self, example):
        nodes = [
            helper.make_node("Gather", ["features", "last_step"], ["newest_row"], axis=1),
            helper.make_node("Gather", ["newest_row", "column"], ["newest_return"], axis=1),
            helper.make_node("Mul", ["newest_return", "slopes"], ["output"]),
        ]
        constants = {"last_step": np.array(-1), "column": np.array([self.column]), "slopes": self.slopes}
        graph = helper.make_graph(
            nodes,
            "line",
            [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", *example["features"].shape[1:]])],
            [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", len(self.slopes)])],
            [numpy_helper.from_array(value, name) for name, value in constants.items()],
        )
        return helper.make_model(graph)

    def explain(self, batch):
        return {"slope": pd.Series(self.slopes)}


class LinearNetwork(SequenceNetwork):
    """A linear map of the window, which overrides each hook of a network and records the calls."""

    def build(self, names, horizons):
        return nn.Sequential(nn.Flatten(), nn.Dropout(self.dropout), nn.Linear(self.window * len(names), len(horizons)))

    def scaler(self, data):
        CALLED_HOOKS.add("scaler")
        return super().scaler(data)

    def targets(self, data):
        CALLED_HOOKS.add("targets")
        return super().targets(data)

    def objective(self, output, targets):
        CALLED_HOOKS.add("objective")
        return super().objective(output, targets)


CALLED_HOOKS = set()
MEMBERS = {"least_squares": LeastSquares, "linear_network": LinearNetwork}
