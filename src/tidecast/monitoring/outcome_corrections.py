"""Corrects the recorded outcomes of forecasts after their bars were revised or backfilled."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tidecast.data.anomalies import CONTEXT_BARS, MIN_JUMP
from tidecast.data.bars import Bars
from tidecast.models.targets import compute_forward_returns
from tidecast.monitoring.check_progress import CheckProgress, SeriesFingerprint, find_revision_start
from tidecast.monitoring.monitored_model import MonitoredModel
from tidecast.monitoring.snapshot import Snapshot
from tidecast.serving.follow_changes import find_follow_start_ns
from tidecast.storage.ledger import Ledger

PAGE_BARS = 20_000  # bounds the memory of the forecast rows
# Log prices that differ by less are equal. Vendors round the prices that they adjust.
RESCALING_TOLERANCE = 1e-4


def reconcile_outcomes(ledger: Ledger, snapshot: Snapshot) -> CheckProgress:
    """Correct the outcomes that changes to the followed series affect, and return the progress to store."""
    progress = snapshot.progress
    reader = snapshot.champion.series_reader
    previous_check = snapshot.previous_results.get("age")
    previous_as_of = previous_check.as_of if previous_check else snapshot.newest_as_of

    revision_start = find_revision_start(reader.lake, reader.series_name, snapshot.series_manifest, progress.series)
    progress = replace(progress, series=SeriesFingerprint.from_manifest(snapshot.series_manifest))
    since_ns = min(previous_as_of, snapshot.scored_until)
    if revision_start is not None:
        progress = replace(progress, last_revision=max(previous_as_of, snapshot.newest_as_of))
        since_ns = min(since_ns, revision_start)
    elif snapshot.scored_until >= progress.last_revision and previous_as_of >= progress.last_revision:
        return progress  # Otherwise a forecast that was pending at the revision may just have got its outcome.

    has_corrections = _correct_outcomes(ledger, snapshot.champion, since_ns, snapshot)
    if has_corrections or revision_start is not None:
        return replace(progress, correction_count=progress.correction_count + 1)
    return progress


def compute_corrected_outcomes(rows: pd.DataFrame, bars: Bars, horizon: int) -> np.ndarray:
    """Return the outcome that each of the ledger `rows` of one `horizon` should have, given the current `bars`.

    It is the close at the target, or NaN if the return is undefined or flagged. A forecast whose own close was revised
    is special. It keeps its outcome if both closes were rescaled alike, as by a split adjustment, and has none if it
    was made from a bad price.
    """
    stored = rows["actual"].to_numpy()
    as_of = rows["as_of"].to_numpy()
    log_last_close = np.log(rows["last_close"].to_numpy())
    indices = np.minimum(np.searchsorted(bars.as_of, as_of), len(bars) - 1)
    forward_returns = compute_forward_returns(bars, (horizon,))[indices, 0]
    forward_returns[bars.as_of[indices] != as_of] = np.nan
    targets = np.where(np.isnan(forward_returns), np.nan, bars.close[np.minimum(indices + horizon, len(bars) - 1)])

    revision_sizes = np.abs(np.log(bars.close[indices]) - log_last_close)
    is_revised = revision_sizes > RESCALING_TOLERANCE
    is_rescaled = is_revised & (np.abs(np.log(stored) - log_last_close - forward_returns) <= RESCALING_TOLERANCE)
    had_bad_close = (revision_sizes > MIN_JUMP) | (is_revised & np.isnan(stored))
    return np.select([is_rescaled, had_bad_close], [stored, np.nan], targets)


def _correct_outcomes(ledger: Ledger, champion: MonitoredModel, since_ns: int, snapshot: Snapshot) -> bool:
    """Correct the outcomes whose target is after `since_ns`. Return whether any has changed.

    A row that was written before `follow` last changed keeps its outcome, which is a close of the previous series.
    """
    name = snapshot.name
    earliest_forecast = ledger.forecasts.find_earliest(name)
    if earliest_forecast is None:
        return False
    since_ns = max(since_ns, earliest_forecast.as_of - 1)
    max_horizon = max(model.forecaster.spec.horizons[-1] for model in (champion, snapshot.shadow) if model)
    bars = champion.series_reader.read_bars(since_ns, CONTEXT_BARS + max_horizon, snapshot.now_ns)
    as_of = bars.as_of
    first_index = max(int(np.searchsorted(as_of, since_ns, side="right")) - max_horizon, 0)
    follow_start_ns = find_follow_start_ns(snapshot.model_state.current_decisions)

    has_corrections = False
    for start_index in range(first_index, len(bars), PAGE_BARS):
        end_index = min(start_index + PAGE_BARS, len(bars))
        until_ns = int(as_of[end_index]) - 1 if end_index < len(bars) else int(as_of[-1])
        page = ledger.forecasts.read(name, int(as_of[start_index]), until_ns)
        # The versions share one outcome. "champion" sorts before the other roles.
        page = page.sort_values("role", kind="stable").drop_duplicates(["as_of", "horizon"])
        page = page[page["written_at"] >= follow_start_ns]
        for horizon in page["horizon"].unique().tolist():
            scored_until = ledger.forecasts.get_last_scored_time(name, horizon)
            if scored_until is None:
                continue
            rows = page[(page["horizon"] == horizon) & (page["as_of"] <= scored_until)]
            outcomes = compute_corrected_outcomes(rows, bars, horizon)
            is_changed = ~np.isclose(outcomes, rows["actual"].to_numpy(), rtol=0, atol=0, equal_nan=True)
            if is_changed.any():
                changed_as_of = rows["as_of"].to_numpy()[is_changed]
                ledger.forecasts.replace_outcomes(name, horizon, changed_as_of, outcomes[is_changed])
                has_corrections = True
    return has_corrections
