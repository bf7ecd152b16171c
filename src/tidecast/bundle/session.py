"""Running a bundle's ONNX graph in this process."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from tidecast.core.errors import CorruptArtifactError
from tidecast.features.inputs import Batch
from tidecast.models.adaptive import ModelOutputs

OUTPUT_NAMES = ["points", "ranges", "baseline"]  # as stored in the graph, in the order of `ModelOutputs`
_LOG_SEVERITY_FATAL = 4


class OnnxSession:
    """An ONNX Runtime session.

    Parameters
    ----------
    graph
        The serialized ONNX model.
    providers
        ONNX Runtime's execution providers, in order of preference.
    profile_prefix
        If given, profiling is enabled, and its file name starts with this path.
    """

    def __init__(
        self, graph: bytes, providers: Sequence[str] = ("CPUExecutionProvider",), profile_prefix: Path | None = None
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _LOG_SEVERITY_FATAL  # Errors are raised, so logging would repeat them.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if profile_prefix:
            options.enable_profiling = True
            options.profile_file_prefix = str(profile_prefix)
        try:
            self.runtime = onnxruntime.InferenceSession(graph, options, providers=providers)
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            raise CorruptArtifactError(
                f"ONNX Runtime cannot load the model's graph: {error}", code="graph_unloadable"
            ) from None

    def run_batch(self, batch: Batch) -> list[np.ndarray]:
        """Return the outputs named in `OUTPUT_NAMES` for one batch of contiguous arrays."""
        return self.runtime.run(OUTPUT_NAMES, batch)

    def run(self, batches: Iterable[Batch]) -> ModelOutputs:
        """Run every batch, and concatenate the outputs along the row axis."""
        batch_outputs = []
        for batch in batches:
            contiguous_batch = {name: np.ascontiguousarray(values) for name, values in batch.items()}
            batch_outputs.append(self.run_batch(contiguous_batch))
        if len(batch_outputs) == 1:
            return ModelOutputs(*batch_outputs[0])
        return ModelOutputs(*(np.concatenate(arrays) for arrays in zip(*batch_outputs, strict=True)))
