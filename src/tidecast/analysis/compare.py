"""The comparison of members, presets and specs on identical timestamps."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import get_messages
from tidecast.core.progress import ProgressCallback, ignore_progress
from tidecast.core.time import format_timestamp
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.sources import Source, read_bars
from tidecast.evaluation.comparison import BASELINE, ComparisonEntry, build_comparison_table
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.models import chronos
from tidecast.models.members import create_member
from tidecast.spec import QUANTILES, Spec
from tidecast.training.folds import find_fold_starts
from tidecast.training.walk_forward_cache import WalkForwardCache, WalkForwardResult
from tidecast.workflows.planning import plan_spec
from tidecast.workspace import Workspace

DEFAULT_PRESET = "default"  # In `presets`, this name stands for the default spec.
MAX_CHRONOS_ROWS = 1000


@dataclass(frozen=True)
class Comparison:
    """A table with one row for each entry and horizon, each entry's forecasts, and the notes for the reader."""

    table: pd.DataFrame
    entries: dict[str, ComparisonEntry]
    notes: list[str]


class _SharedFolds:
    """Evaluates every spec at the same horizons, and on the same folds, which start after every spec's tuning."""

    def __init__(self, workspace: Workspace, bars: Bars, specs: Sequence[Spec]) -> None:
        self.horizons = sorted({horizon for spec in specs for horizon in spec.horizons})
        latest_starts = max(find_fold_starts(spec.with_overrides(horizons=self.horizons), bars.as_of) for spec in specs)
        self.borders = [format_timestamp(bars.as_of[start]) for start in latest_starts]
        self._cache = WalkForwardCache(workspace, bars)

    def evaluate_spec(self, spec: Spec, seed_offset: int = 0) -> WalkForwardResult:
        folds = {"borders": self.borders, "window": spec.folds.window}
        aligned_spec = spec.with_overrides(horizons=self.horizons, folds=folds, seed=spec.seed + seed_offset, workers=1)
        return self._cache.evaluate_spec(aligned_spec)


def compare_models(
    workspace: Workspace,
    source: Source,
    members: Sequence[str] = (),
    presets: Sequence[str] = (),
    specs: Sequence[Spec | str | Path] = (),
    seeds: int = 3,
    progress: ProgressCallback = ignore_progress,
    **overrides: Any,
) -> Comparison:
    """Score members, presets and specs out of fold on identical timestamps, against the baseline and each other.

    With no entry named, the default spec and each of its members are compared. The first entry supplies the read
    options and the trading costs.

    Parameters
    ----------
    members
        Each is evaluated as a model on its own. `chronos` is the pretrained Chronos-2, zero-shot.
    seeds
        The number of runs of each entry, with consecutive seeds.
    **overrides
        Spec keys and read options that apply to every entry, as in `train_model`.

    Raises
    ------
    InputError
        With the code `duplicate_entry`, if two entries have the same name.
    """
    if not (members or presets or specs):
        members = [config.name for config in Spec().members]
        presets = [DEFAULT_PRESET]
    includes_chronos = chronos.MEMBER_NAME in members
    if includes_chronos:
        chronos.require_installation()
    trained_members = [name for name in members if name != chronos.MEMBER_NAME]
    specs_by_name = {
        name: plan_spec(workspace, source, None, spec, None, overrides)
        for name, spec in _load_entry_specs(trained_members, presets, specs).items()
    }
    planned_specs = list(specs_by_name.values()) or [plan_spec(workspace, source, None, None, None, overrides)]
    first_spec = planned_specs[0]

    read_result = read_bars(workspace, source, first_spec.reading)
    bars = read_result.to_bars()
    check_bars(bars)
    folds = _SharedFolds(workspace, bars, planned_specs)
    notes = [*get_messages(read_result.notes), f"{len(folds.borders)} walk-forward folds from {folds.borders[0]} on."]

    progress("Running the baseline", 0)
    baseline_result = folds.evaluate_spec(first_spec.to_baseline())
    entries = {BASELINE: _create_baseline_entry(baseline_result)}
    entry_count = len(specs_by_name) + int(includes_chronos)
    for entry_index, (name, spec) in enumerate(specs_by_name.items()):
        results = []
        for seed_offset in range(seeds):
            progress(f"Running {name}", (entry_index + seed_offset / seeds) / entry_count)
            results.append(folds.evaluate_spec(spec, seed_offset))
        median_seconds = float(np.median([result.fit_seconds for result in results]))
        entries[name] = ComparisonEntry([result.records for result in results], median_seconds)
    if includes_chronos:
        entries[chronos.MEMBER_NAME] = _evaluate_chronos(
            bars, baseline_result.records, lambda fraction_done: progress("Running Chronos-2", fraction_done)
        )

    tuning_trial_count = sum(spec.tuning.trials for spec in specs_by_name.values() if spec.tuning)
    table = build_comparison_table(entries, first_spec.costs, tuning_trial_count).assign(may_have_seen=0.0)
    comparison = Comparison(table, entries, notes)
    if includes_chronos:
        _flag_pretraining_overlap(comparison, folds.horizons[0])
    return comparison


