"""Triton's gRPC service, as an inference session that a `Forecaster` can use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tidecast.bundle.session import OUTPUT_NAMES, OnnxSession
from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.features.inputs import Batch
from tidecast.registry.version import Version

REQUEST_TIMEOUT_SECONDS = 2.0
_CHANNEL_OPTIONS = {
    "grpc.lb_policy_name": "round_robin",
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.enable_http_proxy": 0,
    "grpc.max_send_message_length": -1,
}


class TritonUnavailableError(ServiceUnavailableError):
    """Triton does not answer, or has not loaded the model."""

    code = "triton_unavailable"


class TritonSession(OnnxSession):
    """Runs one version's graph on Triton instead of in this process."""

    def __init__(self, client: Any, version: Version) -> None:
        self.client = client
        self.triton_model_name = get_triton_model_name(version)

    def run_batch(self, batch: Batch) -> list[np.ndarray]:
        from tritonclient.grpc import InferInput

        input_tensors = []
        for name, values in batch.items():
            tensor = InferInput(name, values.shape, "FP32")
            tensor.set_data_from_numpy(values)
            input_tensors.append(tensor)
        with translate_triton_errors():
            response = self.client.infer(self.triton_model_name, input_tensors, client_timeout=REQUEST_TIMEOUT_SECONDS)
        return [response.as_numpy(name) for name in OUTPUT_NAMES]


def get_triton_model_name(version: Version) -> str:
    """Return the version's name on Triton. Versions differ in input shape, so each is a separate Triton model."""
    return f"{version.name}-{version.number}-{version.run_id[:8]}"


def parse_triton_address(address: str) -> tuple[str, int]:
    """Split `HOST:PORT`, in which an IPv6 host is in brackets."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or "/" in host:
        raise InputError(
            f"Triton's address must be the HOST:PORT of its gRPC service, such as localhost:8001, not {address!r}.",
            code="invalid_triton_address",
        )
    return host.strip("[]"), int(port)


def connect_triton(address: str) -> Any:
    """Return a gRPC client for `HOST:PORT`. It connects on first use, and balances over the host's IP addresses."""
    from tritonclient.grpc import InferenceServerClient

    parse_triton_address(address)
    return InferenceServerClient(address, channel_args=list(_CHANNEL_OPTIONS.items()))


def list_ready_models(client: Any) -> set[str]:
    """Return the names of the models that Triton has loaded, or raise `TritonUnavailableError`."""
    with translate_triton_errors():
        models = client.get_model_repository_index(client_timeout=REQUEST_TIMEOUT_SECONDS).models
    return {model.name for model in models if model.state == "READY"}


@contextmanager
def translate_triton_errors() -> Iterator[None]:
    """Raise the Triton client's errors as `TritonUnavailableError`."""
    from tritonclient.utils import InferenceServerException

    try:
        yield
    except InferenceServerException as error:
        raise TritonUnavailableError(
            f"Triton failed: {error.message()}. `tidecast triton start` runs a local server."
        ) from None
