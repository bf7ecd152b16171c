"""Triton's model repository, the device check and address parsing. They need no server."""

import json
from pathlib import Path

import pytest
from support import expect_error

import tidecast
from tidecast.core.errors import InputError
from tidecast.serving.triton.client import parse_triton_address


def test_export_reproduces_the_example_repository(run_cli, tmp_path):
    assert run_cli("triton", "export", "tests/stored/bundle", "--out", tmp_path)[0] == 0
    example_path = Path("serving/example/stored-1/config.pbtxt")
    assert (tmp_path / "stored-1/config.pbtxt").read_text() == example_path.read_text()


def test_device_check_passes_on_the_cpu(trained_model, run_cli):
    exit_status, stdout, _ = run_cli("triton", "check", "m", "--device", "cpu", "--json")
    result = json.loads(stdout)
    assert (exit_status, list(result["nodes"]), result["passed"]) == (0, ["CPUExecutionProvider"], True)


def test_tensorrt_export_configures_a_gpu_with_the_graph_shapes(trained_model, run_cli, tmp_path):
    from google.protobuf import text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

    assert run_cli("triton", "export", "m", "--out", tmp_path, "--backend", "tensorrt")[0] == 0
    config = text_format.Parse((tmp_path / "m-2/config.pbtxt").read_text(), ModelConfig())
    assert (config.backend, config.instance_group[0].kind) == ("onnxruntime", ModelInstanceGroup.KIND_GPU)
    assert config.HasField("dynamic_batching")
    assert config.optimization.execution_accelerators.gpu_execution_accelerator[0].name == "tensorrt"
    graph_inputs = tidecast.load("m").session.runtime.get_inputs()
    expected_shapes = [(tensor.name, tensor.shape[1:]) for tensor in graph_inputs]
    assert [(tensor.name, list(tensor.dims)) for tensor in config.input] == expected_shapes


@pytest.mark.parametrize("address", ["localhost", "http://localhost:8001"])
def test_malformed_address_is_rejected_and_shown_by_status(run_cli, monkeypatch, address):
    with expect_error("invalid_triton_address", InputError):
        parse_triton_address(address)
    monkeypatch.setenv("TIDECAST_TRITON", address)
    stdout = run_cli("status")[1]
    assert "HOST:PORT" in stdout
    assert repr(address) in stdout
