"""The `ledger` commands."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidecast.cli.app import get_workspace, register_group
from tidecast.cli.output import JsonFlag, print_json

if TYPE_CHECKING:
    from tidecast.spec import Spec
    from tidecast.workspace import Workspace

NameArgument = Annotated[str, typer.Argument(help="The model's name.")]
SinceOption = Annotated[
    str | None,
    typer.Option(help="Only forecasts from this UTC time on, such as 2024-01-31. By default, all.", metavar="TIME"),
]

ledger_group = register_group("Production", "ledger", "Export and verify the record of live forecasts.")


@ledger_group.command("export")
def export_ledger(
    name: NameArgument,
    output_path: Annotated[Path, typer.Option("--out", help="The .parquet or .csv file to write.")],
    since: SinceOption = None,
) -> None:
    """Write a model's live forecasts, with their outcomes and notes, the baseline's prices and the members' returns."""
    from tidecast.data.export import validate_output_path, write_frame
    from tidecast.serving.export import export_forecasts

    workspace = get_workspace()
    _require_model(workspace, name)
    validate_output_path(output_path, _find_champion_spec(workspace, name))
    frame = export_forecasts(workspace, name, _parse_since(since))
    flagged_count = sum(map(bool, frame["notes"]))
    if output_path.suffix.lower() != ".parquet":
        frame["notes"] = frame["notes"].map(" ".join)
    write_frame(frame, output_path)
    print(f"Wrote {len(frame):,} forecasts to {output_path}.")
    if flagged_count:
        print(f"{flagged_count:,} of them have flagged or imputed inputs: see the column `notes`.")


@ledger_group.command("verify")
def verify_ledger(name: NameArgument, since: SinceOption = None, as_json: JsonFlag = False) -> None:
    """Recompute a model's live forecasts from the lake. Exit with 1 if any differs and no note explains it."""
    from tidecast.serving.verification import verify_forecasts

    workspace = get_workspace()
    _require_model(workspace, name)
    result = verify_forecasts(workspace, name, _parse_since(since))
    if as_json:
        print_json(asdict(result))
    else:
        print(
            f"{result.differing:,} of {result.rows:,} forecasts differ. "
            f"The largest difference is {result.largest_gap:.2g} in log price."
        )
        if result.flagged:
            print(
                f"{result.flagged:,} have notes. Of those, {result.corrected:,} are not counted as differing, "
                "because their flagged inputs have since arrived or been corrected."
            )
        for example in result.examples:
            print("  {as_of}, horizon {horizon}, version {version}: {why}.".format_map(example), *example["notes"])
    if result.differing:
        raise typer.Exit(1)


def _require_model(workspace: "Workspace", name: str) -> None:
    """Ask the ledger first, so that these commands work while MLflow is unavailable."""
    if not workspace.ledger.decisions.list_for_model(name):
        workspace.registry.require_model(name)


def _find_champion_spec(workspace: "Workspace", name: str) -> "Spec | None":
    """Return the spec that names the model's input files, or None if the champion's bundle cannot be fetched."""
    from tidecast.core.errors import TidecastError
    from tidecast.promotion.state import load_model_state

    champion = load_model_state(workspace, name).champion
    try:
        return workspace.registry.fetch_description(champion).spec if champion else None
    except TidecastError:
        return None


def _parse_since(since: str | None) -> int:
    from tidecast.core.time import parse_timestamp_ns

    return parse_timestamp_ns(since) if since else 0
