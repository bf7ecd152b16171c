"""The bars that a version was trained on."""

import numpy as np

from tidecast.bundle.io import read_sample_bars
from tidecast.bundle.manifest import Manifest
from tidecast.core.errors import CorruptArtifactError, InputError
from tidecast.data.bar_checks import PRICE_COLUMNS
from tidecast.data.bars import Bars
from tidecast.data.snapshots import load_snapshot
from tidecast.promotion.asset_identity import LEVEL_BARS
from tidecast.registry.version import Version
from tidecast.workspace import Workspace


def load_training_bars(workspace: Workspace, version: Version, manifest: Manifest) -> Bars:
    """Return a version's training bars or, if this lake has no intact snapshot of them, its bundle's sample."""
    try:
        return Bars.from_frame(load_snapshot(workspace.lake, manifest.data.hash), manifest.calendar)
    except (InputError, CorruptArtifactError):
        return read_sample_bars(workspace.registry.fetch_bundle_directory(version), manifest)


def prepend_older_bars(bars: Bars, history: Bars) -> Bars:
    """Prepend the bars of `history` that precede `bars`. A column that `history` lacks is NaN in those rows.

    Their prices are rescaled to those of `bars`, which may have been adjusted for a split or a dividend since.
    """
    older_bars = history[: int(np.searchsorted(history.time, bars.time[0]))]
    price_ratio = _estimate_price_ratio(bars, history)
    older_columns = {
        name: values * price_ratio if name in PRICE_COLUMNS else values for name, values in older_bars.columns.items()
    }
    missing_values = np.full(len(older_bars), np.nan)
    columns = {
        name: np.concatenate([older_columns.get(name, missing_values), values]) for name, values in bars.columns.items()
    }
    return Bars(np.concatenate([older_bars.time, bars.time]), columns, bars.calendar)


def _estimate_price_ratio(bars: Bars, history: Bars) -> float:
    """Return the median of `bars.close / history.close` on the first shared bars, or 1 if they share none."""
    _, rows, history_rows = np.intersect1d(bars.time, history.time, return_indices=True)
    ratios = bars.close[rows[:LEVEL_BARS]] / history.close[history_rows[:LEVEL_BARS]]
    return float(np.median(ratios)) if len(ratios) else 1.0
