"""The `cluster` commands, which the Helm chart's pods run."""

from pathlib import Path
from typing import Annotated

import typer

from tidecast.cli.app import get_workspace, register_group
from tidecast.cli.output import print_note
from tidecast.core.errors import create_unknown_name_error

CHECK_TIMEOUT_SECONDS = 60  # for each check of `cluster check`

SpecArgument = Annotated[Path, typer.Argument(help="A model's YAML spec.", metavar="SPEC")]

cluster_group = register_group("Production", "cluster", "The steps that the Helm chart's pods run.")


@cluster_group.command("wait")
def wait_for_dependencies(
    dependencies: Annotated[list[str], typer.Argument(help="Any of databases, bucket, repository, mlflow and valkey.")],
    timeout_seconds: Annotated[float, typer.Option("--seconds", help="The timeout for each dependency.")] = 600,
) -> None:
    """Wait until the stores answer, and create any database or bucket that is missing."""
    from tidecast.runtime.dependency_checks import wait_for_dependency
    from tidecast.serving.cluster_checks import build_startup_checks

    checks = build_startup_checks(get_workspace().settings)
    for dependency in dependencies:
        if dependency not in checks:
            raise create_unknown_name_error("dependency", dependency, checks)
        wait_for_dependency(checks[dependency], timeout_seconds, print_note)


@cluster_group.command("check")
def check_installation(
    api_url: Annotated[str, typer.Argument(help="The API's base URL.")],
    triton_url: Annotated[str, typer.Argument(help="The base URL of Triton's HTTP service.")],
    models: Annotated[list[str] | None, typer.Argument(help="The models to request. By default, none.")] = None,
) -> None:
    """Check that every service answers, and that each model has a current forecast."""
    from tidecast.runtime.dependency_checks import wait_for_dependency
    from tidecast.serving.cluster_checks import build_installation_checks

    checks = build_installation_checks(get_workspace().settings, api_url, triton_url, models or [])
    for name, check in checks.items():
        wait_for_dependency(check, CHECK_TIMEOUT_SECONDS, print_note)
        print(f"OK: {name}")


@cluster_group.command("ingest")
def ingest_followed_series(spec_path: SpecArgument) -> None:
    """Update the series that a model follows from the model's source."""
    from tidecast.workflows.chart_models import ingest_chart_source, load_chart_spec

    result = ingest_chart_source(get_workspace(), load_chart_spec(spec_path))
    if result and result.append_result:
        for note in result.read_result.notes:
            print_note(note)
        counts = ", ".join(f"{count:,} {label}" for label, count in result.append_result._asdict().items())
        print(f"lake:{result.name}: {counts}.")


@cluster_group.command("train")
def train_listed_model(spec_path: SpecArgument) -> None:
    """Ingest and train a model, unless its champion already has this spec."""
    from tidecast.workflows.chart_models import load_chart_spec, train_chart_model

    print(train_chart_model(get_workspace(), load_chart_spec(spec_path)))
