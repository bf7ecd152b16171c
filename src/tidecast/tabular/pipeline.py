"""Training a tabular model in one process, with the same registry and gate as a model of bars."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tidecast.bundle.manifest import DataSummary
from tidecast.core.errors import InputError
from tidecast.core.notes import Note, get_messages
from tidecast.core.plugins import Plugins
from tidecast.core.progress import ProgressCallback
from tidecast.core.text import format_count
from tidecast.core.time import SECOND_NS, format_timestamp
from tidecast.data.sources import Source, resolve_source
from tidecast.evaluation.outcomes import OUT_OF_FOLD_FILE
from tidecast.evaluation.significance import SIGNIFICANCE_LEVEL
from tidecast.promotion.operations import promote_version
from tidecast.registry.publishing import count_candidates, publish_bundle
from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.storage.plugins import load_plugins
from tidecast.tabular.dataset import RowIndexer, TabularDataset
from tidecast.tabular.fitting import TabularFit, fit_tabular_model
from tidecast.tabular.forecaster import write_tabular_bundle
from tidecast.tabular.manifest import TabularManifest
from tidecast.tabular.report import write_tabular_report
from tidecast.tabular.scoring import estimate_label_span, score_predictions
from tidecast.training.assembly import get_library_versions
from tidecast.training.member_settings import resolve_member_settings
from tidecast.workflows.outages import retry_during_outage
from tidecast.workflows.pipeline import find_unchanged_champion
from tidecast.workflows.result import TrainingResult, create_result, create_unchanged_result, get_report_path
from tidecast.workspace import Workspace

MAX_LISTED_COLUMNS = 20


def train_tabular_model(
    workspace: Workspace, spec: Spec, source: Source | None, progress: ProgressCallback
) -> TrainingResult:
    """Train a model of `spec.target`, score it out of fold, register it, and put it through the gate.

    Nothing is trained if the champion already has the same spec and data.

    Raises
    ------
    InputError
        With the code `constant_target`, or if the table is unreadable or too short.
    """
    dataset = TabularDataset(resolve_source(source, spec.source))
    notes = _describe_ignored_columns(dataset)
    row_order, times, target = _read_target_in_time_order(dataset, spec.target, notes)
    spec = spec.with_overrides(horizons=[_choose_label_span(spec, target, notes)])
    data_hash = dataset.compute_digest()
    champion = find_unchanged_champion(workspace, spec, data_hash)
    if champion:
        return create_unchanged_result(workspace, champion)

    plugins = load_plugins(workspace, spec.plugins)
    fit = fit_tabular_model(spec, dataset, row_order, times, target, plugins, progress)
    data_summary = DataSummary(
        hash=data_hash,
        bars=dataset.row_count,
        first=format_timestamp(times[0]),
        last=format_timestamp(times[-1]),
        notes=get_messages(notes + fit.notes),
        quirks={},
    )
    candidate_count = count_candidates(workspace.registry, spec.name, spec.recipe)
    manifest = _create_manifest(spec, plugins, data_summary, fit, target, candidate_count)

    progress("Registering", 0.92)
    version = retry_during_outage(
        workspace, spec.name, partial(_publish_version, workspace, manifest, fit, times, target)
    )
    decision = retry_during_outage(workspace, spec.name, partial(promote_version, workspace, version))
    report_path = get_report_path(workspace, version)
    write_tabular_report(report_path, manifest, version.number, decision)
    workspace.registry.upload_artifact(version, report_path)
    return create_result(version, decision, report_path, manifest)


def _describe_ignored_columns(dataset: TabularDataset) -> list[Note]:
    names = dataset.ignored_columns
    if not names:
        return []
    message = f"Ignored these non-numeric columns: {', '.join(names[:MAX_LISTED_COLUMNS])}."
    return [Note("columns_ignored", len(names), message)]


def _read_target_in_time_order(
    dataset: TabularDataset, target_name: str, notes: list[Note]
) -> tuple[RowIndexer, np.ndarray, np.ndarray]:
    """Return the indexer that sorts the rows by time, and the sorted times and target."""
    target = dataset.read_column(dataset.resolve_column(target_name))
    times = dataset.read_times()
    if times is None:
        times = np.arange(dataset.row_count) * SECOND_NS
        message = "The table has no time column, so its rows are assumed to be in time order, one second apart."
        notes.append(Note("row_order_assumed", dataset.row_count, message))
    is_sorted = (np.diff(times) >= 0).all()
    row_order = slice(None) if is_sorted else np.argsort(times, kind="stable")
    target = target[row_order].astype(float)
    if not np.fmax.reduce(target, initial=-np.inf) > np.fmin.reduce(target, initial=np.inf):
        raise InputError(f"The target `{target_name}` is constant or empty. Choose another.", code="constant_target")
    return row_order, times[row_order], target


def _choose_label_span(spec: Spec, target: np.ndarray, notes: list[Note]) -> int:
    """Return `spec.purge`, or else an estimate, which is noted."""
    if spec.purge:
        return spec.purge
    label_span = estimate_label_span(target)
    message = f"Labels overlap for an estimated {format_count(label_span, 'row')}, which are purged. --purge sets this."
    notes.append(Note("label_span_estimated", label_span, message))
    return label_span


def _create_manifest(
    spec: Spec, plugins: Plugins, data_summary: DataSummary, fit: TabularFit, target: np.ndarray, candidate_count: int
) -> TabularManifest:
    [label_span] = spec.horizons
    score = score_predictions(fit.out_of_fold, target, label_span, SIGNIFICANCE_LEVEL / candidate_count)
    if not fit.causality_check.passed:
        score = score.model_copy(update={"point_skill": False})
    return TabularManifest(
        spec=spec,
        data=data_summary,
        libraries=get_library_versions(),
        member_settings=resolve_member_settings(spec, plugins),
        features=fit.features,
        candidates=candidate_count,
        checks=[fit.causality_check, fit.export_check],
        explanations={name: export.explanation for name, export in fit.exports.items() if export.explanation},
        window=fit.window,
        weights=fit.weights.tolist(),
        mean=np.nanmean(target),
        deviation=np.nanstd(target),
        score=score,
    )


def _publish_version(
    workspace: Workspace, manifest: TabularManifest, fit: TabularFit, times: np.ndarray, target: np.ndarray
) -> Version:
    """Register the bundle with its out-of-fold predictions, by which the gate compares it with other versions."""
    test_rows = fit.out_of_fold.test_rows
    predictions = pd.DataFrame(
        {
            "as_of": pd.to_datetime(times[test_rows], utc=True),
            "actual": target[test_rows],
            "prediction": fit.out_of_fold.blended,
        }
    )
    with tempfile.TemporaryDirectory(prefix="tidecast-") as temporary_directory:
        bundle_directory = Path(temporary_directory, "bundle")
        predictions_path = Path(temporary_directory, OUT_OF_FOLD_FILE)
        write_tabular_bundle(bundle_directory, manifest, fit.graph, fit.sample_values)
        predictions.to_parquet(predictions_path)
        return publish_bundle(workspace.registry, bundle_directory, predictions_path)
