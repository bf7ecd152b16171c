"""A Triton Python backend that runs `model.onnx`, for servers without the onnxruntime backend.

This file is copied into the repository as `model.py` and runs in Triton's process, so it must not import Tidecast.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    """Triton requires this class name and these method names."""

    def initialize(self, arguments: dict[str, str]) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        sys.unraisablehook = _filter_capsule_errors
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        graph_path = Path(__file__).with_name("model.onnx")
        self.session = onnxruntime.InferenceSession(graph_path, options, providers=["CPUExecutionProvider"])
        self.input_names = [tensor.name for tensor in self.session.get_inputs()]
        self.output_names = [tensor.name for tensor in self.session.get_outputs()]

    def execute(self, requests: list[Any]) -> list[Any]:
        """Run all `requests` as one batch, and return one response for each."""
        # Tensors are converted through DLPack, because `as_numpy()` gives wrong values under NumPy 2.
        arrays_by_input = {
            name: [np.from_dlpack(triton.get_input_tensor_by_name(request, name)) for request in requests]
            for name in self.input_names
        }
        batch = {name: np.concatenate(arrays) for name, arrays in arrays_by_input.items()}
        outputs = self.session.run(self.output_names, batch)

        responses = []
        start_index = 0
        for request_array in arrays_by_input[self.input_names[0]]:
            end_index = start_index + len(request_array)
            tensors = [
                triton.Tensor.from_dlpack(name, np.array(output[start_index:end_index]))
                for name, output in zip(self.output_names, outputs, strict=True)
            ]
            responses.append(triton.InferenceResponse(tensors))
            start_index = end_index
        return responses


def _filter_capsule_errors(unraisable: Any) -> None:
    """Triton renames each consumed DLPack capsule to a name that NumPy does not know, and NumPy would log each one."""
    if "PyCapsule" not in str(unraisable.exc_value):
        sys.__unraisablehook__(unraisable)
