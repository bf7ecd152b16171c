"""Recomputing the ledger's forecasts from the lake, the bundles and the stored adaptive states."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from tidecast.bundle.forecaster import Forecaster
from tidecast.bundle.io import ANSWER_TOLERANCE, open_bundle
from tidecast.core.notes import Note, get_messages
from tidecast.core.time import format_timestamp
from tidecast.promotion.state import ModelState
from tidecast.registry.version import Version
from tidecast.serving.adaptive_states import resolve_adaptive_states
from tidecast.serving.follow_changes import list_follow_change_indices
from tidecast.serving.late_inputs import ExogenousWatermarks, list_forecast_notes
from tidecast.serving.ledger_rows import build_ledger_columns
from tidecast.serving.live_forecaster import bind_to_lake, require_mirrors
from tidecast.serving.series_reader import SeriesReader
from tidecast.storage.ledger.schema import BASELINE_COLUMNS, PRICE_COLUMNS
from tidecast.workspace import Workspace

KEY_COLUMNS = ["as_of", "horizon"]
COMPARED_COLUMNS = ["last_close", *PRICE_COLUMNS, *BASELINE_COLUMNS]
MAX_EXAMPLE_COUNT = 20


@dataclass
class VerificationResult:
    """The outcome of a verification. The field names are the keys of `ledger verify --json`.

    Attributes
    ----------
    rows
        The number of ledger rows that were checked.
    differing
        The number that differ by more than `ANSWER_TOLERANCE`, or whose bars are no longer in the lake. Rows that
        are counted in `corrected` are excluded.
    flagged
        The number that have notes.
    corrected
        The number of flagged rows that differ because the flagged input has since arrived or been corrected.
    largest_gap
        The largest absolute difference in log price, among the uncorrected rows that could be recomputed.
    examples
        The `as_of`, `horizon`, `version`, reason (`why`) and `notes` of up to `MAX_EXAMPLE_COUNT` differing rows.
    """

    rows: int = 0
    differing: int = 0
    flagged: int = 0
    corrected: int = 0
    largest_gap: float = 0.0
    examples: list[dict[str, Any]] = field(default_factory=list)

    def add_rows(self, version_number: int, comparison: pd.DataFrame) -> None:
        """Include one version's rows, as `_compare_forecasts` returns them."""
        is_different = ~(comparison["gap"] <= ANSWER_TOLERANCE)
        is_corrected = is_different & comparison["has_resolved_note"]
        differing_rows = comparison[is_different & ~is_corrected]
        self.rows += len(comparison)
        self.differing += len(differing_rows)
        self.flagged += sum(map(bool, comparison["notes"]))
        self.corrected += int(is_corrected.sum())
        self.largest_gap = float(np.fmax(self.largest_gap, comparison["gap"][~is_corrected].max()))
        for row in differing_rows.iloc[: MAX_EXAMPLE_COUNT - len(self.examples)].itertuples():
            reason = (
                "its bars are not in the lake" if np.isnan(row.gap) else f"it differs by {row.gap:.2g} in log price"
            )
            self.examples.append(
                {
                    "as_of": format_timestamp(row.as_of),
                    "horizon": row.horizon,
                    "version": version_number,
                    "why": reason,
                    "notes": get_messages(row.notes),
                }
            )


def verify_forecasts(workspace: Workspace, model_name: str, since_ns: int = 0) -> VerificationResult:
    """Recompute each live forecast of a model whose `as_of` is at least `since_ns`, and compare it with the ledger."""
    decisions = workspace.ledger.decisions.list_for_model(model_name)
    versions = {decision.version: Version.from_record(decision) for decision in decisions}
    # A row is recomputed from the series that the model followed when the row was written.
    policy_indices = list_follow_change_indices(decisions)
    policy_times = [decisions[index].at for index in policy_indices]
    policy_states = [ModelState.from_decisions(model_name, decisions[: index + 1]) for index in (-1, *policy_indices)]

    @cache
    def open_version(version_number: int) -> Forecaster:
        return open_bundle(workspace, workspace.registry.fetch_bundle_directory(versions[version_number]))

    result = VerificationResult()
    for page in workspace.ledger.forecasts.iter_pages(model_name, since_ns):
        state_indices = np.searchsorted(policy_times, page["written_at"], side="right")
        for (version_number, state_index), rows in page.groupby([page["version"], state_indices]):
            forecaster = bind_to_lake(open_version(version_number), policy_states[state_index])
            result.add_rows(int(version_number), _compare_forecasts(workspace, forecaster, rows))
    return result


def _compare_forecasts(workspace: Workspace, forecaster: Forecaster, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the keys and the `notes` of `rows`, with two more columns.

    `gap` is the largest absolute log ratio of a recomputed price to the stored one, or NaN if the bars are missing.
    `has_resolved_note` is whether a stored note no longer applies.
    """
    stored = rows.set_index(KEY_COLUMNS)
    # The empty frame supplies the columns when nothing can be recomputed.
    recomputed = pd.concat([rows.iloc[:0], *_recompute_forecasts(workspace, forecaster, rows)])
    recomputed = recomputed.set_index(KEY_COLUMNS).reindex(stored.index)
    gaps = np.log(recomputed[COMPARED_COLUMNS] / stored[COMPARED_COLUMNS]).abs().max(axis=1)
    has_resolved_note = [
        bool(stored_notes) and not np.isnan(gap) and _has_resolved_note(stored_notes, current_notes)
        for stored_notes, current_notes, gap in zip(stored["notes"], recomputed["notes"], gaps, strict=True)
    ]
    return stored[["notes"]].assign(gap=gaps, has_resolved_note=has_resolved_note).reset_index()


def _has_resolved_note(stored_notes: list[Note], current_notes: list[Note]) -> bool:
    return bool(_count_by_code(stored_notes) - _count_by_code(current_notes))


def _count_by_code(notes: list[Note]) -> Counter[str]:
    return Counter(note.code for note in notes for _ in range(max(note.count, 1)))


def _recompute_forecasts(workspace: Workspace, forecaster: Forecaster, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield the recomputed forecasts, one frame for each adaptive state that `rows` were made with."""
    first_as_of = int(rows["as_of"].min())
    last_as_of = min(int(rows["as_of"].max()), workspace.clock())
    start_index = forecaster.history_bars - 1
    bars = SeriesReader(workspace.lake, forecaster.manifest).read_bars(first_as_of - 1, start_index, last_as_of)
    if len(bars) < forecaster.history_bars:
        return
    require_mirrors(forecaster)
    watermarks = ExogenousWatermarks(forecaster).read_watermarks()
    inputs = forecaster.compute_inputs(bars, start_index)
    bars = bars[start_index:]
    as_of = bars.as_of
    for state_id, times in rows["as_of"].groupby(rows["state_id"].fillna(0)):  # 0 stands for the bundle's own state.
        span = slice(np.searchsorted(as_of, times.min()), np.searchsorted(as_of, times.max(), side="right"))
        if span.start >= span.stop:
            continue
        states = resolve_adaptive_states(forecaster, workspace.ledger.adaptive_states.get(int(state_id) or None))
        prediction = forecaster.predict_from_inputs(bars[span], inputs[span], states)
        columns = build_ledger_columns(forecaster, prediction)
        frame = pd.DataFrame({name: columns[name] for name in (*KEY_COLUMNS, *COMPARED_COLUMNS)})
        frame["notes"] = [
            notes for notes in list_forecast_notes(prediction, watermarks) for _ in forecaster.spec.horizons
        ]
        yield frame[frame["as_of"].isin(times)]
