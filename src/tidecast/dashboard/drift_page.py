"""The Drift page: the monitor's statistics over time, and the retrainings that they triggered."""

import html
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from tidecast.dashboard.charts import AMBER, BLUE, CATEGORY_COLORS, GRAY, GREEN, RED, show_chart
from tidecast.dashboard.drift_report_section import show_drift_report
from tidecast.dashboard.rule_summaries import (
    describe_attempt,
    describe_check,
    describe_drift_window,
    is_check_outdated,
    list_result_rows,
)
from tidecast.dashboard.text import escape_markdown, format_time
from tidecast.dashboard.widgets import get_live_manifest, show_table, to_datetimes
from tidecast.monitoring.health import ModelHealth
from tidecast.promotion.state import ModelState
from tidecast.registry.version import Version
from tidecast.serving.series_reader import describe_missing_series
from tidecast.storage.ledger.attempts import Attempt
from tidecast.storage.ledger.rule_results import RuleName, RuleResult
from tidecast.workspace import Workspace

MAX_ATTEMPT_ROWS = 20
LATEST_WINDOW = "Latest window"
PLOTTED_RULES: tuple[RuleName, ...] = ("drift", "sharpe", "coverage", "loss", "weights")
ATTEMPT_COLORS = {"promoted": GREEN, "refused": AMBER, "open": GRAY, "failed": RED}
TICK_FORMATS = {"coverage": ".0%"}  # by rule

# The rule, the title and the threshold's label of each chart in the bottom row.
PERFORMANCE_CHARTS: tuple[tuple[RuleName, str, str], ...] = (
    ("sharpe", "Rolling Sharpe", "minimum"),
    ("coverage", "90% coverage", "minimum"),
    ("loss", "Quantile loss / GARCH", "GARCH"),
)


def show_page(workspace: Workspace, model_state: ModelState, health: ModelHealth) -> None:
    """Show the history of a model's rules, their current results, its retrainings, and its drift reports."""
    champion = model_state.champion
    if not champion:
        return
    results = workspace.ledger.rule_results.list_for_model(champion.name, *PLOTTED_RULES)
    attempts = workspace.ledger.attempts.list_for_model(champion.name)
    if not results:
        _show_unmonitored_notice(workspace, model_state, champion)
        _show_attempts(attempts)
        return
    history = {
        rule: [result for result in results if result.rule == rule and result.value is not None]
        for rule in PLOTTED_RULES
    }
    attempt_lines = _create_attempt_lines(attempts)
    if attempts:
        st.caption("Vertical lines mark retrainings: green if promoted, amber if not, red if failed, gray if running.")
    _show_rule_history("Drift, in sigmas of the training period's windows", history["drift"], attempt_lines, "limit")

    feature_column, weight_column = st.columns(2)
    with feature_column:
        drift_window = _select_drift_window(champion.name, history["drift"])
        if drift_window:
            _show_drifted_features(drift_window)
    with weight_column:
        _show_blend_weights(history["weights"], attempt_lines)
    columns = st.columns(len(PERFORMANCE_CHARTS))
    for column, (rule, title, threshold_label) in zip(columns, PERFORMANCE_CHARTS, strict=True):
        with column:
            _show_rule_history(title, history[rule], attempt_lines, threshold_label)

    _show_current_results(workspace, champion, health)
    _show_attempts(attempts)
    show_drift_report(workspace, champion.name, drift_window)


def _show_unmonitored_notice(workspace: Workspace, model_state: ModelState, champion: Version) -> None:
    manifest = get_live_manifest(workspace, model_state, champion)
    name = champion.name
    if manifest.spec.follow:
        notice = f"The monitor has not checked {name} yet. Run `tidecast monitor {name}`, or add `--watch`."
    else:
        notice = describe_missing_series(manifest)
    st.info(escape_markdown(notice))


def _show_current_results(workspace: Workspace, champion: Version, health: ModelHealth) -> None:
    st.subheader("Latest rule results", anchor=False)
    results = workspace.ledger.rule_results.get_current(champion.name, champion.number)
    if not results:
        st.info(
            f"The monitor has no current check of version {champion.number}. Run `tidecast monitor {champion.name}`."
        )
        return
    now_ns = None if health.replay else workspace.clock()
    st.caption(describe_check(results, now_ns))
    show_table(list_result_rows(results, is_outdated=now_ns is not None and is_check_outdated(results, now_ns)))


