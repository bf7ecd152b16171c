"""Converting a prediction to rows of the ledger's table `forecasts`."""

from typing import Any

import numpy as np

from tidecast.bundle.forecaster import Forecaster, Prediction
from tidecast.core.notes import Note
from tidecast.storage.ledger.forecasts import serialize_notes
from tidecast.storage.ledger.schema import BASELINE_COLUMNS


def build_ledger_rows(
    forecaster: Forecaster,
    prediction: Prediction,
    notes_by_bar: list[list[Note]],
    written_at: int | None,
    **shared_fields: Any,
) -> list[dict[str, Any]]:
    """Return one row per bar and horizon, each with `shared_fields`. A `written_at` of None dates it at its bar."""
    columns = build_ledger_columns(forecaster, prediction)
    as_of = columns["as_of"]
    columns["written_at"] = as_of if written_at is None else np.full(len(as_of), written_at)
    columns["late"] = columns["written_at"] >= columns["target_time"]
    member_names = forecaster.spec.outputs
    horizon_count = len(forecaster.spec.horizons)
    stored_notes = [serialize_notes(notes) for notes in notes_by_bar]
    rows = []
    for row_index, values in enumerate(zip(*(column.tolist() for column in columns.values()), strict=True)):
        row = dict(zip(columns, values, strict=True), **shared_fields)
        row["members"] = dict(zip(member_names, row["members"], strict=True))
        row["notes"] = stored_notes[row_index // horizon_count]
        rows.append(row)
    return rows


def build_ledger_columns(forecaster: Forecaster, prediction: Prediction) -> dict[str, np.ndarray]:
    """Return the served columns, with the baseline's prices and the members' log returns.

    Each array has one row per bar and horizon. `members` has the shape (rows, members).
    """
    columns = forecaster.to_columns(prediction)
    del columns["in_sample"]
    row_count = len(columns["as_of"])
    baseline_returns = np.stack([forecast.baseline for forecast in prediction.horizons], axis=1).reshape(row_count, -1)
    member_returns = np.stack([forecast.members for forecast in prediction.horizons], axis=1).reshape(row_count, -1)
    baseline_prices = columns["last_close"] * np.exp(baseline_returns.T)
    columns.update(zip(BASELINE_COLUMNS, baseline_prices, strict=True))
    columns["members"] = member_returns
    return columns
