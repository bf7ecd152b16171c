"""Which results a check records, and which actions follow. Every function is pure."""

from dataclasses import dataclass, replace
from typing import Literal

from tidecast.monitoring import retraining, rules
from tidecast.monitoring.actions import Action, EndShadowMode, Plan, RollBackChampion, StartRetraining
from tidecast.monitoring.check_progress import CheckProgress
from tidecast.monitoring.live_metrics import select_scorable_rows
from tidecast.monitoring.schedule import (
    LookSchedule,
    add_next_test,
    get_look_schedule,
    remove_next_test,
    schedule_drift_test,
    schedule_sharpe_test,
)
from tidecast.monitoring.snapshot import Evidence, Snapshot
from tidecast.storage.ledger.rule_results import RuleName, RuleResult

# `drw` retrains when the drift or the Sharpe rule fires, and `timer` after every `sharpe_window`.
RetrainingPolicy = Literal["drw", "timer", "never"]

FEED_HOLD_EXPLANATION = "No decision is made while the feed appears to be broken."


@dataclass(frozen=True)
class InputResults:
    """The results of the two rules on the input bars."""

    age: RuleResult
    feed: RuleResult

    @property
    def is_feed_valid(self) -> bool:
        """Whether the bars may be used for adaptation, retraining and decisions on versions."""
        return self.feed.status == "ok"


def evaluate_inputs(snapshot: Snapshot) -> InputResults:
    """Apply the `age` and `feed` rules."""
    champion = snapshot.champion
    return InputResults(
        age=rules.evaluate_age(champion.forecaster.manifest, snapshot.newest_as_of, snapshot.now_ns),
        feed=rules.evaluate_feed(snapshot.bars, snapshot.defects, champion.hold_bar_count),
    )


def plan_check(
    snapshot: Snapshot, inputs: InputResults, evidence: Evidence, progress: CheckProgress, policy: RetrainingPolicy
) -> Plan:
    """Apply the rules, and decide what to do. `progress` is stored for the next check."""
    schedule = get_look_schedule(snapshot, [inputs.age, inputs.feed])
    if schedule.is_look:
        progress = replace(progress, last_look=snapshot.newest_as_of)
    rollback = _plan_rollback(snapshot, evidence, inputs)
    is_rolled_back = bool(rollback.actions)
    shadow = _plan_shadow(snapshot, evidence, inputs, is_rolled_back)
    blocker = "the champion is rolled back" if is_rolled_back else _find_retraining_blocker(snapshot, inputs)

    results = [
        replace(inputs.age, numbers=progress.to_numbers()),
        inputs.feed,
        *_evaluate_performance(snapshot, evidence, schedule, blocker),
        *rollback.results,
        *shadow.results,
    ]
    actions: list[Action] = [*rollback.actions, *shadow.actions]
    retraining_action = None if blocker else _plan_retraining(snapshot, results, policy)
    if retraining_action:
        actions.append(retraining_action)
    results = [_attach_context(result, snapshot) for result in results]
    return Plan(results, actions, _list_superseded_rules(snapshot, results))


def _list_superseded_rules(snapshot: Snapshot, results: list[RuleResult]) -> list[RuleName]:
    """Select the previous results that the history does not need: it keeps each look, and each change of status."""
    superseded_rules = []
    for result in results:
        previous = snapshot.previous_results.get(result.rule)
        if not previous or (previous.status, previous.version) != (result.status, result.version):
            continue
        if previous.as_of == result.as_of or previous.as_of != snapshot.progress.last_look:
            superseded_rules.append(result.rule)
    return superseded_rules


def _find_retraining_blocker(snapshot: Snapshot, inputs: InputResults) -> str | None:
    """Return the reason why no retraining may start now, if there is one."""
    if not inputs.is_feed_valid:
        return "the feed appears to be broken"
    if snapshot.shadow:
        return f"version {snapshot.shadow.version.number} is in shadow mode"
    return retraining.find_attempt_blocker(snapshot.attempts, snapshot.now_ns)


