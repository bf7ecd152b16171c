"""Convert the value columns of a table to float64 or text."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.data.bar_checks import AMOUNT_COLUMNS, PRICE_COLUMNS
from tidecast.data.readers.cells import MAX_CELL_LENGTH, SAMPLE_ROW_COUNT, convert_to_text, has_majority
from tidecast.data.readers.numbers import detect_decimal_mark, is_number, parse_numbers

_NUMERIC_COLUMNS = (*PRICE_COLUMNS, *AMOUNT_COLUMNS, "quantity", "bid", "ask")
_STRIDED_SAMPLE_SIZE = 1000


def convert_columns(
    columns: dict[str, pd.Series], decimal_mark: str | None, notes: list[Note]
) -> dict[str, np.ndarray]:
    """Convert columns, keyed by their final names, to float64. A custom column that has a non-number stays text.

    Raises
    ------
    InputError
        `invalid_number`, if a canonical numeric column has a non-number; or `ambiguous_decimal_mark`.
    """
    texts = {name: convert_to_text(column) for name, column in columns.items() if column.dtype.kind not in "fiub"}
    numeric_texts = {name: text for name, text in texts.items() if name in _NUMERIC_COLUMNS or _is_numeric(text)}
    decimal_mark = decimal_mark or detect_decimal_mark(_sample_for_decimal_mark(list(numeric_texts.values()))) or "."
    if decimal_mark == ",":
        notes.append(Note("decimal_comma", 0, "The decimal mark is a comma."))

    arrays = {}
    for name, column in columns.items():
        if name not in texts:
            arrays[name] = column.to_numpy(np.float64, na_value=np.nan)
        elif name in numeric_texts and name != "text":
            arrays[name] = _parse_column(name, texts[name], column.index, decimal_mark, notes)
        else:
            arrays[name] = texts[name].to_numpy(zero_copy_only=False)
    return arrays


def _sample_head(text: pa.Array) -> list[str]:
    return text.drop_null()[:SAMPLE_ROW_COUNT].to_pylist()


def _is_numeric(text: pa.Array) -> bool:
    sample = _sample_head(text)
    return not sample or has_majority(sample, is_number)


def _sample_for_decimal_mark(texts: list[pa.Array]) -> Iterable[str]:
    """Yield cells from the whole length of each column, then from its head, which a sparse column needs."""
    for text in texts:
        stride = len(text) // _STRIDED_SAMPLE_SIZE + 1
        yield from text[::stride].drop_null().to_pylist()
    for text in texts:
        yield from _sample_head(text)


def _parse_column(name: str, text: pa.Array, row_labels: pd.Index, decimal_mark: str, notes: list[Note]) -> np.ndarray:
    numbers, invalid_indices = parse_numbers(text, decimal_mark)
    if not len(invalid_indices):
        return numbers
    cell = text[invalid_indices[0]].as_py()[:MAX_CELL_LENGTH]
    problem = f"Row {row_labels[invalid_indices[0]]} has {cell!r} as its {name}, which is not a number"
    if name in _NUMERIC_COLUMNS:
        raise InputError(
            f"{problem} with {decimal_mark!r} as the decimal mark. Correct it, or pass --decimal.",
            code="invalid_number",
        )
    notes.append(Note("column_kept_as_text", 0, f"{problem}, so that column is kept as text."))
    return text.to_numpy(zero_copy_only=False)
