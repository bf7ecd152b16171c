"""The `demo` and `init` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.forecast import print_forecast
from tidecast.cli.output import show_progress
from tidecast.cli.replay import print_replay_events
from tidecast.cli.train import print_verdicts
from tidecast.core.errors import InputError

if TYPE_CHECKING:
    from tidecast.monitoring.demo import DemoResult


@register_command("Start", name="demo")
def show_demo(
    source: Annotated[str, typer.Argument(help="The bars to use: a file or any other source.")] = "sample:nasdaq",
) -> None:
    """Run the whole lifecycle offline: train, go live, detect drift, retrain, pass the gate, and forecast."""
    with show_progress() as progress:
        progress("Starting", 0)
        from tidecast.monitoring.demo import run_demo

        result = run_demo(get_workspace(), source, progress)
    _print_demo_result(result)


@register_command("Start", name="init")
def write_starter_spec(
    file: Annotated[Path, typer.Argument(help="The YAML file to create. It must not exist.")] = Path("tidecast.yaml"),
) -> None:
    """Write a commented starter spec."""
    from importlib.resources import files

    from tidecast.core.atomic import replace_atomically

    if file.exists():
        raise InputError(f"{file} already exists. Name another file.", code="output_exists")
    with replace_atomically(file) as temporary_path:
        temporary_path.write_bytes((files("tidecast") / "spec/starter.yaml").read_bytes())
    print(f"Wrote {file}. Edit it, and run: tidecast train --spec {file}")


def _print_demo_result(result: "DemoResult") -> None:
    training = result.training
    training_data = training.manifest.data
    print(f"1. Trained {training.name} on {training_data.bars:,} bars, until {training_data.last}.")
    print_verdicts(training.manifest)
    print(f"\n{'Promoted' if training.promoted else 'Not promoted'}. {training.reason}")

    replay = result.replay
    print(f"\n2. Went live on a simulated clock, for {result.live_bar_count:,} out-of-sample bars.\n")
    print_replay_events(replay)
    print(
        f"Live quantile loss: {replay.pinball_ratio:.4f} of GARCH's. "
        f"The 90% prediction interval covered {replay.coverage_90:.1%}."
    )

    print("\n3. The champion's forecast from the last bar:\n")
    print_forecast(result.forecast)
    print(f"\nReport: {result.report_path}")
    print("Dashboard: ./run dashboard, or `tidecast dashboard` if you installed it")
