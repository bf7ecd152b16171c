"""Exogenous values that are due and not in the lake: how long a bar waits for them, and the notes on them."""

import threading
from dataclasses import dataclass

import numpy as np

from tidecast.bundle.forecaster import Forecaster, Prediction
from tidecast.core.notes import Note
from tidecast.core.time import SECOND_NS, format_timestamp
from tidecast.data.watermarks import WatermarkReader
from tidecast.storage.manifest import SeriesManifest

MAX_WAIT_NS = 30 * SECOND_NS
WAIT_INTERVAL_DIVISOR = 4  # A bar waits for at most a quarter of its interval.


@dataclass(frozen=True)
class Watermark:
    """The exogenous series `name` lacks the value that is due at `due_ns`, and has all earlier ones."""

    name: str
    due_ns: int

    def create_late_note(self) -> Note:
        """Return the note on a forecast that was made without the value."""
        message = (
            f"The exogenous series {self.name!r} is late: the value due at {format_timestamp(self.due_ns)} "
            "is not in the lake, so this forecast uses an earlier value or imputes one."
        )
        return Note("late_input", 1, message)

    def create_pending_note(self) -> Note:
        """Return the note on the previous bar's forecast, which is served while a bar waits for the value."""
        message = (
            f"A newer bar is waiting for the value of the exogenous series {self.name!r} "
            f"that is due at {format_timestamp(self.due_ns)}."
        )
        return Note("input_pending", 1, message)


class SourceReadWatermark(Watermark):
    """The series `name` has no schedule, and no read of its source that began at or after `due_ns` has finished."""

    def create_late_note(self) -> Note:
        """Return the note on a forecast that was made without that read."""
        message = (
            f"The exogenous series {self.name!r} is late: its source has not been read since the bar closed, "
            "so this forecast may lack its newest rows."
        )
        return Note("late_input", 1, message)

    def create_pending_note(self) -> Note:
        """Return the note on the previous bar's forecast, which is served while a bar waits for that read."""
        message = f"A newer bar is waiting for the source of the exogenous series {self.name!r} to be read."
        return Note("input_pending", 1, message)


class ExogenousWatermarks:
    """Reads the watermarks of a forecaster that `bind_to_lake` returned. An instance is thread-safe."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._storage = forecaster.storage
        calendar = forecaster.manifest.calendar
        self._readers = [WatermarkReader(self._storage, config, calendar) for config in forecaster.spec.outside]
        self._lock = threading.Lock()

    def read_watermarks(self, manifests: dict[str, SeriesManifest] | None = None) -> list[Watermark]:
        """Return the watermark of each series that has a schedule. `manifests`, by series name, saves reading them."""
        watermarks = []
        for reader in self._readers:
            series_name = reader.series_name
            manifest = manifests[series_name] if manifests else self._storage.lake.get_manifest(series_name)
            with self._lock:
                due_ns = reader.find_watermark_ns(manifest)
            if due_ns is not None:
                watermarks.append(Watermark(reader.config.name, due_ns))
        return watermarks


def compute_wait_timeout_ns(step_ns: int) -> int:
    """Return how long a bar of length `step_ns` waits for an exogenous value."""
    return min(step_ns // WAIT_INTERVAL_DIVISOR, MAX_WAIT_NS)


def list_forecast_notes(prediction: Prediction, watermarks: list[Watermark]) -> list[list[Note]]:
    """Return the notes on each row's inputs, and one for each series whose missing value was due by its `as_of`."""
    notes_by_row = prediction.get_row_notes()
    for watermark in watermarks:
        late_rows = notes_by_row[np.searchsorted(prediction.rows.as_of, watermark.due_ns) :]
        if late_rows:
            note = watermark.create_late_note()
            for notes in late_rows:
                notes.append(note)
    return notes_by_row
