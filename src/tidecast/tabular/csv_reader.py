"""Reading a wide table from delimited text, as spreadsheets and pandas save it."""

import csv
from itertools import islice
from pathlib import Path

import pandas as pd

from tidecast.core.errors import InputError
from tidecast.data.readers.numbers import detect_decimal_mark

SAMPLE_LINE_COUNT = 50
SAMPLE_COLUMN_COUNT = 50
SEPARATORS = ";\t|,"  # The comma is last, since it can also be a decimal mark.
_ENCODING = "utf-8-sig"


def read_delimited_table(path: Path) -> pd.DataFrame:
    """Read a delimited file, detecting its separator, header line and decimal mark from its first lines.

    Empty rows are dropped, and the unnamed index column that pandas writes becomes `ID`.

    Raises
    ------
    InputError
        With the code `non_data_row`, for a row such as a total or a repeated header.
    """
    with path.open(encoding=_ENCODING) as file:
        sample_lines = list(islice(file, SAMPLE_LINE_COUNT))
    separator = _detect_separator(sample_lines)
    sample_rows = list(csv.reader(sample_lines, delimiter=separator))
    header_index = _find_header_index(sample_rows)
    sample_cells = (cell.strip() for row in sample_rows[header_index + 1 :] for cell in row[:SAMPLE_COLUMN_COUNT])
    frame = pd.read_csv(
        path,
        encoding=_ENCODING,
        sep=separator,
        skiprows=header_index,
        decimal=detect_decimal_mark(sample_cells) or ".",
        skipinitialspace=True,
        index_col=False,
        low_memory=False,
    )
    frame = frame.dropna(how="all")
    _reject_text_rows(frame.iloc[:, 0])
    if "ID" not in frame:
        frame = frame.rename(columns={"Unnamed: 0": "ID"})
    return frame.reset_index(drop=True)


def _detect_separator(lines: list[str]) -> str:
    """Return the first of `SEPARATORS` that splits most lines."""
    for separator in SEPARATORS:
        rows = list(csv.reader(lines, delimiter=separator))
        if sum(len(row) > 1 for row in rows) > len(rows) / 2:
            return separator
    return ","


def _find_header_index(rows: list[list[str]]) -> int:
    """Return the first row that fills over half as many cells as the fullest. A title above it fills only one."""
    cell_counts = [sum(map(bool, row)) for row in rows]
    return next((index for index, count in enumerate(cell_counts) if count > max(cell_counts) / 2), 0)


def _reject_text_rows(first_column: pd.Series) -> None:
    """Text in a first column that is mostly numeric marks a row that is not data."""
    is_text = pd.to_numeric(first_column, errors="coerce").isna() & first_column.notna()
    if is_text.any() and is_text.mean() < 0.5:
        raise InputError(
            f"The row that starts with {first_column[is_text].iloc[0]!r} is not data. Remove it.", code="non_data_row"
        )
