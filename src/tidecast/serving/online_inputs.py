"""The value that the online store holds for each serving version."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tidecast.bundle.forecaster import Forecaster, Prediction
from tidecast.core.notes import Note
from tidecast.core.time import MINUTE_NS
from tidecast.data.bars import Bars
from tidecast.features.inputs import Inputs
from tidecast.models.adaptive import AdaptiveState

MAX_CLOCK_SKEW_NS = MINUTE_NS  # between replicas of the live step


@dataclass(frozen=True)
class OnlineInputs:
    """Everything that the newest forecast is computed from. The field names are the stored format.

    Attributes
    ----------
    time, as_of
        The open and close times of the newest bar, in nanoseconds.
    close
        Its closing price.
    scale
        The estimated volatility per bar.
    features
        A float32 array of shape (window, features).
    returns
        A float32 array of the one-bar log returns in the lookback.
    states
        The adaptive state of each horizon.
    notes
        What was flagged, imputed or late in these inputs, and why no newer ones are served.
    run_id
        The version's run. A name that is deleted and trained again reuses the version numbers.
    revisions
        The revision of each lake series that was read, by series name.
    checked_at
        The last time at which the lake was seen to have those revisions.
    """

    time: int
    as_of: int
    close: float
    scale: float
    features: bytes
    returns: bytes
    states: list[AdaptiveState]
    notes: list[Note] = field(default_factory=list)
    run_id: str | None = None
    revisions: dict[str, int] = field(default_factory=dict)
    checked_at: int = 0

    @classmethod
    def from_prediction(cls, prediction: Prediction, states: list[AdaptiveState], notes: list[Note]) -> Self:
        """Extract the inputs of the last bar in `prediction`, which was made with `states`. `notes` are that bar's."""
        bars = prediction.rows
        inputs = prediction.inputs[-1:]
        return cls(
            time=int(bars.time[-1]),
            as_of=int(bars.as_of[-1]),
            close=float(bars.close[-1]),
            scale=float(inputs.scale[0]),
            features=inputs.features.tobytes(),
            returns=inputs.to_batch()["returns"][0].tobytes(),
            states=states,
            notes=notes,
        )

    def is_older_than(self, other: "OnlineInputs") -> bool:
        """Return whether these inputs reflect an earlier state of the lake than `other`.

        `as_of` alone cannot decide this: a revision changes the inputs of the same bar, and a restore can remove the
        newest bars. The lake's revisions decide, since replicas' clocks differ. `checked_at` decides if the revisions
        are of other series, or if it differs by more than any skew, as when the lake was restored from a backup.
        """
        has_same_series = self.revisions.keys() == other.revisions.keys()
        if not has_same_series or abs(self.checked_at - other.checked_at) > MAX_CLOCK_SKEW_NS:
            return self.checked_at < other.checked_at
        return self._get_sort_key() < other._get_sort_key()

    def predict(self, forecaster: Forecaster) -> Prediction:
        """Run `forecaster`, which must be the version that computed these inputs."""
        manifest = forecaster.manifest
        features = np.frombuffer(self.features, np.float32).reshape(manifest.window, -1)
        returns = np.frombuffer(self.returns, np.float32)
        inputs = Inputs(tuple(manifest.features), manifest.window, features, returns, np.array([self.scale]))
        bars = Bars(np.array([self.time]), {"close": np.array([self.close])}, manifest.calendar)
        return forecaster.predict_from_inputs(bars, inputs, self.states)

    def _get_sort_key(self) -> tuple[int, int, int]:
        return sum(self.revisions.values()), self.as_of, self.checked_at
