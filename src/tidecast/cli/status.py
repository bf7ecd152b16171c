"""The `status` and `dashboard` commands."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_table
from tidecast.cli.service_options import PortOption

if TYPE_CHECKING:
    from tidecast.monitoring.health import ModelHealth

PROBLEM_EXIT_STATUS = 1


@register_command("Production", name="status")
def show_status(as_json: JsonFlag = False) -> None:
    """Show the health of each service and each model, with a remedy for every problem. Exit with 1 if there is one."""
    from tidecast.monitoring.health import LEDGER_SERVICE, check_models, check_services

    workspace = get_workspace()
    services = check_services(workspace)
    is_ledger_available = any(service.name == LEDGER_SERVICE and service.ok for service in services)
    models = check_models(workspace) if is_ledger_available else []
    if as_json:
        print_json({"services": list(map(asdict, services)), "models": list(map(asdict, models))})
    else:
        rows = [[service.name, "ok" if service.ok else "PROBLEM", service.detail] for service in services]
        print_table(["service", "state", ""], rows)
        for model in models:
            _print_model_health(model)
    if any(not service.ok for service in services) or any(model.problems for model in models):
        raise typer.Exit(PROBLEM_EXIT_STATUS)


@register_command("Production", name="dashboard")
def serve_dashboard(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but a loopback address requires TIDECAST_TOKEN.")
    ] = "127.0.0.1",
    port: PortOption = 8501,
) -> None:
    """Show every model's health, forecasts, drift and versions in a browser."""
    from tidecast.dashboard.server import run_dashboard

    run_dashboard(get_workspace().settings, host, port)


def _print_model_health(model: "ModelHealth") -> None:
    freshness = f"the newest bar is {model.data_age} old" if model.data_age else "no live data"
    if model.replay:
        freshness = f"a replay of {model.replay.since} to {model.replay.until}"
    print(f"\n{model.name}: champion {model.champion or 'none'}, serving {model.serving or 'none'}, {freshness}.")
    for problem in model.problems:
        print(f"  PROBLEM: {problem}")
