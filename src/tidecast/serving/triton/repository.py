"""Triton's model repository, written from bundles."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from tidecast.bundle.manifest import GRAPH_FILE
from tidecast.core.errors import create_unknown_name_error
from tidecast.core.settings import Settings
from tidecast.storage.object_store import open_store

BACKENDS = ("python", "onnxruntime", "tensorrt")
CONFIG_FILE = "config.pbtxt"
MAX_BATCH_SIZE = 64


class ModelRepository:
    """A Triton model repository.

    Parameters
    ----------
    uri
        A directory, or s3://bucket/prefix.
    backend
        The backend that written models are configured for: one of `BACKENDS`.
    """

    def __init__(self, uri: str, backend: str) -> None:
        if backend not in BACKENDS:
            raise create_unknown_name_error("Triton backend", backend, BACKENDS)
        self.uri = uri
        self.backend = backend
        self._store = open_store(uri)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Open the repository that the live step maintains."""
        return cls(settings.triton_repository or str(settings.home / "triton"), settings.triton_backend)

    def ensure_exists(self) -> None:
        """Write a placeholder file: Triton never becomes ready without a repository, and an empty S3 prefix is none."""
        if self._store.get("README") is None:
            self._store.put("README", b"Triton's model repository. Tidecast's live step writes it.\n")

    def write_model(self, triton_model_name: str, bundle_directory: Path) -> None:
        """Write a bundle's graph and its configuration. Files that are already up to date are not rewritten."""
        graph = (bundle_directory / GRAPH_FILE).read_bytes()
        files = {"1/model.onnx": graph}
        if self.backend == "python":
            files["1/model.py"] = Path(__file__).with_name("python_backend.py").read_bytes()
        # The configuration is written last, so that Triton never sees a partial model.
        files[CONFIG_FILE] = render_model_config(triton_model_name, graph, self.backend).encode()
        for relative_path, content in files.items():
            key = f"{triton_model_name}/{relative_path}"
            if self._store.get(key) != content:
                self._store.put(key, content)

    def list_models(self) -> set[str]:
        """Return the names of the completely written models."""
        return {key.partition("/")[0] for key in self._store.list_sizes() if key.endswith(f"/{CONFIG_FILE}")}

    def delete_model(self, triton_model_name: str) -> None:
        """Delete a model's files. The reverse order removes its configuration first."""
        for key in sorted(self._store.list_sizes(triton_model_name), reverse=True):
            self._store.delete(key)


def render_model_config(triton_model_name: str, graph: bytes, backend: str) -> str:
    """Return the text of `config.pbtxt` for a serialized ONNX `graph`, whose inputs and outputs give the shapes."""
    import onnx
    from google.protobuf import json_format, text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    onnx_graph = onnx.load_from_string(graph).graph
    uses_cpu = backend == "python"
    config: dict[str, object] = {
        "name": triton_model_name,
        "backend": "python" if uses_cpu else "onnxruntime",
        "max_batch_size": MAX_BATCH_SIZE,
        "input": _describe_tensors(onnx_graph.input),
        "output": _describe_tensors(onnx_graph.output),
        "instance_group": [{"count": 1, "kind": "KIND_CPU" if uses_cpu else "KIND_GPU"}],
        "dynamic_batching": {},  # Queued requests are batched, and none is delayed to fill a batch.
    }
    if backend == "tensorrt":
        # Half precision would not reproduce the bundle's saved answers.
        accelerator = {"name": "tensorrt", "parameters": {"precision_mode": "FP32"}}
        config["optimization"] = {"execution_accelerators": {"gpu_execution_accelerator": [accelerator]}}
    return text_format.MessageToString(json_format.ParseDict(config, ModelConfig()), use_short_repeated_primitives=True)


def _describe_tensors(tensors: Iterable[Any]) -> list[dict[str, object]]:
    """Convert ONNX tensor declarations to Triton's, which omit the batch dimension."""
    return [
        {
            "name": tensor.name,
            "data_type": "TYPE_FP32",
            "dims": [dimension.dim_value for dimension in tensor.type.tensor_type.shape.dim[1:]],
        }
        for tensor in tensors
    ]
