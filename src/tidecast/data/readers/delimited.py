"""Read CSV and other delimited text. The layout and column types are inferred from a sample; Arrow reads the rest."""

import csv
import re
from collections.abc import Callable
from itertools import islice, zip_longest

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.data.readers.cells import MAX_CELL_LENGTH, NULL_TOKENS, SAMPLE_COLUMN_COUNT, SAMPLE_ROW_COUNT
from tidecast.data.readers.column_names import get_canonical_name, match_column_name
from tidecast.data.readers.layout import TableLayout, detect_layout, has_timestamp, is_data_row
from tidecast.data.readers.numbers import detect_decimal_mark
from tidecast.data.readers.zone_names import report_iso_offset

# The key in `DataFrame.attrs` of the decimal mark, which is None if the sample does not determine it.
DECIMAL_MARK_ATTRIBUTE = "decimal"

_SAMPLE_BYTES = 2**20
_BLOCK_BYTES = 2**22
# In order of preference.
_DELIMITERS = ",;\t| "
_DELIMITER_SAMPLE_ROW_COUNT = 60
_MAX_INSPECTED_LINE_LENGTH = 1000
_ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d"
_ISO_TIME_PATTERN = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_TIMESTAMP_TYPES_BY_PATTERN = {
    r"\d+": pa.int64(),
    r"\d{9,13}(\.0+)?": pa.float64(),
    rf"{_ISO_DATE_PATTERN}({_ISO_TIME_PATTERN})?": pa.timestamp("ns"),
    rf"{_ISO_DATE_PATTERN}{_ISO_TIME_PATTERN}(Z|[-+]\d\d:\d\d)": pa.timestamp("ns", "UTC"),
}


def read_delimited(data: bytes, decimal_mark: str | None, notes: list[Note]) -> pd.DataFrame:
    """Parse UTF-8 delimited text into a frame with the file's own column names, indexed by line number from 1."""
    sample_lines = _sample_lines(data)
    decoded_lines = [line.decode("utf-8-sig") for line in sample_lines]
    delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(decoded_lines, candidate))
    rows, end_line_numbers = _split_rows(decoded_lines, delimiter)
    layout = detect_layout(rows, decimal_mark, notes)
    if delimiter != ",":
        notes.append(Note("delimiter_detected", 0, f"Columns are separated by {delimiter!r}."))

    sample_rows = [row for row in rows[layout.first_data_index :] if len(row) == len(layout.column_names)]
    if not decimal_mark:
        cells = (cell for row in sample_rows for cell in row[:SAMPLE_COLUMN_COUNT])
        # Semicolons come from locales in which a dot can separate thousands.
        decimal_mark = detect_decimal_mark(cells, dots_are_ambiguous=delimiter == ";")
    column_types = [
        _infer_column_type(name, [row[index] for row in sample_rows], decimal_mark)
        for index, name in enumerate(layout.column_names)
    ]

    for index, column_type in enumerate(column_types):
        if pa.types.is_timestamp(column_type):
            report_iso_offset(sample_rows[0][index], notes)  # Arrow converts to UTC, and discards the offset.

    header_line_count = end_line_numbers[layout.first_data_index - 1] if layout.first_data_index else 0
    body = pa.py_buffer(data)[sum(map(len, sample_lines[:header_line_count])) :]
    if not body.size:
        raise InputError("The file has a header but no rows.", code="no_rows")
    reader = _BodyReader(body, delimiter, has_quotes=b'"' in data, header_line_count=header_line_count)
    try:
        table = reader.read_typed(column_types, decimal_mark)
    except pa.ArrowInvalid:
        # Some row does not have the width or the types of the sample.
        table = reader.read_as_text(len(column_types))
    skipped_count = len(reader.skipped_line_numbers)
    if skipped_count:
        notes.append(Note("lines_skipped", skipped_count, f"Lines skipped that hold no data: {skipped_count:,}."))

    frame = table.to_pandas(types_mapper={pa.string(): pd.StringDtype("pyarrow")}.get, split_blocks=True)
    line_numbers = pd.RangeIndex(header_line_count + 1, header_line_count + 1 + len(frame) + skipped_count)
    frame.index = line_numbers.difference(reader.skipped_line_numbers) if skipped_count else line_numbers
    frame.columns = _build_column_index(layout)
    frame.attrs[DECIMAL_MARK_ATTRIBUTE] = decimal_mark
    return frame


def _sample_lines(data: bytes) -> list[bytes]:
    lines = data[:_SAMPLE_BYTES].splitlines(keepends=True)
    if len(data) > _SAMPLE_BYTES:
        lines.pop()  # The last line may be truncated.
    if not lines:
        raise InputError("The file is not a table: its first line is longer than 1 MiB.", code="no_table")
    return lines[:SAMPLE_ROW_COUNT]


