"""The comparison of several forecasters on identical timestamps."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import reduce

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.evaluation.backtest import compute_strategy_returns, estimate_periods_per_year, run_backtest
from tidecast.evaluation.coverage import compute_coverage_p_value, compute_independence_p_value
from tidecast.evaluation.metrics import compute_pinball_loss, is_within_interval
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.evaluation.sharpe import bootstrap_sharpe_interval, compute_deflated_sharpe
from tidecast.evaluation.significance import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_confidence_set_p_values,
)
from tidecast.evaluation.skill import compute_point_skill_p_value, compute_range_skill_p_value
from tidecast.evaluation.tick_size import infer_relative_ticks
from tidecast.spec import TradingCosts

BASELINE = "baseline"  # the name of the entry that the others are measured against
MIN_OUTCOMES = 30
TRADING_COLUMNS = [
    "round_trips",
    "sharpe",
    "sharpe_low",
    "sharpe_high",
    "deflated_sharpe",
    "drawdown",
    "turnover",
    "break_even_cost",
    "net_return",
    "buy_and_hold",
    "buy_and_hold_sharpe",
]

Runs = list[dict[int, ForecastOutcomes]]  # for each seed, the outcomes by horizon


@dataclass(frozen=True)
class ComparisonEntry:
    """The results of one forecaster.

    Attributes
    ----------
    seconds
        The duration of one run.
    can_trade
        False if it forecasts only a sample of the bars, which rules out a backtest.
    """

    runs: Runs
    seconds: float
    can_trade: bool = True


def build_comparison_table(
    entries: Mapping[str, ComparisonEntry], costs: TradingCosts, trial_count: int = 0
) -> pd.DataFrame:
    """Score each entry against the entry `BASELINE`.

    Parameters
    ----------
    trial_count
        The number of tuning trials behind the entries, for the deflated Sharpe ratio.

    Returns
    -------
    pd.DataFrame
        One row per horizon and entry, sorted by horizon and then by quantile loss. `point_p` and `range_p` are
        Holm-corrected across all entries and horizons. `docs/evaluation.md` describes the columns.
    """
    horizons = sorted(entries[BASELINE].runs[0])
    total_trial_count = (trial_count + len(entries) - 1) * len(horizons)
    rows = []
    for horizon in horizons:
        rows += _build_horizon_rows(entries, horizon, costs, total_trial_count)
    table = pd.DataFrame(rows)

    is_challenger = table["model"] != BASELINE
    for p_column, verdict_column in (("point_p", "point_skill"), ("range_p", "range_skill")):
        table.loc[is_challenger, p_column] = apply_holm_correction(table.loc[is_challenger, p_column].tolist())
        table.insert(table.columns.get_loc(p_column), verdict_column, table[p_column] < SIGNIFICANCE_LEVEL)
    return table.sort_values(["horizon", "pinball_ratio"], kind="stable", ignore_index=True)


def align_outcomes(entries: Mapping[str, ComparisonEntry], horizon: int) -> dict[str, list[ForecastOutcomes]]:
    """Restrict each run to the timestamps at which every entry has a forecast and an outcome.

    Raises
    ------
    InputError
        With the code `too_few_outcomes`, if there are fewer than `MIN_OUTCOMES` such timestamps.
    """
    labeled = {name: [run[horizon].select_labeled() for run in entry.runs] for name, entry in entries.items()}
    common_times = reduce(np.intersect1d, (runs[0].as_of for runs in labeled.values()))
    if len(common_times) < MIN_OUTCOMES:
        raise InputError(
            f"The models have {len(common_times)} outcomes in common at horizon {horizon}; at least {MIN_OUTCOMES} "
            "are required. Provide more bars, or a shorter horizon.",
            code="too_few_outcomes",
        )
    return {name: [run[np.searchsorted(run.as_of, common_times)] for run in runs] for name, runs in labeled.items()}


def compute_run_losses(runs: list[ForecastOutcomes]) -> np.ndarray:
    """Return the quantile loss of aligned runs, shape (runs, rows).

    The tests use its mean over the runs. That is the expected loss of a single seed, not the loss of an ensemble.
    """
    return np.array([compute_pinball_loss(run.actual, run.quantiles) for run in runs])


def _build_horizon_rows(
    entries: Mapping[str, ComparisonEntry], horizon: int, costs: TradingCosts, trial_count: int
) -> list[dict[str, object]]:
    aligned = align_outcomes(entries, horizon)
    losses = {name: compute_run_losses(runs) for name, runs in aligned.items()}
    baseline = aligned[BASELINE][0]
    all_rows = entries[BASELINE].runs[0][horizon]
    overlap = _estimate_overlap(all_rows.as_of, baseline.as_of, horizon)
    ticks = infer_relative_ticks(all_rows.last_close)[np.searchsorted(all_rows.as_of, baseline.as_of)]
    mean_losses = np.column_stack([run_losses.mean(axis=0) for run_losses in losses.values()])
    confidence_set_p_values = compute_confidence_set_p_values(mean_losses, overlap)

    return [
        {
            "model": name,
            "horizon": horizon,
            "outcomes": len(baseline.as_of),
            "seeds": len(runs),
            **_score_point_forecasts(runs, baseline.actual),
            "point_p": compute_point_skill_p_value(runs, ticks, overlap),
            **_score_quantile_forecasts(losses[name], losses[BASELINE][0]),
            "range_p": compute_range_skill_p_value(runs, baseline.quantiles, ticks, overlap),
            "in_confidence_set": confidence_set_p >= SIGNIFICANCE_LEVEL,
            "confidence_set_p": confidence_set_p,
            **_score_coverage(runs, overlap),
            "seconds": entries[name].seconds,
            **_score_trading(entries[name], horizon, costs, trial_count),
        }
        for (name, runs), confidence_set_p in zip(aligned.items(), confidence_set_p_values, strict=True)
    ]


def _estimate_overlap(all_times: np.ndarray, scored_times: np.ndarray, horizon: int) -> int:
    """The mean number of scored rows within one horizon, rounded up. It is below `horizon` if bars are sampled."""
    bar_indices = np.searchsorted(all_times, scored_times)
    rows_within_horizon = np.searchsorted(bar_indices, bar_indices + horizon) - np.arange(len(bar_indices))
    return int(np.ceil(np.mean(rows_within_horizon)))


def _score_point_forecasts(runs: list[ForecastOutcomes], actual: np.ndarray) -> dict[str, float]:
    """The baseline forecasts a return of zero, so its error is `actual`."""
    errors = np.array([run.actual - run.point for run in runs])
    rmse = np.sqrt(np.mean(errors**2, axis=1)).mean()
    mae = np.abs(errors).mean()
    return {
        "rmse": rmse,
        "rmse_ratio": rmse / np.sqrt(np.mean(actual**2)),
        "mae": mae,
        "mae_ratio": mae / np.abs(actual).mean(),
    }


def _score_quantile_forecasts(run_losses: np.ndarray, baseline_loss: np.ndarray) -> dict[str, float]:
    ratios = run_losses.mean(axis=1) / baseline_loss.mean()
    return {
        "pinball": run_losses.mean(),
        "pinball_ratio": ratios.mean(),
        "pinball_ratio_spread": ratios.std(ddof=1) if len(ratios) > 1 else np.nan,
    }


def _score_coverage(runs: list[ForecastOutcomes], overlap: int) -> dict[str, float]:
    covered_by_run = np.array([is_within_interval(run.actual, run.quantiles) for run in runs])
    return {
        "coverage_90": covered_by_run.mean(),
        "coverage_p": np.median([compute_coverage_p_value(covered, overlap) for covered in covered_by_run]),
        "independence_p": np.median([compute_independence_p_value(covered, overlap) for covered in covered_by_run]),
    }


def _score_trading(entry: ComparisonEntry, horizon: int, costs: TradingCosts, trial_count: int) -> dict[str, float]:
    """The mean of each of `TRADING_COLUMNS` over the runs, or NaN if the entry cannot trade."""
    runs = entry.runs if entry.can_trade else []
    results = [_backtest_run(run[horizon], horizon, costs, trial_count) for run in runs]
    return pd.DataFrame(results, columns=TRADING_COLUMNS, dtype=float).mean().to_dict()


def _backtest_run(
    outcomes: ForecastOutcomes, horizon: int, costs: TradingCosts, trial_count: int
) -> dict[str, float | None]:
    returns = compute_strategy_returns(outcomes.point, outcomes.last_close, costs, outcomes.is_masked)
    sharpe_low, sharpe_high = bootstrap_sharpe_interval(returns, horizon, estimate_periods_per_year(outcomes.as_of))
    return {
        **asdict(run_backtest(outcomes.point, outcomes.last_close, outcomes.as_of, costs, outcomes.is_masked)),
        "sharpe_low": sharpe_low,
        "sharpe_high": sharpe_high,
        "deflated_sharpe": compute_deflated_sharpe(returns, horizon, trial_count),
    }
