"""Locate the header and the first data row among the first rows of a table."""

from dataclasses import dataclass

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.data.readers.cells import MAX_CELL_LENGTH, SAMPLE_COLUMN_COUNT, has_majority
from tidecast.data.readers.column_names import get_canonical_name, match_column_name, strip_to_alphanumeric
from tidecast.data.readers.headerless import infer_column_names
from tidecast.data.readers.limits import check_column_count
from tidecast.data.readers.numbers import is_number
from tidecast.data.readers.timestamps import is_timestamp


@dataclass(frozen=True)
class TableLayout:
    column_names: list[str]
    first_data_index: int
    # The symbol of each column, from a second header row such as yfinance writes.
    column_symbols: list[str] | None = None


def is_data_row(row: list[str]) -> bool:
    """Return whether `row` has a timestamp and, in another cell, a number."""
    time_index = next((index for index, cell in enumerate(row[:SAMPLE_COLUMN_COUNT]) if is_timestamp(cell)), None)
    return time_index is not None and any(is_number(cell) for index, cell in enumerate(row) if index != time_index)


def has_timestamp(row: list[str]) -> bool:
    return any(map(is_timestamp, row[:SAMPLE_COLUMN_COUNT]))


def detect_layout(rows: list[list[str]], decimal_mark: str | None, notes: list[Note]) -> TableLayout:
    """Detect the column names and the start of the data, skipping any title rows."""
    check_column_count(max(map(len, rows)))
    header_index, first_data_index = _locate_header_and_data(rows)
    if header_index is None:
        layout = _infer_headerless_layout(rows, first_data_index, decimal_mark, notes)
        title_rows = rows[:first_data_index]
    else:
        layout = _parse_header(rows, header_index, first_data_index)
        title_rows = rows[:header_index]
    title_count = sum(any(row) for row in title_rows)
    if title_count:
        notes.append(Note("title_lines_skipped", title_count, f"Lines skipped above the table: {title_count}."))
    return layout


def _locate_header_and_data(rows: list[list[str]]) -> tuple[int | None, int]:
    """Return the index of the header, or None, and the index of the first data row, or `len(rows)`."""
    is_data = [is_data_row(row) for row in rows]
    cell_counts = [sum(map(bool, row)) for row in rows]
    name_counts = [0 if is_data[index] else _count_known_names(row) for index, row in enumerate(rows)]
    first_data_index = is_data.index(True) if any(is_data) else len(rows)

    # A title can contain a date and a number too, but it has fewer cells than the header below it.
    most_named_index = name_counts.index(max(name_counts))
    if (
        first_data_index < most_named_index
        and name_counts[most_named_index] > 1
        and cell_counts[first_data_index] < cell_counts[most_named_index]
    ):
        first_data_index = most_named_index + 1

    candidates = [index for index in range(first_data_index) if _can_be_header(rows[index], name_counts[index])]
    if not candidates:
        return None, first_data_index
    header_index = max(candidates, key=lambda index: (name_counts[index], cell_counts[index], index))
    is_title = (
        first_data_index < len(rows)
        and name_counts[header_index] < 2
        and cell_counts[header_index] < cell_counts[first_data_index] - 1
    )
    return (None if is_title else header_index), first_data_index


def _count_known_names(row: list[str]) -> int:
    return sum(bool(match_column_name(cell)) for cell in row if len(cell) < MAX_CELL_LENGTH)


def _can_be_header(row: list[str], known_name_count: int) -> bool:
    cells = [cell for cell in row[:SAMPLE_COLUMN_COUNT] if cell]
    if not cells or has_timestamp(cells):
        return False
    return known_name_count > 0 or not has_majority(cells, is_number)


def _infer_headerless_layout(
    rows: list[list[str]], first_data_index: int, decimal_mark: str | None, notes: list[Note]
) -> TableLayout:
    if first_data_index == len(rows):
        raise InputError("The file has no header and no row with a timestamp and a price.", code="no_table")
    column_count = len(rows[first_data_index])
    data_rows = [row for row in rows[first_data_index:] if len(row) == column_count]
    # pandas saves a frame without column names under the header `,0,1,...`, with the index as the first column.
    has_index_column = first_data_index > 0 and rows[first_data_index - 1][:3] == ["", "0", "1"]
    if has_index_column:
        names = ["", *infer_column_names([row[1:] for row in data_rows], decimal_mark)]
    else:
        names = infer_column_names(data_rows, decimal_mark)
    listed_names = ", ".join(filter(None, names))
    notes.append(Note("header_inferred", 0, f"There is no header, so the columns are taken as {listed_names}."))
    return TableLayout(names, first_data_index)


def _parse_header(rows: list[list[str]], header_index: int, first_data_index: int) -> TableLayout:
    names = list(rows[header_index])
    body_index = header_index + 1
    # Consume further header rows, which have neither timestamps nor numbers.
    while body_index < first_data_index < len(rows):
        row = rows[body_index]
        if any(is_timestamp(cell) or is_number(cell) for cell in row):
            break
        if row and match_column_name(row[0]) and not any(row[1:3]):
            names[0] = row[0]  # Under a two-level header, pandas writes the name of the index on its own line.
        body_index += 1

    symbols = _find_column_symbols(rows[:header_index] + rows[header_index + 1 : body_index], names)
    if symbols and strip_to_alphanumeric(names[0]) == "price":
        names[0] = "date"  # yfinance writes the name of the column level, `Price`, above the dates.

    sample_row = next(filter(has_timestamp, rows[body_index:]), None)
    return TableLayout(_align_names(names, sample_row or names), body_index, symbols)


def _find_column_symbols(other_header_rows: list[list[str]], names: list[str]) -> list[str] | None:
    has_repeated_names = len(set(names[1:])) < len(names[1:])
    for row in other_header_rows:
        is_full_width = len(row) == len(names) > 2 and all(row[1:3])
        if is_full_width and (has_repeated_names or strip_to_alphanumeric(row[0]) in ("ticker", "symbols")):
            return ["", *row[1:]]
    return None


def _align_names(names: list[str], data_row: list[str]) -> list[str]:
    """Add or remove empty names, so that the header has the width of the data."""
    aligned_names = list(names)
    if len(data_row) == len(names) + 1 and data_row[-1]:
        # R omits the column of row names from the header. The row names are timestamps or row numbers.
        if is_timestamp(data_row[0]):
            has_unnamed_index = not any(get_canonical_name(name) == "timestamp" for name in names)
        else:
            has_unnamed_index = data_row[0] in ("0", "1")
        if has_unnamed_index:
            aligned_names.insert(0, "")
    # Trailing separators, on the header only or on the data rows only.
    while len(aligned_names) > len(data_row) and not aligned_names[-1]:
        aligned_names.pop()
    unnamed_cells = data_row[len(aligned_names) :]
    if not any(unnamed_cells):
        aligned_names += [""] * len(unnamed_cells)
    return aligned_names
