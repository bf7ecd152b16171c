"""The inputs of one check of a model. All reading happens here, so that the rules and the policy do no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tidecast.core.time import parse_duration_ns
from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bars import Bars
from tidecast.drift.feed_anomalies import FeedDefects, find_feed_defects
from tidecast.models.adaptive import AdaptiveState
from tidecast.monitoring.check_progress import CheckProgress
from tidecast.monitoring.monitored_model import MonitoredModel
from tidecast.monitoring.rules import ROLLBACK_WINDOW_COUNT
from tidecast.monitoring.state_updater import StateUpdater
from tidecast.promotion.state import ModelState
from tidecast.serving.adaptive_states import resolve_adaptive_states
from tidecast.storage.ledger import Ledger
from tidecast.storage.ledger.attempts import Attempt
from tidecast.storage.ledger.forecasts import RecentForecastReader
from tidecast.storage.ledger.rule_results import RuleResult, RuleStatus
from tidecast.storage.manifest import SeriesManifest


@dataclass(frozen=True)
class Snapshot:
    """What every check reads. Times are in UTC nanoseconds."""

    now_ns: int
    model_state: ModelState
    champion: MonitoredModel
    shadow: MonitoredModel | None
    attempts: list[Attempt]  # oldest first
    previous_results: dict[str, RuleResult]  # the latest of each rule
    progress: CheckProgress  # as the previous check left it
    series_manifest: SeriesManifest  # of the followed series; no newer than `bars`
    bars: Bars  # of the followed series, up to `newest_as_of`
    defects: FeedDefects  # of `bars`
    newest_as_of: int
    sharpe_window_ns: int
    scored_until: int  # Every forecast up to this `as_of` had its outcome before this check.

    @property
    def name(self) -> str:
        """The model's name."""
        return self.champion.version.name

    @property
    def sharpe_window_start(self) -> int:
        """The start of the period that the Sharpe ratio, the coverage and the loss are computed on."""
        return self.newest_as_of - self.sharpe_window_ns

    @property
    def tested_window_count(self) -> int:
        """The number of the champion's live windows that the rollback rule has tested."""
        last_result = self.previous_results.get("rollback")
        if last_result and last_result.version == self.champion.version.number:
            return int(last_result.numbers["windows"])
        return 0

    @property
    def is_in_rollback_period(self) -> bool:
        """Whether the champion replaced another one so recently that the rollback rule still applies."""
        decision = self.model_state.champion_decision
        return (
            self.champion.forecaster.spec.monitoring.rollback
            and decision is not None
            and decision.action == "promote"
            and len(self.model_state.champion_stack) > 1
            and self.tested_window_count < ROLLBACK_WINDOW_COUNT
        )

    @cached_property
    def _close_times(self) -> np.ndarray:
        return self.bars.as_of

    def count_bars_since(self, time_ns: int) -> int:
        """Return how many of `bars` closed after `time_ns`."""
        return len(self.bars) - int(np.searchsorted(self._close_times, time_ns, side="right"))

    def get_future_as_of(self, bar_count: int) -> int:
        """Return the close time of the bar that is `bar_count` bars after the newest."""
        calendar = self.bars.calendar
        return int(calendar.get_close_times(calendar.advance(self.bars.time[-1:], bar_count))[0])


@dataclass(frozen=True)
class Evidence:
    """What a check reads after the new outcomes have been recorded."""

    recent_forecasts: pd.DataFrame  # the champion's ledger rows in the Sharpe window
    adaptive_states: list[AdaptiveState]  # the champion's, one per horizon
    drift_bars: Bars | None  # one drift window, with the exogenous series joined; None if drift cannot be measured
    last_decided_results: dict[str, RuleResult]  # of each rule, the latest whose status is `ok` or `fired`
    last_fired_results: dict[str, RuleResult]
    first_on_time_as_of: int  # of the first champion forecast that was not late; 0 if there is none
    champion_forecasts: pd.DataFrame | None  # all of this version's rows, during its rollback period
    shadow_period_forecasts: pd.DataFrame | None  # every version's rows since the end of the shadow's training data


