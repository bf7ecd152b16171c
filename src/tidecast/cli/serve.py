"""The commands `serve` and `live`."""

import os
import tempfile
import threading
import time
from contextlib import ExitStack
from typing import Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.service_options import HostOption, MetricsPortOption, PortOption, initialize_service
from tidecast.core.errors import TidecastError

LIVE_STEP_STARTUP_TIMEOUT_SECONDS = 60  # After this, the API starts while the remaining models catch up.
GRACEFUL_SHUTDOWN_SECONDS = 10
INPUT_POLL_SECONDS = 0.5

TritonOption = Annotated[
    str | None,
    typer.Option(
        "--triton",
        help="Run inference on this Triton gRPC service. By default, TIDECAST_TRITON, or else in process.",
        metavar="HOST:PORT",
    ),
]


@register_command("Production", "serve")
def serve_api(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback requires TIDECAST_TOKEN.")
    ] = "127.0.0.1",
    port: PortOption = 8000,
    triton_address: TritonOption = None,
    worker_count: Annotated[
        int, typer.Option("--workers", help="The number of processes that handle requests.", min=1, max=256)
    ] = 1,
    with_live_step: Annotated[
        bool, typer.Option("--live/--no-live", help="Whether to run the live step in this process too.")
    ] = True,
) -> None:
    """Serve every champion's forecasts over HTTP."""
    from tidecast.runtime.authentication import validate_bind_address

    with ExitStack() as stack:
        _export_triton_address(triton_address)
        if worker_count > 1:  # This must be set before prometheus_client is imported.
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        workspace = get_workspace()
        validate_bind_address(host, port, workspace.settings.token)
        initialize_service(host, metrics_port=None)

        import uvicorn

        if with_live_step:
            from tidecast.serving.live_step import LiveStep

            live_step = LiveStep.from_workspace(workspace)
            stack.enter_context(live_step.run_in_background(LIVE_STEP_STARTUP_TIMEOUT_SECONDS))
        uvicorn.run(
            "tidecast.api.app:create_worker_app",
            factory=True,
            host=host,
            port=port,
            workers=worker_count,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=GRACEFUL_SHUTDOWN_SECONDS,
        )


@register_command("Production", "live")
def run_live_step(
    once: Annotated[
        bool, typer.Option("--once", help="Forecast the pending bars and exit. By default, run until stopped.")
    ] = False,
    triton_address: TritonOption = None,
    host: HostOption = "127.0.0.1",
    metrics_port: MetricsPortOption = None,
) -> None:
    """Forecast each new bar into the ledger and the online store, and put promotions into effect."""
    from tidecast.runtime.error_tracker import format_errors
    from tidecast.serving.live_step import LiveStep

    initialize_service(host, metrics_port)
    _export_triton_address(triton_address)
    workspace = get_workspace()
    live_step = LiveStep.from_workspace(workspace)
    if not once:
        with live_step.run_in_background():
            threading.Event().wait()  # until SIGTERM or SIGINT raises
        return

    error_tracker = live_step.error_tracker
    with error_tracker.capture_errors("MLflow"):
        live_step.reconciler.reconcile_aliases()
    live_step.run_once()
    while live_step.worker.has_waiting_bars():
        time.sleep(INPUT_POLL_SECONDS)
        live_step.run_once()
    with error_tracker.capture_errors("heartbeat"):
        workspace.ledger.heartbeats.record(error_tracker.service, error_tracker.copy_errors(), is_single_run=True)
    if error_tracker.active_errors:
        raise TidecastError(format_errors(error_tracker.active_errors), code="live_step_failed")


def _export_triton_address(triton_address: str | None) -> None:
    """Put `--triton` into the environment, from which this process and uvicorn's workers read their settings."""
    if triton_address:
        os.environ["TIDECAST_TRITON"] = triton_address
