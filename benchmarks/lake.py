"""The cost of appending one bar to a small and to a large series, which should be the same.

Run `python -m benchmarks.lake [LARGE_ROW_COUNT [SMALL_ROW_COUNT [APPEND_COUNT]]]`.
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks.harness import print_table
from tidecast.storage.lake import Lake
from tidecast.storage.manifest import MAX_TAIL_ROWS

# Enough appends for the tail part to fill and be compacted twice, so that the mean includes that cost.
DEFAULT_APPEND_COUNT = 2 * MAX_TAIL_ROWS + 1
READ_ROW_COUNT = 1000


def generate_minute_bars(bar_count: int) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    close = 100 * np.exp(np.cumsum(generator.normal(0, 1e-4, bar_count)))
    prices = {"open": np.roll(close, 1), "high": close * 1.001, "low": close / 1.001, "close": close}
    open_times = pd.date_range("2005-01-01", periods=bar_count, freq="min", tz="UTC")
    return pd.DataFrame({"timestamp": open_times, **prices, "volume": generator.lognormal(size=bar_count)})


def main(
    large_row_count: int = 10_000_000, small_row_count: int = 10_000, append_count: int = DEFAULT_APPEND_COUNT
) -> None:
    bars = generate_minute_bars(large_row_count + append_count)
    row_counts = (small_row_count, large_row_count)
    append_seconds = np.empty((len(row_counts), append_count))
    read_seconds = np.empty_like(append_seconds)
    with tempfile.TemporaryDirectory() as directory:
        lakes = [Lake(f"{directory}/{row_count}") for row_count in row_counts]
        for lake, row_count in zip(lakes, row_counts, strict=True):
            lake.append("bars", bars[large_row_count - row_count : large_row_count], "1m")
        for append_index in range(append_count):
            row = large_row_count + append_index
            new_bar = bars[row : row + 1]
            for lake_index, lake in enumerate(lakes):
                started_at = time.perf_counter()
                lake.append("bars", new_bar, "1m")
                appended_at = time.perf_counter()
                lake.read("bars", last_row_count=READ_ROW_COUNT)
                read_seconds[lake_index, append_index] = time.perf_counter() - appended_at
                append_seconds[lake_index, append_index] = appended_at - started_at
        for lake, row_count in zip(lakes, row_counts, strict=True):
            assert lake.get_manifest("bars").row_count == row_count + append_count

    seconds_by_operation = {
        "Append one bar, mean (target: the same)": append_seconds.mean(axis=1),
        "Append one bar, median": np.median(append_seconds, axis=1),
        f"Read the newest {READ_ROW_COUNT:,} bars, mean": read_seconds.mean(axis=1),
    }
    rows = [
        [operation, f"{1000 * small:.2f} ms", f"{1000 * large:.2f} ms", f"{large / small:.2f}"]
        for operation, (small, large) in seconds_by_operation.items()
    ]
    print_table(["", f"{small_row_count:,} bars", f"{large_row_count:,} bars", "Ratio"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
