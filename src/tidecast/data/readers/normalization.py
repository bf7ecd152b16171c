"""Convert a table with arbitrary column names and row order to the canonical frame."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import SECOND_NS
from tidecast.data.bar_checks import PRICE_COLUMNS
from tidecast.data.calendar import Calendar, infer_step_ns
from tidecast.data.calendar.selection import CALENDAR_ATTRIBUTE
from tidecast.data.readers.column_names import (
    CLOSE_TIME_ALIASES,
    DISCARDED_ALIASES,
    get_canonical_name,
    locate_canonical_columns,
    match_column_name,
    normalize_column_name,
    strip_to_alphanumeric,
)
from tidecast.data.readers.dates import NAT
from tidecast.data.readers.delimited import DECIMAL_MARK_ATTRIBUTE
from tidecast.data.readers.numeric_timestamps import MIN_EPOCH_COUNT
from tidecast.data.readers.redundant_columns import drop_redundant_columns
from tidecast.data.readers.rows import (
    clear_zero_prices,
    drop_incomplete_rows,
    drop_unconfirmed_bars,
    find_zero_price_columns,
    sort_rows,
)
from tidecast.data.readers.symbols import assign_symbol_column, select_symbol_columns, select_symbol_rows
from tidecast.data.readers.time_column import TimeColumn, read_time_column
from tidecast.data.readers.values import convert_columns
from tidecast.spec.source import ReadOptions
from tidecast.storage.frames import UTC_DTYPE, get_times_ns, infer_kind, to_timestamps

_LEADING_COLUMNS = ("timestamp", *PRICE_COLUMNS, "volume")
# Marks a separate time-of-day column, which is merged into the timestamp.
_TIME_OF_DAY_COLUMN = "clock"
# These aliases of the timestamp also name other things, so a column is kept if it is not the timestamp.
_GENERIC_TIMESTAMP_ALIASES = ("t", "day", "data")
_SAVED_INDEX_PATTERN = re.compile(r"(unnamed_\d+|index)?")
# Rows of price and volume are trades if more than this fraction of their timestamps repeat.
_MAX_BAR_DUPLICATE_FRACTION = 0.05


def is_normalized(frame: pd.DataFrame) -> bool:
    """Return whether `frame` is bars that `normalize_table` would not change. Serving latency depends on this check."""
    if not len(frame) or not _has_canonical_names(tuple(frame.columns.tolist())):
        return False
    time_dtype, *value_dtypes = frame.dtypes.tolist()
    if time_dtype != UTC_DTYPE or any(dtype != np.float64 for dtype in value_dtypes):
        return False
    time = get_times_ns(frame)
    if time[0] == NAT or _is_last_second_of_minute(time) or find_zero_price_columns(frame):
        return False
    return bool((time[1:] > time[:-1]).all() and not np.isnan(frame["close"].to_numpy().sum()))


def normalize_table(raw: pd.DataFrame, options: ReadOptions, notes: list[Note]) -> pd.DataFrame:
    """Convert a table to canonical columns, oldest row first, without modifying it.

    Parameters
    ----------
    raw : DataFrame
        Messages identify a row by its index label if the index has row numbers, and otherwise by its position from 1.
    options : ReadOptions
        `symbol`, `decimal`, `dayfirst`, `timezone` and `label` apply.
    notes : list of Note
        Receives what was renamed, assumed, dropped or reordered.

    Returns
    -------
    DataFrame
        `timestamp` in UTC nanoseconds, then float64 or text columns, indexed by the row numbers that messages use.
    """
    decimal_mark = options.decimal or raw.attrs.get(DECIMAL_MARK_ATTRIBUTE)
    table = _flatten_axes(raw, options.symbol, notes)
    table = drop_redundant_columns(table, notes)
    names = list(table.columns)
    column_indices = locate_canonical_columns(names, options.symbol)
    column_indices = assign_symbol_column(table, column_indices, options.symbol, notes)
    table = select_symbol_rows(table, column_indices, options.symbol, notes)
    time_column = read_time_column(table, options, notes)
    column_indices = _assign_time_columns(column_indices, time_column)
    table, time = _drop_undated_rows(table, time_column.time, notes)

    output_names = _map_output_names(names, column_indices)
    _report_column_changes(names, output_names, time_column.time_of_day_index, notes)
    columns = {name: table.iloc[:, index] for index, name in output_names.items() if name != "timestamp"}
    arrays = convert_columns(columns, decimal_mark, notes)
    frame = pd.DataFrame({"timestamp": to_timestamps(time), **arrays}, table.index, copy=False)
    if "tick_volume" in frame and not ("volume" in frame and frame["volume"].any()):
        frame["volume"] = frame.pop("tick_volume")
        notes.append(Note("tick_volume_used", 0, "There is no traded volume, so the tick volume stands for it."))
    if _is_trade_table(frame, names, column_indices):
        frame = _rename_trade_columns(frame)

    frame = drop_incomplete_rows(frame, notes)
    is_bars = infer_kind(frame) == "bars"
    if is_bars:
        frame = drop_unconfirmed_bars(frame, notes)
        frame = clear_zero_prices(frame, notes)
    frame = sort_rows(frame, time_column.inferred_date_order, notes)
    if is_bars and options.label is None:
        has_close_time_name = strip_to_alphanumeric(names[time_column.date_index]) in CLOSE_TIME_ALIASES
        if has_close_time_name or _is_last_second_of_minute(get_times_ns(frame)):
            frame = _convert_close_to_open_times(frame, notes)
    if CALENDAR_ATTRIBUTE in raw.attrs:
        frame.attrs[CALENDAR_ATTRIBUTE] = raw.attrs[CALENDAR_ATTRIBUTE]
    return frame


@lru_cache(maxsize=64)
def _has_canonical_names(columns: tuple[object, ...]) -> bool:
    if columns[:1] != ("timestamp",) or "close" not in columns or len(set(columns)) < len(columns):
        return False
    names = [str(column) for column in columns]
    if "confirm" in names:
        return False
    return _map_output_names(names, locate_canonical_columns(names)) == dict(enumerate(columns))


def _is_last_second_of_minute(time: np.ndarray) -> bool:
    """Return whether every time is like 23:59:59, which marks close times."""
    # Testing the first time alone avoids a pass over the array in the common case.
    if len(time) < 2 or time[0] // SECOND_NS % 60 != 59:
        return False
    return bool(np.all(time // SECOND_NS % 60 == 59))


def _flatten_axes(table: pd.DataFrame, symbol: str | None, notes: list[Note]) -> pd.DataFrame:
    """Return one level of string column names, with the index moved into columns if it can contain timestamps."""
    if table.columns.nlevels == 2:
        table = select_symbol_columns(table, symbol, notes)
    table = table.set_axis([str(name) for name in table.columns], axis=1, copy=False)
    index = table.index.to_timestamp() if isinstance(table.index, pd.PeriodIndex) else table.index
    if _is_row_number_index(index):
        return table
    index_columns = index.to_frame(index=False).rename(columns=lambda name: name if isinstance(name, str) else "")
    index_columns = index_columns.loc[:, [not name or name not in table for name in index_columns]]
    flattened = pd.concat([index_columns, table.reset_index(drop=True)], axis=1)
    return flattened.set_axis(flattened.index + 1)


def _is_row_number_index(index: pd.Index) -> bool:
    if index.dtype.kind not in "iu" or match_column_name(str(index.name)):
        return False
    return not (len(index) and index[0] > MIN_EPOCH_COUNT)


def _assign_time_columns(column_indices: dict[str, int], time_column: TimeColumn) -> dict[str, int]:
    """Return `column_indices` with the columns from which the timestamps were read, whatever their names match."""
    assigned = {name: index for name, index in column_indices.items() if index != time_column.date_index}
    assigned["timestamp"] = time_column.date_index
    if time_column.time_of_day_index is not None:
        assigned[_TIME_OF_DAY_COLUMN] = time_column.time_of_day_index
    return assigned


def _drop_undated_rows(table: pd.DataFrame, time: np.ndarray, notes: list[Note]) -> tuple[pd.DataFrame, np.ndarray]:
    is_undated = time == NAT
    dropped_count = int(np.count_nonzero(is_undated))
    if dropped_count:
        message = f"Rows dropped that are empty or hold only text: {dropped_count:,}."
        notes.append(Note("undated_rows_dropped", dropped_count, message))
        table = table[~is_undated]
        time = time[~is_undated]
    if not len(table):
        raise InputError("The table has no rows.", code="no_rows")
    return table, time


def _map_output_names(names: list[str], column_indices: dict[str, int]) -> dict[int, str]:
    """Map the index of each column that is kept to its output name, in output order."""
    output_names = {column_indices[name]: name for name in _LEADING_COLUMNS if name in column_indices}
    canonical_names = {index: name for name, index in column_indices.items()}
    for index, name in enumerate(names):
        is_custom = index not in canonical_names
        output_name = normalize_column_name(name) if is_custom else canonical_names[index]
        if index in output_names or output_name in ("symbol", _TIME_OF_DAY_COLUMN):
            continue
        if is_custom and _should_discard(name):
            continue
        while output_name in output_names.values() or (is_custom and output_name in column_indices):
            output_name += "_2"
        output_names[index] = output_name
    return output_names


def _should_discard(name: str) -> bool:
    """Return whether a non-canonical column is a redundant timestamp, a discarded alias or a saved index."""
    alias = strip_to_alphanumeric(name)
    if get_canonical_name(name) == "timestamp" and alias not in _GENERIC_TIMESTAMP_ALIASES:
        return True
    return alias in DISCARDED_ALIASES or bool(_SAVED_INDEX_PATTERN.fullmatch(normalize_column_name(name)))


def _report_column_changes(
    names: list[str], output_names: dict[int, str], time_of_day_index: int | None, notes: list[Note]
) -> None:
    renamed = [
        f"{output_name} from {names[index]!r}"
        for index, output_name in output_names.items()
        if output_name != normalize_column_name(names[index])
    ]
    if renamed:
        notes.append(Note("columns_renamed", 0, f"Columns: {', '.join(renamed)}."))
    used_indices = {*output_names, time_of_day_index}
    dropped = [
        repr(name) for index, name in enumerate(names) if index not in used_indices and normalize_column_name(name)
    ]
    if dropped:
        notes.append(Note("columns_dropped", 0, f"Columns left out: {', '.join(dropped)}."))


def _is_trade_table(frame: pd.DataFrame, names: list[str], column_indices: dict[str, int]) -> bool:
    """Return whether the column that matched `close` is the price of individual trades."""
    if "close" not in column_indices or "high" in column_indices:
        return False
    if "price" not in names[column_indices["close"]].lower():
        return False
    if "quantity" in column_indices:
        return True
    if "volume" not in column_indices:
        return False
    has_side = "side" in column_indices or "buyer_maker" in column_indices
    return has_side or frame["timestamp"].duplicated().mean() > _MAX_BAR_DUPLICATE_FRACTION


def _rename_trade_columns(frame: pd.DataFrame) -> pd.DataFrame:
    new_names = {"close": "price"}
    if "quantity" not in frame:
        new_names["volume"] = "quantity"
    return frame.rename(columns=new_names)


def _convert_close_to_open_times(frame: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    # Vendors write the last instant of a bar, as 23:59:59.999 or 23:59:59. Round up to the boundary.
    close_times = -(-get_times_ns(frame) // SECOND_NS) * SECOND_NS
    if _is_last_second_of_minute(close_times):
        close_times += SECOND_NS
    open_times = Calendar(infer_step_ns(close_times)).advance(close_times, -1)
    message = "The times are those of the close, so each bar opens one interval earlier."
    notes.append(Note("close_times_converted", 0, message))
    return frame.assign(timestamp=to_timestamps(open_times))
