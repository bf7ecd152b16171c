"""The latency from a bar's close message to its forecast in the ledger, through `tidecast feed` and `tidecast live`.

It runs in real time, against an exchange on loopback. The hundred models are one trained bundle under a hundred names,
each with its own series. An argument of 1 or 100 selects one scenario.
"""

import os
import shutil
import sys
import time
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa
from fake_live_exchange import FakeLiveExchange
from servers import DISCARD_OUTPUT
from support import run_process, wait_until

import tidecast
from benchmarks.harness import TIDECAST, print_table, use_temporary_home
from tidecast.core.time import SECOND_NS, parse_duration_ns
from tidecast.monitoring.replay import register_as_champion
from tidecast.promotion.resolution import locate_bundle
from tidecast.storage.ledger.schema import forecasts
from tidecast.workspace import Workspace

HISTORY_BARS = 3000
FUTURE_BARS = 600


class Scenario(NamedTuple):
    model_count: int
    interval: str
    close_count: int  # how many bar closes are measured


SCENARIOS = (Scenario(1, "1s", 120), Scenario(100, "1m", 4))


def simulate_bars_around_now(interval: str) -> pd.DataFrame:
    """Return `HISTORY_BARS` bars that have closed, followed by `FUTURE_BARS` that have not."""
    step_ns = parse_duration_ns(interval)
    bars = tidecast.read_bars(f"sim:bars={HISTORY_BARS + FUTURE_BARS},interval={interval}")
    first_bar_number = time.time_ns() // step_ns - HISTORY_BARS
    bars["timestamp"] = pd.to_datetime((first_bar_number + np.arange(len(bars))) * step_ns, utc=True)
    return bars


def register_models(workspace: Workspace, names: list[str], history: pd.DataFrame, interval: str) -> None:
    """Train one bundle, and register a copy as the champion of each name."""
    manifest = tidecast.train(history, "template").manifest
    template_directory = locate_bundle(workspace, "template@1")
    for name in names:
        workspace.lake.append(name, history, interval)
        spec = manifest.spec.with_overrides(name=name, follow=name)
        bundle_directory = shutil.copytree(template_directory, workspace.settings.home / name)
        register_as_champion(workspace, bundle_directory, manifest.model_copy(update={"spec": spec}))


def has_all_forecasts(workspace: Workspace, names: list[str], as_of: int) -> bool:
    query = sa.select(sa.func.count()).where(forecasts.c.name.in_(names), forecasts.c.as_of == as_of)
    with workspace.ledger.begin_transaction() as connection:
        return connection.scalar(query) == len(names)


def measure_latencies_ms(workspace: Workspace, scenario: Scenario) -> list[float]:
    """Return, for each close, the time until every model's forecast is in the ledger."""
    names = [f"coin{index}" for index in range(scenario.model_count)]
    bars = simulate_bars_around_now(scenario.interval)
    register_models(workspace, names, bars[:HISTORY_BARS], scenario.interval)
    markets = {f"{name.upper()}/USDT": bars for name in names}
    sources = [f"{name}=binance:{name}/USDT" for name in names]
    open_times = bars["timestamp"].array.asi8.tolist()
    poll_seconds = 0.002 * scenario.model_count**0.5

    latencies_ms: list[float] = []
    with (
        FakeLiveExchange(markets, HISTORY_BARS, scenario.interval) as exchange,
        run_process(TIDECAST, "live", **DISCARD_OUTPUT),
        run_process(TIDECAST, "feed", *sources, env=os.environ | exchange.environment, **DISCARD_OUTPUT),
    ):
        exchange.wait_for_feed()
        wait_until(partial(has_all_forecasts, workspace, names, open_times[HISTORY_BARS]), timeout_seconds=300)
        while len(latencies_ms) < scenario.close_count:
            as_of = open_times[exchange.closed_count + 1]
            time_to_close_ns = as_of - time.time_ns()
            time.sleep(max(time_to_close_ns / SECOND_NS, 0))
            sent_at_ns = exchange.close_bar()
            wait_until(partial(has_all_forecasts, workspace, names, as_of), poll_seconds=poll_seconds)
            if time_to_close_ns > 0:  # The other bars closed during the setup.
                latencies_ms.append((time.time_ns() - sent_at_ns) / 1e6)
    return latencies_ms


def main() -> None:
    selected_model_counts = sys.argv[1:]
    rows = []
    for scenario in SCENARIOS:
        if selected_model_counts and str(scenario.model_count) not in selected_model_counts:
            continue
        with use_temporary_home():
            latencies_ms = measure_latencies_ms(Workspace.from_environment(), scenario)
        quantiles_ms = np.quantile(latencies_ms, [0.5, 0.99, 1])
        rows.append([*scenario, *(f"{value:,.0f}" for value in quantiles_ms)])
    print_table(["Models", "Bars", "Closes", "p50 ms", "p99 ms", "Slowest ms"], rows)


if __name__ == "__main__":
    main()
