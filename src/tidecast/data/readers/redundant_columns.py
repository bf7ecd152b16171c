"""Drop columns whose names tie for a canonical column, if their values show which one to keep."""

import numpy as np
import pandas as pd

from tidecast.core.notes import Note
from tidecast.data.readers.column_names import ColumnMatch, match_column_name


def drop_redundant_columns(table: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Drop each identical copy of a column, and close times whose name ties with the open times', as `T` with `t`."""
    kept_indices: dict[ColumnMatch, int] = {}
    dropped_indices = []
    for index, name in enumerate(table.columns):
        match = match_column_name(name)
        if not match or kept_indices.setdefault(match, index) == index:
            continue
        kept_column = table.iloc[:, kept_indices[match]]
        column = table.iloc[:, index]
        is_timestamp = match.canonical_name == "timestamp"
        if column.equals(kept_column) or (is_timestamp and _is_close_time(column, kept_column)):
            dropped_indices.append(index)
        elif is_timestamp and _is_close_time(kept_column, column):
            dropped_indices.append(kept_indices[match])
            kept_indices[match] = index
    if not dropped_indices:
        return table
    names = ", ".join(repr(table.columns[index]) for index in dropped_indices)
    notes.append(Note("redundant_columns_dropped", 0, f"Columns left out that repeat another: {names}."))
    return table.iloc[:, np.delete(np.arange(table.shape[1]), dropped_indices)]


def _is_close_time(candidate: pd.Series, open_times: pd.Series) -> bool:
    """Return whether each value of `candidate` is after its row's open time, and not after the next open time."""
    if candidate.dtype != open_times.dtype or candidate.dtype.kind not in "iufM":
        return False
    order = np.argsort(open_times.array)
    starts = open_times.array[order]
    ends = candidate.array[order]
    return bool((ends > starts).all() and (ends[:-1] <= starts[1:]).all())
