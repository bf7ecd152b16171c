"""Fitting the members of a tabular model on walk-forward folds, and blending them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tidecast.bundle.io import SAMPLE_FORECAST_COUNT
from tidecast.bundle.session import OnnxSession
from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.plugins import NO_PLUGINS, Plugins
from tidecast.core.progress import ProgressCallback, ignore_progress
from tidecast.evaluation.check import Check
from tidecast.features.inputs import Batch, Inputs
from tidecast.models.member import Member, Training
from tidecast.models.members import create_member
from tidecast.models.onnx_builder import OnnxGraphBuilder
from tidecast.spec import Spec
from tidecast.tabular.dataset import RowIndexer, TabularDataset
from tidecast.tabular.forecaster import to_member_inputs
from tidecast.tabular.leakage import check_target_leakage
from tidecast.tabular.screening import ScreeningResult, screen_columns
from tidecast.training.dataset import compute_row_weights
from tidecast.training.fitting import attribute_errors_to_member, predict_in_batches
from tidecast.training.folds import MIN_LABELED_ROWS, Fold, find_fold_starts, split_folds
from tidecast.training.hard_checks import EXPORT_CHECK, PARITY_TOLERANCE
from tidecast.training.selection import find_outlier_rows, select_features
from tidecast.training.trained_member import PARITY_ROW_COUNT, MemberExport

# A member whose outputs were small in earlier folds gets a large weight, and its outputs may be larger in the next.
MAX_TOTAL_WEIGHT = 2
# Predictions must keep some variance even where least squares gives no weight, or their correlation is undefined.
MIN_PRIOR_WEIGHT = 0.01


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """The predictions for the test rows of all `folds`, in the target's units.

    Attributes
    ----------
    blended, baseline
        Shape (test rows,). The model's prediction, and the mean target of the fold's training rows.
    member_outputs
        Shape (test rows, members). Each member's predicted difference from `baseline`.
    """

    folds: list[Fold]
    blended: np.ndarray
    baseline: np.ndarray
    member_outputs: np.ndarray

    @property
    def test_rows(self) -> slice:
        return slice(self.folds[0].test_start, None)


@dataclass(frozen=True)
class TabularFit:
    """The final fit of a tabular model, and its out-of-fold predictions.

    Attributes
    ----------
    graph
        The serialized ONNX graph of all members.
    weights
        Shape (members,).
    sample_values
        Shape (rows, features). The newest rows, which the bundle stores.
    """

    features: list[str]
    window: int
    graph: bytes
    causality_check: Check
    export_check: Check
    exports: dict[str, MemberExport]
    weights: np.ndarray
    sample_values: np.ndarray
    out_of_fold: OutOfFoldPredictions
    notes: list[Note]


def fit_tabular_model(
    spec: Spec,
    dataset: TabularDataset,
    row_order: RowIndexer,
    times: np.ndarray,
    target: np.ndarray,
    plugins: Plugins = NO_PLUGINS,
    progress: ProgressCallback = ignore_progress,
) -> TabularFit:
    """Screen the columns and fit the members on each purged walk-forward fold, and then on all rows.

    Parameters
    ----------
    spec
        Its one horizon is the number of rows to purge.
    row_order
        Sorts the dataset's rows by time.
    times, target
        Shape (rows,), in time order. Times are in nanoseconds, and an unknown target is NaN.

    Raises
    ------
    InputError
        With the code `member_requires_prices`, or if there is too little data or a member fails.
    """
    members = _create_members(spec, plugins)
    window = max(member.window for member in members.values())
    folds = split_folds(spec, find_fold_starts(spec, times), target[:, None])
    target_name = dataset.resolve_column(spec.target)
    candidate_names = [name for name in dataset.numeric_columns if name != target_name]
    screening = screen_columns(dataset, row_order, candidate_names, target, folds, spec.selection.information, progress)

    def read_fold_inputs(fold_index: int) -> Inputs:
        progress(f"Training fit {fold_index + 1} of {len(folds)}", 0.4 + 0.5 * fold_index / len(folds))
        names = screening.columns_by_fold[fold_index]
        return to_member_inputs(names, dataset.read_matrix(names, row_order), window)

    # Each fold's columns are released before the next fold's are read.
    *test_folds, final_fold = folds
    outputs_by_fold = [
        _predict_fold(spec, members, read_fold_inputs(fold_index), target, fold)
        for fold_index, fold in enumerate(test_folds)
    ]
    final_inputs = read_fold_inputs(len(test_folds))
    exports = _export_members(members, _prepare_training_data(spec, final_inputs, target, final_fold), final_inputs)

    out_of_fold, final_weights = _blend_outputs(spec, folds, outputs_by_fold, target)
    parity_batch = final_inputs.sample_batch(PARITY_ROW_COUNT)
    graph = _merge_graphs(exports, parity_batch)
    return TabularFit(
        features=screening.columns_by_fold[-1],
        window=window,
        graph=graph,
        causality_check=check_target_leakage(target_name, screening.target_copies),
        export_check=_check_export_parity(graph, exports, parity_batch),
        exports=exports,
        weights=final_weights,
        sample_values=final_inputs.features[-(window - 1 + SAMPLE_FORECAST_COUNT) :].copy(),
        out_of_fold=out_of_fold,
        notes=[_describe_screening(screening)],
    )


def _create_members(spec: Spec, plugins: Plugins) -> dict[str, Member]:
    members = {config.name: create_member(spec, config.name, plugins) for config in spec.members}
    unsupported_names = [name for name, member in members.items() if not member.supports_tabular_data]
    if unsupported_names:
        raise InputError(
            f"A table has no prices, which {', '.join(unsupported_names)} would require. "
            "Use ridge, xgboost, lightgbm or a network.",
            code="member_requires_prices",
        )
    return members


def _prepare_training_data(spec: Spec, inputs: Inputs, target: np.ndarray, fold: Fold) -> Training:
    """Scale the fold's target to unit variance, select among the screened columns, and down-weight outliers."""
    training_target = target[fold.train_rows]
    row_count = len(training_target)
    training_data = Training(
        inputs=inputs[fold.train_rows],
        targets=(training_target / np.nanstd(training_target)).astype(np.float32)[:, None],
        horizons=spec.horizons,
        weights=compute_row_weights(spec, row_count),
        selected=np.arange(len(inputs.names)),
        products=spec.selection.products,
        seed=spec.seed,
    )
    selection_config = spec.selection.model_copy(update={"information": None})  # Screening has applied this limit.
    training_data = replace(training_data, selected=select_features(training_data, selection_config))
    outlier_rows = find_outlier_rows(training_data, spec.weighting.outliers)
    return replace(training_data, weights=compute_row_weights(spec, row_count, outlier_rows))


