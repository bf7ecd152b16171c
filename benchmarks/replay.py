"""The retraining policies over the last year of hourly BTC and ETH, with the default spec.

Arguments name the policies to run. By default, all run.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args
from unittest.mock import patch

import tidecast
from benchmarks.accuracy import HOURLY_DATASETS
from benchmarks.harness import get_market_directory, print_table, use_temporary_home
from tidecast.monitoring import retraining
from tidecast.monitoring.policy import RetrainingPolicy
from tidecast.monitoring.replay import replay_history
from tidecast.promotion.resolution import locate_bundle
from tidecast.workspace import Workspace

BARS_PER_YEAR = 8760
HEADER = [
    "Set",
    "Policy",
    "Quantile loss / GARCH",
    "90% interval coverage",
    "Sharpe",
    "Retrainings",
    "Promoted",
    "Seconds without retraining",
]


@contextmanager
def measure_retraining() -> Iterator[list[float]]:
    """Yield a list that receives the duration in seconds of each retraining within the block."""
    durations: list[float] = []
    run_attempt = retraining.run_attempt

    def run_timed_attempt(*arguments: Any, **options: Any) -> None:
        start_time = time.perf_counter()
        run_attempt(*arguments, **options)
        durations.append(time.perf_counter() - start_time)

    with patch.object(retraining, "run_attempt", run_timed_attempt):
        yield durations


def compare_policies(workspace: Workspace, dataset: str, policies: list[RetrainingPolicy]) -> Iterator[list[object]]:
    """Train on two years, replay the third, and yield a table row for each policy."""
    bars = tidecast.read_bars(get_market_directory() / f"{dataset}.parquet").tail(3 * BARS_PER_YEAR)
    since_ns = tidecast.train(bars[:-BARS_PER_YEAR], dataset).manifest.train_end
    for policy in policies:
        start_time = time.perf_counter()
        with measure_retraining() as retraining_durations:
            result = replay_history(workspace, locate_bundle(workspace, dataset), bars, since_ns, policy)
        loop_seconds = time.perf_counter() - start_time - sum(retraining_durations)
        yield [
            dataset,
            policy,
            f"{result.pinball_ratio:.4f}",
            f"{result.coverage_90:.1%}",
            f"{result.sharpe:.2f}",
            len(result.retrains),
            sum(bool(attempt["promoted"]) for attempt in result.retrains),
            f"{loop_seconds:.1f}",
        ]


def main() -> None:
    policies: list[Any] = sys.argv[1:] or list(get_args(RetrainingPolicy))
    with use_temporary_home():
        workspace = Workspace.from_environment()
        rows = (row for dataset in HOURLY_DATASETS for row in compare_policies(workspace, dataset, policies))
        print_table(HEADER, rows)


if __name__ == "__main__":
    main()
