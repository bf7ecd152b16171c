"""The `compare`, `audit` and `stress` commands."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_note, print_table, show_progress
from tidecast.cli.read_options import ReadOptionValues, add_read_options
from tidecast.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from tidecast.workspace import Workspace

_SOURCE_HELP = "A file, or a source such as binance:ETH/USDT or lake:NAME."

SourceArgument = Annotated[str | None, typer.Argument(help=f"{_SOURCE_HELP} Default: the spec's.")]
SpecOption = Annotated[Path | None, typer.Option(help="The path of a YAML spec. Default: the built-in spec.")]
PresetOption = Annotated[
    str | None, typer.Option(help="A published system to use instead of a spec, such as drw or taesn. Default: none.")
]
HorizonsOption = Annotated[
    str | None, typer.Option(help="Comma-separated forecast horizons in bars, such as 1,24. Default: the spec's.")
]
ReportOption = Annotated[
    Path | None, typer.Option(help="The .html report to write. Default: a new file in TIDECAST_HOME/reports.")
]


@register_command("Evidence", "compare")
@add_read_options
def compare_command(
    source: Annotated[str, typer.Argument(help=_SOURCE_HELP)],
    members: Annotated[
        str,
        typer.Option(
            help="Comma-separated members, each scored as a model on its own, such as ridge,lstm,chronos. "
            "Default: those of the built-in spec, if no entry is named.",
            show_default=False,
        ),
    ] = "",
    presets: Annotated[
        str,
        typer.Option(
            "--presets",
            "--preset",
            help="Comma-separated presets, such as default,drw. Default: default, if no entry is named.",
            show_default=False,
        ),
    ] = "",
    spec: Annotated[
        list[Path] | None, typer.Option(help="The path of a YAML spec. Repeat it for several. Default: none.")
    ] = None,
    horizons: HorizonsOption = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="The number of runs of each entry.")] = 3,
    fee: Annotated[
        float | None, typer.Option(help="The one-way fee, as a fraction of the traded value. Default: 0.001.")
    ] = None,
    slippage: Annotated[
        float | None, typer.Option(help="The one-way slippage, as a fraction of the traded value. Default: 0.")
    ] = None,
    delay: Annotated[int | None, typer.Option(help="The bars between a forecast and its fill. Default: 0.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A .parquet or .csv file to write the whole table to. Default: none.")
    ] = None,
    report: ReportOption = None,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """Score members, presets and specs on identical timestamps, with tests corrected for multiple comparisons."""
    from tidecast.data.export import check_output_is_not_input, validate_output_path, write_frame
    from tidecast.spec import Spec

    inputs = [source, spec, [Spec.load(path) for path in spec or ()]]
    if out:
        validate_output_path(out, inputs)
    workspace = get_workspace()
    report_path = _resolve_report_path(workspace, report, "compare")
    check_output_is_not_input(report_path, inputs)
    cost_options = {"fee": fee, "slippage": slippage, "delay": delay}
    costs = {key: value for key, value in cost_options.items() if value is not None}
    overrides = read_options | {"horizons": horizons, "costs": costs or None}
    with show_progress() as progress:
        progress("Starting", 0)
        from tidecast.analysis.compare import compare_models
        from tidecast.reports.analysis_report import (
            SCORE_COLUMNS,
            build_comparison_sections,
            format_comparison_headline,
        )
        from tidecast.reports.tables import format_cells, write_table_report

        comparison = compare_models(
            workspace, source, _split_names(members), _split_names(presets), spec or (), seeds, progress, **overrides
        )

    headline = format_comparison_headline(comparison.table)
    sections = build_comparison_sections(comparison.table, comparison.entries)
    write_table_report(report_path, f"A comparison on {source}", headline, comparison.notes, sections)
    if out:
        write_frame(comparison.table, out)
    if as_json:
        rows = _to_json_rows(comparison.table)
        print_json({"headline": headline, "notes": comparison.notes, "report": str(report_path), "rows": rows})
        return
    for note in comparison.notes:
        print_note(note)
    print_table(SCORE_COLUMNS, format_cells(comparison.table[SCORE_COLUMNS]))
    print(f"\n{headline}\nReport: {report_path}")


@register_command("Evidence", "audit")
@add_read_options
def audit_command(
    source: SourceArgument = None,
    spec: SpecOption = None,
    preset: PresetOption = None,
    horizons: HorizonsOption = None,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """List each feature, exogenous series or column that has look-ahead. The exit status is 1 if there is any."""
    from tidecast.analysis.audit import audit_spec
    from tidecast.workflows.planning import plan_spec

    workspace = get_workspace()
    planned_spec = plan_spec(workspace, source, None, spec, preset, read_options | {"horizons": horizons})
    result = audit_spec(workspace, planned_spec, source)
    if as_json:
        print_json(asdict(result) | {"passed": not result.leaks})
    else:
        for leak in result.leaks:
            print(f"{leak.name} {leak.detail}.")
        verdict = f"Found look-ahead in {len(result.leaks)} of" if result.leaks else "Found no look-ahead in"
        scope = f"{len(result.features)} features and {len(result.columns)} columns"
        print(f"{verdict} {scope}, over the newest {result.bars:,} bars.")
    if result.leaks:
        raise typer.Exit(1)


@register_command("Evidence", "stress")
@add_read_options
def stress_command(
    source: SourceArgument = None,
    spec: SpecOption = None,
    preset: PresetOption = None,
    horizons: HorizonsOption = None,
    members: Annotated[
        str | None, typer.Option(help="Comma-separated members, such as ridge,xgboost,mlp. Default: the spec's.")
    ] = None,
    report: ReportOption = None,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """Test a spec's robustness: ablations, permutation importance, regimes, a crash, missing inputs, diagnostics."""
    workspace = get_workspace()
    report_path = _resolve_report_path(workspace, report, "stress")
    overrides = read_options | {"horizons": horizons, "members": members}
    with show_progress() as progress:
        progress("Starting", 0)
        from tidecast.analysis.stress import run_stress_tests
        from tidecast.data.export import check_output_is_not_input
        from tidecast.reports.analysis_report import STRESS_SECTIONS, build_stress_sections, format_stress_headline
        from tidecast.reports.tables import format_cells, write_table_report
        from tidecast.workflows.planning import plan_spec

        planned_spec = plan_spec(workspace, source, None, spec, preset, overrides)
        check_output_is_not_input(report_path, spec, planned_spec)
        tables = run_stress_tests(workspace, planned_spec, source, progress)

    headline = format_stress_headline(tables)
    write_table_report(report_path, f"Robustness on {planned_spec.source}", headline, [], build_stress_sections(tables))
    if as_json:
        rows_by_test = {test_name: _to_json_rows(table) for test_name, table in tables.items()}
        print_json({"headline": headline, "report": str(report_path), **rows_by_test})
        return
    for test_name, table in tables.items():
        title, _ = STRESS_SECTIONS[test_name]
        print(f"\n{title}")
        print_table(list(table.columns), format_cells(table))
    print(f"\n{headline}\nReport: {report_path}")


def _split_names(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def _resolve_report_path(workspace: "Workspace", requested_path: Path | None, command_name: str) -> Path:
    if requested_path is None:
        timestamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        return workspace.settings.home / "reports" / f"{command_name}-{timestamp}.html"
    if requested_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report must be an .html file, not {requested_path}.", code="invalid_output_path")
    return requested_path


def _to_json_rows(table: "pd.DataFrame") -> list[dict[str, Any]]:
    """Convert through pandas' JSON writer, which turns NaN into null and NumPy scalars into plain numbers."""
    return json.loads(table.to_json(orient="records", double_precision=15))
