"""Detect the format of a file from its content, and parse it into a frame with the file's own column names."""

import csv
import io
import json
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.data.readers.archives import ARCHIVE_SIGNATURES, is_workbook
from tidecast.data.readers.cells import SAMPLE_COLUMN_COUNT, SAMPLE_ROW_COUNT
from tidecast.data.readers.column_names import match_column_name, select_symbol
from tidecast.data.readers.delimited import read_delimited
from tidecast.data.readers.limits import check_column_count, check_decompressed_size
from tidecast.data.readers.symbols import SymbolNote, find_matching_symbol
from tidecast.data.readers.timestamps import is_timestamp
from tidecast.spec.source import ReadOptions

_UTF8_BOM = b"\xef\xbb\xbf"
_PARQUET_SIGNATURE = b"PAR1"
_FEATHER_SIGNATURE = b"ARROW1"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MARKUP_PATTERN = re.compile(rb"(?i)<(!doctype|html|\?xml)")
_JSON_PATTERN = re.compile(rb'\[\s*[\[{\]]|\{\s*["}]')
_JSON_LINES_PATTERN = re.compile(rb"[\[{].*[\]}]\s*\n\s*[\[{]")
_DETECTION_BYTES = 4096
_BYTES_PER_CELL = 8
# A sheet with fewer timestamped rows is documentation, if another sheet has that many.
_MIN_SHEET_DATA_ROWS = 3
_JSON_SAMPLE_KEY_COUNT = 5
_JSON_SAMPLE_CELL_COUNT = 20


def read_table(data: bytes, options: ReadOptions, notes: list[Note]) -> pd.DataFrame:
    """Parse the decompressed content of a Parquet, Feather, xlsx, JSON, JSON Lines or delimited text file."""
    if data.startswith((_PARQUET_SIGNATURE, _FEATHER_SIGNATURE)):
        return _read_columnar(data)
    if is_workbook(data):
        return _read_cell_grid(_read_data_sheet(data, options.symbol, notes), options, notes)
    if data.startswith((_XLS_SIGNATURE, *ARCHIVE_SIGNATURES)):
        raise InputError(
            "The file is in the legacy .xls format, or is a nested archive. Save it as CSV or xlsx.",
            code="unsupported_format",
        )
    if options.encoding:
        data = _convert_to_utf8(data, options.encoding)
    head = data[:_DETECTION_BYTES].removeprefix(_UTF8_BOM).lstrip()
    if not head and not data.strip(_UTF8_BOM + b" \t\r\n"):
        raise InputError("The file is empty.", code="empty_file")
    if _MARKUP_PATTERN.match(head):
        raise InputError("The file is HTML or XML, not a table. Download it again as CSV.", code="markup_file")
    if _JSON_PATTERN.match(head):
        if _JSON_LINES_PATTERN.match(head):
            document = [json.loads(line) for line in data.splitlines() if line.strip()]
        else:
            document = json.loads(data)
        return _extract_json_table(document, options, notes)
    return read_delimited(data, options.decimal, notes)


def _convert_to_utf8(data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"The file cannot be decoded with --encoding {encoding} ({error}). Pass the encoding it was saved in.",
            code="invalid_encoding",
        ) from None


