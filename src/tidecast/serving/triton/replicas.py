"""Keeping the serving versions loaded on every Triton replica."""

import re
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from tidecast.bundle.io import open_bundle
from tidecast.core.errors import TidecastError
from tidecast.registry.version import Version
from tidecast.serving.triton.client import (
    REQUEST_TIMEOUT_SECONDS,
    TritonSession,
    TritonUnavailableError,
    connect_triton,
    get_triton_model_name,
    list_ready_models,
    parse_triton_address,
    translate_triton_errors,
)
from tidecast.serving.triton.repository import ModelRepository
from tidecast.workspace import Workspace

UNLOAD_DELAY_SECONDS = 60.0  # how long a version stays loaded after it stops serving
LOAD_TIMEOUT_SECONDS = 300.0  # TensorRT builds its engine while it loads a model.
_TRITON_MODEL_NAME = re.compile(r"(?P<model_name>.+)-\d+-[0-9a-f]{8}")  # as `get_triton_model_name` builds it


class TritonReplicaManager:
    """Writes versions to the model repository, and loads them on each IP address of the Triton host.

    Parameters
    ----------
    workspace
        Gives the bundles, and the repository's location.
    address
        The `HOST:PORT` of Triton's gRPC service.
    """

    def __init__(self, workspace: Workspace, address: str) -> None:
        self._workspace = workspace
        self._host, self._port = parse_triton_address(address)
        self._repository = ModelRepository.from_settings(workspace.settings)
        self._clients_by_ip: dict[str, Any] = {}
        self._last_use_times: dict[str, float] = {}  # monotonic seconds, by Triton model name
        self._last_cleanup_time = time.monotonic()
        self._lock = threading.Lock()

    def load_and_verify(self, version: Version) -> None:
        """Load `version` on every replica, and check that each gives the bundle's saved answers.

        An unavailable Triton raises nothing, because the version can serve in process.

        Raises
        ------
        CorruptArtifactError
            If a replica's answers differ.
        """
        try:
            clients = self._connect_replicas()
            self._load_version(version, clients)
        except (TidecastError, OSError):
            return
        bundle_directory = self._workspace.registry.fetch_bundle_directory(version)
        for client in clients:
            with suppress(TritonUnavailableError):
                open_bundle(self._workspace, bundle_directory, TritonSession(client, version))

    def reconcile_replicas(self, serving_versions: list[Version]) -> None:
        """Load what a restarted or added replica lacks, and unload what has not served for `UNLOAD_DELAY_SECONDS`."""
        clients = self._connect_replicas()
        now = time.monotonic()
        for version in serving_versions:
            self._last_use_times[get_triton_model_name(version)] = now
        for client in clients:
            ready_models = list_ready_models(client)
            for version in serving_versions:
                if get_triton_model_name(version) not in ready_models:
                    self._load_version(version, [client])
        if now - self._last_cleanup_time > UNLOAD_DELAY_SECONDS:
            self._last_cleanup_time = now
            self._unload_unused_models(clients, now)

    def _load_version(self, version: Version, clients: list[Any]) -> None:
        triton_model_name = get_triton_model_name(version)
        with self._lock, translate_triton_errors():
            self._last_use_times[triton_model_name] = time.monotonic()
            for client in clients:
                if not client.is_model_ready(triton_model_name, client_timeout=REQUEST_TIMEOUT_SECONDS):
                    bundle_directory = self._workspace.registry.fetch_bundle_directory(version)
                    self._repository.write_model(triton_model_name, bundle_directory)
                    client.load_model(triton_model_name, client_timeout=LOAD_TIMEOUT_SECONDS)

    def _unload_unused_models(self, clients: list[Any], now: float) -> None:
        known_models = self._workspace.ledger.decisions.count_by_model()
        for triton_model_name in self._repository.list_models():
            match = _TRITON_MODEL_NAME.fullmatch(triton_model_name)
            if not match or match["model_name"] not in known_models:
                continue  # Another installation or program wrote it.
            with self._lock, translate_triton_errors():
                last_use_time = self._last_use_times.setdefault(triton_model_name, now)
                if now - last_use_time > UNLOAD_DELAY_SECONDS:
                    for client in clients:
                        client.unload_model(triton_model_name, client_timeout=REQUEST_TIMEOUT_SECONDS)
                    self._repository.delete_model(triton_model_name)

    def _connect_replicas(self) -> list[Any]:
        """Return one client for each IP address of the host, because a load request reaches only one replica."""
        clients_by_ip = {
            ip: self._clients_by_ip.get(ip) or connect_triton(f"{ip}:{self._port}") for ip in self._resolve_host()
        }
        self._clients_by_ip = clients_by_ip
        return list(clients_by_ip.values())

    def _resolve_host(self) -> set[str]:
        """Return the IPv4 addresses, or else the IPv6 ones, so that a dual-stack replica is counted once."""
        records = socket.getaddrinfo(self._host, None, type=socket.SOCK_STREAM)
        ipv4_addresses = {str(address[0]) for family, *_, address in records if family == socket.AF_INET}
        return ipv4_addresses or {f"[{address[0]}]" for *_, address in records}
