"""The kinds of anomaly, and the flags of a series."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np

from tidecast.core.notes import Note
from tidecast.core.time import format_timestamp


class AnomalyKind(IntEnum):
    """Why a bar is flagged.

    Whether the price returns after a jump is not known at the jump. `BAD_TICK`, `UNIT_CHANGE` and `SPLIT` therefore
    differ only in the size of the jump, and are masked alike.
    """

    NONE = 0
    BAD_TICK = 1
    UNIT_CHANGE = 2
    SPLIT = 3
    BAD_RANGE = 4
    FROZEN = 5
    FILLER = 6
    CATCH_UP = 7
    GAP = 8

    @property
    def code(self) -> str:
        """The code of this kind's notes."""
        return self.name.lower()

    @property
    def label(self) -> str:
        """A plural noun phrase, which is this kind's key under `quirks`."""
        return _LABELS[self]

    def create_note(self, bar_count: int, newest_time_ns: int) -> Note:
        """Create the note on `bar_count` flagged bars, the newest of which opens at `newest_time_ns`."""
        location = "at" if bar_count == 1 else "the newest at"
        message = f"Flagged {self.label}: {bar_count:,}, {location} {format_timestamp(newest_time_ns)}."
        return Note(self.code, bar_count, message)


_LABELS = {
    AnomalyKind.BAD_TICK: "price jumps into or out of a bad tick",
    AnomalyKind.UNIT_CHANGE: "price jumps by a power of ten (unit change or bad tick)",
    AnomalyKind.SPLIT: "price jumps by a split ratio (unadjusted split or bad tick)",
    AnomalyKind.BAD_RANGE: "bars with an implausible open, high or low",
    AnomalyKind.FROZEN: "bars with a frozen price",
    AnomalyKind.FILLER: "filler bars without trades",
    AnomalyKind.CATCH_UP: "catch-up returns after frozen or filler bars",
    AnomalyKind.GAP: "returns across a long gap",
}


@cache
def _get_lookup_table(kinds: tuple[AnomalyKind, ...]) -> np.ndarray:
    return np.array([kind in kinds for kind in AnomalyKind])


@dataclass(frozen=True)
class Anomalies:
    """One flag for each bar of a series. Every property is a boolean array of shape (bars,).

    Attributes
    ----------
    time : ndarray of int64, shape (bars,)
        Open times in nanoseconds.
    kinds : ndarray of uint8, shape (bars,)
        `AnomalyKind` values.
    """

    time: np.ndarray
    kinds: np.ndarray

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: slice) -> "Anomalies":
        return Anomalies(self.time[rows], self.kinds[rows])

    @property
    def is_flagged(self) -> np.ndarray:
        return self.kinds.astype(bool)

    @property
    def is_jump(self) -> np.ndarray:
        """The close is discontinuous with the previous close."""
        return self.match_kinds(AnomalyKind.BAD_TICK, AnomalyKind.UNIT_CHANGE, AnomalyKind.SPLIT)

    @property
    def is_stale(self) -> np.ndarray:
        """The close is a copy of an earlier one."""
        return self.match_kinds(AnomalyKind.FROZEN, AnomalyKind.FILLER)

    @property
    def has_bad_close(self) -> np.ndarray:
        """No return may start at this bar."""
        return self.is_jump | self.is_stale

    @property
    def has_bad_return(self) -> np.ndarray:
        """The change from the previous close is not a one-bar market return."""
        return self.is_flagged & ~self.match_kinds(AnomalyKind.BAD_RANGE)

    def match_kinds(self, *kinds: AnomalyKind) -> np.ndarray:
        """Return whether each bar has one of `kinds`."""
        return _get_lookup_table(kinds).take(self.kinds)

    def count_kinds(self) -> dict[AnomalyKind, int]:
        """Count the bars of each kind that occurs."""
        counts = np.bincount(self.kinds).tolist()
        return {AnomalyKind(value): count for value, count in enumerate(counts) if value and count}

    def to_notes(self) -> list[Note]:
        """Return one note for each kind that occurs."""
        return [
            kind.create_note(count, self.time[self.kinds == kind][-1]) for kind, count in self.count_kinds().items()
        ]
