"""The throughput of the Flink job on a mini-cluster.

Source .ci/flink.sh, then run `python -m benchmarks.flink [TRADE_COUNT]`.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from tests.flink_cluster import read_sink_rows, run_flink_job
from tidecast.feeds.events import Trade
from tidecast.feeds.tick_publisher import format_tick

SYMBOL_COUNT = 100
PARALLELISM = 2
START_MS = 1_704_067_200_000
SIMULATED_TRADES_PER_SECOND = 20_000  # in event time
TARGET_TRADES_PER_SECOND = 300_000
DRW_PAPER_TRADES_PER_SECOND = 150_000


def write_trades(path: Path, generator: np.random.Generator, symbols: list[str], trade_count: int) -> None:
    columns = (
        generator.choice(symbols, trade_count),
        START_MS + np.arange(trade_count) * 1000 * PARALLELISM // SIMULATED_TRADES_PER_SECOND,
        generator.choice(["buy", "sell"], trade_count),
        generator.normal(2000, 5, trade_count).round(2),
        (generator.lognormal(size=trade_count) + 0.01).round(4),
    )
    trades = map(Trade, *(column.tolist() for column in columns))
    with path.open("w") as file:
        file.writelines(format_tick(trade, index) + "\n" for index, trade in enumerate(trades))


def main(trade_count: int = 10_000_000) -> None:
    if "TIDECAST_TEST_FLINK" not in os.environ:
        sys.exit("Skipped: source .ci/flink.sh first.")
    generator = np.random.default_rng(0)
    symbols = [f"binance:COIN{index}/USDT" for index in range(SYMBOL_COUNT)]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        (directory / "ticks").mkdir()
        for partition in range(PARALLELISM):
            # Like a Kafka partition, each file has its own symbols.
            partition_symbols = symbols[partition::PARALLELISM]
            write_trades(directory / f"ticks/{partition}", generator, partition_symbols, trade_count // PARALLELISM)
        with run_flink_job(directory, settings={"parallelism.default": str(PARALLELISM)}) as process:
            stdout, _ = process.communicate()
        job_seconds = float(stdout.split()[-1])
        bars = read_sink_rows(directory / "bars")
        for interval in ("1s", "5s", "30s", "1m"):
            assert sum(bar["trade_count"] for bar in bars if bar["interval"] == interval) == trade_count

    trades_per_second = trade_count / job_seconds
    row = [
        f"{trade_count:,}",
        f"{job_seconds:.1f}",
        f"{trades_per_second:,.0f}",
        f"{TARGET_TRADES_PER_SECOND:,}",
        f"{trades_per_second / DRW_PAPER_TRADES_PER_SECOND:.2f}",
    ]
    print_table(["Trades", "Job seconds", "Trades per second", "Target", "Ratio to the DRW paper"], [row])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
