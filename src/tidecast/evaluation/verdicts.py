"""The scores of one horizon beside the baseline's, and the three verdicts."""

from dataclasses import dataclass

import numpy as np

from tidecast.evaluation.backtest import (
    BacktestResult,
    compute_strategy_returns,
    estimate_periods_per_year,
    run_backtest,
)
from tidecast.evaluation.metrics import AccuracyMetrics, compute_accuracy, compute_pinball_loss, is_within_interval
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.evaluation.sharpe import bootstrap_sharpe_interval, compute_deflated_sharpe
from tidecast.evaluation.significance import (
    SIGNIFICANCE_LEVEL,
    compute_diebold_mariano_p_value,
    compute_positive_mean_p_value,
    compute_standard_error,
)
from tidecast.evaluation.skill import compute_point_skill_p_value, compute_range_skill_p_value
from tidecast.evaluation.tick_size import infer_relative_ticks
from tidecast.spec import TradingCosts

MIN_ROUND_TRIPS = 30


@dataclass(frozen=True)
class Score:
    """The out-of-fold evaluation of one horizon. The fields are stored in `manifest.json`.

    Attributes
    ----------
    outcomes
        The number of labeled rows.
    point_skill, range_skill, tradable
        The verdicts: a lower squared error than the random walk, a lower quantile loss than GARCH(1,1)-t, and a
        positive return after costs over at least `MIN_ROUND_TRIPS` round trips.
    rmse_ratio, pinball_ratio, member_rmse_ratios
        Losses divided by the baseline's, so below 1 is better.
    coverage_error
        The standard error of `coverage_90`.
    level
        The significance level after the Bonferroni correction.
    point_p, range_p, trading_p
        The one-sided p-value of each verdict.
    range_worse_p
        The one-sided p-value for a higher quantile loss than the baseline's.
    sharpe_interval
        The 95% confidence interval of the annualized Sharpe ratio.
    trials
        The number of trials that `deflated_sharpe` corrects for.
    """

    horizon: int
    outcomes: int
    point_skill: bool
    range_skill: bool
    tradable: bool
    rmse_ratio: float
    pinball_ratio: float
    coverage_90: float
    coverage_error: float
    level: float
    point_p: float
    range_p: float
    range_worse_p: float
    trading_p: float
    model: AccuracyMetrics
    baseline: AccuracyMetrics
    trading: BacktestResult
    sharpe_interval: tuple[float, float]
    deflated_sharpe: float | None
    trials: int
    member_rmse_ratios: tuple[float, ...]


def score_horizon(
    outcomes: ForecastOutcomes, horizon: int, costs: TradingCosts, test_count: int, trial_count: int = 1
) -> Score:
    """Score the forecasts of one horizon against a random walk with GARCH(1,1)-t quantiles.

    Parameters
    ----------
    outcomes
        Consecutive rows. Unlabeled rows count in the backtest only.
    horizon
        In bars.
    test_count
        The divisor of the Bonferroni correction: the number of horizons times the number of candidate recipes.
    trial_count
        The number of trials for the deflated Sharpe ratio. At least `test_count` is used.
    """
    level = SIGNIFICANCE_LEVEL / test_count
    trial_count = max(trial_count, test_count)

    labeled = outcomes.select_labeled()
    actual = labeled.actual
    model_metrics = compute_accuracy(actual, labeled.point, labeled.quantiles, labeled.last_close)
    baseline_metrics = compute_accuracy(actual, np.zeros_like(actual), labeled.baseline, labeled.last_close)
    member_rmse = np.sqrt(np.mean((actual[:, None] - labeled.members) ** 2, axis=0))
    model_loss = compute_pinball_loss(actual, labeled.quantiles)
    baseline_loss = compute_pinball_loss(actual, labeled.baseline)
    ticks = infer_relative_ticks(outcomes.last_close)[~np.isnan(outcomes.actual)]
    point_p = compute_point_skill_p_value([labeled], ticks, horizon)
    range_p = compute_range_skill_p_value([labeled], labeled.baseline, ticks, horizon)

    backtest = run_backtest(outcomes.point, outcomes.last_close, outcomes.as_of, costs, outcomes.is_masked)
    strategy_returns = compute_strategy_returns(outcomes.point, outcomes.last_close, costs, outcomes.is_masked)
    trading_p = compute_positive_mean_p_value(strategy_returns, horizon)

    return Score(
        horizon=horizon,
        outcomes=len(actual),
        point_skill=point_p < level,
        range_skill=range_p < level,
        tradable=trading_p < level and backtest.net_return > 0 and backtest.round_trips >= MIN_ROUND_TRIPS,
        rmse_ratio=model_metrics.rmse / baseline_metrics.rmse,
        pinball_ratio=model_metrics.pinball / baseline_metrics.pinball,
        coverage_90=model_metrics.coverage_90,
        coverage_error=compute_standard_error(is_within_interval(actual, labeled.quantiles), horizon),
        level=level,
        point_p=point_p,
        range_p=range_p,
        range_worse_p=compute_diebold_mariano_p_value(baseline_loss, model_loss, horizon),
        trading_p=trading_p,
        model=model_metrics,
        baseline=baseline_metrics,
        trading=backtest,
        sharpe_interval=bootstrap_sharpe_interval(strategy_returns, horizon, estimate_periods_per_year(outcomes.as_of)),
        deflated_sharpe=compute_deflated_sharpe(strategy_returns, horizon, trial_count),
        trials=trial_count,
        member_rmse_ratios=tuple((member_rmse / baseline_metrics.rmse).tolist()),
    )