def _create_attempt_lines(attempts: list[Attempt]) -> list[dict[str, Any]]:
    """Return a Plotly shape for each attempt: a vertical line at its cutoff."""
    vertical_line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    cutoffs = to_datetimes(attempt.cutoff for attempt in attempts)
    return [
        vertical_line | {"x0": cutoff, "x1": cutoff, "line": {"color": ATTEMPT_COLORS[attempt.state], "width": 1}}
        for cutoff, attempt in zip(cutoffs, attempts, strict=True)
    ]


def _show_rule_history(
    title: str, results: list[RuleResult], attempt_lines: list[dict[str, Any]], threshold_label: str
) -> None:
    if not results:
        st.caption(f"{title}: there are too few live bars so far.")
        return
    times = to_datetimes(result.as_of for result in results)
    values = [result.value for result in results]
    traces = [go.Scatter(x=times, y=values, showlegend=False, name="", line_color=BLUE)]
    thresholds = [result.threshold for result in results]
    if any(threshold is not None for threshold in thresholds):
        dashed_line = {"color": RED, "dash": "dash", "width": 1}
        traces.append(go.Scatter(x=times, y=thresholds, name=threshold_label, mode="lines", line=dashed_line))
    alarms = [result for result in results if result.status == "fired"]
    alarm_trace = go.Scatter(
        x=to_datetimes(alarm.as_of for alarm in alarms),
        y=[alarm.value for alarm in alarms],
        name="alarm",
        mode="markers",
        marker={"color": RED, "size": 9},
    )
    show_chart(title, [*traces, alarm_trace], shapes=attempt_lines, yaxis_tickformat=TICK_FORMATS.get(results[0].rule))


def _select_drift_window(name: str, drift_results: list[RuleResult]) -> RuleResult | None:
    """Let the user select the latest window or an alarm's. The selection persists when new results arrive."""
    if not drift_results:
        return None
    choices = {LATEST_WINDOW: drift_results[-1]}
    choices |= {describe_drift_window(result): result for result in reversed(drift_results) if result.status == "fired"}
    return choices[st.selectbox("The latest window, or an alarm's", list(choices), key=f"drift_window/{name}")]


def _show_drifted_features(drift_window: RuleResult) -> None:
    features = drift_window.numbers["features"]
    names = [html.escape(name) for name in features]  # Plotly interprets HTML tags in labels.
    divergences, reference_divergences = zip(*features.values(), strict=True)
    traces = [
        go.Bar(x=divergences, y=names, name="this window", orientation="h", marker_color=BLUE),
        go.Bar(x=reference_divergences, y=names, name="typical", orientation="h", marker_color=GRAY),
    ]
    title = f"The most drifted features at {format_time(drift_window.as_of)}"
    show_chart(title, traces, height=380, yaxis_autorange="reversed", xaxis_title="KL divergence")


def _show_blend_weights(weight_results: list[RuleResult], attempt_lines: list[dict[str, Any]]) -> None:
    if not weight_results:
        return
    horizon = st.selectbox("Horizon, in bars", list(weight_results[-1].numbers))
    times = to_datetimes(result.as_of for result in weight_results)
    weight_history = [result.numbers.get(horizon, {}) for result in weight_results]
    members = dict.fromkeys(member for weights in weight_history for member in weights)
    traces = [
        go.Scatter(
            x=times, y=[weights.get(member) for weights in weight_history], name=html.escape(member), showlegend=True
        )
        for member in members
    ]
    show_chart(
        "Blend weights", traces, height=380, shapes=attempt_lines, yaxis_rangemode="tozero", colorway=CATEGORY_COLORS
    )


def _show_attempts(attempts: list[Attempt]) -> None:
    if not attempts:
        return
    st.subheader("Retrainings", anchor=False)
    if len(attempts) > MAX_ATTEMPT_ROWS:
        st.caption(f"The latest {MAX_ATTEMPT_ROWS} of {len(attempts):,}.")
    show_table([describe_attempt(attempt) for attempt in reversed(attempts[-MAX_ATTEMPT_ROWS:])])
