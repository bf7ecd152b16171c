"""The options and the process setup that the long-running commands share."""

import signal
import sys
from typing import Annotated

import typer

MAX_PORT = 65535

HostOption = Annotated[str, typer.Option(help="The IP address or host name to listen on.")]
PortOption = Annotated[int, typer.Option(help="The TCP port to listen on.", min=1, max=MAX_PORT)]
MetricsPortOption = Annotated[
    int | None,
    typer.Option(help="Serve Prometheus metrics on this TCP port. By default, none are served.", min=1, max=MAX_PORT),
]


def initialize_service(host: str, metrics_port: int | None) -> None:
    """Set this process up as a service: JSON logs, a clean exit on SIGTERM and, with `metrics_port`, metrics."""
    from prometheus_client import start_http_server

    from tidecast.runtime.json_logging import configure_json_logging

    configure_json_logging()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # A container's PID 1 has no default handler.
    if metrics_port:
        start_http_server(metrics_port, host)