def _evaluate_performance(
    snapshot: Snapshot, evidence: Evidence, schedule: LookSchedule, blocker: str | None
) -> list[RuleResult]:
    """Apply the drift, Sharpe, coverage, loss and weights rules."""
    spec = snapshot.champion.forecaster.spec
    drift = rules.evaluate_drift(snapshot.champion, evidence.drift_bars)
    window_bar_count = snapshot.count_bars_since(snapshot.sharpe_window_start)
    sharpe = rules.evaluate_sharpe(spec, evidence.recent_forecasts, window_bar_count)
    return [
        schedule_drift_test(drift, snapshot, evidence, schedule, blocker),
        schedule_sharpe_test(sharpe, snapshot, evidence, schedule, blocker),
        *rules.evaluate_accuracy(spec, evidence.recent_forecasts),
        rules.summarize_weights(spec, evidence.adaptive_states),
    ]


def _plan_rollback(snapshot: Snapshot, evidence: Evidence, inputs: InputResults) -> Plan:
    """Report a new champion's loss, and test it against the baseline's once after each complete window."""
    if evidence.champion_forecasts is None:
        return Plan([], [])
    champion = snapshot.champion
    rows = select_scorable_rows(evidence.champion_forecasts)
    window = max(champion.reference.window, rules.MIN_OUTCOMES)
    window_count, extra_bar_count = divmod(rows["as_of"].nunique(), window)
    if not inputs.is_feed_valid:
        result = rules.summarize_rollback(rows, snapshot.tested_window_count)
        return Plan([rules.mark_as_waiting(result, FEED_HOLD_EXPLANATION)], [])
    if window_count <= snapshot.tested_window_count:
        result = rules.summarize_rollback(rows, snapshot.tested_window_count)
        remaining_bars = (snapshot.tested_window_count + 1 - window_count) * window - extra_bar_count
        return Plan([add_next_test(result, snapshot, remaining_bars)], [])

    result = rules.evaluate_rollback(rows, window_count)
    if result.status == "fired":
        reason = f"Version {champion.version.number} underperformed the baseline. {result.reason}"
        return Plan([result], [RollBackChampion(reason)])
    if window_count < rules.ROLLBACK_WINDOW_COUNT:
        result = add_next_test(result, snapshot, window - extra_bar_count)
    return Plan([result], [])


def _plan_shadow(snapshot: Snapshot, evidence: Evidence, inputs: InputResults, is_rolled_back: bool) -> Plan:
    """End shadow mode once the version has `min_outcomes`."""
    shadow = snapshot.shadow
    if shadow is None or evidence.shadow_period_forecasts is None:
        return Plan([], [])
    version_number = shadow.version.number
    if is_rolled_back:
        reason = f"Version {version_number} leaves shadow mode without a verdict, because the champion is rolled back."
        return Plan([RuleResult("shadow", "waiting", reason)], [])
    result, check = rules.evaluate_shadow(
        evidence.shadow_period_forecasts, version_number, shadow.forecaster.spec.min_outcomes
    )
    if check is None:
        return Plan([result], [])
    if not inputs.is_feed_valid:
        return Plan([rules.mark_as_waiting(result, FEED_HOLD_EXPLANATION)], [])
    return Plan([result], [EndShadowMode(shadow.version, check)])


def _plan_retraining(snapshot: Snapshot, results: list[RuleResult], policy: RetrainingPolicy) -> StartRetraining | None:
    if policy == "never":
        return None
    last_attempt = snapshot.attempts[-1] if snapshot.attempts else None
    if last_attempt and last_attempt.state == "failed" and last_attempt.rule != retraining.MANUAL_RULE:
        return StartRetraining(last_attempt.rule, last_attempt.trigger or f"Retrying after {last_attempt.run} failed.")
    if policy == "timer":
        forecaster = snapshot.champion.forecaster
        last_cutoff = last_attempt.cutoff if last_attempt else forecaster.train_end
        if snapshot.newest_as_of - last_cutoff < snapshot.sharpe_window_ns:
            return None
        return StartRetraining("timer", f"{forecaster.spec.monitoring.sharpe_window} have passed.")
    for result in results:
        if result.rule in ("drift", "sharpe") and result.status == "fired":
            return StartRetraining(result.rule, remove_next_test(result.reason))
    return None


def _attach_context(result: RuleResult, snapshot: Snapshot) -> RuleResult:
    return replace(
        result,
        name=snapshot.name,
        version=snapshot.champion.version.number,
        as_of=snapshot.newest_as_of,
        at=snapshot.now_ns,
    )
