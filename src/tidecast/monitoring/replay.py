"""Runs the live step and the monitor over historical bars, on a simulated clock."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tidecast.bundle.io import open_bundle
from tidecast.bundle.manifest import MANIFEST_FILE, Manifest
from tidecast.core.errors import InputError, TidecastError
from tidecast.core.progress import ProgressCallback, ignore_progress
from tidecast.core.settings import Settings
from tidecast.core.time import format_timestamp
from tidecast.data.bars import Bars
from tidecast.data.sources import Source, get_scheme, read_bars
from tidecast.monitoring.live_metrics import (
    backtest_forecasts,
    compute_interval_hits,
    compute_loss_ratio,
    select_scorable_rows,
)
from tidecast.monitoring.monitor import Monitor
from tidecast.monitoring.policy import RetrainingPolicy
from tidecast.monitoring.rules import MIN_OUTCOMES
from tidecast.monitoring.schedule import remove_next_test
from tidecast.promotion.operations import promote_version
from tidecast.promotion.resolution import require_champion
from tidecast.registry.publishing import publish_bundle
from tidecast.runtime.error_tracker import format_errors
from tidecast.serving.live_step import LiveStep
from tidecast.spec import ReadOptions, Spec
from tidecast.spec.policy import Policy
from tidecast.storage.ledger.decisions import get_current_actor
from tidecast.storage.plugins import load_plugins, store_plugin
from tidecast.workspace import Workspace

REPLAY_SERIES_NAME = "tidecast-replay"
REPLAY_SOURCE = f"lake:{REPLAY_SERIES_NAME}"


@dataclass(frozen=True)
class ReplayResult:
    """The events and scores of one policy. The fields are the keys of `tidecast replay --json`."""

    policy: RetrainingPolicy
    checks: int
    alarms: list[dict[str, object]]  # as_of, rule, value, reason
    retrains: list[dict[str, object]]  # as_of, promoted, rule, reason
    # The scores are those of the shortest horizon.
    pinball_ratio: float
    coverage_90: float
    sharpe: float


def simulate_live_loop(
    workspace: Workspace,
    name: str,
    as_of_times: np.ndarray,
    policy: RetrainingPolicy,
    progress: ProgressCallback = ignore_progress,
) -> ReplayResult:
    """Run the live step and the monitor for the model `name`, advancing the clock by one check interval at a time.

    Forecasts, rule results and retrained versions are written to `workspace`.

    Parameters
    ----------
    as_of_times
        Shape (bars,): the close time of each live bar, in UTC nanoseconds. The followed series must hold these bars.
    policy
        What starts a retraining.
    """
    now_ns = int(as_of_times[0])

    def get_simulated_time() -> int:
        return now_ns

    live_step = LiveStep(workspace, simulated_clock=get_simulated_time, model_name=name)
    monitor = Monitor(workspace, policy, simulated_clock=get_simulated_time)
    interval_bars = monitor.load_model(require_champion(workspace, name)).check_interval_bars
    check_times = np.unique(np.append(as_of_times[::interval_bars], as_of_times[-1])).tolist()
    for check_index, now_ns in enumerate(check_times):
        month = format_timestamp(now_ns)[: len("YYYY-MM")]
        progress(f"Replaying {month} under {policy}", check_index / len(check_times))
        live_step.run_once()
        if live_step.error_tracker.active_errors:
            raise TidecastError(format_errors(live_step.error_tracker.active_errors), code="replay_failed")
        monitor.check_model(name)
    live_step.run_once()  # Deploy a version that the last check promoted.
    return _summarize_replay(workspace, name, policy, int(as_of_times[0]), len(check_times))


def replay_history(
    workspace: Workspace,
    bundle_directory: Path,
    source: Source,
    since_ns: int,
    policy: RetrainingPolicy,
    progress: ProgressCallback = ignore_progress,
    model_policy: Policy | None = None,
    **read_options: object,
) -> ReplayResult:
    """Replay a model in a temporary workspace. `workspace` is only read.

    Parameters
    ----------
    source
        All the bars. Retraining also uses those before `since_ns`.
    since_ns
        When the model goes live, in UTC nanoseconds. A model that was trained on later bars is first retrained without
        them.
    model_policy
        The current policy of the model's name, which replaces the one in the bundle's spec.
    **read_options
        Fields of `ReadOptions`, for `source`.

    Raises
    ------
    InputError
        With the code `too_few_bars`, `tuned_on_replay_period` or `no_scored_forecasts`.
    """
    forecaster = open_bundle(workspace, bundle_directory)
    options = ReadOptions.parse({"interval": forecaster.spec.reading.interval} | read_options)
    bars = forecaster.validate_bars(read_bars(workspace, source, options, calendar=forecaster.manifest.calendar))
    start_index = max(np.searchsorted(bars.as_of, since_ns), forecaster.history_bars - 1)
    as_of_times = bars.as_of[start_index:]
    min_bar_count = MIN_OUTCOMES + forecaster.spec.horizons[0]
    if len(as_of_times) < min_bar_count:
        raise InputError(
            f"Too few bars to replay: {len(as_of_times)} close between --since and {format_timestamp(bars.as_of[-1])}, "
            f"and {min_bar_count} are required. Choose an earlier --since.",
            code="too_few_bars",
        )

    spec = model_policy.apply_to(forecaster.spec) if model_policy else forecaster.spec
    # Nobody can approve a manual promotion during a replay.
    promotion = "shadow" if spec.promotion == "shadow" else "auto"
    spec = spec.with_overrides(follow=REPLAY_SOURCE, workers=1, promotion=promotion)
    with _create_replay_workspace(workspace, spec, bars) as replay_workspace:
        if forecaster.train_end > as_of_times[0]:
            progress(f"Training on the bars until {format_timestamp(as_of_times[0])}", 0)
            _train_until(replay_workspace, spec, int(as_of_times[0]))
        else:
            # The version serves from `since_ns`, so the bars between its training data and then are not scored.
            copied_directory = shutil.copytree(bundle_directory, replay_workspace.settings.home / "bundle")
            manifest = forecaster.manifest.model_copy(update={"spec": spec})
            register_as_champion(replay_workspace, copied_directory, manifest)
        return simulate_live_loop(replay_workspace, spec.name, as_of_times, policy, progress)


def register_as_champion(workspace: Workspace, bundle_directory: Path, manifest: Manifest) -> None:
    """Overwrite the manifest of a copied bundle with `manifest`, publish the bundle, and force its promotion."""
    (bundle_directory / MANIFEST_FILE).write_text(manifest.model_dump_json(), encoding="utf-8")
    version = publish_bundle(workspace.registry, bundle_directory)
    promote_version(workspace, version, get_current_actor(), force_reason="The replay starts from this version.")


def _train_until(workspace: Workspace, spec: Spec, until_ns: int) -> None:
    from tidecast.workflows.pipeline import train_model

    if spec.tuning and pd.Timestamp(spec.tuning.until).value >= until_ns:
        raise InputError(
            f"The spec was tuned on bars until {spec.tuning.until:%Y-%m-%d}. Choose a later --since.",
            code="tuned_on_replay_period",
        )
    folds = dict(spec.folds) | {"borders": ()}  # Explicit borders may lie after `until_ns`.
    spec = spec.with_overrides(source=REPLAY_SOURCE, reading={"until": format_timestamp(until_ns)}, folds=folds)
    train_model(workspace, spec=spec)


@contextmanager
def _create_replay_workspace(workspace: Workspace, spec: Spec, bars: Bars) -> Iterator[Workspace]:
    """Yield a temporary workspace that holds `bars`, and the plugins and exogenous lake series that `spec` reads."""
    with tempfile.TemporaryDirectory(prefix="tidecast-") as temporary_directory:
        # Exogenous series outside the lake are still read from their configured endpoints.
        settings = Settings.for_directory(Path(temporary_directory)).with_overrides(
            exchange_url=workspace.settings.exchange_url, s3_endpoint_url=workspace.settings.s3_endpoint_url
        )
        replay_workspace = Workspace(settings)
        replay_workspace.lake.append(
            REPLAY_SERIES_NAME, bars.to_frame(), bars.calendar.interval, calendar=bars.calendar.to_dict()
        )
        lake_sources = {series.source for series in spec.outside if get_scheme(series.source) == "lake"}
        for source in sorted(lake_sources):
            series_name = source.partition(":")[2]
            manifest = workspace.lake.get_manifest(series_name)
            rows = workspace.lake.read(series_name)
            replay_workspace.lake.append(series_name, rows, manifest.interval, calendar=manifest.calendar)
        for plugin_file in load_plugins(workspace, spec.plugins).files:
            store_plugin(replay_workspace, plugin_file)
        yield replay_workspace


def _summarize_replay(
    workspace: Workspace, name: str, policy: RetrainingPolicy, since_ns: int, check_count: int
) -> ReplayResult:
    ledger = workspace.ledger
    spec = workspace.registry.fetch_manifest(require_champion(workspace, name)).spec
    rows = ledger.forecasts.read(name, since_ns, role="champion", horizon=spec.horizons[0])
    scorable_rows = select_scorable_rows(rows)
    if scorable_rows.empty:
        feed_result = ledger.rule_results.get_latest_by_rule(name)["feed"]
        raise InputError(f"No forecast could be scored. {feed_result.reason}", code="no_scored_forecasts")

    return ReplayResult(
        policy=policy,
        checks=check_count,
        alarms=[
            {
                "as_of": format_timestamp(result.as_of),
                "rule": result.rule,
                "value": result.value,
                "reason": remove_next_test(result.reason),
            }
            for result in ledger.rule_results.list_for_model(name, "drift", "sharpe")
            if result.status == "fired"
        ],
        retrains=[
            {
                "as_of": format_timestamp(attempt.cutoff),
                "promoted": attempt.state == "promoted",
                "rule": attempt.rule,
                "reason": attempt.reason,
            }
            for attempt in ledger.attempts.list_for_model(name)
        ],
        pinball_ratio=compute_loss_ratio(scorable_rows),
        coverage_90=float(compute_interval_hits(scorable_rows).mean()),
        sharpe=backtest_forecasts(rows, spec.costs).sharpe,
    )
