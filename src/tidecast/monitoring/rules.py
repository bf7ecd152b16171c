"""The monitor's rules: pure functions that compare a statistic with its threshold and explain the result.

Whether a rule that fires may act is decided in `schedule` and `policy`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tidecast.bundle.manifest import Manifest
from tidecast.core.text import format_count
from tidecast.core.time import SECOND_NS, format_timestamp
from tidecast.data.bars import Bars
from tidecast.drift.distribution import compute_unscaled_features
from tidecast.drift.feed_anomalies import FeedDefects
from tidecast.evaluation.check import Check
from tidecast.evaluation.significance import compute_standard_error
from tidecast.models.adaptive import AdaptiveState
from tidecast.monitoring.live_metrics import (
    backtest_forecasts,
    check_not_worse,
    compute_interval_hits,
    compute_loss_ratio,
    compute_losses,
    select_scorable_rows,
)
from tidecast.monitoring.monitored_model import MonitoredModel
from tidecast.promotion.gate import COVERAGE_TOLERANCE
from tidecast.serving.staleness import describe_staleness
from tidecast.spec import Spec
from tidecast.storage.ledger.rule_results import RuleResult, RuleStatus
from tidecast.storage.ledger.schema import BASELINE_COLUMNS

MIN_OUTCOMES = 15
MIN_ON_TIME_FRACTION = 0.8  # of the bars in the Sharpe window
ROLLBACK_WINDOW_COUNT = 4  # A new champion is tested against the baseline after each of its first four windows.
STORED_FEATURE_COUNT = 12  # of the most drifted features, in a drift result's numbers
NAMED_FEATURE_COUNT = 3  # of those, in its reason

NOMINAL_COVERAGE = 0.9
NOMINAL_HIT_DEVIATION = 0.3  # sqrt(0.9 * 0.1), the standard deviation of one hit or miss
COVERAGE_STANDARD_ERRORS = 3  # Coverage is tested at every check, so its margin is wide.


def mark_as_waiting(result: RuleResult, explanation: str) -> RuleResult:
    """Return `result` with the status `waiting`, which reports its value and triggers nothing."""
    return replace(result, status="waiting", reason=f"{result.reason} {explanation}".rstrip())


def evaluate_age(manifest: Manifest, as_of: int, now_ns: int) -> RuleResult:
    """Fire if the bar after the one that closed at `as_of` is a whole interval overdue. The value is in seconds."""
    age_seconds = (now_ns - as_of) / SECOND_NS
    staleness = describe_staleness(manifest, as_of, now_ns)
    if staleness:
        return RuleResult("age", "fired", staleness, age_seconds)
    reason = f"The newest bar closed at {format_timestamp(as_of)}, and the next is not overdue."
    return RuleResult("age", "ok", reason, age_seconds)


def evaluate_feed(bars: Bars, defects: FeedDefects, hold_bar_count: int) -> RuleResult:
    """Fire while any of the newest `hold_bar_count` of `bars` has one of `defects`. `numbers` has their sizes."""
    frozen_bar_count = int(defects.frozen[-hold_bar_count:].max())
    jump_ratio = float(defects.jump[-hold_bar_count:].max())
    volume_ratio = float(defects.volume[-hold_bar_count:].max())
    numbers = {"frozen": frozen_bar_count, "jump": max(jump_ratio, 1), "volume": max(volume_ratio, 1)}
    remaining_bars = defects.count_bars_until_clear(hold_bar_count)
    if not remaining_bars:
        return RuleResult("feed", "ok", "The feed shows no frozen price, jump or change of unit.", numbers=numbers)

    symptoms = []
    if frozen_bar_count:
        symptoms.append(f"the close was constant for {frozen_bar_count:,} bars")
    if jump_ratio:
        symptoms.append(f"the close jumped by a factor of {jump_ratio:,.1f}")
    if volume_ratio:
        symptoms.append(f"the volume changed by a factor of {volume_ratio:.3g}, which suggests a change of unit")
    newest_defect_time = bars.time[defects.is_defective][-1]
    reason = (
        f"The feed appears to be broken: {'; '.join(symptoms)}. The newest bad bar is that of "
        f"{format_timestamp(newest_defect_time)}. Retraining and adaptation are suspended until it leaves the inputs, "
        f"in {format_count(remaining_bars, 'bar')}. Ingest corrected bars to resume them sooner."
    )
    return RuleResult("feed", "fired", reason, numbers=numbers)


def evaluate_drift(model: MonitoredModel, drift_bars: Bars | None) -> RuleResult:
    """Fire if the features of `drift_bars` are over `drift_sigma` from those of the training period.

    `drift_bars` holds the newest `model.drift_bar_count` bars, or is None if the series has fewer.
    """
    threshold = model.forecaster.spec.monitoring.drift_sigma
    distribution = model.reference.distribution
    if not distribution:
        return RuleResult("drift", "waiting", "No feature varied in the training data.", None, threshold)
    if drift_bars is None:
        reason = f"Measuring drift requires {model.drift_bar_count:,} bars in the followed series."
        return RuleResult("drift", "waiting", reason, None, threshold)

    names, values = compute_unscaled_features(model.forecaster.featurizer, drift_bars, model.reference.scale)
    sigmas, divergences = distribution.measure_drift(names, values)
    most_drifted_indices = np.argsort(np.array(distribution.usual) - divergences)[:STORED_FEATURE_COUNT]
    most_drifted = {
        distribution.names[index]: [round(float(divergences[index]), 4), distribution.usual[index]]
        for index in most_drifted_indices
    }

    has_fired = threshold is not None and sigmas > threshold
    reason = f"The features of the last {model.reference.window:,} bars are {sigmas:.1f} sigma from the training data"
    reason += f", against a limit of {threshold:g}." if threshold else ". The rule is disabled."
    if has_fired:
        reason += f" Most drifted: {', '.join(list(most_drifted)[:NAMED_FEATURE_COUNT])}."
    return RuleResult("drift", _to_status(has_fired), reason, sigmas, threshold, {"features": most_drifted})


def evaluate_sharpe(spec: Spec, rows: pd.DataFrame, bar_count: int) -> RuleResult:
    """Fire if trading on the shortest horizon's forecasts gives a Sharpe ratio under `min_sharpe`.

    Parameters
    ----------
    rows
        The champion's ledger rows in the Sharpe window. A late forecast takes no position.
    bar_count
        The number of bars that closed in that window.
    """
    threshold = spec.monitoring.min_sharpe
    rows = rows[rows["horizon"] == spec.horizons[0]]
    if len(rows) < 2:
        return RuleResult("sharpe", "waiting", "The ledger has too few forecasts for a Sharpe ratio.", None, threshold)
    backtest = backtest_forecasts(rows, spec.costs)

    reason = f"The {spec.monitoring.sharpe_window} Sharpe ratio is {backtest.sharpe:.2f}"
    reason += ". The rule is disabled." if threshold is None else f", against a minimum of {threshold:g}."
    if not backtest.round_trips:
        reason += " No forecast was large enough to trade on, which counts as 0."
    has_fired = threshold is not None and backtest.sharpe < threshold
    numbers = {"round_trips": backtest.round_trips, "net_return": backtest.net_return, "forecasts": len(rows)}
    result = RuleResult("sharpe", _to_status(has_fired), reason, backtest.sharpe, threshold, numbers)

    on_time_count = int((~rows["late"]).sum())
    if on_time_count < MIN_ON_TIME_FRACTION * bar_count:
        return mark_as_waiting(result, f"Only {on_time_count:,} of {bar_count:,} bars had a forecast on time.")
    return result


def evaluate_accuracy(spec: Spec, rows: pd.DataFrame) -> list[RuleResult]:
    """Return the `coverage` and `loss` results for the ledger `rows` of the shortest horizon. `loss` never fires."""
    horizon = spec.horizons[0]
    rows = select_scorable_rows(rows[rows["horizon"] == horizon])
    numbers: dict[str, float] = {"outcomes": len(rows)}
    if len(rows) < MIN_OUTCOMES:
        reason = f"The ledger has {len(rows)} recent outcomes of on-time forecasts; {MIN_OUTCOMES} are required."
        return [RuleResult(rule, "waiting", reason, numbers=numbers) for rule in ("coverage", "loss")]

    hits = compute_interval_hits(rows)
    coverage = float(hits.mean())
    standard_error = max(compute_standard_error(hits, horizon), NOMINAL_HIT_DEVIATION / len(rows) ** 0.5)
    margin = COVERAGE_TOLERANCE + COVERAGE_STANDARD_ERRORS * standard_error
    coverage_status = _to_status(abs(coverage - NOMINAL_COVERAGE) > margin)
    coverage_reason = (
        f"The 90% prediction interval covered {coverage:.1%} of {len(rows):,} outcomes; "
        f"the tolerance is {100 * margin:.1f} percentage points."
    )
    loss_ratio = compute_loss_ratio(rows)
    loss_reason = f"The quantile loss on those outcomes is {loss_ratio:.4f} of the baseline's."
    coverage_numbers = numbers | {"upper": NOMINAL_COVERAGE + margin}
    return [
        RuleResult("coverage", coverage_status, coverage_reason, coverage, NOMINAL_COVERAGE - margin, coverage_numbers),
        RuleResult("loss", "ok", loss_reason, loss_ratio, 1.0, numbers),
    ]


def summarize_weights(spec: Spec, states: list[AdaptiveState]) -> RuleResult:
    """Report the blend weights of each horizon. The value is the shortest horizon's shrinkage. It never fires."""
    weights_by_horizon = {
        str(horizon): dict(zip(spec.outputs, state.weights, strict=True))
        for horizon, state in zip(spec.horizons, states, strict=True)
    }
    first_weights = weights_by_horizon[str(spec.horizons[0])]
    weight_list = ", ".join(f"{member} {weight:.2f}" for member, weight in first_weights.items())
    shrinkage = states[0].shrinkage
    reason = f"{weight_list}; shrinkage {shrinkage:.2f}."
    return RuleResult("weights", "ok", reason, shrinkage, None, weights_by_horizon)


