"""The speedup of two single-core workers over one: `python -m benchmarks.distributed`. The target is 1.7."""

import json
import os
import sys
import time
from pathlib import Path

from benchmarks.harness import get_market_directory, print_table, use_temporary_home
from tidecast import Spec, read_bars
from tidecast.core.allocator import enable_memory_retention
from tidecast.core.settings import Settings
from tidecast.data.bars import Bars
from tidecast.training.dataset import Dataset
from tidecast.training.distributed.backends import run_local_workers
from tidecast.training.fitting import fit_final_model

POLL_INTERVAL_SECONDS = 0.5
# Both runs of a case use the same batches. Two workers split each batch, so a small batch gives little speedup.
CASES = {
    "transformer, batch 256": ("transformer", {"batch": 256, "max_steps": 250, "lookback": 64, "patience": None}),
    "lstm 128x2, batch 512": ("lstm", {"layers": [128, 128], "batch": 512, "max_steps": 200, "patience": None}),
    "lstm 50, batch 32": ("lstm", {"max_steps": 1000, "patience": None}),
    "xgboost, 300 trees": ("xgboost", {"trees": 300, "depth": 6}),
}


def run_worker(output_path: Path) -> None:
    """Time each case's final fit; rank 0 writes the seconds. Worker startup, a few seconds per member, is excluded."""
    from torch import distributed

    from tidecast.training.distributed.process_group import (
        WorkerEnvironment,
        join_process_group,
        join_xgboost_collective,
    )

    enable_memory_retention()  # As the real worker does.
    environment = WorkerEnvironment()
    bars = Bars.from_frame(read_bars(get_market_directory() / "btcusdt_5m.parquet"))
    seconds_by_case = {}
    with join_process_group(environment, checkpoint_store=None) as group, join_xgboost_collective(environment, group):
        for case, (member_name, settings) in CASES.items():
            dataset = Dataset.build(Spec(members=[{member_name: settings}], ranges="garch", folds={"count": 1}), bars)
            distributed.barrier()
            start_time = time.perf_counter()
            fit_final_model(dataset, member_name)
            seconds_by_case[case] = time.perf_counter() - start_time
    if group.rank == 0:
        output_path.write_text(json.dumps(seconds_by_case))


def measure_fit_seconds(cores: list[int]) -> dict[str, float]:
    """Run one worker on each of `cores`, and return the seconds by case."""
    os.sched_setaffinity(0, cores)
    with use_temporary_home() as home:
        output_path = home / "seconds.json"
        script_arguments = ["--module", "benchmarks.distributed", str(output_path)]
        with run_local_workers(Settings(), len(cores), script_arguments) as get_termination_reason:
            while not get_termination_reason():
                time.sleep(POLL_INTERVAL_SECONDS)
            if not output_path.exists():
                sys.exit(get_termination_reason())
        return json.loads(output_path.read_text())


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("Skipped: this benchmark requires two cores.")
    one_worker = measure_fit_seconds(cores[:1])
    two_workers = measure_fit_seconds(cores[:2])
    rows = [
        [
            case,
            f"{one_worker[case]:.1f} s",
            f"{two_workers[case]:.1f} s",
            f"{one_worker[case] / two_workers[case]:.2f}x",
        ]
        for case in CASES
    ]
    print_table(["Fit on btcusdt_5m", "One worker", "Two workers", "Speedup"], rows)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_worker(Path(sys.argv[1]))
    else:
        main()
