"""What the pages say about the monitor's results and retrainings. Every function is pure."""

from collections.abc import Mapping
from dataclasses import dataclass

from tidecast.core.text import format_count
from tidecast.core.time import MINUTE_NS, format_age, parse_timestamp_ns
from tidecast.dashboard.text import escape_markdown, format_badge, format_time
from tidecast.storage.ledger.attempts import Attempt
from tidecast.storage.ledger.rule_results import RuleResult

MAX_CHECK_AGE_NS = 5 * MINUTE_NS  # `tidecast monitor --watch` checks each minute.
INFORMATIVE_RULES = ("loss", "weights")  # These never fire, so their status `ok` is no verdict.
COUNT_NOUNS = {"outcomes": "outcome", "forecasts": "forecast"}  # by the key in a result's `numbers`
ATTEMPT_BADGES = {
    "open": format_badge("running", "blue"),
    "promoted": format_badge("promoted", "green"),
    "refused": format_badge("not promoted", "orange"),
    "failed": format_badge("failed", "red"),
}


@dataclass(frozen=True)
class MetricDefinition:
    """How the value of one rule is shown."""

    label: str
    number_format: str
    threshold_label: str
    help_text: str


@dataclass(frozen=True)
class LiveMetric:
    """A rule's current value. `captions` are lines of Markdown: its status, its sample size and its next test."""

    label: str
    value: str | None
    captions: list[str]
    help_text: str


METRIC_DEFINITIONS = {
    "drift": MetricDefinition(
        "Drift, in sigmas",
        ".1f",
        "limit",
        "The distance of the newest window's features from the training data, in standard deviations of the training "
        "period's windows. A value over the limit starts a retraining.",
    ),
    "sharpe": MetricDefinition(
        "Rolling Sharpe",
        ".2f",
        "minimum",
        "The annualized Sharpe ratio, after costs, of trading the forecasts served in `sharpe_window`, by any version. "
        "It is 0 if no forecast was large enough to trade on. A full window under the minimum starts a retraining.",
    ),
    "coverage": MetricDefinition(
        "Live 90% coverage",
        ".1%",
        "minimum",
        "The share of outcomes within the 90% prediction intervals served in `sharpe_window`, by any version, at the "
        "shortest horizon. The target is 90%, and the tolerance on either side narrows with more outcomes.",
    ),
    "loss": MetricDefinition(
        "Live loss / GARCH",
        ".3f",
        "GARCH is",
        "The quantile loss on the same outcomes as the coverage, divided by that of a random walk with GARCH "
        "prediction intervals. Under 1 is better than that baseline. It is not tested for significance.",
    ),
}


def is_check_outdated(results: Mapping[str, RuleResult], now_ns: int) -> bool:
    """Return whether `results`, those of one check, are too old to describe the present."""
    return any(now_ns - result.at > MAX_CHECK_AGE_NS for result in results.values())


def describe_check(results: Mapping[str, RuleResult], now_ns: int | None) -> str:
    """Say when a check ran, and on what. `now_ns` is None for a replay, whose checks have no meaningful age."""
    result = next(iter(results.values()))
    age = "in the replay" if now_ns is None else f"{format_age(max(now_ns - result.at, 0))} ago"
    return (
        f"Version {result.version} was checked at {format_time(result.at)} ({age}), "
        f"on bars until {format_time(result.as_of)}."
    )


def format_status_badge(result: RuleResult, is_outdated: bool) -> str:
    """Return the badge of a result. It is green only if the rule passed in a recent check."""
    if result.status == "fired" or result.numbers.get("is_alarm_active"):
        return format_badge("alarm", "red")
    if _is_beyond_threshold(result):
        return format_badge("over limit" if result.rule == "drift" else "under minimum", "orange")
    if is_outdated:
        return format_badge("outdated", "gray")
    if result.rule in INFORMATIVE_RULES:
        return format_badge("no alarm rule", "gray")
    if result.status == "ok":
        return format_badge("ok", "green")
    is_measured = result.rule in ("drift", "sharpe") and None not in (result.value, result.threshold)
    return format_badge("within limit" if is_measured else "waiting", "gray")


def list_live_metrics(results: Mapping[str, RuleResult], is_outdated: bool) -> list[LiveMetric]:
    """Return a metric for each of `METRIC_DEFINITIONS`, from the results of one check."""
    return [
        _create_metric(definition, results.get(rule), is_outdated) for rule, definition in METRIC_DEFINITIONS.items()
    ]


def list_result_rows(results: Mapping[str, RuleResult], is_outdated: bool) -> list[dict[str, str]]:
    """Return a table row, in Markdown, for each result of one check."""
    return [
        {
            "Rule": result.rule,
            "Status": format_status_badge(result, is_outdated),
            "Result": escape_markdown(result.reason),
        }
        for result in results.values()
    ]


def describe_attempt(attempt: Attempt) -> dict[str, str]:
    """Return a table row, in Markdown, that keeps a retraining's trigger apart from its result."""
    is_open = attempt.state == "open"
    # An attempt without a stored trigger has it in `reason` until it ends.
    trigger = attempt.trigger or (attempt.reason if is_open else "")
    result = ATTEMPT_BADGES[attempt.state]
    if attempt.version:
        result += f" Version {attempt.version}."
    if not is_open:
        result += f" {escape_markdown(attempt.reason)}"
    return {
        "Bars until": format_time(attempt.cutoff),
        "Trigger": f"**{attempt.rule}.** {escape_markdown(trigger)}",
        "Result": result,
    }


def describe_drift_window(result: RuleResult) -> str:
    """Return the label of a drift result that has a value."""
    kind = "Alarm" if result.status == "fired" else "Window"
    return f"{kind} of {format_time(result.as_of)}: {result.value:.1f} sigma, version {result.version}"


def _is_beyond_threshold(result: RuleResult) -> bool:
    """A rule can be `waiting` for its next test with such a value."""
    if result.value is None or result.threshold is None:
        return False
    if result.rule == "drift":
        return result.value > result.threshold
    return result.rule == "sharpe" and result.value < result.threshold


def _create_metric(definition: MetricDefinition, result: RuleResult | None, is_outdated: bool) -> LiveMetric:
    if result is None or result.value is None:
        return LiveMetric(definition.label, None, ["too few live bars so far"], definition.help_text)
    if result.threshold is None:
        status = "rule disabled"
    else:
        status = f"{definition.threshold_label} {result.threshold:{definition.number_format}}"
        if result.rule not in INFORMATIVE_RULES:
            status = f"{format_status_badge(result, is_outdated)} {status}"
    counts = [
        format_count(int(result.numbers[key]), noun) for key, noun in COUNT_NOUNS.items() if key in result.numbers
    ]
    captions = [status, *counts]
    if result.threshold is not None and result.numbers.get("next_test"):
        captions.append(f"next test {format_time(parse_timestamp_ns(result.numbers['next_test']))}")
    return LiveMetric(definition.label, format(result.value, definition.number_format), captions, definition.help_text)
