"""A wide table of features without prices, which is read one column at a time."""

import csv
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from tidecast.core.errors import InputError, create_unknown_name_error
from tidecast.spec import ReadOptions
from tidecast.tabular.csv_reader import read_delimited_table

MAX_COLUMNS = 20_000
TIME_COLUMN_NAMES = ("timestamp", "time", "date", "datetime")
# Each derived column is (a - b) / (a + b) within one row, so it does not depend on the order of the rows.
IMBALANCE_COLUMNS = {"flow.imbalance": ("bid_qty", "ask_qty"), "flow.trade": ("buy_qty", "sell_qty")}

RowIndexer = np.ndarray | slice

_PARQUET_SUFFIXES = (".parquet", ".pq")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


class TabularDataset:
    """A table whose columns are read on demand. A Parquet file stays on disk; any other source is held in memory.

    Parameters
    ----------
    source
        A frame, or the path of one local Parquet or delimited file.

    Attributes
    ----------
    numeric_columns
        The columns that can be a feature or the target, those derived by `IMBALANCE_COLUMNS` included.
    ignored_columns
        The columns that are not numeric, and are neither the ID nor the time.
    """

    def __init__(self, source: object) -> None:
        self._parquet_file = None
        with _convert_read_errors():
            if isinstance(source, str | Path) and Path(source).suffix.lower() in _PARQUET_SUFFIXES:
                self._parquet_path = Path(source)
                self._parquet_file = parquet.ParquetFile(source)
                schema = self._parquet_file.schema_arrow
                self.row_count: int = self._parquet_file.metadata.num_rows
            else:
                self._table = pa.Table.from_pandas(_load_frame(source))
                schema = self._table.schema
                self.row_count = len(self._table)
        if len(schema) > MAX_COLUMNS:
            raise InputError(
                f"The table has {len(schema):,} columns; the limit is {MAX_COLUMNS:,}.", code="too_many_columns"
            )

        self._pandas_indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        self._id_column = next((name for name in schema.names if _normalize_name(name) == "id"), None)
        self._time_column = next((field.name for field in schema if _is_time_field(field)), None)
        key_columns = (self._id_column, self._time_column, *self._pandas_indexes)
        value_fields = [field for field in schema if field.name not in key_columns]
        stored_columns = [field.name for field in value_fields if _is_numeric_field(field)]
        # An exact match takes precedence over one that ignores case and surrounding spaces.
        self._stored_names = {_normalize_name(name): name for name in stored_columns}
        self._stored_names |= {name: name for name in stored_columns}
        derived_columns = [name for name, pair in IMBALANCE_COLUMNS.items() if set(pair) <= self._stored_names.keys()]
        self.numeric_columns = stored_columns + derived_columns
        self.ignored_columns = [field.name for field in value_fields if not _is_numeric_field(field)]

    def resolve_column(self, name: str) -> str:
        """Return a stored numeric column's name as the table spells it.

        Raises
        ------
        InputError
            With the code `non_numeric_column` or `unknown_name`.
        """
        stored_name = self._stored_names.get(name) or self._stored_names.get(_normalize_name(name))
        if stored_name:
            return stored_name
        if name in self.ignored_columns:
            raise InputError(
                f"The column {name} contains text. Remove units, thousands separators and rows that are not data.",
                code="non_numeric_column",
            )
        example_names = {*self.numeric_columns[:12], *self.numeric_columns[-5:]}
        raise create_unknown_name_error("numeric column", name, example_names)

    def read_column(self, name: str) -> np.ndarray:
        """Read a column as float32 of shape (rows,). Infinite values become NaN."""
        with np.errstate(all="ignore"):
            if name in IMBALANCE_COLUMNS:
                buy_side, sell_side = map(self.read_column, IMBALANCE_COLUMNS[name])
                values = (buy_side - sell_side) / (buy_side + sell_side)
            else:
                values = self._read_array(self.resolve_column(name)).to_numpy().astype(np.float32)
        values[np.isinf(values)] = np.nan
        return values

    def read_matrix(self, names: Sequence[str], row_order: RowIndexer = slice(None)) -> np.ndarray:
        """Read columns as float32 of shape (rows, names), with the rows that `row_order` selects."""
        selected_row_count = len(np.arange(self.row_count)[row_order])
        matrix = np.empty((selected_row_count, len(names)), np.float32)
        for column_index, name in enumerate(names):
            matrix[:, column_index] = self.read_column(name)[row_order]
        return matrix

    def read_times(self) -> np.ndarray | None:
        """Read each row's time in nanoseconds, or return None if the table has no time column."""
        if not self._time_column:
            return None
        from tidecast.data.readers.timestamps import NAT, parse_timestamps

        times = parse_timestamps(self._read_array(self._time_column).to_pandas(), ReadOptions(), [])
        is_missing = times == NAT
        if is_missing.any():
            raise InputError(
                f"Row {np.argmax(is_missing) + 1:,} has no time in `{self._time_column}`.", code="invalid_timestamp"
            )
        return times

    def read_ids(self) -> np.ndarray:
        """Read the column or index named ID, or else number the rows from 1."""
        if self._id_column:
            ids = self._read_array(self._id_column).to_numpy()
            # An empty row makes pandas read integers as floats.
            is_integral = ids.dtype.kind == "f" and not np.any(ids % 1)
            return ids.astype(np.int64) if is_integral else ids
        for index in self._pandas_indexes:
            # pandas stores a RangeIndex as a dict in the metadata, not as a column.
            if isinstance(index, dict) and str(index["name"]).lower() == "id":
                return np.arange(index["start"], index["stop"], index["step"])
        return np.arange(1, self.row_count + 1)

    def compute_digest(self) -> str:
        """Compute the SHA-256 hash of the Parquet file, or else of the table's values."""
        if self._parquet_file:
            with self._parquet_path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        row_hashes = pd.util.hash_pandas_object(self._table.to_pandas())
        return hashlib.sha256(row_hashes.to_numpy().tobytes()).hexdigest()

    def _read_array(self, stored_name: str) -> pa.ChunkedArray:
        with _convert_read_errors():
            if self._parquet_file:
                return self._parquet_file.read([stored_name], use_threads=False)[stored_name]
            return self._table[stored_name]


@contextmanager
def _convert_read_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError, csv.Error) as error:
        raise InputError(f"Cannot read the table: {error}", code="unreadable_file") from None


def _load_frame(source: object) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, str | Path) and Path(source).suffix.lower() in _TEXT_SUFFIXES:
        return read_delimited_table(Path(source))
    raise InputError(
        "A table with a target must be one local .parquet or .csv file, or a frame.", code="unsupported_source"
    )


def _normalize_name(name: str) -> str:
    return name.strip().lower()


def _is_time_field(field: pa.Field) -> bool:
    return pa.types.is_timestamp(field.type) or _normalize_name(field.name) in TIME_COLUMN_NAMES


def _is_numeric_field(field: pa.Field) -> bool:
    return pa.types.is_floating(field.type) or pa.types.is_integer(field.type) or pa.types.is_boolean(field.type)
