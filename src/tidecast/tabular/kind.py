"""The implementation of `tidecast.bundle.kinds.BatchModelKind` for wide tables.

Training and the gate are imported on use, so that forecasting loads neither MLflow nor a training library.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from tidecast.bundle.kinds import BatchModelKind
from tidecast.bundle.manifest import BaseManifest
from tidecast.core.progress import ProgressCallback
from tidecast.evaluation.check import Check
from tidecast.spec import Spec
from tidecast.tabular.forecaster import TabularForecaster, open_tabular_bundle
from tidecast.tabular.manifest import TabularManifest

if TYPE_CHECKING:
    from tidecast.data.sources import Source
    from tidecast.workflows.result import TrainingResult
    from tidecast.workspace import Workspace


class TabularKind:
    """The methods are documented on `BatchModelKind`. Each manifest that they receive is a `TabularManifest`."""

    @property
    def output_types(self) -> Mapping[str, str]:
        return {"ID": "long", "prediction": "double"}

    def train(
        self, workspace: "Workspace", spec: Spec, source: "Source | None", progress: ProgressCallback
    ) -> "TrainingResult":
        from tidecast.tabular.pipeline import train_tabular_model

        return train_tabular_model(workspace, spec, source, progress)

    def read_manifest(self, bundle_directory: Path) -> TabularManifest:
        return TabularManifest.read(bundle_directory)

    def open_bundle(self, bundle_directory: Path) -> TabularForecaster:
        return open_tabular_bundle(bundle_directory)

    def check_skill(self, manifest: BaseManifest) -> list[Check]:
        from tidecast.tabular.gate import check_correlation

        return [check_correlation(cast(TabularManifest, manifest).score)]

    def compare_with_champion(
        self,
        challenger: BaseManifest,
        challenger_predictions: pd.DataFrame,
        champion: BaseManifest,
        champion_predictions: pd.DataFrame,
    ) -> Check:
        from tidecast.tabular.gate import compare_predictions

        return compare_predictions(challenger, challenger_predictions, champion, champion_predictions)

    def describe_verdict(self, manifest: BaseManifest) -> list[str]:
        return cast(TabularManifest, manifest).describe_verdict()

    def explain_bundle(self, manifest: BaseManifest) -> dict[str, dict[str, dict[str, float]]]:
        weights = dict(zip(manifest.spec.outputs, cast(TabularManifest, manifest).weights, strict=True))
        return {"blend": {"weights": weights}, **manifest.explanations}


KIND: BatchModelKind = TabularKind()
