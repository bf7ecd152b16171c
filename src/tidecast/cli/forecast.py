"""The `forecast` and `explain` commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_note, print_table
from tidecast.cli.read_options import ReadOptionValues, add_read_options
from tidecast.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from tidecast.spec import Spec
    from tidecast.workspace import Workspace

ModelArgument = Annotated[str, typer.Argument(help="NAME (its champion), NAME@alias, NAME@3 or a bundle directory.")]
MAX_PRINTED_VALUES = 15  # of one explanation


@register_command("Models")
@add_read_options
def forecast(
    model: ModelArgument,
    data: Annotated[
        str | None,
        typer.Option(
            help="The bars to forecast from. Default: the followed series, or else the training source.",
            metavar="SOURCE",
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(help="Forecast at every as_of from this UTC time. Default: only the newest.", metavar="TIME"),
    ] = None,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Update the adaptive state with each outcome once it is known.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write a .parquet, .csv or .json file. Default: print the rows.")
    ] = None,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """Forecast from the newest bar, or from every bar since a time."""
    from tidecast.bundle.forecast_rows import to_json_rows
    from tidecast.bundle.forecaster import Forecaster
    from tidecast.bundle.io import open_any_bundle
    from tidecast.data.export import escape_csv_formulas, validate_output_path
    from tidecast.promotion.resolution import locate_bundle

    workspace = get_workspace()
    bundle_directory = locate_bundle(workspace, model)
    forecaster = open_any_bundle(workspace, bundle_directory)
    source = data or forecaster.spec.source
    if not data and isinstance(forecaster, Forecaster):
        followed_source = _find_followed_source(workspace, forecaster.spec, model)
        if followed_source:
            source = followed_source
            # The followed series may hold shorter bars than the model's.
            read_options = {"interval": forecaster.manifest.calendar.interval} | read_options
    if not source:
        raise InputError("Name the bars to forecast from with --data.", code="missing_source")
    if out:
        validate_output_path(out, [source, forecaster.spec, bundle_directory], (".parquet", ".csv", ".json"))

    frame = forecaster.forecast(source, since, adapt, **read_options)
    notes = frame.attrs.pop("notes")
    if isinstance(forecaster, Forecaster):
        notes += _describe_in_sample_rows(frame)
        if not since and "until" not in read_options:
            notes += _describe_expired_rows(frame, source, workspace.clock())
    for message in notes:
        print_note(message)
    notes_field = {"notes": notes} if notes else {}

    if out:
        _write_forecasts(frame, out)
    if out and as_json:
        print_json({"out": str(out), "rows": len(frame), **notes_field})
    elif out:
        print(f"Wrote {len(frame):,} forecasts to {out}.")
    elif as_json:
        print_json({"forecasts": to_json_rows(frame), **notes_field})
    elif isinstance(forecaster, Forecaster):
        print_forecast(frame)
    else:
        print(escape_csv_formulas(frame).to_csv(index=False), end="")


def _find_followed_source(workspace: "Workspace", spec: "Spec", model: str) -> str | None:
    """Return the series that the model follows, if this lake has it: a bundle may come from another installation."""
    from tidecast.promotion.state import load_model_state

    is_registered = model.partition("@")[0] == spec.name
    source = load_model_state(workspace, spec.name).apply_policy(spec).follow if is_registered else spec.follow
    return source if source and workspace.lake.find_manifest(source.removeprefix("lake:")) else None


def _describe_in_sample_rows(frame: "pd.DataFrame") -> list[str]:
    row_count = frame["in_sample"].sum()
    if not row_count:
        return []
    return [f"{row_count:,} of {len(frame):,} rows are in_sample: their outcomes were training data."]


def _describe_expired_rows(frame: "pd.DataFrame", source: str, now_ns: int) -> list[str]:
    """Describe the rows of the latest forecast whose `target_time` has passed, if there are any."""
    from tidecast.core.time import format_age, format_timestamp

    expired_horizons = frame["horizon"][frame["target_time"].array.asi8 <= now_ns]
    if expired_horizons.empty:
        return []
    as_of = frame["as_of"].iloc[-1].value
    return [
        f"The forecast {', '.join(map(str, expired_horizons))} ahead has expired: its target_time has passed. "
        f"The newest bar of {source} closed at {format_timestamp(as_of)}, {format_age(now_ns - as_of)} ago."
    ]


def print_forecast(frame: "pd.DataFrame") -> None:
    """Print forecast rows as a table, with seven significant digits."""
    from tidecast.bundle.forecast_rows import to_json_rows

    rows = [
        [f"{value:.7g}" if isinstance(value, float) else value for value in row.values()] for row in to_json_rows(frame)
    ]
    print_table(list(frame.columns), rows)


def _write_forecasts(frame: "pd.DataFrame", output_path: Path) -> None:
    from tidecast.bundle.forecast_rows import to_json_rows
    from tidecast.core.atomic import replace_atomically
    from tidecast.data.export import write_frame

    if output_path.suffix.lower() != ".json":
        write_frame(frame, output_path)
        return
    with replace_atomically(output_path) as temporary_path:
        temporary_path.write_text(json.dumps({"forecasts": to_json_rows(frame)}))


@register_command("Models")
def explain(model: ModelArgument, as_json: JsonFlag = False) -> None:
    """Show the blend's weights by horizon, what each member relies on, and the newest modes."""
    from tidecast.bundle.io import read_manifest
    from tidecast.bundle.kinds import find_batch_kind
    from tidecast.promotion.resolution import locate_bundle
    from tidecast.reports.explanation import explain_bundle

    bundle_directory = locate_bundle(get_workspace(), model)
    manifest = read_manifest(bundle_directory)
    batch_kind = find_batch_kind(manifest.spec)
    explanation = batch_kind.explain_bundle(manifest) if batch_kind else explain_bundle(bundle_directory)
    if as_json:
        print_json(explanation)
        return
    for part, values_by_title in explanation.items():
        for title, values in values_by_title.items():
            _print_labeled_values(f"{part}: {title}", values)


def _print_labeled_values(heading: str, values: dict[str, float]) -> None:
    labels = list(values)
    if len(labels) > MAX_PRINTED_VALUES:
        heading += f" (the largest {MAX_PRINTED_VALUES} of {len(labels)})"
        labels = sorted(labels, key=lambda label: -abs(values[label]))[:MAX_PRINTED_VALUES]
    label_width = max(map(len, labels))
    print(heading)
    for label in labels:
        print(f"  {label:{label_width}}  {values[label]:.4g}")
    print()
