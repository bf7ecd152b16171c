"""A PyTorch module as a fitted member. The same `forward` serves prediction and ONNX export."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
import pandas as pd
import torch
from torch import Tensor, nn

from tidecast.features.inputs import Batch
from tidecast.models.member import Fitted
from tidecast.models.nn.tensors import to_tensor
from tidecast.models.onnx_builder import OPSET_VERSION


@dataclass(frozen=True)
class FittedModule(Fitted):
    """A trained module whose `forward`, and optional `explain`, take the batch's arrays named in `inputs`."""

    module: nn.Module
    inputs: tuple[str, ...] = ("features",)

    def predict(self, batch: Batch) -> np.ndarray:
        self.module.eval()
        with torch.no_grad():
            return self.module(*self._to_arguments(batch)).numpy()

    def graph(self, example: Batch) -> onnx.ModelProto:
        self.module.eval()
        buffer = io.BytesIO()
        # The tracing exporter is about 40 times faster than the dynamo exporter. The gate verifies its result.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self.module,
                self._to_arguments(example),
                buffer,  # type: ignore[arg-type]
                input_names=list(self.inputs),
                dynamic_axes={name: {0: "batch"} for name in self.inputs},
                opset_version=OPSET_VERSION,
                dynamo=False,
            )
        return onnx.load_from_string(buffer.getvalue())

    def explain(self, batch: Batch) -> dict[str, pd.Series]:
        self.module.eval()
        explain = getattr(self.module, "explain", None)
        with torch.no_grad():
            return explain(*self._to_arguments(batch)) if explain else {}

    def _to_arguments(self, batch: Batch) -> tuple[Tensor, ...]:
        return tuple(to_tensor(batch[name]) for name in self.inputs)
