"""Records the outcomes that new bars reveal, and advances a version's adaptive state."""

from dataclasses import asdict

import numpy as np

from tidecast.core.time import HOUR_NS
from tidecast.data.bars import Bars
from tidecast.drift.feed_anomalies import FeedDefects
from tidecast.models.adaptive import compute_forecasts
from tidecast.models.targets import compute_forward_returns
from tidecast.monitoring.monitored_model import MonitoredModel
from tidecast.serving.adaptive_states import resolve_adaptive_states
from tidecast.storage.ledger import Ledger

MIN_UPDATE_INTERVAL_NS = HOUR_NS


class StateUpdater:
    """One update of one version, starting from the progress that the ledger holds when this is constructed.

    Attributes
    ----------
    scored_until
        For each horizon, the `as_of` up to which the outcomes were already recorded.
    since_ns, history_bars
        `update_from_bars` needs the bars that close after `since_ns`, and `history_bars` earlier ones.
    """

    def __init__(self, ledger: Ledger, model: MonitoredModel) -> None:
        self._ledger = ledger
        self._forecaster = model.forecaster
        self._name = model.forecaster.spec.name
        self._version_number = model.version.number
        self._horizons = model.forecaster.spec.horizons

        self._stored_state = ledger.adaptive_states.find_latest(self._name, self._version_number)
        self._state_as_of = self._stored_state.as_of if self._stored_state else model.forecaster.train_end

        earliest_forecast = ledger.forecasts.find_earliest(self._name)
        latest_forecast = ledger.forecasts.find_latest(self._name)
        self._latest_forecast_as_of = latest_forecast.as_of if latest_forecast else 0
        before_first_forecast = earliest_forecast.as_of - 1 if earliest_forecast else self._state_as_of

        self.scored_until: dict[int, int] = {
            horizon: ledger.forecasts.get_last_scored_time(self._name, horizon) or before_first_forecast
            for horizon in self._horizons
        }
        self.since_ns = min(self._state_as_of, *self.scored_until.values())
        self.history_bars = model.forecaster.history_bars + self._horizons[-1]

    def update_from_bars(self, bars: Bars, defects: FeedDefects, may_adapt: bool) -> None:
        """Record the new outcomes in `bars` and, if `may_adapt`, advance the adaptive state to the latest forecast.

        A return that starts at or spans a flagged bar is neither recorded nor learned. Nor is a row learned whose
        inputs hold one of `defects` unmasked.
        """
        forward_returns = compute_forward_returns(bars, self._horizons)
        self._record_outcomes(bars, forward_returns)
        if not may_adapt:
            return
        forward_returns[self._find_corrupted_rows(defects)] = np.nan
        forecast_bar_count = np.searchsorted(bars.as_of, self._latest_forecast_as_of, side="right")
        self._advance_state(bars[:forecast_bar_count], forward_returns)

    def _find_corrupted_rows(self, defects: FeedDefects) -> np.ndarray:
        """Return whether each bar's history has a defect that the featurizer does not remove."""
        is_unmasked = defects.volume > 0 if self._forecaster.featurizer.masks_anomalies else defects.is_defective
        indices = np.arange(len(is_unmasked))
        history_bars = self._forecaster.history_bars
        last_defect_indices = np.maximum.accumulate(np.where(is_unmasked, indices, -history_bars))
        return indices - last_defect_indices < history_bars

    def _record_outcomes(self, bars: Bars, forward_returns: np.ndarray) -> None:
        """Record the close at each unscored forecast's target, or NaN where its forward return is undefined."""
        as_of = bars.as_of
        for column_index, horizon in enumerate(self._horizons):
            origins = as_of[:-horizon]
            is_unscored = (origins > self.scored_until[horizon]) & (origins <= self._latest_forecast_as_of)
            rows = np.flatnonzero(is_unscored)
            closes = np.where(np.isnan(forward_returns[rows, column_index]), np.nan, bars.close[rows + horizon])
            self._ledger.forecasts.record_outcomes(self._name, horizon, as_of[rows], closes)

    def _advance_state(self, bars: Bars, forward_returns: np.ndarray) -> None:
        """Store the adaptive state as of the last of `bars`, at most once per `MIN_UPDATE_INTERVAL_NS`."""
        forecaster = self._forecaster
        as_of = bars.as_of
        if len(bars) < forecaster.history_bars or as_of[-1] - self._state_as_of < MIN_UPDATE_INTERVAL_NS:
            return
        first_new_index = int(np.searchsorted(as_of, self._state_as_of + 1))
        train_end_index = int(np.searchsorted(as_of, forecaster.train_end))
        start_index = max(first_new_index - self._horizons[-1], train_end_index, forecaster.history_bars - 1)

        # Each outcome is used exactly once: in the first update after its target bar has closed.
        target_indices = np.arange(start_index, len(bars))[:, None] + self._horizons
        is_new = (target_indices >= first_new_index) & (target_indices < len(bars))
        new_returns = np.where(is_new, forward_returns[start_index : len(bars)], np.nan)

        inputs = forecaster.compute_inputs(bars, start_index)
        previous_states = resolve_adaptive_states(forecaster, self._stored_state)
        outputs = forecaster.session.run(inputs.iter_batches())
        forecasts = compute_forecasts(forecaster.spec, bars.calendar, previous_states, outputs, inputs, new_returns)
        states = [asdict(forecast.state) for forecast in forecasts]
        self._ledger.adaptive_states.record(self._name, self._version_number, int(as_of[-1]), states)
