"""A Triton server for CPUs that needs no Docker: the one inside NVIDIA's `nvidia-pytriton` wheel."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tidecast.core.atomic import create_atomically
from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.core.settings import Settings
from tidecast.serving.triton.repository import ModelRepository

WHEEL_REQUIREMENT = "nvidia-pytriton==0.7.0"
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
SERVER_SUBDIRECTORY = "pytriton/tritonserver"  # within the wheel


def install_server(settings: Settings) -> Path:
    """Unpack the wheel, unless it is already unpacked for this Python version, and return its directory."""
    parent_directory = settings.triton_directory or settings.home / "triton-server"
    install_directory = parent_directory.resolve() / PYTHON_VERSION
    if install_directory.exists():
        return install_directory
    if sys.platform != "linux":
        raise InputError(
            "NVIDIA builds Triton for Linux only. Serve in process, or see serving/Dockerfile.",
            code="unsupported_platform",
        )
    with create_atomically(install_directory) as temporary_path:
        wheel_directory = temporary_path.with_name("wheel")
        _download_wheel(wheel_directory)
        _prepare_executables(wheel_directory / SERVER_SUBDIRECTORY)
        wheel_directory.rename(temporary_path)
    return install_directory


def prepare_server_command(
    settings: Settings, host: str, grpc_port: int, http_port: int, metrics_port: int
) -> list[str]:
    """Install the server and create the model repository if they are missing, and return the command line."""
    server_directory = install_server(settings) / SERVER_SUBDIRECTORY
    repository = ModelRepository.from_settings(settings)
    repository.ensure_exists()
    options = {
        "model-repository": _format_repository_uri(repository.uri, settings.s3_endpoint_url),
        "backend-directory": server_directory / "backends",
        "model-control-mode": "explicit",
        "load-model": "*",
        "exit-on-error": "false",
        "strict-readiness": "false",
        "exit-timeout-secs": 5,
        "allow-gpu-metrics": "false",
        "backend-config": "python,shm-default-byte-size=1048576",
        "grpc-address": host,
        "grpc-port": grpc_port,
        "http-address": host,
        "http-port": http_port,
        "metrics-address": host,
        "metrics-port": metrics_port,
    }
    arguments = [f"--{name}={value}" for name, value in options.items()]
    return [str(server_directory / "bin/tritonserver"), *arguments, "--disable-auto-complete-config"]


def build_server_environment(settings: Settings) -> dict[str, str]:
    """Return the server's environment, in which its Python backend uses this interpreter and its packages."""
    environment = settings.to_environment()
    # The backend's stub locates the packages through the first `python` on PATH.
    prefixes = {"PATH": Path(sys.executable).parent, "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}
    for variable, prefix in prefixes.items():
        search_path = environment.get(variable)
        environment[variable] = f"{prefix}{os.pathsep}{search_path}" if search_path else str(prefix)
    return environment


def _download_wheel(target_directory: Path) -> None:
    # The wheel's dependencies are skipped, because it pins NumPy below version 2.
    options = ["--quiet", "--no-deps", "--no-compile", "--no-cache-dir", "--target", str(target_directory)]
    command = [sys.executable, "-m", "pip", "install", *options, WHEEL_REQUIREMENT]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        last_line = process.stderr.strip().splitlines()[-1]
        raise ServiceUnavailableError(
            f"pip could not fetch {WHEEL_REQUIREMENT}: {last_line}", code="triton_download_failed"
        )


def _prepare_executables(server_directory: Path) -> None:
    """Install the backend stub for this Python version, and make it and the server executable."""
    versioned_stub = server_directory / f"python_backend_stubs/{PYTHON_VERSION}/triton_python_backend_stub"
    installed_stub = Path(shutil.copy(versioned_stub, server_directory / "backends/python"))
    for executable in (installed_stub, server_directory / "bin/tritonserver"):
        executable.chmod(0o755)


def _format_repository_uri(uri: str, s3_endpoint_url: str | None) -> str:
    """Triton takes a custom S3 endpoint as part of the repository's URI."""
    if uri.startswith("s3://") and s3_endpoint_url:
        return f"s3://{s3_endpoint_url.rstrip('/')}/{uri.removeprefix('s3://')}"
    return uri
