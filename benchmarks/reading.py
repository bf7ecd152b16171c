"""Time to read a large CSV, relative to `pandas.read_csv` with date parsing.

Run `python -m benchmarks.reading [ROWS]`.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.harness import print_table
from tidecast import read_bars

TARGET_RATIO = 0.5
REPEAT_COUNT = 5

Reader = Callable[[Path], pd.DataFrame]


def read_iso_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, parse_dates=["timestamp"])


def read_epoch_csv(unit: str, path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path)
    frame["timestamp"] = pd.to_datetime(frame["timestamp"], unit=unit, utc=True)
    return frame


def measure_seconds(reader: Reader, path: Path) -> float:
    start_time = time.perf_counter()
    reader(path)
    return time.perf_counter() - start_time


def compare_readers(path: Path, pandas_reader: Reader) -> tuple[float, float]:
    """Check that both readers give the same frame, then return their median seconds over interleaved runs."""
    expected = pandas_reader(path)
    expected["timestamp"] = pd.to_datetime(expected["timestamp"], utc=True)
    pd.testing.assert_frame_equal(read_bars(path), expected)
    tidecast_seconds = []
    pandas_seconds = []
    for _ in range(REPEAT_COUNT):
        tidecast_seconds.append(measure_seconds(read_bars, path))
        pandas_seconds.append(measure_seconds(pandas_reader, path))
    return median(tidecast_seconds), median(pandas_seconds)


def main(row_count: int = 1_000_000) -> None:
    bars = read_bars(f"sim:bars={row_count},interval=1m,volatility=0.0005").drop(columns="taker_buy_volume").round(4)
    timestamps = bars["timestamp"]
    timestamp_formats = {
        "ISO dates": (timestamps.dt.tz_localize(None), read_iso_csv),
        "ISO dates with an offset": (timestamps, read_iso_csv),
        "epoch seconds": (timestamps.array.asi8 // 10**9, partial(read_epoch_csv, "s")),
        "epoch milliseconds": (timestamps.array.asi8 // 10**6, partial(read_epoch_csv, "ms")),
    }
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "bars.csv"
        for format_name, (column, pandas_reader) in timestamp_formats.items():
            bars.assign(timestamp=column).to_csv(path, index=False)
            tidecast_seconds, pandas_seconds = compare_readers(path, pandas_reader)
            ratio = tidecast_seconds / pandas_seconds
            rows.append([format_name, f"{tidecast_seconds:.3f} s", f"{pandas_seconds:.3f} s", f"{ratio:.2f}"])
    print_table([f"{row_count:,} rows", "Tidecast", "pandas", f"Ratio (target {TARGET_RATIO} or less)"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
