"""The `tune` command."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_note, print_table, show_progress
from tidecast.cli.read_options import ReadOptionValues, add_read_options, select_source
from tidecast.core.errors import InputError
from tidecast.core.time import SECOND_NS, parse_duration_ns

if TYPE_CHECKING:
    from tidecast.workflows.tuning import SearchSummary, TuningResult


@register_command("Models", "tune")
@add_read_options
def tune_command(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            help="Files, a glob, or a source such as binance:ETH/USDT or lake:NAME. Default: the spec's.",
            metavar="SOURCE",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The .yaml spec to write. Default: NAME.tuned.yaml.")] = None,
    name: Annotated[str | None, typer.Option(help="The model's name. Default: the spec's.")] = None,
    horizons: Annotated[
        str | None, typer.Option(help="Comma-separated forecast horizons in bars, such as 1,24. Default: the spec's.")
    ] = None,
    members: Annotated[
        str | None, typer.Option(help="Comma-separated members, such as ridge,xgboost,mlp. Default: the spec's.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(help="A published system to start from, such as drw or ade_tft. Default: none.")
    ] = None,
    spec: Annotated[Path | None, typer.Option(help="A YAML spec to start from. Default: the built-in spec.")] = None,
    space: Annotated[
        Path | None,
        typer.Option(help="A YAML file of the values to try, by member and setting. Default: each member's own space."),
    ] = None,
    sampler: Annotated[str, typer.Option(help="tpe, grid, or ade (adaptive differential evolution).")] = "tpe",
    metric: Annotated[str, typer.Option(help="rmse of the log return, or mape of the price.")] = "rmse",
    trials: Annotated[
        int | None,
        typer.Option(min=1, help="The total number of trials. Default: 30, the whole grid, or unlimited with --time."),
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="Start no trial after this duration, such as 90s, 30m or 8h. Default: no limit.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of the sampler and the fits. Default: the spec's.")] = None,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """Search for better member settings on the bars before the first fold, and write a spec for `train`."""
    source = select_source(sources)
    time_limit_seconds = None if time is None else _parse_time_limit_seconds(time)
    if out and (out.suffix.lower() not in (".yaml", ".yml") or out.is_dir()):
        raise InputError(f"--out must be a .yaml file, not {out}.", code="invalid_output_path")
    overrides = {"horizons": horizons, "members": members, "seed": seed} | read_options
    with show_progress() as progress:
        progress("Starting", 0)
        from tidecast.data.export import check_output_is_not_input
        from tidecast.workflows.planning import plan_spec
        from tidecast.workflows.tuning import tune_spec

        workspace = get_workspace()
        planned_spec = plan_spec(workspace, source, name, spec, preset, overrides)
        output_path = out or Path(f"{planned_spec.name}.tuned.yaml")
        check_output_is_not_input(output_path, source, spec, space, planned_spec)
        result = tune_spec(
            workspace,
            planned_spec,
            source,
            sampler=sampler.lower(),
            metric=metric.lower(),
            space=space,
            trial_limit=trials,
            time_limit_seconds=time_limit_seconds,
            progress=progress,
        )
    result.spec.save(output_path)
    _print_result(result, output_path, as_json)


def _parse_time_limit_seconds(duration: str) -> float:
    try:
        duration_ns = parse_duration_ns(duration)
    except ValueError:
        duration_ns = 0
    if not duration_ns:
        raise InputError(
            f"--time must be a positive duration such as 90s, 30m or 8h, not {duration!r}.", code="invalid_duration"
        )
    return duration_ns / SECOND_NS


def _print_result(result: "TuningResult", output_path: Path, as_json: bool) -> None:
    for note in result.notes:
        print_note(note)
    for summary in result.summaries:
        if summary.error:
            print_note(f"A trial failed. {summary.error}")

    tuning = result.spec.model_dump(mode="json")["tuning"]
    if as_json:
        print_json({"out": str(output_path), **tuning, "members": [asdict(summary) for summary in result.summaries]})
        return
    header = ["member", "trials", "pruned", "failed", "untuned", "best", "settings"]
    print_table(header, map(_format_summary_row, result.summaries))
    print(
        f"\nLosses are relative to the baseline's, on bars up to {tuning['until']}. "
        "The best of many trials is biased low."
    )
    print(f"Wrote {output_path}. Evaluate it on the later bars with: tidecast train --spec {output_path}")


def _format_summary_row(summary: "SearchSummary") -> list[object]:
    loss_ratios = ["-" if ratio is None else f"{ratio:.4f}" for ratio in (summary.untuned, summary.best)]
    settings = json.dumps(summary.settings) if summary.settings else "unchanged"
    return [summary.member, summary.trials, summary.pruned, summary.failed, *loss_ratios, settings]
