"""Training and prediction on a generated table with the shape of Kaggle's DRW table and a weak planted signal.

Run it as `python -m benchmarks.wide [SEED]`. The real table is not available to this project. The targets are
4 minutes, 1.2 GB, and 90% of the planted correlation.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy.signal import lfilter

from benchmarks.harness import TIDECAST, measure_command, print_table, use_temporary_home

ROW_COUNT = 526_000
COLUMN_COUNT = 890
LABEL_SPAN_ROWS = 30
PLANTED_CORRELATION = 0.14
INFORMATIVE_COLUMN_COUNT = 10
VARYING_COLUMN_FRACTION = 0.95  # The other columns are constant or infinite.
FACTOR_COUNT = 20  # Common factors, which correlate the uninformative columns.
AUTOCORRELATIONS = (0, 0.5, 0.9, 0.99)


def simulate_ar1(rng: np.random.Generator, autocorrelation: float, row_count: int) -> np.ndarray:
    """Simulate an AR(1) series whose stationary variance is 1."""
    return lfilter([(1 - autocorrelation**2) ** 0.5], [1, -autocorrelation], rng.standard_normal(row_count))


def generate_table(
    path: Path,
    row_count: int,
    column_count: int,
    seed: int,
    planted_correlation: float = PLANTED_CORRELATION,
    shuffled: bool = False,
) -> pd.DataFrame:
    """Write a Parquet table, and return each row's `label` and the `signal` that predicts it.

    The same columns are informative for every seed. A shuffled table is a test set: it has IDs instead of times, and
    its stored labels are zero.
    """
    rng = np.random.default_rng(seed)
    row_order = rng.permutation(row_count) if shuffled else slice(None)
    columns = {name: rng.lognormal(size=row_count)[row_order] for name in ("bid_qty", "ask_qty", "buy_qty", "sell_qty")}
    columns["volume"] = columns["buy_qty"] + columns["sell_qty"]

    factors = [simulate_ar1(rng, 0.9, row_count) for _ in range(FACTOR_COUNT)]
    signal = np.zeros(row_count)
    column_ranks = np.random.default_rng(0).permutation(column_count)
    for column_number, rank in enumerate(column_ranks, start=1):
        values = simulate_ar1(rng, AUTOCORRELATIONS[rank % len(AUTOCORRELATIONS)], row_count)
        if rank < INFORMATIVE_COLUMN_COUNT:
            effect = np.tanh(2 * values) / 0.8 if rank % 3 == 0 else values  # Every third effect saturates.
            signal += (-1) ** rank * effect
        elif rank < VARYING_COLUMN_FRACTION * column_count:
            values = 0.8 * values + 0.6 * factors[rank % FACTOR_COUNT]
        else:
            values = np.full(row_count, -np.inf if rank % 2 else 0)
        columns[f"X{column_number}"] = values.astype(np.float32)[row_order]

    noise = np.convolve(rng.standard_t(4, row_count + LABEL_SPAN_ROWS - 1), np.ones(LABEL_SPAN_ROWS), "valid")
    label = planted_correlation * signal / signal.std() + (1 - planted_correlation**2) ** 0.5 * noise / noise.std()
    if shuffled:
        columns = {"ID": np.arange(1, row_count + 1), **columns, "label": np.zeros(row_count)}
    else:
        columns = {"timestamp": pd.date_range("2023-03-01", periods=row_count, freq="min"), **columns, "label": label}
    parquet.write_table(pa.table(columns), path, use_dictionary=False)
    return pd.DataFrame({"label": label[row_order], "signal": signal[row_order]})


def main(seed: int) -> None:
    with use_temporary_home() as home:
        training_path = home / "train.parquet"
        test_path = home / "test.parquet"
        output_path = home / "predictions.csv"
        generate_table(training_path, ROW_COUNT, COLUMN_COUNT, seed)
        ground_truth = generate_table(test_path, ROW_COUNT, COLUMN_COUNT, seed + 1, shuffled=True)
        training_options = ["--target", "label", "--purge", LABEL_SPAN_ROWS, "--name", "drw"]
        measurements = {
            "train": measure_command(TIDECAST, "train", training_path, *training_options),
            "forecast": measure_command(TIDECAST, "forecast", "drw", "--data", test_path, "--out", output_path),
        }
        predictions = pd.read_csv(output_path)["prediction"]

    rows = [
        [command, f"{measurement.wall_seconds:.0f}", f"{measurement.peak_bytes / 1e9:.2f}"]
        for command, measurement in measurements.items()
    ]
    print_table(["", "Wall s", "Peak GB"], rows)
    model_correlation = ground_truth["label"].corr(predictions)
    signal_correlation = ground_truth["label"].corr(ground_truth["signal"])
    print(
        f"\nOn the shuffled test table: Pearson {model_correlation:.4f}, which is "
        f"{model_correlation / signal_correlation:.0%} of the planted {signal_correlation:.4f}."
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
