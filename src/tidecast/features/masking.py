"""The removal of flagged bars from model inputs.

A row must get the same inputs from its lookback as from any longer history, so it may use only flags that can be
computed within its lookback. Jumps need few earlier bars, and are chain-linked out of the prices. The other flags need
`context_bars` earlier bars, so they are not applied to that many of a row's oldest bars.
"""

from dataclasses import dataclass, replace

import numpy as np

from tidecast.core.notes import Note
from tidecast.data.anomalies import JUMP_CONTEXT_BARS, MIN_JUMP, Anomalies, AnomalyKind
from tidecast.data.bars import Bars
from tidecast.features.decompose import MODE_COLUMN_PREFIX
from tidecast.features.filters import get_sliding_windows
from tidecast.features.past import BarMask, Past

# The detector cannot judge the oldest returns of a lookback. Those that are large enough to be jumps are dropped.
_UNCHECKED_RETURN_COUNT = JUMP_CONTEXT_BARS - 1
_MAX_UNCHECKED_RETURN = 0.999 * MIN_JUMP  # allows for rounding to float32


@dataclass(frozen=True)
class InputFlags:
    """The flags behind `Inputs`.

    Attributes
    ----------
    anomalies
        One flag for each of `Inputs.returns`: that of the bar at which the return ends.
    context_bars
        The number of earlier bars that the detector read.
    is_applied
        Whether the inputs are masked. Otherwise the flags only produce notes.
    """

    anomalies: Anomalies
    context_bars: int
    is_applied: bool

    def __getitem__(self, returns: slice) -> "InputFlags":
        return replace(self, anomalies=self.anomalies[returns])

    def select_valid_returns(self, returns: np.ndarray) -> np.ndarray:
        """Return `returns` without the flagged ones."""
        if not self.is_applied:
            return returns
        is_valid = ~self.anomalies.has_bad_return
        is_valid[:_UNCHECKED_RETURN_COUNT] &= np.abs(returns[:_UNCHECKED_RETURN_COUNT]) <= _MAX_UNCHECKED_RETURN
        return returns[is_valid]

    def mask_return_windows(self, windows: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """Remove the flagged returns from the `windows` of `rows`, shape (rows, lags), and pad with leading zeros."""
        if not self.is_applied:
            return windows
        is_possible_jump = np.abs(windows[:, :_UNCHECKED_RETURN_COUNT]) > _MAX_UNCHECKED_RETURN
        if is_possible_jump.any():
            windows = windows.copy()
            windows[:, :_UNCHECKED_RETURN_COUNT][is_possible_jump] = 0
        if not self.anomalies.kinds.any():
            return windows
        is_valid = ~get_sliding_windows(self.anomalies.has_bad_return, windows.shape[1])[rows]
        is_valid[:, : self.context_bars - 1] = True
        padding_counts = windows.shape[1] - np.count_nonzero(is_valid, axis=1)
        masked_windows = np.zeros(windows.shape, windows.dtype)
        masked_windows[np.arange(windows.shape[1]) >= padding_counts[:, None]] = windows[is_valid]
        return masked_windows

    def summarize_notes(self) -> list[Note]:
        """Return one note for each kind of flag that any row reads."""
        return self.anomalies[self.context_bars - 1 :].to_notes()

    def list_row_notes(self, row_count: int) -> list[list[Note]]:
        """Return the notes of each row, as `summarize_notes` gives them for that row alone."""
        anomalies = self.anomalies[self.context_bars - 1 :]
        window_bars = len(anomalies) - row_count + 1
        row_notes: list[list[Note]] = [[] for _ in range(row_count)]
        for kind in anomalies.count_kinds():
            flagged_indices = np.flatnonzero(anomalies.kinds == kind)
            starts = np.searchsorted(flagged_indices, np.arange(row_count))
            ends = np.searchsorted(flagged_indices, np.arange(row_count) + window_bars)
            notes_by_range: dict[tuple[int, int], Note] = {}
            for row in np.flatnonzero(ends > starts).tolist():
                start = int(starts[row])
                end = int(ends[row])
                if (start, end) not in notes_by_range:
                    newest_time_ns = anomalies.time[flagged_indices[end - 1]]
                    notes_by_range[start, end] = kind.create_note(end - start, newest_time_ns)
                row_notes[row].append(notes_by_range[start, end])
        return row_notes


def find_linked_bars(anomalies: Anomalies) -> np.ndarray:
    """Return whether the return into each bar is chain-linked out of the prices."""
    return anomalies.is_jump | anomalies.match_kinds(AnomalyKind.GAP)


def find_chunk_starts(anomalies: Anomalies, lookback: int) -> np.ndarray:
    """Find the rows whose repaired prices differ from the previous row's. Row 0 is the first with a full lookback.

    These are the rows at which a link rescales the earlier prices, and those at which a repaired bar becomes too old
    for the detector to flag it within the lookback. The result may include indices outside the rows.
    """
    link_rows = np.flatnonzero(find_linked_bars(anomalies)) - lookback + 1
    expiry_rows = np.flatnonzero(_find_repaired_bars(anomalies)) - JUMP_CONTEXT_BARS + 1
    return np.concatenate([link_rows, expiry_rows])


def create_masked_past(bars: Bars, anomalies: Anomalies, lookback: int, context_bars: int) -> Past:
    """Create the `Past` of one chunk. The newest prices keep their level; earlier ones are rescaled at each link."""
    if not anomalies.kinds.any():
        return Past(bars, lookback)

    is_repaired = _find_repaired_bars(anomalies)
    is_linked = find_linked_bars(anomalies)
    is_linked[:JUMP_CONTEXT_BARS] &= ~is_repaired[:JUMP_CONTEXT_BARS]
    is_linked[0] = False
    is_repaired[:JUMP_CONTEXT_BARS] = False

    columns = dict(bars.columns)
    factors = np.ones(len(bars))
    if is_linked.any():
        close_ratios = np.where(is_linked[1:], bars.close[1:] / bars.close[:-1], 1)
        factors[:-1] = np.cumprod(close_ratios[::-1])[::-1]
        # Attached modes were computed from the unlinked prices.
        columns = {name: values for name, values in columns.items() if not name.startswith(MODE_COLUMN_PREFIX)}
    for name in columns.keys() & {"open", "high", "low", "close"}:
        columns[name] = np.where(is_repaired, bars.close, columns[name]) * factors
    mask = BarMask(anomalies.is_flagged, anomalies.has_bad_return, is_linked, width=lookback - context_bars)
    return Past(replace(bars, columns=columns), lookback, mask)


def _find_repaired_bars(anomalies: Anomalies) -> np.ndarray:
    """Return whether each bar's open, high and low are replaced by its close."""
    return anomalies.is_jump | anomalies.match_kinds(AnomalyKind.BAD_RANGE)
