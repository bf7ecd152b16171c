"""Statistics of the newest training bars, with which the monitor compares live bars."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from tidecast.core.errors import CorruptArtifactError
from tidecast.core.time import DAY_NS, WEEK_NS
from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bars import Bars
from tidecast.drift.distribution import ReferenceDistribution, compute_unscaled_features
from tidecast.drift.feed_anomalies import FeedLimits
from tidecast.features.inputs import Featurizer

REFERENCE_FILE = "reference.json"
MIN_WINDOW_COUNT = 6  # With fewer windows in the reference, the spread between windows cannot be estimated.
MIN_WINDOW_BARS = 20
MAX_WINDOW_BARS = 10_080
MIN_REFERENCE_ROWS = 1250
MAX_REFERENCE_ROWS = 129_600


def get_default_window(step_ns: int) -> int:
    """Return the default length of a drift window, in bars: a week, within fixed bounds."""
    return int(np.clip(WEEK_NS // step_ns, MIN_WINDOW_BARS, MAX_WINDOW_BARS))


class DriftReference(BaseModel):
    """The content of a bundle's `reference.json`."""

    rows: int  # the number of training rows that it describes
    window: int  # the length of a drift window, in bars
    scale: float  # the median volatility per bar
    distribution: ReferenceDistribution | None  # None if no feature varied
    limits: FeedLimits  # beyond which the feed counts as broken

    @classmethod
    def from_bars(cls, featurizer: Featurizer, bars: Bars) -> Self:
        """Compute the reference from the newest training `bars`: by default, a year of them."""
        config = featurizer.spec.monitoring
        step_ns = bars.calendar.step
        default_rows = int(np.clip(365 * DAY_NS // step_ns, MIN_REFERENCE_ROWS, MAX_REFERENCE_ROWS))
        row_count = min(config.reference or default_rows, len(bars) - featurizer.lookback + 1)
        requested_window = config.window or get_default_window(step_ns)
        window = max(min(requested_window, row_count // MIN_WINDOW_COUNT), 1)

        reference_bars = bars[-(row_count + featurizer.lookback - 1) :]
        scale = float(np.median(np.concatenate([past.scale for past in featurizer.iter_chunks(reference_bars)])))
        names, values = compute_unscaled_features(featurizer, reference_bars, scale)
        return cls(
            rows=row_count,
            window=window,
            scale=scale,
            distribution=ReferenceDistribution.fit(names, values, window),
            limits=FeedLimits.fit(reference_bars, detect_anomalies(reference_bars), window),
        )

    def save(self, bundle_directory: Path) -> None:
        """Write the reference into a bundle."""
        (bundle_directory / REFERENCE_FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, bundle_directory: Path) -> Self:
        """Read a bundle's reference, or raise a `CorruptArtifactError`."""
        path = bundle_directory / REFERENCE_FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            raise CorruptArtifactError(
                f"{path} is missing or damaged. Restore it, or train again.", code="reference_corrupt"
            ) from None
