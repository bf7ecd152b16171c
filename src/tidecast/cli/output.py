"""Command output: results on standard output, and notes and progress on standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from tidecast.core.progress import ProgressCallback

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of text.")]


def print_json(document: Any) -> None:
    """Print `document` as strict JSON, which has no NaN or infinity."""
    print(json.dumps(document, indent=2, allow_nan=False))


def print_note(note: object) -> None:
    """Print a `Note` or a message on standard error."""
    print(note, file=sys.stderr)


def print_quirks(quirks: dict[str, int]) -> None:
    """Print the count of each tolerated irregularity in the bars, if there is any."""
    if quirks:
        counts = "; ".join(f"{label}: {count:,}" for label, count in quirks.items())
        print(f"Tolerated: {counts}.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned plain text, which is never truncated to the terminal's width."""
    lines = [list(header)]
    lines += [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [cell.ljust(width) for cell, width in zip(line, widths, strict=True)]
        print("  ".join(cells).rstrip())


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar or, without a terminal, prints each new step on a line."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()]
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress_bar:
        task_id = progress_bar.add_task("", total=1)

        def report_progress(step: str, fraction_done: float) -> None:
            if not console.is_terminal and step != progress_bar.tasks[0].description:
                print_note(step)
            progress_bar.update(task_id, description=step, completed=fraction_done)

        yield report_progress
