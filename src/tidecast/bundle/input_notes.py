"""Notes on what a forecast was computed from: flagged bars, missing features and inputs outside the training range."""

from collections.abc import Sequence

import numpy as np

from tidecast.core.notes import Note
from tidecast.features.inputs import Inputs


def summarize_input_notes(inputs: Inputs, is_out_of_range: np.ndarray) -> list[Note]:
    """Return the notes that apply to any row of `inputs`. `is_out_of_range` has one boolean for each row."""
    notes = inputs.flags.summarize_notes() if inputs.flags else []
    is_missing = np.isnan(inputs.table)
    if is_missing.any():
        notes.append(_create_missing_features_note(inputs.names, is_missing))
    if is_out_of_range.any():
        notes.append(_create_out_of_range_note(is_out_of_range))
    return notes


def list_row_notes(inputs: Inputs, is_out_of_range: np.ndarray) -> list[list[Note]]:
    """Return the notes of each row, as `summarize_input_notes` gives them for that row alone."""
    row_notes = inputs.flags.list_row_notes(len(inputs)) if inputs.flags else [[] for _ in range(len(inputs))]
    is_missing = np.isnan(inputs.table)
    for row in np.flatnonzero(is_missing.any(axis=1)):
        row_notes[row].append(_create_missing_features_note(inputs.names, is_missing[row : row + 1]))
    for row in np.flatnonzero(is_out_of_range):
        row_notes[row].append(_create_out_of_range_note(is_out_of_range[row : row + 1]))
    return row_notes


def _create_missing_features_note(names: Sequence[str], is_missing: np.ndarray) -> Note:
    column_indices = np.flatnonzero(is_missing.any(axis=0)).tolist()
    groups = dict.fromkeys(names[index].rpartition(".")[0] for index in column_indices)
    row_count = int(is_missing.any(axis=1).sum())
    message = (
        f"Features are missing at {row_count:,} of {len(is_missing):,} bars ({', '.join(groups)}). "
        "The members impute them as they did in training."
    )
    return Note("missing_features", row_count, message)


def _create_out_of_range_note(is_out_of_range: np.ndarray) -> Note:
    row_count = int(is_out_of_range.sum())
    message = (
        f"The price moved far outside the range of the training data at {row_count:,} of {len(is_out_of_range):,} "
        "bars, so the forecast there is no change with the baseline's (GARCH) intervals."
    )
    return Note("out_of_range", row_count, message)
