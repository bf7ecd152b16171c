"""Select one symbol from a table that has several, in a second column level or in a symbol column."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.data.readers.cells import SAMPLE_COLUMN_COUNT, convert_to_text
from tidecast.data.readers.column_names import (
    get_canonical_name,
    match_column_name,
    select_symbol,
    strip_to_alphanumeric,
)


class UnstatedSymbolError(InputError):
    """A symbol was requested from a source that has no symbols to select from."""

    code = "unknown_symbol"


@dataclass(frozen=True)
class SymbolNote(Note):
    """Records the symbol that a table states, or that was selected from it."""

    symbol: str

    @classmethod
    def create(cls, symbol: str) -> Self:
        return cls("symbol_selected", 0, f"The rows are those of {symbol}.", symbol)


def find_stated_symbol(notes: Iterable[Note]) -> str | None:
    """Return the symbol that the notes of one source record, or None."""
    return next((note.symbol for note in notes if isinstance(note, SymbolNote)), None)


def find_matching_symbol(candidates: Iterable[str], requested_symbol: str | None) -> str | None:
    """Return the candidate that equals `requested_symbol`, preferably in case and punctuation too, or None."""
    if not requested_symbol:
        return None
    stripped_symbol = strip_to_alphanumeric(requested_symbol)
    matches = [candidate for candidate in candidates if strip_to_alphanumeric(candidate) == stripped_symbol]
    return select_symbol(matches, requested_symbol) if matches else None


def check_source_symbol(source: str, requested_symbol: str | None) -> None:
    """Raise `InputError` if a symbol is requested that a source such as `yahoo:AAPL` does not name itself."""
    if requested_symbol and not find_matching_symbol([source.partition(":")[2]], requested_symbol):
        raise UnstatedSymbolError(
            f"--symbol {requested_symbol} selects from a file, but {source} is one series. Omit --symbol."
        )


def assign_symbol_column(
    table: pd.DataFrame, column_indices: dict[str, int], requested_symbol: str | None, notes: list[Note]
) -> dict[str, int]:
    """Return `column_indices` with the column that contains `requested_symbol` as the symbol column, by any name.

    Raises
    ------
    InputError
        `unknown_symbol`, if nothing in the table can have selected `requested_symbol`.
    """
    if not requested_symbol or find_stated_symbol(notes):
        return column_indices
    if "close" in column_indices and get_canonical_name(table.columns[column_indices["close"]]) != "close":
        notes.append(SymbolNote.create(requested_symbol))  # The price columns are named after the symbol.
        return column_indices

    named_indices = [column_indices["symbol"]] if "symbol" in column_indices else []
    custom_indices = [index for index in range(table.shape[1]) if index not in column_indices.values()]
    for index in named_indices + custom_indices[:SAMPLE_COLUMN_COUNT]:
        if table.dtypes.iloc[index].kind == "f" and not requested_symbol.isdigit():
            continue
        spellings = _convert_to_symbols(table.iloc[:, index]).dropna().unique()
        if find_matching_symbol({strip_to_alphanumeric(spelling) for spelling in spellings}, requested_symbol):
            return column_indices | {"symbol": index}
    if named_indices and _convert_to_symbols(table.iloc[:, named_indices[0]]).notna().any():
        return column_indices  # `select_symbol_rows` raises an error that lists the symbols.
    raise UnstatedSymbolError(
        f"No column, row or sheet has the symbol {requested_symbol!r}. Omit --symbol if the table holds only that one."
    )


def select_symbol_columns(table: pd.DataFrame, requested_symbol: str | None, notes: list[Note]) -> pd.DataFrame:
    """Reduce columns of two levels, field and symbol in either order, to the fields of one symbol."""
    levels = [list(map(str, table.columns.get_level_values(level))) for level in (0, 1)]
    # The level of fields matches more distinct canonical columns.
    fields, symbols = sorted(levels, key=lambda level: len(set(map(match_column_name, level))), reverse=True)
    symbols_with_close = [
        symbol for field, symbol in zip(fields, symbols, strict=True) if get_canonical_name(field) == "close"
    ]
    selected_symbol = select_symbol(dict.fromkeys(symbols_with_close or filter(None, symbols)), requested_symbol)
    notes.append(SymbolNote.create(selected_symbol))
    # A column without a symbol, such as the date, belongs to every symbol.
    return table.set_axis(fields, axis=1).loc[:, [symbol in (selected_symbol, "") for symbol in symbols]]


def select_symbol_rows(
    table: pd.DataFrame, column_indices: dict[str, int], requested_symbol: str | None, notes: list[Note]
) -> pd.DataFrame:
    """Keep the rows of one symbol, if the table has a symbol column. Texts are filtered only on request."""
    if "symbol" not in column_indices or ("text" in column_indices and requested_symbol is None):
        return table
    symbol_column = _convert_to_symbols(table.iloc[:, column_indices["symbol"]])
    spellings = symbol_column.dropna().unique()
    time_column = table.iloc[:, column_indices.get("timestamp", 0)]
    if len(spellings) > 1 and time_column.dtype.kind == "O":
        # Ignore repeated headers and totals, which have no digit in the time column.
        is_data_row = time_column.astype(str).str.contains(r"\d").to_numpy()
        spellings = symbol_column[is_data_row].dropna().unique()
    symbols = {strip_to_alphanumeric(spelling): spelling for spelling in spellings}
    if not symbols:
        return table

    selected_symbol = select_symbol(symbols.values(), requested_symbol)
    notes.append(SymbolNote.create(selected_symbol))
    if len(symbols) == 1 and not requested_symbol:
        return table
    stripped_symbol = strip_to_alphanumeric(selected_symbol)
    selected_spellings = [spelling for spelling in spellings if strip_to_alphanumeric(spelling) == stripped_symbol]
    return table[symbol_column.isin(selected_spellings).to_numpy()]


def _convert_to_symbols(column: pd.Series) -> pd.Series:
    """Return the cells as text. A numeric ID that was parsed as 7001.0 becomes `7001`."""
    return convert_to_text(column.convert_dtypes() if column.dtype.kind == "f" else column).to_pandas()
