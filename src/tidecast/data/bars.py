"""Bars as NumPy arrays: the input type of features and models."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from tidecast.data.calendar import Calendar
from tidecast.data.calendar.inference import infer_calendar


@dataclass(frozen=True)
class Bars:
    """One series of bars, oldest first. Slicing returns views of the arrays.

    Attributes
    ----------
    time : ndarray of int64, shape (n_bars,)
        Open times in nanoseconds since the Unix epoch, in UTC.
    columns : dict of str to ndarray of float64, shape (n_bars,)
        `close` and any other numeric columns. NaN is a missing value.
    calendar : Calendar
    """

    time: np.ndarray
    columns: dict[str, np.ndarray]
    calendar: Calendar

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, calendar: Calendar | None = None) -> Self:
        """Convert `timestamp` and the numeric columns of a canonical frame. By default the calendar is inferred."""
        time = frame["timestamp"].array.as_unit("ns").asi8
        columns = {
            str(name): values.to_numpy(np.float64, na_value=np.nan)
            for name, values in frame.items()
            if values.dtype.kind in "fiub"
        }
        return cls(time, columns, calendar or infer_calendar(time))

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"timestamp": pd.to_datetime(self.time, utc=True), **self.columns})

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file that `write` created."""
        frame = pd.read_parquet(path)
        return cls.from_frame(frame, Calendar.from_dict(frame.attrs["calendar"]))

    def write(self, path: Path) -> None:
        """Write the bars and their calendar for another stage or worker: a temporary file, so without compression."""
        frame = self.to_frame()
        frame.attrs["calendar"] = self.calendar.to_dict()
        frame.to_parquet(path, compression=None, use_dictionary=False)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Bars":
        return Bars(self.time[rows], {name: values[rows] for name, values in self.columns.items()}, self.calendar)

    @property
    def close(self) -> np.ndarray:
        """The close prices."""
        return self.columns["close"]

    @property
    def as_of(self) -> np.ndarray:
        """The close times, in nanoseconds."""
        return self.calendar.get_close_times(self.time)

    def convert_close_times(self, as_of: np.ndarray, source_calendar: Calendar) -> np.ndarray:
        """Convert close times on `source_calendar`, such as another version's, to those of the same bars here.

        A time at which none of these bars closes on `source_calendar` is returned unchanged.
        """
        source_close_times = source_calendar.get_close_times(self.time)
        indices = np.searchsorted(source_close_times[:-1], as_of)
        return np.where(source_close_times[indices] == as_of, self.as_of[indices], as_of)

    def compute_digest(self) -> str:
        """Return the data hash: a hexadecimal SHA-256 that does not depend on the file format or the column order."""
        digest = hashlib.sha256(self.time.tobytes())
        for name, values in sorted(self.columns.items()):
            # NaN has many bit patterns, and all must hash the same.
            canonical_values = np.where(np.isnan(values), np.nan, values)
            digest.update(name.encode() + b"\0" + canonical_values.tobytes())
        return digest.hexdigest()