def take_snapshot(
    ledger: Ledger,
    model_state: ModelState,
    champion: MonitoredModel,
    shadow: MonitoredModel | None,
    updaters: Sequence[StateUpdater],
    now_ns: int,
) -> Snapshot:
    """Read the ledger, and enough bars for both the rules and `updaters`, of which the first is the champion's."""
    name = champion.version.name
    reader = champion.series_reader
    reference = champion.reference
    series_manifest = reader.lake.get_manifest(reader.series_name)
    newest_as_of = reader.get_newest_as_of(now_ns)
    sharpe_window_ns = parse_duration_ns(champion.forecaster.spec.monitoring.sharpe_window)
    since_ns = min(newest_as_of - sharpe_window_ns, *(updater.since_ns for updater in updaters))
    # The feed rule compares each bar of the drift window's history with the window before it.
    history_bars = 2 * reference.window + max(updater.history_bars for updater in updaters)
    bars = reader.read_bars(since_ns, history_bars, now_ns)
    previous_results = _read_latest_results(ledger, model_state)
    return Snapshot(
        now_ns=now_ns,
        model_state=model_state,
        champion=champion,
        shadow=shadow,
        attempts=ledger.attempts.list_for_model(name, model_state.started_at),
        previous_results=previous_results,
        progress=CheckProgress.from_result(previous_results.get("age")),
        series_manifest=series_manifest,
        bars=bars,
        defects=find_feed_defects(bars, detect_anomalies(bars), reference.limits, reference.window),
        newest_as_of=int(bars.as_of[-1]),
        sharpe_window_ns=sharpe_window_ns,
        scored_until=min(updaters[0].scored_until.values()),
    )


def read_evidence(ledger: Ledger, snapshot: Snapshot, forecast_reader: RecentForecastReader) -> Evidence:
    """Read the forecasts, the adaptive state and the earlier results that the statistical rules need."""
    name = snapshot.name
    forecaster = snapshot.champion.forecaster
    version_number = snapshot.champion.version.number

    champion_forecasts = None
    if snapshot.is_in_rollback_period:
        champion_forecasts = ledger.forecasts.read(name, forecaster.train_end, version=version_number)
    shadow_period_forecasts = None
    if snapshot.shadow:
        shadow_period_forecasts = ledger.forecasts.read(name, snapshot.shadow.forecaster.train_end)

    stored_state = ledger.adaptive_states.find_latest(name, version_number)
    first_on_time = ledger.forecasts.find_earliest(name, role="champion", late=False)
    return Evidence(
        recent_forecasts=forecast_reader.read_window(
            snapshot.sharpe_window_start, snapshot.newest_as_of, snapshot.scored_until
        ),
        adaptive_states=resolve_adaptive_states(forecaster, stored_state),
        drift_bars=_read_drift_bars(snapshot.champion, snapshot.bars),
        last_decided_results=_read_latest_results(ledger, snapshot.model_state, "ok", "fired"),
        last_fired_results=_read_latest_results(ledger, snapshot.model_state, "fired"),
        first_on_time_as_of=first_on_time.as_of if first_on_time else 0,
        champion_forecasts=champion_forecasts,
        shadow_period_forecasts=shadow_period_forecasts,
    )


def _read_latest_results(ledger: Ledger, model_state: ModelState, *statuses: RuleStatus) -> dict[str, RuleResult]:
    """Leave out the results of a deleted model that had the same name."""
    results = ledger.rule_results.get_latest_by_rule(model_state.name, *statuses)
    started_at = model_state.started_at
    return {rule: result for rule, result in results.items() if not started_at or result.at >= started_at}


def _read_drift_bars(model: MonitoredModel, bars: Bars) -> Bars | None:
    if not model.reference.distribution or len(bars) < model.drift_bar_count:
        return None
    return model.forecaster.join_and_select_columns(bars[-model.drift_bar_count :])