def _load_entry_specs(
    members: Sequence[str], presets: Sequence[str], specs: Sequence[Spec | str | Path]
) -> dict[str, Spec]:
    """Return each entry's spec by the entry's name: specs first, then presets, then members."""
    named_specs = []
    for spec in specs:
        if isinstance(spec, Spec):
            named_specs.append((spec.name, spec))
        else:
            named_specs.append((Path(spec).stem, Spec.load(spec)))
    named_specs += [(name, Spec() if name == DEFAULT_PRESET else Spec.from_preset(name)) for name in presets]
    named_specs += [(name, _create_single_member_spec(name)) for name in members]

    names = [BASELINE, *(name for name, _ in named_specs)]
    duplicate_names = {name for name in names if names.count(name) > 1}
    if duplicate_names:
        raise InputError(
            f"Two entries are named {min(duplicate_names)}. List each once, or rename a spec's file.",
            code="duplicate_entry",
        )
    return dict(named_specs)


def _create_single_member_spec(name: str) -> Spec:
    """A member uses its own quantiles if it has any, and otherwise those of the default range model."""
    spec = Spec.parse({"members": [name]})
    return spec.with_overrides(ranges=name) if create_member(spec, name).gives_ranges else spec


def _create_baseline_entry(result: WalkForwardResult) -> ComparisonEntry:
    """The baseline entry has the recalibrated GARCH quantiles that every model is scored against."""
    records = {horizon: replace(record, quantiles=record.baseline) for horizon, record in result.records.items()}
    return ComparisonEntry([records], result.fit_seconds)


def _evaluate_chronos(
    bars: Bars, baseline_records: Mapping[int, ForecastOutcomes], report_progress: Callable[[float], None]
) -> ComparisonEntry:
    """Forecast a seeded sample of the baseline's timestamps. The median is the point forecast."""
    test_times = next(iter(baseline_records.values())).as_of
    sampled_rows = np.sort(np.random.default_rng(0).permutation(len(test_times))[:MAX_CHRONOS_ROWS])
    start_time = time.perf_counter()
    bar_indices = np.searchsorted(bars.as_of, test_times[sampled_rows])
    quantiles = chronos.forecast_quantiles(bars.close, bar_indices, tuple(baseline_records), report_progress)
    records = {}
    for horizon_index, (horizon, baseline_record) in enumerate(baseline_records.items()):
        horizon_quantiles = quantiles[:, horizon_index]
        median = horizon_quantiles[:, QUANTILES.index(0.5)]
        records[horizon] = replace(baseline_record[sampled_rows], point=median, quantiles=horizon_quantiles)
    # A backtest requires a forecast at every bar.
    return ComparisonEntry([records], time.perf_counter() - start_time, can_trade=len(sampled_rows) == len(test_times))


def _flag_pretraining_overlap(comparison: Comparison, horizon: int) -> None:
    """Record, in the table and the notes, the fraction of Chronos-2's timestamps that precede its release."""
    forecast_times = comparison.entries[chronos.MEMBER_NAME].runs[0][horizon].as_of
    overlap_fraction = np.mean(forecast_times < chronos.RELEASE_TIME_NS)
    comparison.table.loc[comparison.table["model"] == chronos.MEMBER_NAME, "may_have_seen"] = overlap_fraction
    comparison.notes.append(
        f"Chronos-2 is slow, so every entry is scored on the timestamps that it forecast: at most {MAX_CHRONOS_ROWS:,}."
    )
    if overlap_fraction:
        comparison.notes.append(
            f"{overlap_fraction:.0%} of them precede its release, so its pretraining data may include those prices."
        )
