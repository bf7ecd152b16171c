"""The result of training one member, in the form that passes between processes and pipeline stages."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnx

from tidecast.features.inputs import Inputs
from tidecast.models.member import Fitted

PARITY_ROW_COUNT = 64  # The rows on which the ONNX export is compared with the fitted member.
EXPLANATION_ROW_COUNT = 512
EXPORT_EXAMPLE_ROW_COUNT = 2  # An example of one row would fix the graph's batch size.

_GRAPH_FILE = "member.onnx"
_OUTPUTS_FILE = "outputs.npz"
_METADATA_FILE = "member.json"

Explanation = dict[str, dict[str, float]]  # title -> label -> value


@dataclass(frozen=True)
class MemberExport:
    """A member's final fit, exported.

    Attributes
    ----------
    parity_outputs
        The fitted member's own outputs on `inputs.sample_batch(PARITY_ROW_COUNT)`, which `graph` must reproduce.
    """

    graph: onnx.ModelProto
    parity_outputs: np.ndarray
    explanation: Explanation

    @classmethod
    def from_fitted(cls, fitted: Fitted, inputs: Inputs) -> Self:
        """Export `fitted` to ONNX, and evaluate and explain it on samples of `inputs`."""
        series_by_title = fitted.explain(inputs.sample_batch(EXPLANATION_ROW_COUNT))
        explanation = {
            title: {str(label): float(value) for label, value in series.items()}
            for title, series in series_by_title.items()
        }
        graph = fitted.graph(inputs.sample_batch(EXPORT_EXAMPLE_ROW_COUNT))
        return cls(graph, fitted.predict(inputs.sample_batch(PARITY_ROW_COUNT)), explanation)


@dataclass(frozen=True)
class TrainedMember:
    """A member's out-of-fold outputs and its exported final fit.

    Attributes
    ----------
    out_of_fold
        Shape (test rows, horizons), or (test rows, horizons, 8) for a point and seven quantiles, in target units.
    """

    name: str
    out_of_fold: np.ndarray
    export: MemberExport

    def save(self, directory: Path) -> None:
        """Write the member's files into an existing directory."""
        onnx.save(self.export.graph, directory / _GRAPH_FILE)
        np.savez(directory / _OUTPUTS_FILE, out_of_fold=self.out_of_fold, parity_outputs=self.export.parity_outputs)
        metadata = {"name": self.name, "explanation": self.export.explanation}
        (directory / _METADATA_FILE).write_text(json.dumps(metadata))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read what `save` wrote."""
        metadata = json.loads((directory / _METADATA_FILE).read_bytes())
        graph = onnx.load(directory / _GRAPH_FILE)
        with np.load(directory / _OUTPUTS_FILE) as outputs:
            export = MemberExport(graph, outputs["parity_outputs"], metadata["explanation"])
            return cls(metadata["name"], outputs["out_of_fold"], export)
