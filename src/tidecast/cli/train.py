"""The `train` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_note, print_quirks, show_progress
from tidecast.cli.read_options import ReadOptionValues, add_read_options, select_source

if TYPE_CHECKING:
    from tidecast.bundle.manifest import BaseManifest
    from tidecast.workflows.result import TrainingResult


@register_command("Models")
@add_read_options
def train(
    sources: Annotated[
        list[str] | None,
        typer.Argument(help="Files, a glob, binance:ETH/USDT, lake:NAME… Default: the spec's.", metavar="SOURCE"),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The model's name in the registry. Default: model.")] = None,
    horizons: Annotated[
        str | None, typer.Option(help="Numbers of bars ahead, such as 1,24. Default: the champion's, or 1.")
    ] = None,
    members: Annotated[
        str | None, typer.Option(help="The ensemble's members, separated by commas. Default: ridge,xgboost,mlp.")
    ] = None,
    blend: Annotated[
        str | None, typer.Option(help="How members are combined: drw, mean, attention or stack. Default: drw.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            help="A paper's spec: ade_tft, drw, emd_lstm, hs_transtcn, taesn, vmd_lstm or wavelet_lstm. Default: none."
        ),
    ] = None,
    spec: Annotated[
        Path | None, typer.Option(help="A YAML spec, which the other options override. Default: the default recipe.")
    ] = None,
    follow: Annotated[
        str | None,
        typer.Option(
            help="The series to forecast live; a new one starts with these bars. "
            "Default: the one that the name follows, or else the source, unless it is a file.",
            metavar="lake:NAME",
        ),
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The column to predict in a wide table without prices. Default: none.")
    ] = None,
    purge: Annotated[
        int | None, typer.Option(help="The number of rows that --target spans. Default: estimated.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The random seed, from 0 to 2^31 - 1. Default: 0.")] = None,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """Train a model, score it out of fold, register it and put it through the gate."""
    overrides = {
        "horizons": horizons,
        "members": members,
        "blend": blend,
        "seed": seed,
        "follow": follow,
        "target": target,
        "purge": purge,
        **read_options,
    }
    with show_progress() as progress:
        progress("Starting", 0)
        from tidecast.workflows.pipeline import train_model

        source = select_source(sources)
        result = train_model(get_workspace(), source, name, spec, preset=preset, progress=progress, **overrides)
    if as_json:
        print_json(result.as_json())
    else:
        _print_result(result)


def print_verdicts(manifest: "BaseManifest") -> None:
    """Print a version's headline, and each verdict with its evidence."""
    from tidecast.bundle.kinds import find_batch_kind
    from tidecast.bundle.manifest import Manifest
    from tidecast.reports import summaries

    batch_kind = find_batch_kind(manifest.spec)
    if batch_kind:
        print("", *batch_kind.describe_verdict(manifest), sep="\n")
        return
    assert isinstance(manifest, Manifest)
    print(f"\n{summaries.format_headline(manifest)}")
    for score in manifest.scores:
        print(f"\n{summaries.format_horizon(manifest, score.horizon)}, on {score.outcomes:,} outcomes out of fold:")
        verdicts = summaries.summarize_verdicts(score)
        question_width = max(len(verdict.question) for verdict in verdicts) + 2
        for verdict in verdicts:
            answer = "yes" if verdict.passed else "no"
            print(f"  {verdict.question + ':':{question_width}}{answer:5}{verdict.evidence}")


def _print_result(result: "TrainingResult") -> None:
    from tidecast.bundle.manifest import Manifest

    data = result.manifest.data
    for message in data.notes:
        print_note(message)
    unit = "bars" if isinstance(result.manifest, Manifest) else "rows"
    print(f"{result.name}, version {result.version}: {data.bars:,} {unit}, {data.first} to {data.last}.")
    print_quirks(data.quirks)
    print_verdicts(result.manifest)
    outcome = "Promoted" if result.promoted else "Not promoted"
    print(f"\n{outcome}. {result.reason}\nReport: {result.report}")