def _predict_fold(
    spec: Spec, members: Mapping[str, Member], inputs: Inputs, target: np.ndarray, fold: Fold
) -> np.ndarray:
    """Return the members' outputs on the fold's test rows, of shape (rows, members), in the target's units."""
    training_data = _prepare_training_data(spec, inputs, target, fold)
    target_deviation = np.nanstd(target[fold.train_rows])
    outputs = []
    for name, member in members.items():
        with attribute_errors_to_member(name):
            outputs.append(predict_in_batches(member.fit(training_data), inputs[fold.test_rows]) * target_deviation)
    return np.hstack(outputs)


def _export_members(members: Mapping[str, Member], training_data: Training, inputs: Inputs) -> dict[str, MemberExport]:
    exports = {}
    for name, member in members.items():
        with attribute_errors_to_member(name):
            exports[name] = MemberExport.from_fitted(member.fit(training_data), inputs)
    return exports


def _blend_outputs(
    spec: Spec, folds: list[Fold], outputs_by_fold: list[np.ndarray], target: np.ndarray
) -> tuple[OutOfFoldPredictions, np.ndarray]:
    """Blend each fold with weights fitted on earlier test rows. Also return the weights of the final fit."""
    *test_folds, final_fold = folds
    first_test_row = folds[0].test_start
    member_outputs = np.vstack(outputs_by_fold)
    baseline = np.concatenate(
        [np.full(fold.test_end - fold.test_start, np.nanmean(target[fold.train_rows])) for fold in test_folds]
    )
    excess_target = target[first_test_row:] - baseline

    def fit_fold_weights(fold: Fold) -> np.ndarray:
        earlier_rows = slice(max(fold.train_end - first_test_row, 0))
        return _fit_blend_weights(spec, member_outputs[earlier_rows], excess_target[earlier_rows])

    blended_excess = np.concatenate(
        [outputs @ fit_fold_weights(fold) for outputs, fold in zip(outputs_by_fold, test_folds, strict=True)]
    )
    predictions = OutOfFoldPredictions(test_folds, baseline + blended_excess, baseline, member_outputs)
    return predictions, fit_fold_weights(final_fold)


def _fit_blend_weights(spec: Spec, member_outputs: np.ndarray, excess_target: np.ndarray) -> np.ndarray:
    """Average the non-negative least-squares weights with equal weights of the same total."""
    from scipy.optimize import nnls

    member_count = member_outputs.shape[1]
    equal_weights = np.full(member_count, 1 / member_count)
    is_labeled = ~np.isnan(excess_target)
    if spec.blend == "mean" or is_labeled.sum() < MIN_LABELED_ROWS:
        return equal_weights
    weights, _ = nnls(member_outputs[is_labeled], excess_target[is_labeled])
    weights *= MAX_TOTAL_WEIGHT / max(weights.sum(), MAX_TOTAL_WEIGHT)
    return (weights + equal_weights * max(weights.sum(), MIN_PRIOR_WEIGHT)) / 2


def _merge_graphs(exports: Mapping[str, MemberExport], example: Batch) -> bytes:
    """Merge the members' graphs into one whose output `points` has shape (rows, members)."""
    builder = OnnxGraphBuilder(example)
    member_tensors = [builder.inline_model(export.graph, name) for name, export in exports.items()]
    points = builder.add_node("Concat", *member_tensors, axis=1)
    return builder.build_model({"points": (points, [len(exports)])}).SerializeToString()


def _check_export_parity(graph: bytes, exports: Mapping[str, MemberExport], batch: Batch) -> Check:
    """Check that the graph reproduces the fitted members, on the whole batch and on its first row alone."""
    runtime = OnnxSession(graph).runtime
    expected = np.hstack([export.parity_outputs for export in exports.values()])
    max_error = 0.0
    for rows in (slice(None), slice(1)):
        [points] = runtime.run(None, {name: values[rows] for name, values in batch.items()})
        max_error = max(max_error, float(np.nan_to_num(np.abs(points - expected[rows]), nan=1.0).max()))
    detail = f"The ONNX graph differs from the trained members by up to {max_error:.2g}."
    numbers = {"largest_gap": max_error, "limit": PARITY_TOLERANCE}
    return Check(EXPORT_CHECK, max_error <= PARITY_TOLERANCE, detail, numbers)


def _describe_screening(screening: ScreeningResult) -> Note:
    kept_count = len(screening.columns_by_fold[-1])
    message = (
        f"The final fit kept {kept_count} of {screening.candidate_count:,} columns. "
        f"Constant or empty: {screening.constant_count:,}."
    )
    return Note("columns_screened", screening.candidate_count - kept_count, message)