def _split_rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the line number on which each ends. A quoted cell can span lines."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows = []
    end_line_numbers = []
    for row in reader:
        rows.append([cell.strip() for cell in row])
        end_line_numbers.append(reader.line_num)
    return rows, end_line_numbers


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[bool, int, int]:
    """Score a delimiter by the timestamps and known column names that it yields. A space is the last resort."""
    try:
        sample_rows = list(islice(csv.reader(lines, delimiter=delimiter), _DELIMITER_SAMPLE_ROW_COUNT))
    except csv.Error:
        return False, 0, 0
    rows = [row[:SAMPLE_COLUMN_COUNT] for row in sample_rows if len(row) > 1]
    timestamp_row_count = sum(map(has_timestamp, rows))
    name_counts = (sum(bool(match_column_name(cell[:MAX_CELL_LENGTH])) for cell in row) for row in rows)
    known_name_count = max(name_counts, default=0)
    is_plausible = delimiter != " " and (known_name_count > 1 or timestamp_row_count > len(rows) / 2)
    return is_plausible, timestamp_row_count, known_name_count


def _infer_column_type(name: str, cells: list[str], decimal_mark: str | None) -> pa.DataType:
    """Return the type into which Arrow can parse every sampled cell directly, or else the string type."""
    cells = [cell for cell in cells if cell.lower() not in NULL_TOKENS]
    canonical_name = get_canonical_name(name)
    if not cells or canonical_name in ("symbol", "text"):
        return pa.string()
    if canonical_name == "timestamp":
        types_by_pattern = _TIMESTAMP_TYPES_BY_PATTERN
    else:
        types_by_pattern = {rf"-?\d+([{decimal_mark or '.'}]\d*)?([eE][-+]?\d+)?": pa.float64()}
    for pattern, arrow_type in types_by_pattern.items():
        if all(map(re.compile(pattern).fullmatch, cells)):
            return arrow_type
    return pa.string()


def _build_column_index(layout: TableLayout) -> pd.Index:
    if layout.column_symbols:
        return pd.MultiIndex.from_tuples(zip_longest(layout.column_names, layout.column_symbols, fillvalue=""))
    return pd.Index(layout.column_names)


class _BodyReader:
    """Reads the lines below the header with Arrow."""

    def __init__(self, body: pa.Buffer, delimiter: str, has_quotes: bool, header_line_count: int) -> None:
        self._body = body
        self._delimiter = delimiter
        self._has_quotes = has_quotes
        self._header_line_count = header_line_count
        self._row_error: InputError | None = None
        self.skipped_line_numbers: list[int] = []

    def read_typed(
        self,
        column_types: list[pa.DataType],
        decimal_mark: str | None,
        invalid_row_handler: Callable[[arrow_csv.InvalidRow], str] | None = None,
    ) -> pa.Table:
        types_by_name = {str(index): arrow_type for index, arrow_type in enumerate(column_types)}
        read_options = arrow_csv.ReadOptions(
            column_names=list(types_by_name),
            use_threads=invalid_row_handler is None,  # Arrow reports row numbers only in a single-threaded read.
            block_size=_BLOCK_BYTES,
        )
        parse_options = arrow_csv.ParseOptions(
            delimiter=self._delimiter,
            newlines_in_values=self._has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=invalid_row_handler,
        )
        convert_options = arrow_csv.ConvertOptions(column_types=types_by_name, decimal_point=decimal_mark or ".")
        return arrow_csv.read_csv(self._body, read_options, parse_options, convert_options)

    def read_as_text(self, column_count: int) -> pa.Table:
        """Read every cell as a string, and skip lines of another width that have no data, such as footers."""
        # Raise UnicodeError here, because Arrow cannot pass a row that is not UTF-8 to the handler.
        str(self._body, "utf-8")
        try:
            return self.read_typed([pa.string()] * column_count, None, self._handle_invalid_row)
        except pa.ArrowInvalid:
            if self._row_error:
                raise self._row_error from None
            raise

    def _handle_invalid_row(self, row: arrow_csv.InvalidRow) -> str:
        line_number = self._header_line_count + row.number
        cells = row.text[:_MAX_INSPECTED_LINE_LENGTH].replace('"', "").split(self._delimiter)
        if not is_data_row(cells):
            self.skipped_line_numbers.append(line_number)
            return "skip"
        # Arrow discards an exception that the handler raises, so `read_as_text` raises it afterwards.
        self._row_error = self._row_error or InputError(
            f"Row {line_number} has {row.actual_columns} cells, not {row.expected_columns}: {row.text[:80]!r}. "
            "Complete or remove it, and quote cells that contain the delimiter.",
            code="wrong_cell_count",
        )
        return "error"