def evaluate_rollback(scorable_rows: pd.DataFrame, window_count: int) -> RuleResult:
    """Fire if a new champion's loss in its first `window_count` windows is significantly above the baseline's."""
    paired_losses = scorable_rows.assign(
        model_loss=compute_losses(scorable_rows), benchmark_loss=compute_losses(scorable_rows, BASELINE_COLUMNS)
    )
    check = check_not_worse(paired_losses, "the baseline", ROLLBACK_WINDOW_COUNT)
    numbers = check.numbers | {"windows": window_count}
    return RuleResult("rollback", _to_status(not check.passed), check.detail, numbers["p"], numbers["level"], numbers)


def summarize_rollback(scorable_rows: pd.DataFrame, tested_window_count: int) -> RuleResult:
    """Report a new champion's loss so far, between two tests of the rollback rule."""
    numbers: dict[str, float] = {"windows": tested_window_count, "outcomes": len(scorable_rows)}
    if scorable_rows.empty:
        return RuleResult("rollback", "waiting", "The new champion has no live outcome yet.", numbers=numbers)
    numbers["ratio"] = compute_loss_ratio(scorable_rows)
    reason = (
        f"On {format_count(len(scorable_rows), 'live outcome')}, the new champion's quantile loss is "
        f"{numbers['ratio']:.4f} of the baseline's."
    )
    return RuleResult("rollback", "waiting", reason, numbers=numbers)


