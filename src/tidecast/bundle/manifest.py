"""The manifest: everything about a model version except its graph. Its field names are the stored format."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, JsonValue

from tidecast.core.errors import CorruptArtifactError, InputError
from tidecast.core.plugins import NO_PLUGINS, Plugins
from tidecast.data.calendar import Calendar
from tidecast.evaluation.check import Check
from tidecast.evaluation.verdicts import Score
from tidecast.features.inputs import Featurizer
from tidecast.models.adaptive import AdaptiveState
from tidecast.spec import Spec

BUNDLE_FORMAT = 1
MANIFEST_FILE = "manifest.json"
GRAPH_FILE = "model.onnx"
_VERDICT_KEYS = ("horizon", "point_skill", "range_skill", "tradable", "rmse_ratio", "pinball_ratio", "coverage_90")


class BatchOnlyModelError(InputError):
    """The model predicts rows in batch, so it cannot be served, monitored or replayed."""

    code = "batch_only"

    def __init__(self, message: str, *, code: str | None = None, spec: Spec | None = None) -> None:
        super().__init__(message, code=code)
        self.spec = spec


class DataSummary(BaseModel):
    """The training data of a version."""

    hash: str
    bars: int
    first: str  # the oldest `as_of`
    last: str  # the newest `as_of`
    notes: list[str]
    quirks: dict[str, int]


class BaseManifest(BaseModel):
    """The fields that every kind of model has."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    format: int = BUNDLE_FORMAT
    spec: Spec
    data: DataSummary
    libraries: dict[str, str]
    features: list[str]
    candidates: int  # the number of recipes that had been trained under this name
    checks: list[Check]
    explanations: dict[str, dict[str, dict[str, float]]]  # member -> title -> label -> value
    member_settings: dict[str, dict[str, JsonValue]] = {}  # with defaults; see `tidecast.training.member_settings`

    @classmethod
    def read(cls, bundle_directory: Path) -> Self:
        """Read a bundle's manifest.

        Raises
        ------
        InputError
            If the directory is not a bundle, or has a newer format than this release reads.
        CorruptArtifactError
            If the manifest is damaged.
        """
        path = bundle_directory / MANIFEST_FILE
        try:
            values = json.loads(path.read_bytes())
            if values["format"] > BUNDLE_FORMAT:
                raise InputError(
                    f"The bundle {bundle_directory} has format {values['format']}. Upgrade Tidecast to open it.",
                    code="unsupported_bundle_format",
                )
            cls._validate_kind(values["spec"])
            return cls.model_validate(values)
        except FileNotFoundError:
            raise InputError(
                f"{bundle_directory} is not a bundle: it has no {MANIFEST_FILE}.", code="not_a_bundle"
            ) from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise CorruptArtifactError(
                f"{path} is damaged. Restore it, or train again.", code="manifest_corrupt"
            ) from None

    @classmethod
    def _validate_kind(cls, spec_values: dict) -> None:
        """Raise if the stored spec describes another kind of model than this class."""

    def write(self, bundle_directory: Path, graph: bytes) -> None:
        """Create `bundle_directory` with this manifest and the serialized ONNX `graph`."""
        bundle_directory.mkdir(parents=True)
        (bundle_directory / MANIFEST_FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")
        (bundle_directory / GRAPH_FILE).write_bytes(graph)

    @property
    def failed_checks(self) -> list[Check]:
        """The causality and export checks that failed. A version with any cannot be opened."""
        return [check for check in self.checks if not check.passed]

    def get_verdicts(self) -> list[dict[str, float | bool]]:
        """Return each horizon's verdicts and headline scores, as the `horizons` of JSON output."""
        raise NotImplementedError


class Manifest(BaseManifest):
    """The manifest of a model that forecasts bars."""

    calendar: Calendar
    lookback: int  # bars from which one row of features is computed
    window: int  # rows of features that one forecast reads
    masks_anomalies: bool = False  # whether the members were trained on inputs without the flagged bars
    columns: list[str]
    borders: list[str]  # each fold's first `as_of`
    states: list[AdaptiveState]  # one for each horizon, at the end of training
    scores: list[Score]

    @classmethod
    def _validate_kind(cls, spec_values: dict) -> None:
        if spec_values.get("target"):
            name = spec_values["name"]
            raise BatchOnlyModelError(
                f"{name} predicts a table's rows, in batch only: `tidecast forecast {name} --data FILE`.",
                spec=Spec.model_validate(spec_values),
            )

    @property
    def history_bars(self) -> int:
        """The number of bars that one forecast needs."""
        return self.create_featurizer().history_bars

    @property
    def train_end(self) -> int:
        """The `as_of` of the newest training bar, in nanoseconds."""
        return pd.Timestamp(self.data.last).value

    def create_featurizer(self, plugins: Plugins = NO_PLUGINS) -> Featurizer:
        """Create the featurizer that the version was trained with."""
        return Featurizer(self.spec, self.lookback, self.window, plugins, self.masks_anomalies)

    def validate_feature_names(self, names: Sequence[str]) -> None:
        """Raise an `InputError` unless `names` are the training features, in the same order."""
        if list(names) != self.features:
            difference = ", ".join(sorted(set(names) ^ set(self.features))) or "their order"
            raise InputError(
                f"The features differ from those that the model was trained on: {difference}.", code="feature_mismatch"
            )

    def get_verdicts(self) -> list[dict[str, float | bool]]:
        return [{key: getattr(score, key) for key in _VERDICT_KEYS} for score in self.scores]
