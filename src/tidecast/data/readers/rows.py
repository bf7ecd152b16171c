"""Filter, deduplicate and sort the rows of a frame with canonical columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import format_timestamp
from tidecast.data.readers.dates import DateOrder
from tidecast.storage.frames import get_times_ns, infer_kind

_REQUIRED_COLUMNS_BY_KIND = {
    "bars": ["close"],
    "trades": ["price", "quantity"],
    "quotes": ["bid", "ask"],
    "texts": ["text"],
}
_KINDS_WITH_UNIQUE_TIMESTAMPS = ("bars", "values")
_MAX_LISTED_ROWS = 5


def drop_incomplete_rows(frame: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Drop the rows that lack a value that their kind requires, such as the close of a bar."""
    required_columns = _REQUIRED_COLUMNS_BY_KIND.get(infer_kind(frame))
    if required_columns is None:
        return frame
    is_incomplete = frame[required_columns].isna().to_numpy().any(axis=1)
    if is_incomplete.all():
        raise InputError(f"No row has a {' and '.join(required_columns)}.", code="no_complete_rows")
    dropped_count = int(is_incomplete.sum())
    if not dropped_count:
        return frame
    message = (
        f"Rows dropped that have no {' or '.join(required_columns)}: {dropped_count:,} "
        f"({_format_row_labels(frame.index[is_incomplete])})."
    )
    notes.append(Note("incomplete_rows_dropped", dropped_count, message))
    return frame[~is_incomplete]


def drop_unconfirmed_bars(frame: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Apply and remove a `confirm` column, in which 0 marks a bar that was still open when it was saved."""
    if "confirm" not in frame or not frame["confirm"].isin((0, 1)).all():
        return frame
    is_confirmed = frame["confirm"].to_numpy() == 1
    dropped_count = int(np.count_nonzero(~is_confirmed))
    if dropped_count:
        message = f"Bars dropped that had not closed when they were saved: {dropped_count:,}."
        notes.append(Note("unconfirmed_bars_dropped", dropped_count, message))
    return frame[is_confirmed].drop(columns="confirm")


def find_zero_price_columns(frame: pd.DataFrame) -> list[str]:
    """Return those of `open`, `high` and `low` that contain a zero."""
    return [name for name in ("open", "high", "low") if name in frame and not frame[name].to_numpy().all()]


def clear_zero_prices(frame: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Make a zero open, high or low a missing value. Vendors write it for a bar without trades."""
    columns = find_zero_price_columns(frame)
    if not columns:
        return frame
    is_zero = frame[columns] == 0
    row_labels = frame.index[is_zero.any(axis=1)]
    message = (
        f"Rows whose open, high or low is 0, which is read as missing: {len(row_labels):,} "
        f"({_format_row_labels(row_labels)})."
    )
    notes.append(Note("zero_prices_cleared", len(row_labels), message))
    return frame.assign(**{name: frame[name].mask(is_zero[name]) for name in columns})


def sort_rows(frame: pd.DataFrame, inferred_date_order: DateOrder | None, notes: list[Note]) -> pd.DataFrame:
    """Return the rows oldest first and without duplicates.

    Raises
    ------
    InputError
        `unsorted_ambiguous_dates`, if rows are out of order and the date order was inferred. A spreadsheet that swaps
        the day and month of some dates leaves the rows out of order, and sorting would hide that.
    """
    time = get_times_ns(frame)
    if np.sum(time[1:] < time[:-1]) > np.sum(time[1:] > time[:-1]):
        notes.append(Note("rows_reversed", 0, "The rows run newest first."))
        frame = frame.iloc[::-1]
    frame = drop_duplicate_rows(frame, notes)

    time = get_times_ns(frame)
    unsorted_rows = np.flatnonzero(time[1:] < time[:-1]) + 1
    if not len(unsorted_rows):
        return frame
    if inferred_date_order is not None and infer_kind(frame) in _KINDS_WITH_UNIQUE_TIMESTAMPS:
        first_row = unsorted_rows[0]
        raise InputError(
            f"The rows are out of order at {_format_row_labels(frame.index[unsorted_rows])}: "
            f"{format_timestamp(time[first_row])} follows {format_timestamp(time[first_row - 1])}. "
            "Check those dates, and pass --dayfirst or --monthfirst if they are correct.",
            code="unsorted_ambiguous_dates",
        )
    message = f"Rows that were out of order and are now sorted: {len(unsorted_rows):,}."
    notes.append(Note("rows_sorted", len(unsorted_rows), message))
    return frame.sort_values("timestamp", kind="stable")


def drop_duplicate_rows(frame: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Drop exact copies of a row.

    Raises
    ------
    InputError
        `conflicting_timestamps`, if different bars or values have the same timestamp.
    """
    time = get_times_ns(frame)
    kind = infer_kind(frame)
    # Identical ticks with one timestamp are separate events, unless they have the same trade ID.
    allows_duplicates = kind == "quotes" or (kind == "trades" and "trade_id" not in frame)
    if allows_duplicates or (time[1:] > time[:-1]).all():
        return frame
    is_duplicate = frame.duplicated().to_numpy()
    duplicate_count = int(is_duplicate.sum())
    if duplicate_count:
        message = f"Rows dropped that repeat another exactly: {duplicate_count:,}."
        notes.append(Note("duplicate_rows_dropped", duplicate_count, message))
        frame = frame[~is_duplicate]
    if kind in _KINDS_WITH_UNIQUE_TIMESTAMPS:
        _check_unique_timestamps(frame)
    return frame


def _check_unique_timestamps(frame: pd.DataFrame) -> None:
    conflicting_rows = frame[frame["timestamp"].duplicated(keep=False).to_numpy()]
    if not len(conflicting_rows):
        return
    time = get_times_ns(conflicting_rows)
    raise InputError(
        f"The timestamp {format_timestamp(time[0])} repeats with different values, in "
        f"{_format_row_labels(conflicting_rows.index[time == time[0]])} ({len(time):,} such rows in all). "
        "Remove the duplicates, or pass --timezone if these are local times, or --symbol if they are several assets.",
        code="conflicting_timestamps",
    )


def _format_row_labels(labels: Sequence[object]) -> str:
    """Format index labels, which are row numbers or, for concatenated files, (filename, row number) pairs."""
    listed_rows = ", ".join(
        f"{label[1]} of {label[0]}" if isinstance(label, tuple) else str(label) for label in labels[:_MAX_LISTED_ROWS]
    )
    if len(labels) > _MAX_LISTED_ROWS:
        listed_rows += f" and {len(labels) - _MAX_LISTED_ROWS:,} more"
    noun = "rows" if len(labels) > 1 else "row"
    return f"{noun} {listed_rows}"
