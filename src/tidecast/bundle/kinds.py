"""The protocol through which other packages handle a model that predicts rows in batch instead of forecasting bars.

`tidecast.tabular` implements it for wide tables. It uses the registry and the gate, so it is loaded here by name.
"""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from tidecast.bundle.manifest import BaseManifest
from tidecast.core.progress import ProgressCallback
from tidecast.evaluation.check import Check
from tidecast.spec import Spec

_TABULAR_MODULE = "tidecast.tabular.kind"


class BatchForecaster(Protocol):
    """An opened bundle of a batch model."""

    @property
    def manifest(self) -> BaseManifest: ...

    @property
    def spec(self) -> Spec: ...

    def forecast(self, table: Any, since: Any = None, adapt: bool = False, **options: Any) -> pd.DataFrame:
        """Predict every row of a file or frame. `attrs["notes"]` of the result lists what was assumed."""


class BatchModelKind(Protocol):
    """What training, the registry, the gate and the reports need from a kind of batch model."""

    @property
    def output_types(self) -> Mapping[str, str]:
        """The MLflow type of each column that `BatchForecaster.forecast` returns."""

    def train(self, workspace: Any, spec: Spec, source: Any, progress: ProgressCallback) -> Any:
        """Train, register and gate a model in a `Workspace`, and return its `TrainingResult`."""

    def read_manifest(self, bundle_directory: Path) -> BaseManifest:
        """Read the manifest of one of this kind's bundles."""

    def open_bundle(self, bundle_directory: Path) -> BatchForecaster:
        """Open a bundle, and verify it against its saved answers."""

    def check_skill(self, manifest: BaseManifest) -> list[Check]:
        """Return the gate's checks of a version's out-of-fold scores."""

    def compare_with_champion(
        self,
        challenger: BaseManifest,
        challenger_predictions: pd.DataFrame,
        champion: BaseManifest,
        champion_predictions: pd.DataFrame,
    ) -> Check:
        """Return the gate's `champion` check, from both versions' stored out-of-fold predictions."""

    def describe_verdict(self, manifest: BaseManifest) -> list[str]:
        """Return the headline and the evidence for a version's skill, as lines of text."""

    def explain_bundle(self, manifest: BaseManifest) -> dict[str, dict[str, dict[str, float]]]:
        """Return the blend weights and what each member relies on, as part -> title -> label -> value."""


def find_batch_kind(spec: Spec) -> BatchModelKind | None:
    """Return the kind of batch model that `spec` describes, or None if it describes a forecaster of bars."""
    if not spec.target:
        return None
    return import_module(_TABULAR_MODULE).KIND
