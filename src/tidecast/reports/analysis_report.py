"""The headlines and sections of the `compare` and `stress` reports."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tidecast.evaluation.comparison import (
    BASELINE,
    TRADING_COLUMNS,
    ComparisonEntry,
    align_outcomes,
    compute_run_losses,
)
from tidecast.evaluation.significance import SIGNIFICANCE_LEVEL
from tidecast.reports.plots import plot_lines
from tidecast.reports.tables import Section

SCORE_COLUMNS = [
    "model",
    "horizon",
    "rmse_ratio",
    "point_p",
    "pinball_ratio",
    "range_p",
    "in_confidence_set",
    "coverage_90",
    "seconds",
]
DETAIL_COLUMNS = [
    "model",
    "horizon",
    "outcomes",
    "seeds",
    "pinball_ratio_spread",
    "rmse",
    "mae_ratio",
    "coverage_p",
    "independence_p",
]
# The title and the description of each stress test's table.
STRESS_SECTIONS = {
    "ablations": (
        "Ablations",
        "Out of fold. Worse p is the Holm-corrected p-value for a higher quantile loss than that of the full spec.",
    ),
    "importance": (
        "Permutation importance",
        "A model trained on the first 85% of the bars forecasts later bars with an input shuffled. "
        "A loss ratio above 1 means that the model depends on that input.",
    ),
    "conditions": ("By regime and time of day", "Out of fold, against GARCH and the random walk on the same rows."),
    "crash": (
        "A 5-sigma crash",
        "One bar falls by five standard deviations. The model has recovered once its 90% prediction interval stays "
        "within 10% of the unperturbed interval.",
    ),
    "missing": ("Missing inputs", "Feature values are removed independently at random."),
    "diagnostics": (
        "Data diagnostics",
        "Tests on the residuals of an AR(2) model. Structure in the variance improves prediction intervals, and "
        "implies nothing about direction.",
    ),
}


def format_comparison_headline(table: pd.DataFrame) -> str:
    """Name the entries of a comparison table that beat the baseline at any horizon."""
    point_models = _join_unique(table["model"][table["point_skill"]]) or "none"
    interval_models = _join_unique(table["model"][table["range_skill"]]) or "none"
    return (
        f"Shown to beat the random walk: {point_models}. Shown to beat GARCH's prediction intervals: {interval_models}."
    )


def build_comparison_sections(table: pd.DataFrame, entries: Mapping[str, ComparisonEntry]) -> list[Section]:
    """Build the report for the result of `build_comparison_table(entries, ...)`."""
    shortest_horizon = int(table["horizon"].min())
    return [
        Section(
            "Scores",
            "Shrinkage and online calibration apply to every entry except the baseline and Chronos-2. Ratios are "
            "relative to the baseline: a random walk with GARCH(1,1)-t prediction intervals. Each p-value is from a "
            "one-sided Diebold-Mariano test, Holm-corrected across all entries and horizons. The 95% model confidence "
            "set contains the entries whose quantile (pinball) loss is not significantly above the best.",
            table[SCORE_COLUMNS],
        ),
        Section(
            f"Cumulative loss reduction, {shortest_horizon} ahead",
            "The reduction in quantile loss to date, as a percentage of the baseline's total loss. A steady rise "
            "indicates skill; a single step comes from a single event.",
            image=_plot_loss_reduction(entries, shortest_horizon),
        ),
        Section(
            "Seeds and coverage",
            "A small p-value means that violations of the 90% interval are too frequent, too rare or clustered.",
            table[DETAIL_COLUMNS],
        ),
        Section(
            "Trading",
            "After costs, averaged over the seeds. Low and high bound the 95% confidence interval of the Sharpe ratio. "
            "The deflated Sharpe ratio is the probability that it exceeds the best result expected by chance from all "
            "entries, horizons and tuning trials.",
            table[["model", "horizon", *TRADING_COLUMNS]],
        ),
    ]


def format_stress_headline(tables: Mapping[str, pd.DataFrame]) -> str:
    """Summarize the ablations, the crash and the missing inputs. `tables` has the keys of `STRESS_SECTIONS`."""
    ablations = tables["ablations"]
    worse_variants = _join_unique(ablations["variant"][ablations["worse_p"] < SIGNIFICANCE_LEVEL])
    if worse_variants:
        ablation_summary = f"The model is significantly worse {worse_variants}."
    else:
        ablation_summary = "No ablation is significantly worse."
    recovery_bars = tables["crash"].iloc[0]["median_recovery_bars"]
    loss_change = tables["missing"]["pinball_vs_intact"].iloc[-1] - 1
    return (
        f"{ablation_summary} It recovers from a crash in {recovery_bars} bars, "
        f"and missing inputs change its quantile loss by {loss_change:+.1%}."
    )


def build_stress_sections(tables: Mapping[str, pd.DataFrame]) -> list[Section]:
    """Build one section for each table, in the order of `tables`."""
    return [Section(*STRESS_SECTIONS[key], table) for key, table in tables.items()]


def _join_unique(names: pd.Series) -> str:
    return ", ".join(names.unique())


def _plot_loss_reduction(entries: Mapping[str, ComparisonEntry], horizon: int) -> str:
    aligned = align_outcomes(entries, horizon)
    baseline_loss = compute_run_losses(aligned[BASELINE])[0]
    percent_reductions = {}
    for name, runs in aligned.items():
        reductions = baseline_loss - compute_run_losses(runs).mean(axis=0)
        percent_reductions[name] = 100 * (np.cumsum(reductions) / baseline_loss.sum())
    return plot_lines(aligned[BASELINE][0].as_of, percent_reductions, "Loss reduction, %")
