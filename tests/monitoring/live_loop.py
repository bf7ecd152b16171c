"""Helpers that drive the live step and the monitor for the hourly model `m`."""

from tidecast.core.time import HOUR_NS
from tidecast.monitoring.monitor import Monitor
from tidecast.monitoring.replay import simulate_live_loop
from tidecast.serving.live_step import LiveStep


def get_close_times(bars):
    return bars["timestamp"].array.asi8 + HOUR_NS


def replay_bars(workspace, bars, initial_bar_count):
    """Store `bars`, and replay them without retraining, from the close of the last of `initial_bar_count`."""
    workspace.lake.append("m", bars, "1h")
    return simulate_live_loop(workspace, "m", get_close_times(bars)[initial_bar_count - 1 :], "never")


def check_at_time(workspace, now_ns, policy="drw"):
    return Monitor(workspace, policy, simulated_clock=lambda: int(now_ns)).check_model("m")


def forecast_at_time(workspace, now_ns):
    live_step = LiveStep(workspace, simulated_clock=lambda: int(now_ns))
    live_step.run_once()
    assert not live_step.error_tracker.active_errors
