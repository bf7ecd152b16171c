"""The `triton` commands."""

import os
from dataclasses import asdict
from typing import Annotated

import typer

from tidecast.cli.app import get_workspace, register_group
from tidecast.cli.forecast import ModelArgument
from tidecast.cli.output import JsonFlag, print_json, print_note, print_table
from tidecast.cli.service_options import MAX_PORT, HostOption

triton_group = register_group("Production", "triton", "Run a local Triton, export model repositories, and check a GPU.")


@triton_group.command("install")
def install_triton() -> None:
    """Download a Triton server for CPUs from NVIDIA's wheel. `start` does this when needed."""
    from tidecast.serving.triton.server import install_server

    print(install_server(get_workspace().settings))


@triton_group.command("start")
def start_triton(
    host: HostOption = "127.0.0.1",
    grpc_port: Annotated[int, typer.Option("--port", help="The TCP port for gRPC.", min=1, max=MAX_PORT)] = 8001,
    http_port: Annotated[int, typer.Option(help="The TCP port for HTTP.", min=1, max=MAX_PORT)] = 8010,
    metrics_port: Annotated[int, typer.Option(help="The TCP port for Prometheus metrics.", min=1, max=MAX_PORT)] = 8002,
) -> None:
    """Run Triton without Docker. It has no authentication, so keep it on loopback or a private network."""
    from tidecast.serving.triton.server import build_server_environment, prepare_server_command

    settings = get_workspace().settings
    command = prepare_server_command(settings, host, grpc_port, http_port, metrics_port)
    print_note(f"Starting Triton. In another terminal: tidecast serve --triton {host}:{grpc_port}")
    os.execve(command[0], command, build_server_environment(settings))


@triton_group.command("export")
def export_model(
    model: ModelArgument,
    repository_uri: Annotated[str, typer.Option("--out", help="The repository: a directory, or s3://bucket/prefix.")],
    backend: Annotated[
        str, typer.Option(help="onnxruntime or tensorrt for a GPU, or python for a CPU.")
    ] = "onnxruntime",
) -> None:
    """Write a version into a model repository of your own. The live step maintains its own repository."""
    from tidecast.bundle.io import open_bundle
    from tidecast.promotion.resolution import locate_bundle
    from tidecast.serving.triton.repository import ModelRepository

    workspace = get_workspace()
    bundle_directory = locate_bundle(workspace, model)
    forecaster = open_bundle(workspace, bundle_directory)
    triton_model_name = f"{forecaster.spec.name}-{forecaster.version or 0}"
    ModelRepository(repository_uri, backend).write_model(triton_model_name, bundle_directory)
    print(f"Wrote {triton_model_name} to {repository_uri}.")


@triton_group.command("check")
def check_model_on_device(
    model: ModelArgument,
    device: Annotated[str, typer.Option(help="The device to run the graph on: cuda, tensorrt or cpu.")] = "cuda",
    as_json: JsonFlag = False,
) -> None:
    """Show where each operator of a graph runs on this machine. Exit with 1 if the forecasts differ from the CPU's."""
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # As in Triton's image. CUDA reads it when it starts.
    from tidecast.promotion.resolution import locate_bundle
    from tidecast.serving.triton.device_check import check_device

    workspace = get_workspace()
    result = check_device(workspace, locate_bundle(workspace, model), device)
    if as_json:
        print_json(asdict(result))
    else:
        rows = [
            [provider, operator, node_count]
            for provider, operator_counts in result.nodes.items()
            for operator, node_count in operator_counts.items()
        ]
        print_table(["provider", "operator", "nodes"], rows)
        print(
            f"\nThe largest difference from the CPU is {result.largest_gap:.2g} in log price; "
            f"the limit is {result.limit:g}."
        )
    if not result.passed:
        raise typer.Exit(1)
