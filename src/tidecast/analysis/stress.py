"""Stress tests: how a spec's result depends on each of its parts, on the market regime, and on clean inputs."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tidecast.analysis.perturbation import PerturbationStudy
from tidecast.bundle.io import open_bundle
from tidecast.bundle.manifest import DataSummary
from tidecast.core.errors import InputError
from tidecast.core.plugins import Plugins
from tidecast.core.progress import ProgressCallback, ignore_progress
from tidecast.core.time import DAY_NS, HOUR_NS, format_timestamp
from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.data.sources import Source, read_bars, resolve_source
from tidecast.evaluation.diagnostics import run_diagnostics
from tidecast.evaluation.metrics import compute_pinball_loss, is_within_interval
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.evaluation.significance import apply_holm_correction, compute_diebold_mariano_p_value
from tidecast.spec import Spec
from tidecast.storage.plugins import load_plugins
from tidecast.training.assembly import assemble_bundle
from tidecast.training.dataset import Dataset, create_featurizer
from tidecast.training.ensemble import BASELINE_LEARNER
from tidecast.training.fitting import fit_member
from tidecast.training.walk_forward_cache import WalkForwardCache
from tidecast.workspace import Workspace

HOLDOUT_FRACTION = 0.15  # The newest bars, which the perturbed model is not trained on.
TIME_OF_DAY_BIN_HOURS = 4
FULL_SPEC_LABEL = "whole recipe"

_OutcomesByHorizon = Mapping[int, ForecastOutcomes]


def run_stress_tests(
    workspace: Workspace, spec: Spec, source: Source | None = None, progress: ProgressCallback = ignore_progress
) -> dict[str, pd.DataFrame]:
    """Run every stress test on a spec. No model is registered.

    Parameters
    ----------
    source
        By default, `spec.source`.

    Returns
    -------
    dict
        The tables `ablations`, `importance`, `conditions`, `crash`, `missing` and `diagnostics`.
    """
    bars = read_bars(workspace, resolve_source(source, spec.source), spec.reading).to_bars()
    check_bars(bars)
    spec = spec.with_overrides(workers=1)
    plugins = load_plugins(workspace, spec.plugins)
    cache = WalkForwardCache(workspace, bars)

    progress("Running the whole recipe", 0)
    full_outcomes = cache.evaluate_spec(spec).records
    variants = dict(_iter_variants(spec, cache.prepare_bars(spec), plugins))
    ablations = _run_ablations(cache, variants, full_outcomes, progress)

    progress("Perturbing held-out bars", 0.85)
    joined_bars = join_exogenous_series(workspace, bars, spec.outside)
    study = _create_perturbation_study(workspace, spec, plugins, cache.prepare_bars(spec), joined_bars)
    return {
        "ablations": ablations,
        "importance": study.measure_permutation_importance(),
        "conditions": _score_by_condition(full_outcomes, bars.calendar.step),
        "crash": study.measure_crash_recovery(),
        "missing": study.measure_missing_inputs(),
        "diagnostics": run_diagnostics(np.diff(np.log(bars.close))[~detect_anomalies(bars).has_bad_return[1:]]),
    }


def _iter_variants(spec: Spec, bars: Bars, plugins: Plugins) -> Iterator[tuple[str, Spec]]:
    """Yield a label and a spec for each ablation: of a member, the blend, the range model or a feature group."""
    if len(spec.members) > 1:
        for member in spec.members:
            other_members = [other for other in spec.members if other != member]
            yield f"without {member.name}", spec.with_overrides(members=other_members)
        if spec.blend == "mean":
            yield "with dynamic weights", spec.with_overrides(blend="drw")
        else:
            yield "with equal weights", spec.with_overrides(blend="mean")
    if spec.ranges.name != BASELINE_LEARNER:
        yield "with GARCH's ranges", spec.with_overrides(ranges=BASELINE_LEARNER)

    featurizer = create_featurizer(spec, bars, plugins)
    feature_names = featurizer.compute_inputs(bars[-featurizer.history_bars :]).names
    groups = dict.fromkeys(name.split(".")[0] for name in feature_names)
    if len(groups) > 1:
        for group in groups:
            other_groups = [other for other in spec.features if other != group]
            yield f"without {group} features", spec.with_overrides(features=other_groups)


def _run_ablations(
    cache: WalkForwardCache, variants: Mapping[str, Spec], full_outcomes: _OutcomesByHorizon, progress: ProgressCallback
) -> pd.DataFrame:
    """Compare each variant with the full spec. The p-values are Holm-corrected over all variants and horizons."""
    rows = _compare_with_full_spec(FULL_SPEC_LABEL, full_outcomes, full_outcomes)
    for variant_number, (label, variant) in enumerate(variants.items(), start=1):
        progress(f"Running it {label}", 0.8 * variant_number / (len(variants) + 1))
        try:
            rows += _compare_with_full_spec(label, cache.evaluate_spec(variant).records, full_outcomes)
        except InputError as error:  # For example, a member reads only the feature group that was removed.
            rows.append({"variant": label, "note": str(error)})

    table = pd.DataFrame(rows)
    is_tested = table["worse_p"].notna() & (table["variant"] != FULL_SPEC_LABEL)
    corrected_p_values = apply_holm_correction(table["worse_p"][is_tested].tolist())
    table["worse_p"] = pd.Series(corrected_p_values, table.index[is_tested], float)
    return table


def _compare_with_full_spec(
    label: str, variant_outcomes: _OutcomesByHorizon, full_outcomes: _OutcomesByHorizon
) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for horizon, outcomes in variant_outcomes.items():
        variant = outcomes.select_labeled()
        full = full_outcomes[horizon].select_labeled()
        variant_losses = compute_pinball_loss(variant.actual, variant.quantiles)
        full_losses = compute_pinball_loss(full.actual, full.quantiles)
        rows.append(
            {
                "variant": label,
                "horizon": horizon,
                **_score_outcomes(variant),
                "pinball_vs_whole": variant_losses.mean() / full_losses.mean(),
                "worse_p": compute_diebold_mariano_p_value(full_losses, variant_losses, horizon),
            }
        )
    return rows


def _score_by_condition(outcomes_by_horizon: _OutcomesByHorizon, step_ns: int) -> pd.DataFrame:
    rows = []
    for horizon, outcomes in outcomes_by_horizon.items():
        labeled = outcomes.select_labeled()
        for condition, mask in _build_condition_masks(labeled, step_ns).items():
            if mask.any():
                rows.append({"when": condition, "horizon": horizon, **_score_outcomes(labeled[mask])})
    return pd.DataFrame(rows)


def _build_condition_masks(outcomes: ForecastOutcomes, step_ns: int) -> dict[str, np.ndarray]:
    """Partition the rows by volatility tercile and, for intraday bars, by time of day.

    The volatility is GARCH's forecast. Grouping by the realized volatility would bias every score.
    """
    baseline_widths = outcomes.baseline[:, -1] - outcomes.baseline[:, 0]
    terciles = np.searchsorted(np.quantile(baseline_widths, [1 / 3, 2 / 3]), baseline_widths)
    masks = {f"{level} volatility": terciles == index for index, level in enumerate(("low", "middle", "high"))}
    if step_ns < DAY_NS:
        hours = outcomes.as_of % DAY_NS // HOUR_NS
        for start_hour in range(0, 24, TIME_OF_DAY_BIN_HOURS):
            end_hour = start_hour + TIME_OF_DAY_BIN_HOURS
            masks[f"{start_hour:02} to {end_hour:02} h UTC"] = (start_hour <= hours) & (hours < end_hour)
    return masks


def _score_outcomes(outcomes: ForecastOutcomes) -> dict[str, float]:
    actual = outcomes.actual
    pinball_loss = compute_pinball_loss(actual, outcomes.quantiles).mean()
    return {
        "outcomes": len(actual),
        "pinball_ratio": pinball_loss / compute_pinball_loss(actual, outcomes.baseline).mean(),
        "rmse_ratio": np.sqrt(np.mean((actual - outcomes.point) ** 2) / np.mean(actual**2)),
        "coverage_90": is_within_interval(actual, outcomes.quantiles).mean(),
    }


def _create_perturbation_study(
    workspace: Workspace, spec: Spec, plugins: Plugins, training_bars: Bars, serving_bars: Bars
) -> PerturbationStudy:
    """Train a bundle without the holdout, so that perturbed inputs take the same code path as in production.

    `serving_bars` lack the modes of `training_bars`, so the forecaster decomposes the perturbed prices itself.
    """
    holdout_start = int(len(serving_bars) * (1 - HOLDOUT_FRACTION))
    if spec.tuning:  # Leave half of the bars after tuning for the training fold.
        tuning_end = int(np.searchsorted(serving_bars.as_of, pd.Timestamp(spec.tuning.until).value))
        holdout_start = max(holdout_start, (tuning_end + len(serving_bars)) // 2)

    single_fold_spec = spec.with_overrides(folds=dict(spec.folds) | {"count": 1, "borders": ()})
    dataset = Dataset.build(single_fold_spec, training_bars[:holdout_start], plugins)
    trained_members = [fit_member(dataset, name) for name in spec.learners]
    data_summary = DataSummary(
        hash="",
        bars=holdout_start,
        first=format_timestamp(serving_bars.as_of[0]),
        last=format_timestamp(serving_bars.as_of[holdout_start - 1]),
        notes=[],
        quirks={},
    )
    with tempfile.TemporaryDirectory(prefix="tidecast-") as temporary_directory:
        bundle_directory = Path(temporary_directory, "bundle")
        assemble_bundle(dataset, trained_members, data_summary, bundle_directory)
        return PerturbationStudy(open_bundle(workspace, bundle_directory), serving_bars, holdout_start)
