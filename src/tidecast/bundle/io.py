"""Writing and opening bundles.

A bundle stores its newest training bars and its outputs for them. Each opening recomputes those outputs, so a damaged
file or an incompatible library is detected before the model forecasts.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from tidecast.bundle.forecaster import Forecaster
from tidecast.bundle.kinds import BatchForecaster, find_batch_kind
from tidecast.bundle.manifest import GRAPH_FILE, BaseManifest, BatchOnlyModelError, Manifest
from tidecast.bundle.session import OnnxSession
from tidecast.core.errors import CorruptArtifactError, InputError, TidecastError
from tidecast.data.bars import Bars
from tidecast.features.inputs import Featurizer
from tidecast.models.adaptive import compute_forecasts
from tidecast.spec import BUILT_IN_FEATURE_GROUPS
from tidecast.storage.context import Storage
from tidecast.storage.plugins import load_plugins

AnyForecaster = TypeVar("AnyForecaster")

SAMPLE_FILE = "sample.parquet"
ANSWERS_FILE = "answers.json"
VERSION_FILE = "version.json"
SAMPLE_FORECAST_COUNT = 8
ANSWER_TOLERANCE = 1e-5  # in log return; processors differ in the last digits of float32 results


def write_bundle(bundle_directory: Path, manifest: Manifest, graph: bytes, bars: Bars, featurizer: Featurizer) -> None:
    """Create a bundle from a manifest, the serialized ONNX `graph`, and the training `bars`."""
    manifest.write(bundle_directory, graph)
    newest_bars = bars[-(featurizer.history_bars + SAMPLE_FORECAST_COUNT - 1) :]
    sample_bars = replace(newest_bars, columns={name: newest_bars.columns[name] for name in manifest.columns})
    sample_bars.to_frame().to_parquet(bundle_directory / SAMPLE_FILE)
    # A version that failed a check is registered for the record. It gets no answers, so it can never be opened.
    if not manifest.failed_checks:
        write_answers(bundle_directory, _compute_answers(manifest, OnnxSession(graph), featurizer, sample_bars))


def write_answers(bundle_directory: Path, answers: np.ndarray) -> None:
    """Store the outputs that the bundle must reproduce from its sample."""
    (bundle_directory / ANSWERS_FILE).write_text(json.dumps(answers.tolist()))


def write_version_number(bundle_directory: Path, version_number: int) -> None:
    """Store the number that the registry assigned, which forecasts report as `version`."""
    (bundle_directory / VERSION_FILE).write_text(json.dumps(version_number))


def read_manifest(bundle_directory: Path) -> BaseManifest:
    """Read the manifest of a bundle of any kind."""
    try:
        return Manifest.read(bundle_directory)
    except BatchOnlyModelError as error:
        batch_kind = error.spec and find_batch_kind(error.spec)
        if not batch_kind:
            raise
        return batch_kind.read_manifest(bundle_directory)


def read_sample_bars(bundle_directory: Path, manifest: Manifest) -> Bars:
    """Read the newest training bars, with their exogenous columns."""
    return Bars.from_frame(pd.read_parquet(bundle_directory / SAMPLE_FILE), manifest.calendar)


def open_any_bundle(storage: Storage, bundle_directory: Path) -> Forecaster | BatchForecaster:
    """Open and verify a bundle of any kind."""
    batch_kind = find_batch_kind(read_manifest(bundle_directory).spec)
    if batch_kind:
        return batch_kind.open_bundle(bundle_directory)
    return open_bundle(storage, bundle_directory)


def open_bundle(storage: Storage, bundle_directory: Path, session: OnnxSession | None = None) -> Forecaster:
    """Open and verify the bundle of a model that forecasts bars.

    Parameters
    ----------
    session
        Runs the graph. By default, the bundle's graph is loaded in this process.

    Raises
    ------
    BatchOnlyModelError
        If the bundle is of another kind.
    CorruptArtifactError
        If it is damaged, or does not reproduce its saved answers.
    """
    manifest = Manifest.read(bundle_directory)
    featurizer = _create_featurizer(storage, manifest)

    def create_forecaster(session: OnnxSession, version_number: int | None) -> Forecaster:
        return Forecaster(storage, manifest, session, version_number, featurizer)

    def compute_answers(forecaster: Forecaster) -> np.ndarray:
        sample_bars = read_sample_bars(bundle_directory, manifest)
        return _compute_answers(manifest, forecaster.session, featurizer, sample_bars)

    return open_verified(bundle_directory, manifest, create_forecaster, compute_answers, session)


def open_verified(
    bundle_directory: Path,
    manifest: BaseManifest,
    create_forecaster: Callable[[OnnxSession, int | None], AnyForecaster],
    compute_answers: Callable[[AnyForecaster], np.ndarray],
    session: OnnxSession | None = None,
) -> AnyForecaster:
    """Create a forecaster from a session and the version number, and check that it reproduces the saved answers."""
    if manifest.failed_checks:
        details = " ".join(check.detail for check in manifest.failed_checks)
        raise InputError(f"This version of {manifest.spec.name} cannot forecast. {details}", code="failed_checks")
    version_path = bundle_directory / VERSION_FILE
    try:
        version_number = json.loads(version_path.read_bytes()) if version_path.exists() else None
        saved_answers = np.array(json.loads((bundle_directory / ANSWERS_FILE).read_bytes()), float)
        session = session or OnnxSession((bundle_directory / GRAPH_FILE).read_bytes())
        forecaster = create_forecaster(session, version_number)
        answers_match = np.allclose(compute_answers(forecaster), saved_answers, rtol=0, atol=ANSWER_TOLERANCE)
    except TidecastError:
        raise
    except Exception as error:  # A damaged file can raise any exception of the library that reads it.
        raise CorruptArtifactError(
            f"The bundle {bundle_directory} is damaged: {error}. Restore it, or train again.", code="bundle_corrupt"
        ) from None
    if not answers_match:
        raise CorruptArtifactError(
            f"The bundle {bundle_directory} no longer gives its saved answers. Restore it, or train again.",
            code="answers_changed",
        )
    return forecaster


def _create_featurizer(storage: Storage, manifest: Manifest) -> Featurizer:
    """A plugin member is part of the graph, so the plugin files are read only for plugin features."""
    if set(manifest.spec.features) <= set(BUILT_IN_FEATURE_GROUPS):
        return manifest.create_featurizer()
    return manifest.create_featurizer(load_plugins(storage, manifest.spec.plugins))


def _compute_answers(manifest: Manifest, session: OnnxSession, featurizer: Featurizer, sample_bars: Bars) -> np.ndarray:
    """Return [horizons, forecasts, columns] log returns: the point, the quantiles, the baseline's and the members'."""
    inputs = featurizer.compute_inputs(sample_bars)
    manifest.validate_feature_names(inputs.names)
    outputs = session.run(inputs.iter_batches())
    forecasts = compute_forecasts(manifest.spec, manifest.calendar, manifest.states, outputs, inputs)
    return np.array(
        [
            np.column_stack([forecast.point, forecast.quantiles, forecast.baseline, forecast.members])
            for forecast in forecasts
        ]
    )
