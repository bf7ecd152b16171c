"""When the statistical rules may test. Their values are current at every check, but more tests raise more alarms.

A look is a check at which the drift and Sharpe rules may test. There are `CHECKS_PER_WINDOW` looks in each window.
"""

from dataclasses import dataclass, replace

from tidecast.core.text import format_count
from tidecast.core.time import format_timestamp
from tidecast.monitoring import rules
from tidecast.monitoring.snapshot import Evidence, Snapshot
from tidecast.storage.ledger.rule_results import RuleResult

# Drift that exceeds its limit by this many sigmas fires at any look. A smaller excess is tested once per window.
IMMEDIATE_DRIFT_MARGIN = 0.5
NEXT_TEST_PREFIX = " The next test is "


@dataclass(frozen=True)
class LookSchedule:
    """Whether this check is a look, and the number of bars until the next one and between later ones."""

    is_look: bool
    remaining_bars: int
    interval_bars: int

    def count_bars_until_look(self, min_bar_count: int) -> int:
        """Return the number of bars until the first later look that is at least `min_bar_count` bars away."""
        excess_bars = max(min_bar_count - self.remaining_bars, 0)
        return self.remaining_bars + -(-excess_bars // self.interval_bars) * self.interval_bars


def get_look_schedule(snapshot: Snapshot, input_results: list[RuleResult]) -> LookSchedule:
    """A look is due if the champion or the status of one of `input_results` has changed, or an interval has passed."""
    interval_bars = snapshot.champion.check_interval_bars
    remaining_bars = interval_bars - snapshot.count_bars_since(snapshot.progress.last_look)
    is_look = remaining_bars <= 0
    for result in input_results:
        previous = snapshot.previous_results.get(result.rule)
        if not previous or (previous.status, previous.version) != (result.status, snapshot.champion.version.number):
            is_look = True
    return LookSchedule(is_look, interval_bars if is_look else remaining_bars, interval_bars)


def schedule_drift_test(
    result: RuleResult, snapshot: Snapshot, evidence: Evidence, schedule: LookSchedule, blocker: str | None
) -> RuleResult:
    """Mark a drift result as waiting between looks, and while its window overlaps something that invalidates the test.

    An alarm also waits if there is a `blocker`, the reason why no retraining may start. `numbers["is_alarm_active"]`
    says whether the drift is significant, whatever the status.
    """
    if result.value is None or result.threshold is None:
        return result
    champion = snapshot.champion
    window = champion.reference.window
    exceeds_limit = result.status == "fired"
    is_large = result.value > result.threshold + IMMEDIATE_DRIFT_MARGIN

    # The number of bars for which each condition still prevents a test, by its explanation.
    invalid_window_delays = {
        "Most of these bars are training data.": window // 2 - snapshot.count_bars_since(champion.forecaster.train_end),
        "A defect of the feed affects these features.": snapshot.defects.count_bars_until_clear(
            champion.drift_bar_count
        ),
    }
    delays = dict(invalid_window_delays)
    if exceeds_limit:
        bars_since_alarm = snapshot.count_bars_since(_get_last_alarm_time("drift", snapshot, evidence))
        delays["The rule has already fired within the last window."] = window - bars_since_alarm
    last_test = evidence.last_decided_results.get("drift")
    if last_test and not is_large:
        delays[""] = window - snapshot.count_bars_since(last_test.as_of)
    delay_bars = max(delays.values())
    is_tested = schedule.is_look and delay_bars <= 0

    previous = snapshot.previous_results.get("drift")
    was_active = bool(previous and previous.version == champion.version.number and is_drift_alarm_active(previous))
    is_window_valid = max(invalid_window_delays.values()) <= 0
    is_active = exceeds_limit and is_window_valid and (is_tested or is_large or was_active)
    result = replace(result, numbers=result.numbers | {"is_alarm_active": is_active})
    if not is_tested:
        result = rules.mark_as_waiting(result, next((text for text, delay in delays.items() if delay > 0), ""))
    elif exceeds_limit and blocker:
        result = rules.mark_as_waiting(result, f"Retraining is deferred: {blocker}.")
    else:
        delay_bars = window
    return add_next_test(result, snapshot, schedule.count_bars_until_look(delay_bars))


def schedule_sharpe_test(
    result: RuleResult, snapshot: Snapshot, evidence: Evidence, schedule: LookSchedule, blocker: str | None
) -> RuleResult:
    """Let a Sharpe alarm fire only at a look, a full window after going live, retraining or the last alarm."""
    if result.value is None or result.threshold is None:
        return result
    last_event_time = max(
        _get_last_alarm_time("sharpe", snapshot, evidence),
        evidence.first_on_time_as_of,
        *(attempt.cutoff for attempt in snapshot.attempts),
    )
    earliest_time = last_event_time + snapshot.sharpe_window_ns
    if result.status == "fired":
        if snapshot.newest_as_of < earliest_time:
            result = rules.mark_as_waiting(
                result, "The rule requires a full window since the last retraining or alarm."
            )
        elif not schedule.is_look:
            result = rules.mark_as_waiting(result, "")
        elif blocker:
            result = rules.mark_as_waiting(result, f"Retraining is deferred: {blocker}.")
        else:
            earliest_time = snapshot.newest_as_of + snapshot.sharpe_window_ns
    next_test = format_timestamp(max(snapshot.get_future_as_of(schedule.remaining_bars), earliest_time))
    reason = f"{result.reason}{NEXT_TEST_PREFIX}due from {next_test}."
    return replace(result, reason=reason, numbers=result.numbers | {"next_test": next_test})


def add_next_test(result: RuleResult, snapshot: Snapshot, bar_count: int) -> RuleResult:
    """Add to `result` that its next test is `bar_count` bars after the newest."""
    next_test = format_timestamp(snapshot.get_future_as_of(bar_count))
    reason = f"{result.reason}{NEXT_TEST_PREFIX}in {format_count(bar_count, 'bar')}, at {next_test}."
    return replace(result, reason=reason, numbers=result.numbers | {"next_test": next_test})


def remove_next_test(reason: str) -> str:
    """Return a result's `reason` without its last sentence on the next test, for a record that outlives it."""
    return reason.partition(NEXT_TEST_PREFIX)[0]


def is_drift_alarm_active(result: RuleResult) -> bool:
    """Return whether a drift result has fired, or waits while the drift is still significant."""
    return result.status == "fired" or bool(result.numbers.get("is_alarm_active"))


def _get_last_alarm_time(rule: str, snapshot: Snapshot, evidence: Evidence) -> int:
    """Return the `as_of` of the last alarm, or 0. Attempts count too, since a crash can lose the alarm's result."""
    alarm_times = [attempt.cutoff for attempt in snapshot.attempts if attempt.rule == rule]
    last_alarm = evidence.last_fired_results.get(rule)
    return max([last_alarm.as_of if last_alarm else 0, *alarm_times])
