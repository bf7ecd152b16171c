"""How often the rules fire on simulated hourly markets, at the default check interval.

An argument, `drift` or `sharpe`, names the rule to measure. By default, both are measured.
"""

import sys

import numpy as np
import pandas as pd

import tidecast
from benchmarks.harness import print_table, use_temporary_home
from tidecast.core.time import HOUR_NS
from tidecast.monitoring.replay import simulate_live_loop
from tidecast.workspace import Workspace

TRAINING_BARS = 9500
BARS_PER_WEEK = 168  # one drift window
BARS_PER_MONTH = 720  # one Sharpe window
DRIFT_RUN_COUNT = 60
SHARPE_RUN_COUNT = 20

# The rules depend only on the features and on a tradable forecast, so a small model is sufficient.
SMALL_SPEC = {"members": "ridge", "ranges": "garch", "folds": {"count": 1}}


def find_alarm_indices(workspace: Workspace, seed: int, rule: str, live_bars: int, **simulation: float) -> np.ndarray:
    """Return the indices of the live bars at which `rule` fires. Nothing is retrained, so one champion has them all."""
    simulation_options = ",".join(f"{key}={value}" for key, value in simulation.items())
    bars = tidecast.read_bars(f"sim:bars={TRAINING_BARS + live_bars},seed={seed},{simulation_options}")
    name = f"{rule}-{live_bars}-{seed}"
    tidecast.train(bars[:TRAINING_BARS], name, follow=name, **SMALL_SPEC)
    workspace.lake.append(name, bars, "1h")
    close_times = bars["timestamp"].array.asi8[TRAINING_BARS - 1 :] + HOUR_NS
    alarms = simulate_live_loop(workspace, name, close_times, "never").alarms
    alarm_times = [pd.Timestamp(alarm["as_of"]).value for alarm in alarms if alarm["rule"] == rule]
    return np.searchsorted(close_times, alarm_times)


def measure_drift_rule(workspace: Workspace) -> list[list[str]]:
    """Measure false alarms in twelve stationary weeks, and detection in the week after volatility triples."""
    # The extra bars vary where the break falls between two checks.
    break_indices = 12 * BARS_PER_WEEK + 17 * np.arange(DRIFT_RUN_COUNT) % 84
    false_alarm_count = 0
    detection_count = 0
    for seed, break_index in enumerate(break_indices):
        indices = find_alarm_indices(workspace, seed, "drift", 14 * BARS_PER_WEEK, break_at=TRAINING_BARS + break_index)
        delays = indices - break_index
        false_alarm_count += (delays <= 0).sum()
        detection_count += ((delays > 0) & (delays <= BARS_PER_WEEK)).any()
    window_count = break_indices.sum() / BARS_PER_WEEK
    return [
        format_row("Drift, no change", false_alarm_count, window_count, "windows"),
        format_row("Drift, within a window of tripled volatility", detection_count, DRIFT_RUN_COUNT, "runs"),
    ]


def measure_sharpe_rule(workspace: Workspace) -> list[list[str]]:
    """Measure false alarms in three months with a signal, and detection in the two months after it ends."""
    break_index = 3 * BARS_PER_MONTH
    simulation = {
        "signal": 0.3,
        "volatility": 0.01,
        "break_at": TRAINING_BARS + break_index,
        "break_signal": 0,
        "break_volatility": 1,
    }
    false_alarm_count = 0
    detection_count = 0
    for seed in range(SHARPE_RUN_COUNT):
        delays = find_alarm_indices(workspace, seed, "sharpe", 5 * BARS_PER_MONTH, **simulation) - break_index
        false_alarm_count += (delays <= 0).any()
        detection_count += (delays > 0).any()
    return [
        format_row("Sharpe, in three windows with a signal", false_alarm_count, SHARPE_RUN_COUNT, "runs"),
        format_row("Sharpe, within two windows of its end", detection_count, SHARPE_RUN_COUNT, "runs"),
    ]


def format_row(label: str, alarm_count: int, total_count: float, unit: str) -> list[str]:
    return [label, f"{total_count:,.0f} {unit}", f"{alarm_count / total_count:.1%}"]


def main() -> None:
    measurements = {"drift": measure_drift_rule, "sharpe": measure_sharpe_rule}
    with use_temporary_home():
        workspace = Workspace.from_environment()
        rows = [row for rule in sys.argv[1:] or measurements for row in measurements[rule](workspace)]
    print_table(["Rule", "Of", "Fired in"], rows)


if __name__ == "__main__":
    main()
