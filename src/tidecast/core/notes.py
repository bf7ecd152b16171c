"""Notes: what an operation assumed, dropped or flagged."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """One assumption, omission or flag that the user must be shown.

    Attributes
    ----------
    code
        A stable snake_case identifier. Code branches on this, never on `message`.
    count
        The number of rows, bars or values affected, or 0 if the note concerns no countable items.
    message
        The sentence that the user reads.
    """

    code: str
    count: int
    message: str

    def __str__(self) -> str:
        return self.message


def get_messages(notes: Iterable[Note]) -> list[str]:
    """Return the notes as the strings that manifests, JSON output and frame attributes hold."""
    return [note.message for note in notes]
