"""Convert table cells to text, and sample them for type inference."""

from collections.abc import Callable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# In lower case.
NULL_TOKENS = (
    *("", "null", "nan", "nat", "none", "na", "n/a", "#n/a", "<na>", "\\n"),
    *(".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
# Inference examines only the first rows and columns, so that its cost does not grow with the table.
SAMPLE_ROW_COUNT = 200
SAMPLE_COLUMN_COUNT = 50
# A longer cell is neither a date nor a known column name.
MAX_CELL_LENGTH = 60
_MAJORITY_SAMPLE_SIZE = 20
_NULL_PREFIX_LENGTH = max(map(len, NULL_TOKENS)) + 1


def convert_to_text(values: pd.Series) -> pa.Array:
    """Return the values as trimmed strings, with null in place of each of `NULL_TOKENS`."""
    text = pa.chunked_array(pa.array(values.astype("string[pyarrow]"))).combine_chunks()
    text = pc.utf8_trim_whitespace(text)
    # Lowercasing only a prefix is faster, and enough to recognize every token.
    prefixes = pc.utf8_lower(pc.utf8_slice_codeunits(text, 0, _NULL_PREFIX_LENGTH))
    is_null_token = pc.is_in(prefixes, pa.array(NULL_TOKENS, text.type))
    if not is_null_token.true_count:
        return text
    return pc.if_else(is_null_token, pa.scalar(None, text.type), text)


def sample_cells(column: pd.Series) -> list[str]:
    """Return the non-null cells among the first `SAMPLE_ROW_COUNT` rows, as text."""
    return convert_to_text(column.iloc[:SAMPLE_ROW_COUNT]).drop_null().to_pylist()


def has_majority(cells: list[str], predicate: Callable[[str], object]) -> bool:
    """Return whether `predicate` holds for more than half of the first cells."""
    sample = cells[:_MAJORITY_SAMPLE_SIZE]
    return sum(bool(predicate(cell)) for cell in sample) > len(sample) / 2
