"""Checking which execution provider runs each operator of a graph, and whether the forecasts match the CPU's."""

import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from tidecast.bundle.forecast_rows import PRICE_COLUMNS
from tidecast.bundle.forecaster import Forecaster
from tidecast.bundle.io import ANSWER_TOLERANCE, open_bundle, read_sample_bars
from tidecast.bundle.manifest import GRAPH_FILE
from tidecast.bundle.session import OnnxSession
from tidecast.core.errors import InputError, create_unknown_name_error
from tidecast.data.bars import Bars
from tidecast.workspace import Workspace

PROVIDERS_BY_DEVICE = {  # in order of preference
    "cuda": ["CUDAExecutionProvider", "CPUExecutionProvider"],
    "tensorrt": ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"],
    "cpu": ["CPUExecutionProvider"],
}


@dataclass(frozen=True)
class DeviceCheckResult:
    """The outcome of `check_device`. The field names are the keys of `triton check --json`.

    Attributes
    ----------
    nodes
        The number of graph nodes, by execution provider and operator.
    largest_gap, limit
        The largest absolute difference from the CPU's forecasts in log price, and the largest that is allowed.
    passed
        Whether the difference is within the limit.
    """

    nodes: dict[str, dict[str, int]]
    largest_gap: float
    limit: float
    passed: bool


def check_device(workspace: Workspace, bundle_directory: Path, device: str) -> DeviceCheckResult:
    """Forecast a bundle's sample bars on `device`, a key of `PROVIDERS_BY_DEVICE`, and compare with the CPU.

    To match Triton's image, the process must have `NVIDIA_TF32_OVERRIDE=0` in its environment before CUDA starts.

    Raises
    ------
    InputError
        With code `device_unavailable`, if ONNX Runtime cannot use the device.
    """
    if device not in PROVIDERS_BY_DEVICE:
        raise create_unknown_name_error("device", device, PROVIDERS_BY_DEVICE)
    providers = PROVIDERS_BY_DEVICE[device]
    _require_provider(providers[0], onnxruntime.get_available_providers())

    cpu_forecaster = open_bundle(workspace, bundle_directory)
    manifest = cpu_forecaster.manifest
    bars = read_sample_bars(bundle_directory, manifest)
    graph = (bundle_directory / GRAPH_FILE).read_bytes()
    with tempfile.TemporaryDirectory() as temporary_directory:
        session = OnnxSession(graph, providers, profile_prefix=Path(temporary_directory, "profile"))
        _require_provider(providers[0], session.runtime.get_providers())  # ONNX Runtime falls back without an error.
        device_log_prices = _compute_log_prices(Forecaster(workspace, manifest, session), bars)
        node_counts = _count_profiled_nodes(Path(session.runtime.end_profiling()))
    largest_gap = float(np.abs(_compute_log_prices(cpu_forecaster, bars) - device_log_prices).max())
    return DeviceCheckResult(node_counts, largest_gap, ANSWER_TOLERANCE, passed=largest_gap <= ANSWER_TOLERANCE)


def _require_provider(provider: str, available_providers: list[str]) -> None:
    if provider not in available_providers:
        raise InputError(
            f"ONNX Runtime cannot use {provider} here. Run this on a GPU machine, with onnxruntime-gpu installed.",
            code="device_unavailable",
        )


def _compute_log_prices(forecaster: Forecaster, bars: Bars) -> np.ndarray:
    columns = forecaster.to_columns(forecaster.predict(bars, forecaster.history_bars - 1))
    return np.log([columns[name] for name in PRICE_COLUMNS])


def _count_profiled_nodes(profile_path: Path) -> dict[str, dict[str, int]]:
    events = json.loads(profile_path.read_bytes())
    # A node has one event per run, and is counted once.
    nodes_by_name = {event["name"]: event["args"] for event in events if "provider" in event.get("args", {})}
    operator_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for node in nodes_by_name.values():
        operator_counts[node["provider"]][node["op_name"]] += 1
    return {provider: dict(counts.most_common()) for provider, counts in operator_counts.items()}