def evaluate_shadow(rows: pd.DataFrame, version_number: int, min_outcomes: int) -> tuple[RuleResult, Check | None]:
    """Compare the version in shadow mode with the champion, on the ledger `rows` that both forecast on time.

    Returns
    -------
    result : RuleResult
    check : Check or None
        Whether to promote the version, which the result's reason leaves open.
        None until one horizon has `min_outcomes` paired outcomes.
    """
    rows = select_scorable_rows(rows)
    rows = rows.assign(loss=compute_losses(rows))
    shadow_rows = rows[rows["version"] == version_number].rename(columns={"loss": "model_loss"})
    champion_rows = rows[rows["role"] == "champion"].rename(columns={"loss": "benchmark_loss"})
    paired_losses = shadow_rows.merge(champion_rows, on=["as_of", "horizon"])

    outcome_count = int(paired_losses.groupby("horizon").size().max()) if len(paired_losses) else 0
    if outcome_count < min_outcomes:
        reason = f"Version {version_number} has {outcome_count:,} of the {min_outcomes:,} outcomes in `min_outcomes`."
        return RuleResult("shadow", "waiting", reason, outcome_count, min_outcomes), None
    check = check_not_worse(paired_losses, "the champion", test_count=1)
    return RuleResult("shadow", "ok", check.detail, numbers=check.numbers), check


def _to_status(has_fired: bool) -> RuleStatus:
    return "fired" if has_fired else "ok"
