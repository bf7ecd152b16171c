"""The time of a drift check against Evidently's, and of the dashboard's pages over a year of minute forecasts."""

import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from browser import open_browser_page
from servers import DISCARD_OUTPUT, is_listening
from support import find_free_port, run_process, wait_until

import tidecast
from benchmarks.harness import TIDECAST, get_market_directory, print_table, use_temporary_home
from tidecast.core.time import MINUTE_NS
from tidecast.drift.distribution import ReferenceDistribution
from tidecast.monitoring.replay import simulate_live_loop
from tidecast.workspace import Workspace

FEATURE_COUNT = 50
ROW_COUNT = 50_000
DRIFT_WINDOW_ROWS = 5000

LIVE_BAR_COUNT = 525_600  # one year of minutes
TRAINING_BAR_COUNT = 70_000

# A text near the end of each page, which shows that the page has been rendered.
PAGE_END_TEXTS = {
    "Forecast": "Dated forecasts",
    "Drift": "Evidently's report",
    "Registry": "Decisions",
    "Overview": "live step",
}
THIRD_CHART_SVG_INDEX = 6  # Plotly draws three SVG layers for each chart.
IDLE_MILLISECONDS = 1500  # between page visits


def benchmark_drift_check() -> None:
    from evidently import Report
    from evidently.presets import DataDriftPreset

    names = [f"feature_{index}" for index in range(FEATURE_COUNT)]
    reference, current = np.random.default_rng(0).standard_t(5, (2, FEATURE_COUNT, ROW_COUNT)).astype(np.float32)

    start_time = time.perf_counter()
    ReferenceDistribution.fit(names, reference, DRIFT_WINDOW_ROWS).measure_drift(names, current)
    tidecast_seconds = time.perf_counter() - start_time

    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        report = Report([DataDriftPreset()])
        report.run(pd.DataFrame(current.T, columns=names), pd.DataFrame(reference.T, columns=names))
    evidently_seconds = time.perf_counter() - start_time
    print(
        f"{FEATURE_COUNT} features by {ROW_COUNT:,} rows, reference included: {tidecast_seconds:.3f} s; "
        f"Evidently {evidently_seconds:.1f} s; {evidently_seconds / tidecast_seconds:.0f}x\n"
    )


def benchmark_live_loop(workspace: Workspace) -> None:
    bars = tidecast.read_bars(get_market_directory() / "xbtusd_bitmex_1m.parquet")
    bars = bars.tail(TRAINING_BAR_COUNT + LIVE_BAR_COUNT)
    tidecast.train(bars[:TRAINING_BAR_COUNT], "xbt", follow="xbt")
    workspace.lake.append("xbt", bars, "1m")
    close_times = bars["timestamp"].array.asi8[TRAINING_BAR_COUNT:] + MINUTE_NS
    start_time = time.perf_counter()
    simulate_live_loop(workspace, "xbt", close_times, "never")
    print(f"A year of minute bars through the live step and the monitor: {time.perf_counter() - start_time:.0f} s\n")


def measure_page_load(page: Any, title: str) -> str:
    """Return the seconds from clicking a page's link until its last section and its charts are present."""
    start_time = time.perf_counter()
    page.get_by_role("link", name=title, exact=True).click()
    page.get_by_text(PAGE_END_TEXTS[title]).first.wait_for()
    if title in ("Forecast", "Drift"):
        page.locator(".js-plotly-plot .main-svg").nth(THIRD_CHART_SVG_INDEX).wait_for(state="attached")
    elapsed_seconds = time.perf_counter() - start_time
    page.wait_for_timeout(IDLE_MILLISECONDS)
    return f"{elapsed_seconds:.2f}"


def benchmark_dashboard() -> None:
    port = find_free_port()
    with run_process(TIDECAST, "dashboard", "--port", port, **DISCARD_OUTPUT), open_browser_page() as page:
        wait_until(lambda: is_listening(port))
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_text(PAGE_END_TEXTS["Overview"]).first.wait_for()
        first_visits = [measure_page_load(page, title) for title in PAGE_END_TEXTS]
        second_visits = [measure_page_load(page, title) for title in PAGE_END_TEXTS]
    print_table(["Page", "First visit, s", "Second, s"], zip(PAGE_END_TEXTS, first_visits, second_visits, strict=True))


if __name__ == "__main__":
    benchmark_drift_check()
    with use_temporary_home():
        benchmark_live_loop(Workspace.from_environment())
        benchmark_dashboard()
