"""Composition of small ONNX graphs into one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from tidecast.features.inputs import Batch

OPSET_VERSION = 17
ML_OPSET_VERSION = 3
# Triton rejects a model whose IR version is newer than that of its ONNX Runtime.
IR_VERSION = 8

IntegerConstant = Sequence[int] | np.ndarray | int


class OnnxGraphBuilder:
    """An ONNX graph under construction. Methods that add nodes return the name of the resulting tensor.

    Parameters
    ----------
    example
        The graph gets a float32 input with the name and shape of each array, and a dynamic first axis.
    """

    def __init__(self, example: Batch) -> None:
        self._inputs = [_describe_tensor(name, values.shape[1:]) for name, values in example.items()]
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []

    def add_node(self, operator: str, *inputs: str | IntegerConstant, **attributes: Any) -> str:
        """Apply an ONNX `operator`. An input that is not a tensor's name becomes an int64 constant."""
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output_name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def inline_model(self, model: onnx.ModelProto, prefix: str, input_name: str | None = None) -> str:
        """Copy the nodes of `model` into this graph, with `prefix` on their names, and return its first output.

        The model reads the tensor `input_name`, or by default this graph's inputs of the same names as its own.
        """
        prefixed = compose.add_prefix_graph(model.graph, f"{prefix}/")
        for original_input, prefixed_input in zip(model.graph.input, prefixed.input, strict=True):
            self._nodes.append(helper.make_node("Identity", [input_name or original_input.name], [prefixed_input.name]))
        self._nodes.extend(prefixed.node)
        self._initializers.extend(prefixed.initializer)
        return prefixed.output[0].name

    def stack_tensors(self, names: Sequence[str], axis: int) -> str:
        """Join tensors along a new `axis`, like `numpy.stack`."""
        expanded = [self.add_node("Unsqueeze", name, [axis]) for name in names]
        return self.add_node("Concat", *expanded, axis=axis)

    def build_model(self, outputs: Mapping[str, tuple[str, Sequence[int]]]) -> onnx.ModelProto:
        """Return the model. `outputs` maps each output's name to a tensor and its shape after the batch axis."""
        output_nodes = [helper.make_node("Identity", [tensor], [name]) for name, (tensor, _) in outputs.items()]
        declared_outputs = [_describe_tensor(name, shape) for name, (_, shape) in outputs.items()]
        nodes = [*self._nodes, *output_nodes]
        for index, node in enumerate(nodes):
            node.name = f"{index}:{node.output[0]}"
        graph = helper.make_graph(nodes, "tidecast", self._inputs, declared_outputs, self._initializers)
        opsets = [helper.make_opsetid("", OPSET_VERSION), helper.make_opsetid("ai.onnx.ml", ML_OPSET_VERSION)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _add_constant(self, value: IntegerConstant) -> str:
        name = f"constant_{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(np.asarray(value, dtype=np.int64), name))
        return name


def _describe_tensor(name: str, row_shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *row_shape])
