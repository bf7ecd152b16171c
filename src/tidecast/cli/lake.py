"""The `lake` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidecast.cli.app import get_workspace, register_group
from tidecast.cli.output import JsonFlag, print_json, print_note, print_table

if TYPE_CHECKING:
    from tidecast.storage.lake_history import WriteRecord
    from tidecast.storage.manifest import SeriesManifest

_PREVIEW_ROW_COUNT = 5

SeriesArgument = Annotated[str, typer.Argument(help="The series, as NAME or lake:NAME.")]

lake_group = register_group("Data", "lake", "Inspect and restore the stored series, and recover training data.")


@lake_group.command("list")
def list_series(as_json: JsonFlag = False) -> None:
    """List the series in the lake."""
    lake = get_workspace().lake
    summaries = [_summarize_series(name, lake.get_manifest(name)) for name in lake.list_series()]
    if as_json:
        print_json(summaries)
    elif summaries:
        rows = [[_format_value(value) for value in summary.values()] for summary in summaries]
        print_table(list(summaries[0]), rows)
    else:
        print(f"The lake at {lake.uri} has no series. Add one with `tidecast ingest`.")


@lake_group.command("show")
def show_series(
    name: SeriesArgument,
    as_json: JsonFlag = False,
) -> None:
    """Describe a series, and show its newest rows."""
    lake = get_workspace().lake
    name = name.removeprefix("lake:")
    manifest = lake.get_manifest(name)
    summary = {
        **_summarize_series(name, manifest),
        "columns": list(manifest.columns),
        "revision": manifest.revision,
        "revised": manifest.revised,
        "parts": len(manifest.parts),
        "sources": manifest.markets,
    }
    if as_json:
        print_json(summary)
        return
    for key, value in summary.items():
        print(f"{key:9} {_format_value(value)}")
    newest_rows = lake.read(name, last_row_count=_PREVIEW_ROW_COUNT)
    print(f"\n{newest_rows.to_string(index=False, max_colwidth=80)}")


@lake_group.command("history")
def show_history(
    name: SeriesArgument,
    limit: Annotated[int, typer.Option(min=0, help="Show only the newest writes, up to this many. 0 for all.")] = 1000,
    as_json: JsonFlag = False,
) -> None:
    """List each write to a series, with its time, its source and the rows that it changed."""
    records = get_workspace().lake.read_history(name.removeprefix("lake:"), limit)
    omitted_count = records[0].revision - 1
    if omitted_count:
        print_note(f"The {omitted_count:,} oldest writes are omitted. Pass --limit 0 for all.")
    if not all(record.is_complete for record in records):
        print_note("Revisions without a time were written without a record. Only the rows that they revised are known.")
    summaries = [_summarize_write(record) for record in records]
    if as_json:
        print_json(summaries)
    else:
        print_table(list(summaries[0]), [list(map(_format_value, summary.values())) for summary in summaries])


@lake_group.command("restore")
def restore_series(
    name: SeriesArgument,
    revision: Annotated[int, typer.Option(help="The revision to return to, from `lake history`.")],
    as_json: JsonFlag = False,
) -> None:
    """Return a series to the rows of an earlier revision. This is a new revision, so it can be undone too."""
    name = name.removeprefix("lake:").lower()
    result = get_workspace().lake.restore(name, revision)
    notes = []
    if result.unrecorded_revisions:
        notes.append(
            f"The restore may be incomplete, because the writes up to revision {result.unrecorded_revisions[-1]} have "
            "no record. The values that they overwrote are restored, but any rows that they added remain. To keep "
            f"only a time range, copy it: tidecast ingest lake:{name} --since TIME --until TIME --name NEW"
        )
    for note in notes:
        print_note(note)
    counts = result.counts._asdict()
    if as_json:
        print_json({"name": name, "restored": revision, "revision": result.revision, **counts, "notes": notes})
    else:
        summary = ", ".join(f"{count:,} {label}" for label, count in counts.items())
        print(f"Restored revision {revision} of lake:{name}, which is now at revision {result.revision}: {summary}.")


@lake_group.command("recover")
def recover_snapshot(
    digest: Annotated[
        str, typer.Argument(help="The data hash of a model version, or its first eight digits.", metavar="HASH")
    ],
    output_path: Annotated[Path, typer.Option("--out", help="The .parquet or .csv file to write.")],
    as_json: JsonFlag = False,
) -> None:
    """Write the exact data that a model version was trained on to a file."""
    from tidecast.data.export import write_frame
    from tidecast.data.snapshots import load_snapshot

    frame = load_snapshot(get_workspace().lake, digest)
    write_frame(frame, output_path)
    if as_json:
        print_json({"out": str(output_path), "rows": len(frame)})
    else:
        print(f"Wrote {len(frame):,} bars to {output_path}. They match the hash.")


def _summarize_write(record: "WriteRecord") -> dict[str, Any]:
    from tidecast.core.time import SECOND_NS, format_timestamp

    return {
        "revision": record.revision,
        "time": format_timestamp(record.time_ns // SECOND_NS * SECOND_NS) if record.time_ns else None,
        **record.model_dump(include={"action", "added", "revised", "removed", "unchanged"}),
        "source": record.source,
    }


def _summarize_series(name: str, manifest: "SeriesManifest") -> dict[str, Any]:
    from tidecast.core.time import format_timestamp

    return {
        "name": name,
        "kind": manifest.kind,
        "interval": manifest.interval,
        "rows": manifest.row_count,
        "first": format_timestamp(manifest.parts[0].first),
        "last": format_timestamp(manifest.parts[-1].last),
    }


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "-"
    return "-" if value is None else str(value)
