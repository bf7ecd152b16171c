"""The feature group `modes`."""

import numpy as np

from tidecast.features.decompose import MODE_COLUMN_PREFIX, compute_rolling_modes, get_mode_names
from tidecast.features.past import Past
from tidecast.spec import DecompositionConfig


def compute_mode_features(past: Past, config: DecompositionConfig | None) -> dict[str, np.ndarray]:
    """Each mode's contribution to the latest return, in units of `Past.scale`. Attached mode columns are reused."""
    if config is None:
        return {}
    names = get_mode_names(config)
    columns = [MODE_COLUMN_PREFIX + name for name in names]
    if past.has(*columns):
        levels = np.array([past.bars.columns[column][-past.rows - 1 :] for column in columns])
    else:
        levels = compute_rolling_modes(past.bars.close[-past.rows - config.window :], config)
    contributions = np.diff(levels) / (past.lag(past.bars.close) * past.scale)
    return dict(zip(names, contributions, strict=True))
