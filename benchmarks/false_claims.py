"""The false positive rate of each verdict on true GARCH data, clean and corrupted, and the power on a planted signal.

Usage: `python -m benchmarks.false_claims [SEEDS] [CASE ...] [--jobs N]`. Every case runs the default recipe on two
folds. Only `signal` has anything to find, and it gets a fifth of the seeds.
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

import tidecast
from benchmarks import corruptions
from benchmarks.harness import print_table, use_temporary_home
from tidecast.data import sources
from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.evaluation.verdicts import Score, score_horizon
from tidecast.spec import Spec
from tidecast.training.ensemble import run_walk_forward
from tidecast.workspace import Workspace

BAR_COUNT = 4000  # The newer half is scored.
WEEK_COUNT = 1000
PLANTED_CORRELATION = 0.15
MAX_FALSE_CLAIM_RATE = 0.05
SIGNAL_CASE = "signal"
VERDICTS = ("point_skill", "range_skill", "tradable")
SPEC = Spec.parse({"folds": {"count": 2}})

Corruption = Callable[[pd.DataFrame], pd.DataFrame]


def score_bars(bars: Bars, spec: Spec = SPEC) -> Score:
    [outcomes] = run_walk_forward(spec, bars)
    return score_horizon(outcomes, horizon=1, costs=spec.costs, test_count=1)


def score_simulation(seed: int, *steps: Corruption, signal: float = 0.0, spec: Spec = SPEC) -> Score:
    frame = tidecast.read_bars(f"sim:bars={BAR_COUNT},seed={seed},signal={signal}")
    for corrupt in steps:
        frame = corrupt(frame)
    return score_bars(Bars.from_frame(frame), spec)


def score_friday_labels(seed: int) -> Score:
    """Score weekly bars that are labelled with their last day, with the daily closes as an exogenous series."""
    daily = tidecast.read_bars(f"sim:bars={7 * WEEK_COUNT},seed={seed},interval=1d")
    daily["timestamp"] -= pd.Timedelta(weeks=WEEK_COUNT)
    daily = daily[daily["timestamp"].dt.dayofweek < corruptions.SATURDAY]
    aggregations = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    weekly = daily.resample("W-FRI", on="timestamp").agg(aggregations).reset_index()
    workspace = Workspace.from_environment()
    bars = sources.read_bars(workspace, weekly, SPEC.reading).to_bars()
    with tempfile.TemporaryDirectory() as directory:
        daily_path = Path(directory) / "daily.parquet"
        daily.to_parquet(daily_path)
        spec = SPEC.with_overrides(
            outside=[{"name": "daily", "source": str(daily_path), "delay": "1d", "kind": "price"}]
        )
        return score_bars(join_exogenous_series(workspace, bars, spec.outside), spec)


def create_case(*steps: Corruption) -> Callable[[int], Score]:
    return lambda seed: score_simulation(seed, *steps)


# Most cases have one fault before the first fold, and one among the scored bars.
CASES: dict[str, Callable[[int], Score]] = {
    "clean": score_simulation,
    "frozen": create_case(
        partial(corruptions.freeze_bars, start_index=800, end_index=1100),
        partial(corruptions.freeze_bars, start_index=2500, end_index=2800),
    ),
    "bad_tick": create_case(
        partial(corruptions.scale_bars, factor=0.01, start_index=1000, end_index=1001),
        partial(corruptions.scale_bars, factor=100, start_index=2500, end_index=2501),
    ),
    "flat_weekends": create_case(corruptions.flatten_weekends),
    "unit_and_split": create_case(
        partial(corruptions.scale_bars, factor=100, start_index=1000),
        partial(corruptions.scale_bars, factor=0.5, start_index=2500),
    ),
    "gap": create_case(
        partial(corruptions.drop_bars, start_index=2500, end_index=2800),
        partial(corruptions.drop_bars, start_index=1000, end_index=1020),
    ),
    "crash": create_case(
        partial(corruptions.insert_crash, factor=0.6, index=1000),
        partial(corruptions.insert_crash, factor=0.8, index=2500),
    ),
    "coarse_tick": create_case(partial(corruptions.round_prices, relative_tick=0.025)),
    "fine_tick": create_case(partial(corruptions.round_prices, relative_tick=0.005)),
    "garch_ranges": partial(score_simulation, spec=SPEC.with_overrides(ranges="garch")),
    "friday_labels": score_friday_labels,
    SIGNAL_CASE: partial(score_simulation, signal=PLANTED_CORRELATION),
}


def compute_verdicts(case_name: str, seed: int) -> list[bool]:
    score = CASES[case_name](seed)
    return [getattr(score, verdict) for verdict in VERDICTS]


def iter_rows(case_names: list[str], seed_count: int, job_count: int) -> Iterator[list[object]]:
    """Yield each case's claim counts, and whether they meet the target, as soon as its seeds are done."""
    os.environ["OMP_NUM_THREADS"] = "1"  # for the workers, which would otherwise each use every core
    with ProcessPoolExecutor(job_count, get_context("spawn")) as executor:
        for name in case_names:
            seeds = range(max(seed_count // 5, 1) if name == SIGNAL_CASE else seed_count)
            verdicts = executor.map(partial(compute_verdicts, name), seeds)
            claim_counts = [sum(claims) for claims in zip(*verdicts, strict=True)]
            meets_target = "yes" if max(claim_counts) <= MAX_FALSE_CLAIM_RATE * len(seeds) else "NO"
            yield [name, len(seeds), *claim_counts, "" if name == SIGNAL_CASE else meets_target]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="?", type=int, default=100)
    parser.add_argument("cases", nargs="*", help=f"by default, all of: {', '.join(CASES)}")
    parser.add_argument("--jobs", type=int, default=2, help="worker processes")
    arguments = parser.parse_args()
    unknown_names = [name for name in arguments.cases if name not in CASES]
    if unknown_names:
        parser.error(f"unknown case {', '.join(unknown_names)}; choose from {', '.join(CASES)}")
    with use_temporary_home():
        rows = iter_rows(arguments.cases or list(CASES), arguments.seeds, arguments.jobs)
        print_table(["Case", "Seeds", *VERDICTS, "At most 5%"], rows)


if __name__ == "__main__":
    main()
