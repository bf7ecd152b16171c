"""Name the columns of a table that has no header, by matching it against the known layouts of vendors."""

import numpy as np
import pyarrow as pa

from tidecast.core.errors import InputError
from tidecast.data.readers.numbers import detect_decimal_mark, parse_numbers
from tidecast.data.readers.timestamps import is_time_of_day, is_timestamp

_PRICE_COUNT = 4
# In order of preference.
_PRICE_LAYOUTS = (
    ("open", "high", "low", "close"),
    ("low", "high", "open", "close"),
    ("open", "close", "high", "low"),
)
# A price layout is accepted only if it puts this fraction of the closes between the low and the high.
_MIN_CLOSES_IN_RANGE = 0.8
_BINANCE_COLUMNS = ("volume", "close_time", "quote_volume", "trade_count", "taker_buy_volume", "taker_buy_quote_volume")
# The columns that follow the prices, by their number.
_TRAILING_LAYOUTS: dict[int, tuple[str, ...]] = {
    0: (),
    1: ("volume",),
    2: ("volume", "trade_count"),
    3: ("vwap", "volume", "trade_count"),
    4: ("volume", "ignore", "quote_volume", "confirm"),
    6: _BINANCE_COLUMNS,
    7: (*_BINANCE_COLUMNS, "ignore"),
}
# Binance's trades and aggregated trades. One more column may follow, and is ignored.
_TRADE_LAYOUTS = (
    ("trade_id", "price", "quantity", "quote_qty", "time", "is_buyer_maker"),
    ("trade_id", "price", "quantity", "first_id", "last_id", "time", "is_buyer_maker"),
)


def infer_column_names(rows: list[list[str]], decimal_mark: str | None) -> list[str]:
    """Return a name for each column of equally long data rows. A trailing empty column gets an empty name.

    Raises
    ------
    InputError
        `unknown_layout`.
    """
    column_count = len(rows[0])
    used_count = max(index for index, cell in enumerate(rows[0]) if cell) + 1
    used_rows = [row[:used_count] for row in rows]
    names = _match_trade_layout(used_rows[0]) or _match_price_layout(used_rows, decimal_mark)
    if names is None:
        raise InputError(
            f"The table has no header, and its {used_count} columns match no known layout. "
            "Add a first row that names them, such as timestamp,open,high,low,close,volume.",
            code="unknown_layout",
        )
    padding = [""] * (column_count - len(names))
    return names[:column_count] + padding


def _match_trade_layout(row: list[str]) -> list[str] | None:
    for layout in _TRADE_LAYOUTS:
        if len(row) - len(layout) in (0, 1) and row[layout.index("is_buyer_maker")].lower() in ("true", "false"):
            return [*layout, "ignore"]
    return None


def _match_price_layout(rows: list[list[str]], decimal_mark: str | None) -> list[str] | None:
    first_row = rows[0]
    if len(first_row) < 2 or not is_timestamp(first_row[0]):
        return None
    time_names = ["date", "time"] if is_time_of_day(first_row[1]) else ["timestamp"]
    value_count = len(first_row) - len(time_names)
    if value_count == 1:
        return [*time_names, "price"]
    if value_count == 2:
        return [*time_names, "price", "volume"]
    if value_count - _PRICE_COUNT not in _TRAILING_LAYOUTS:
        return None

    cells = [cell for row in rows for cell in row[len(time_names) :]]
    numbers, _ = parse_numbers(pa.array(cells), decimal_mark or detect_decimal_mark(cells) or ".")
    values = numbers.reshape(-1, value_count)
    has_positive_prices = (values[:, :_PRICE_COUNT] > 0).all(axis=1)
    columns = values[has_positive_prices].T
    price_names = _select_price_layout(columns[:_PRICE_COUNT]) if columns.size else None
    if price_names is None:
        return None
    trailing_names = _select_trailing_layout(columns)
    if "confirm" in trailing_names and not np.isin(columns[-1], (0, 1)).all():
        return None
    return [*time_names, *price_names, *trailing_names]


def _select_price_layout(price_columns: np.ndarray) -> tuple[str, ...] | None:
    """Return the layout that puts the most opens and closes between the low and the high."""

    def compute_fraction_in_range(layout: tuple[str, ...], price_name: str) -> float:
        prices = dict(zip(layout, price_columns, strict=True))
        return float(np.mean((prices["low"] <= prices[price_name]) & (prices[price_name] <= prices["high"])))

    best_layout = max(
        _PRICE_LAYOUTS,
        key=lambda layout: compute_fraction_in_range(layout, "close") + compute_fraction_in_range(layout, "open"),
    )
    return best_layout if compute_fraction_in_range(best_layout, "close") >= _MIN_CLOSES_IN_RANGE else None


def _select_trailing_layout(columns: np.ndarray) -> tuple[str, ...]:
    trailing_columns = columns[_PRICE_COUNT:]
    if len(trailing_columns) == 2:
        # An adjusted close is a multiple of the close that changes only at splits and dividends.
        if _is_mostly_constant(trailing_columns[0] / columns[_PRICE_COUNT - 1]):
            return ("adj_close", "volume")
        # A trade count has no fractional part.
        if np.any(trailing_columns[1] % 1):
            return ("volume", "quote_volume")
    return _TRAILING_LAYOUTS[len(trailing_columns)]


def _is_mostly_constant(ratios: np.ndarray) -> bool:
    unchanged_count = np.sum(np.isclose(ratios[1:], ratios[:-1], rtol=1e-4, atol=0))
    return bool(ratios[0] > 0 and unchanged_count > len(ratios) / 2)
