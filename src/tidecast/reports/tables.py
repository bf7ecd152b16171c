"""Reports that consist of titled tables and images, and the formatting of table cells."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tidecast.reports.rendering import render_template

MIN_DISPLAYED_P_VALUE = 0.001
_MISSING_CELL = "-"
_PERCENT_COLUMNS = {
    "buy_and_hold",
    "coverage_90",
    "deflated_sharpe",
    "drawdown",
    "may_have_seen",
    "missing",
    "net_return",
}


@dataclass(frozen=True)
class Section:
    """A heading and a description, followed by an optional table and an optional image, given as a data URI."""

    title: str
    text: str
    table: pd.DataFrame | None = None
    image: str | None = None


def format_cell(column: str, value: object) -> str:
    """Format a value for a report or the terminal. The name of its `column` selects the format of a float."""
    if value is None:
        return _MISSING_CELL
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return _format_float(column, value)
    return str(value)


def _format_float(column: str, value: float) -> str:
    if pd.isna(value):
        return _MISSING_CELL
    if column == "p" or column.endswith("_p"):
        return f"<{MIN_DISPLAYED_P_VALUE}" if value < MIN_DISPLAYED_P_VALUE else f"{value:.3f}"
    if column in _PERCENT_COLUMNS:
        return f"{value:.1%}"
    if "ratio" in column or "_vs_" in column or "pearson" in column:
        return f"{value:.4f}"
    if value.is_integer() or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def format_cells(table: pd.DataFrame) -> list[list[str]]:
    """Apply `format_cell` to every value, and return a list of rows."""
    return [[format_cell(str(column), value) for column, value in row.items()] for row in table.to_dict("records")]


def write_table_report(output_path: Path, title: str, headline: str, notes: list[str], sections: list[Section]) -> None:
    """Write a self-contained HTML file, with `notes` between the headline and the first section."""
    render_template(
        "tables.html",
        output_path,
        title=title,
        headline=headline,
        notes=notes,
        sections=sections,
        format_cells=format_cells,
    )
