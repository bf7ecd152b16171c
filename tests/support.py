"""Small specs, simulated bars and process helpers that many tests share."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import tidecast
from tidecast.core.errors import TidecastError

QUICK_SPEC = {
    "members": ["ridge"],
    "ranges": {"volatility": {"max_steps": 60}},
    "folds": {"count": 2},
    "lookback": 100,
}
PRICE_COLUMNS = ["point", "q05", "q10", "q25", "q50", "q75", "q90", "q95"]


def simulate_bars(bars=1500, **simulation_options):
    options = {"bars": bars, **simulation_options}
    return tidecast.read_bars("sim:" + ",".join(f"{key}={value}" for key, value in options.items()))


def shift_to_now(bars):
    """Shift the timestamps so that the last bar is the newest one that has closed."""
    timestamps = bars["timestamp"]
    interval = timestamps.iloc[1] - timestamps.iloc[0]
    newest_open = pd.Timestamp.now("UTC").floor(interval) - interval
    return bars.assign(timestamp=timestamps + (newest_open - timestamps.iloc[-1]))


def to_request_body(bars):
    return {"bars": json.loads(bars.to_json(orient="records", date_format="iso", double_precision=15))}


def train_model(bars, name="m", **overrides):
    return tidecast.train(bars, name, **QUICK_SPEC | overrides)


def perturb_from_row(bars, row, seed=0):
    """Keep the bars before `row`, and replace the prices and volumes from `row` on with very different ones."""
    perturbed = bars.copy()
    generator = np.random.default_rng(seed)
    factor = np.exp(generator.normal(0.001, 0.03, len(bars) - row).cumsum())
    perturbed.loc[row:, ["open", "high", "low", "close"]] *= factor[:, None]
    perturbed.loc[row:, ["volume", "taker_buy_volume"]] *= 7 * factor[:, None]
    return perturbed


@contextmanager
def expect_error(code, error_type=TidecastError):
    """Assert that the block raises `error_type` with this `code`. Yields pytest's `ExceptionInfo`."""
    with pytest.raises(error_type) as exception_info:
        yield exception_info
    assert exception_info.value.code == code, f"got the code {exception_info.value.code}: {exception_info.value}"


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=60, poll_seconds=0.05):
    """Wait until `condition()` is true, and return its value. A refused connection counts as false."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            value = condition()
        except OSError:
            value = None
        if value:
            return value
        assert time.monotonic() < deadline, f"the condition is still false after {timeout_seconds} s"
        time.sleep(poll_seconds)


@contextmanager
def run_process(*command, **popen_options):
    """Start a process, and terminate it when the block ends."""
    process = subprocess.Popen(list(map(str, command)), **popen_options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
