"""The demo: train on the older bars of a series, and replay the live loop over the rest."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from tidecast.bundle.drift_reference import get_default_window
from tidecast.core.progress import ProgressCallback
from tidecast.core.time import format_timestamp, parse_timestamp_ns
from tidecast.data.bars import Bars
from tidecast.data.sources import read_bars
from tidecast.monitoring.drift_report import write_drift_report
from tidecast.monitoring.monitored_model import load_monitored_model
from tidecast.monitoring.replay import ReplayResult, simulate_live_loop
from tidecast.promotion.resolution import require_champion
from tidecast.storage.manifest import Origin
from tidecast.workflows.pipeline import train_model
from tidecast.workflows.result import TrainingResult, get_report_path
from tidecast.workspace import Workspace

SAMPLE_SOURCE = "sample:nasdaq"
SAMPLE_LIVE_PERIOD = ("2008", "2009")  # the start, and the exclusive end

# The live period of any other source is the shorter of these two.
MAX_LIVE_FRACTION = 0.15
MAX_LIVE_WINDOWS = 12


@dataclass(frozen=True)
class DemoResult:
    """The initial training, the replay, and the final champion's forecast and training report."""

    training: TrainingResult
    live_bar_count: int
    replay: ReplayResult
    forecast: pd.DataFrame
    report_path: Path


def run_demo(workspace: Workspace, source: str, progress: ProgressCallback) -> DemoResult:
    """Run the demo on the bars of `source`, under the first unused name of `demo`, `demo-2`, `demo-3` and so on."""
    bars = read_bars(workspace, source).to_bars()
    live_start, live_end = _select_live_period(source, bars)
    name = _find_unused_name(workspace)

    # Without trades the Sharpe rule is a monthly refit, which would hide the effect of the drift rule.
    training = train_model(
        workspace,
        bars[:live_start].to_frame(),
        name,
        progress=progress,
        horizons=[1, 5],
        follow=name,
        monitoring={"min_sharpe": None},
    )
    # All live bars are stored at once. The simulated clock hides those that have not closed.
    workspace.lake.append(
        name,
        bars[live_start:live_end].to_frame(),
        bars.calendar.interval,
        calendar=bars.calendar.to_dict(),
        origin=Origin(source="the demo"),
    )
    replay = simulate_live_loop(workspace, name, bars.as_of[live_start - 1 : live_end], "drw", progress)

    progress("Writing the drift report", 0.95)
    _report_largest_drift(workspace, name)
    champion = load_monitored_model(workspace, require_champion(workspace, name))
    until = format_timestamp(bars.as_of[live_end - 1])
    forecast = champion.forecaster.forecast(f"lake:{name}", adapt=True, until=until)
    return DemoResult(training, live_end - live_start, replay, forecast, get_report_path(workspace, champion.version))


def _select_live_period(source: str, bars: Bars) -> tuple[int, int]:
    """Return the index of the first live bar, and the index after the last."""
    if source == SAMPLE_SOURCE:
        start, end = np.searchsorted(bars.time, [parse_timestamp_ns(year) for year in SAMPLE_LIVE_PERIOD])
        return int(start), int(end)
    live_bar_count = min(int(MAX_LIVE_FRACTION * len(bars)), MAX_LIVE_WINDOWS * get_default_window(bars.calendar.step))
    return len(bars) - max(live_bar_count, 1), len(bars)


def _find_unused_name(workspace: Workspace) -> str:
    used_names = {
        *workspace.ledger.decisions.count_by_model(),
        *workspace.registry.list_model_names(),
        *workspace.lake.list_series(),
    }
    candidates = ("demo" if number == 1 else f"demo-{number}" for number in count(1))
    return next(name for name in candidates if name not in used_names)


def _report_largest_drift(workspace: Workspace, name: str) -> None:
    """Write the drift report for the largest alarm, if there was one."""
    results = workspace.ledger.rule_results.list_for_model(name, "drift")
    alarms = [result for result in results if result.status == "fired"]
    if alarms:
        write_drift_report(workspace, max(alarms, key=lambda alarm: alarm.value or 0))
