"""The `ingest` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_note, print_quirks, show_progress
from tidecast.cli.read_options import ReadOptionValues, add_read_options, select_source

if TYPE_CHECKING:
    from tidecast.data.ingest import IngestResult


@register_command("Data", "ingest")
@add_read_options
def ingest_source(
    sources: Annotated[
        list[str],
        typer.Argument(
            help="Files, a directory, a glob, s3://BUCKET/KEY, binance:ETH/USDT, yahoo:AAPL or lake:NAME.",
            metavar="SOURCE",
        ),
    ],
    name: Annotated[
        str | None, typer.Option(help="The name of the series in the lake. Default: derived from the source.")
    ] = None,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", help="Write this .parquet or .csv file, and the lake only with --name. Default: the lake."
        ),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="Accept rows that contradict the stored series, in place of those in their time range. "
            "Rows on another grid or interval replace the whole series, and must cover at least half of its "
            "time range. `lake restore` undoes it.",
        ),
    ] = False,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """Read and validate bars or an exogenous series, and write them to the lake or a file."""
    from tidecast.data.ingest import ingest_to_file, ingest_to_lake
    from tidecast.spec.source import ReadOptions

    options = ReadOptions.parse(read_options)
    source = select_source(sources)
    assert source is not None  # SOURCE is a required argument.
    workspace = get_workspace()
    with show_progress() as progress:
        if output_path:
            result = ingest_to_file(workspace, source, options, output_path, name, progress, replace=replace)
        else:
            result = ingest_to_lake(workspace, source, options, name, progress, replace=replace)

    report = _build_ingest_report(result, output_path)
    if as_json:
        print_json(report)
    else:
        _print_ingest_report(report, _get_append_counts(result))


def _get_append_counts(result: "IngestResult") -> dict[str, int]:
    """Return the numbers of added, revised, unchanged and any removed rows. Empty if the lake was not written."""
    counts = result.append_result._asdict() if result.append_result else {}
    return {label: count for label, count in counts.items() if count or label != "removed"}


def _build_ingest_report(result: "IngestResult", output_path: Path | None) -> dict[str, Any]:
    from tidecast.core.notes import get_messages
    from tidecast.core.time import format_timestamp
    from tidecast.storage.frames import get_times_ns, infer_kind

    frame = result.read_result.frame
    calendar = result.read_result.calendar
    times_ns = get_times_ns(frame)
    return {
        "name": result.name,
        "out": str(output_path) if output_path else None,
        "kind": infer_kind(frame),
        "interval": result.read_result.interval,
        "calendar": calendar.description if calendar else None,
        "rows": len(frame),
        "first": format_timestamp(times_ns[0]),
        "last": format_timestamp(times_ns[-1]),
        "columns": list(frame.columns),
        **_get_append_counts(result),
        "quirks": result.quirks,
        "notes": get_messages(result.read_result.notes),
    }


def _print_ingest_report(report: dict[str, Any], append_counts: dict[str, int]) -> None:
    for message in report["notes"]:
        print_note(message)
    row_type = f"{report['interval']} {report['kind']}" if report["interval"] else report["kind"]
    value_columns = ", ".join(report["columns"][1:])
    print(f"Read {report['rows']:,} {row_type}, {report['first']} to {report['last']}: {value_columns}.")
    if report["calendar"]:
        print(f"Calendar: {report['calendar']}.")
    print_quirks(report["quirks"])
    if report["name"]:
        counts = ", ".join(f"{count:,} {label}" for label, count in append_counts.items())
        print(f"lake:{report['name']}: {counts}.")
    if report["out"]:
        print(f"Wrote {report['out']}.")