def _finalize_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Check the column count, and number the rows from 1 for error messages."""
    check_column_count(frame.shape[1])
    return frame.set_axis(frame.index + 1, copy=False) if isinstance(frame.index, pd.RangeIndex) else frame


def _read_columnar(data: bytes) -> pd.DataFrame:
    from pyarrow import dataset

    file_format = dataset.ParquetFileFormat() if data.startswith(_PARQUET_SIGNATURE) else dataset.IpcFileFormat()
    fragment = file_format.make_fragment(pa.py_buffer(data))
    column_count = len(fragment.physical_schema)
    check_column_count(column_count)
    check_decompressed_size(_BYTES_PER_CELL * fragment.count_rows() * column_count)
    return _finalize_frame(fragment.to_table().to_pandas(date_as_object=False))


def _read_data_sheet(data: bytes, symbol: str | None, notes: list[Note]) -> list[Sequence[Any]]:
    """Return the rows of the sheet that has timestamps. If several have, `symbol` selects one by its title."""
    rows_by_title = _read_sheets(data)
    data_row_counts = {title: _count_timestamp_rows(rows) for title, rows in rows_by_title.items()}
    data_titles = [title for title, count in data_row_counts.items() if count >= _MIN_SHEET_DATA_ROWS]
    if len(data_titles) > 1 or find_matching_symbol(data_titles, symbol):
        title = select_symbol(data_titles, symbol)
        notes.append(SymbolNote.create(title))
    else:
        title = max(data_row_counts, key=data_row_counts.__getitem__)
    if len(rows_by_title) > 1:
        notes.append(Note("sheet_selected", 0, f"The sheet is {title!r}."))
    return rows_by_title[title]


def _read_sheets(data: bytes) -> dict[str, list[Sequence[Any]]]:
    import openpyxl

    rows_by_title = {}
    try:
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some writers store wrong dimensions.
            rows = []
            for row in sheet.values:
                check_column_count(len(row))
                rows.append(row)
            rows_by_title[sheet.title] = rows
    except (KeyError, SyntaxError, TypeError) as error:
        # openpyxl raises these for a malformed workbook. The caller reports a ValueError as an unreadable file.
        raise ValueError(error) from None
    return rows_by_title


def _count_timestamp_rows(rows: list[Sequence[Any]]) -> int:
    return sum(any(is_timestamp(str(cell)) for cell in row[:SAMPLE_COLUMN_COUNT]) for row in rows[:SAMPLE_ROW_COUNT])


def _read_cell_grid(rows: Sequence[Sequence[Any]], options: ReadOptions, notes: list[Note]) -> pd.DataFrame:
    """Serialize rows of cells as CSV, so that the CSV reader detects their header and types."""
    column_count = max(map(len, rows), default=0)
    check_column_count(column_count)
    if not column_count:
        raise InputError("The file is empty.", code="empty_file")
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in rows:
        padding = [None] * (column_count - len(row)) if row else []
        writer.writerow([*row, *padding])
    return read_delimited(buffer.getvalue().encode(), options.decimal, notes)


def _extract_json_table(document: Any, options: ReadOptions, notes: list[Note]) -> pd.DataFrame:
    """Extract a table of rows, records or columns, at any depth of nesting."""
    if isinstance(document, list) and document:
        if all(isinstance(row, list) for row in document):
            return _read_cell_grid(document, options, notes)
        if all(isinstance(row, dict) for row in document):
            check_column_count(len(set().union(*document)))
            return _finalize_frame(pd.DataFrame(document))
    if isinstance(document, dict):
        containers = {key: value for key, value in document.items() if isinstance(value, list | dict) and value}
        if containers:
            return _extract_from_json_object(containers, options, notes)
    raise InputError("The JSON document contains no table. Provide a list of rows or records.", code="no_table")


def _extract_from_json_object(containers: dict[str, Any], options: ReadOptions, notes: list[Note]) -> pd.DataFrame:
    """Extract the table from the non-empty arrays and objects of a JSON object."""
    if {"columns", "data"} <= containers.keys():
        # pandas' "split" orientation.
        return _finalize_frame(pd.DataFrame(containers["data"], containers.get("index"), containers["columns"]))
    if all(map(is_timestamp, islice(containers, _JSON_SAMPLE_KEY_COUNT))):
        # Rows keyed by timestamp.
        return _extract_json_table(list(containers.values()), options, notes).set_axis(list(containers))
    if len(containers) > 1 and all(map(_is_flat, containers.values())) and any(map(match_column_name, containers)):
        # Columns keyed by name.
        return _finalize_frame(pd.DataFrame(containers))

    row_counts = {key: _count_json_rows(value) for key, value in containers.items()}
    max_row_count = max(row_counts.values())
    longest_keys = [key for key, row_count in row_counts.items() if row_count == max_row_count]
    symbol_key = find_matching_symbol(containers, options.symbol)
    if symbol_key:
        key = symbol_key
        notes.append(SymbolNote.create(key))
    elif "prices" in longest_keys:
        key = "prices"  # CoinGecko returns equally long tables of prices, market caps and volumes.
    elif len(longest_keys) == 1:
        key = longest_keys[0]
    else:
        key = select_symbol(longest_keys, options.symbol)
    notes.append(Note("json_key_selected", 0, f"The rows are those under {key!r}."))
    return _extract_json_table(containers[key], options, notes)


def _is_flat(container: list[Any] | dict[str, Any]) -> bool:
    cells = container.values() if isinstance(container, dict) else container
    return not any(isinstance(cell, list | dict) for cell in islice(cells, _JSON_SAMPLE_CELL_COUNT))


def _count_json_rows(node: Any) -> int:
    """Return the number of rows of the longest table within a JSON value."""
    if isinstance(node, dict) and not is_timestamp(next(iter(node), "")):
        return max(map(_count_json_rows, node.values()), default=0)
    return len(node) if isinstance(node, list | dict) else 0
