"""Combining the learners' out-of-fold outputs into the forecasts that the model would have served."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tidecast.core.plugins import NO_PLUGINS, Plugins
from tidecast.data.bars import Bars
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.features.inputs import Inputs
from tidecast.models.adaptive import BASELINE_LEARNER, AdaptiveState, ModelOutputs, compute_forecasts
from tidecast.models.member import Fitted, Member
from tidecast.models.training_range import compute_extreme_return, find_out_of_range_rows
from tidecast.spec import Spec
from tidecast.training.dataset import Dataset
from tidecast.training.fitting import attribute_errors_to_member, predict_in_batches, predict_out_of_fold
from tidecast.training.folds import MIN_LABELED_ROWS, Fold, count_labeled_rows


@dataclass(frozen=True)
class Ensemble:
    """The combined out-of-fold result of a spec's learners.

    Attributes
    ----------
    records
        The forecasts and their outcomes, for each horizon.
    states
        The adaptive state after the last known outcome, for each horizon.
    blends
        The final fit of each learned blend, by name.
    """

    records: list[ForecastOutcomes]
    states: list[AdaptiveState]
    blends: dict[str, Fitted]


def run_walk_forward(spec: Spec, bars: Bars, plugins: Plugins = NO_PLUGINS) -> list[ForecastOutcomes]:
    """Compute a spec's out-of-fold forecasts for each of its horizons, without the members' final fits.

    Parameters
    ----------
    bars
        With the spec's exogenous series already joined.
    """
    dataset = Dataset.build(spec, bars, plugins)
    out_of_fold = {name: predict_out_of_fold(dataset, name) for name in spec.learners}
    return combine_members(dataset, out_of_fold).records


def combine_members(dataset: Dataset, out_of_fold: Mapping[str, np.ndarray]) -> Ensemble:
    """Blend and calibrate the learners' outputs row by row, using only the outcomes that were known at each row.

    Parameters
    ----------
    out_of_fold
        Each learner's outputs on `dataset.test_rows`, by name.
    """
    spec = dataset.spec
    outputs = arrange_outputs(spec, out_of_fold)
    blends = {}
    for name, learner in _create_blend_learners(spec).items():
        with attribute_errors_to_member(name):
            blended_points, blends[name] = _fit_blend(dataset, learner, outputs.points)
        outputs = outputs.with_point(blended_points)

    actual = dataset.actual[dataset.test_rows]
    inputs = dataset.inputs[dataset.test_rows]
    is_out_of_range = _find_out_of_range_test_rows(dataset)
    initial_states = [AdaptiveState.create_initial(outputs.points.shape[1])] * len(spec.horizons)
    forecasts = compute_forecasts(spec, dataset.bars.calendar, initial_states, outputs, inputs, actual, is_out_of_range)
    records = [
        forecast.with_outcomes(dataset.bars, horizon_actual)
        for forecast, horizon_actual in zip(forecasts, actual.T, strict=True)
    ]
    extreme_return = compute_extreme_return(dataset.inputs[dataset.folds[-1].train_rows])
    states = [replace(forecast.state, extreme_return=extreme_return) for forecast in forecasts]
    return Ensemble(records, states, blends)


def arrange_outputs(spec: Spec, outputs_by_learner: Mapping[str, np.ndarray]) -> ModelOutputs:
    """Arrange the learners' outputs as a bundle's graph returns them."""
    member_outputs = [outputs_by_learner[member.name] for member in spec.members]
    points = [outputs[..., 0] if outputs.ndim == 3 else outputs for outputs in member_outputs]
    return ModelOutputs(
        points=np.stack(points, axis=1),
        ranges=outputs_by_learner[spec.ranges.name][..., 1:],
        baseline=outputs_by_learner[BASELINE_LEARNER][..., 1:],
    )


def to_blend_inputs(spec: Spec, points: np.ndarray) -> Inputs:
    """Convert point outputs of shape (rows, members, horizons) to the inputs of a learned blend."""
    row_count, member_count, _ = points.shape
    names = tuple(f"{name} {horizon} ahead" for name in spec.outputs[:member_count] for horizon in spec.horizons)
    features = points.reshape(row_count, -1).astype(np.float32)
    unused = np.ones(row_count, np.float32)
    return Inputs(names, window=1, features=features, returns=unused, scale=unused)


def _find_out_of_range_test_rows(dataset: Dataset) -> np.ndarray:
    """Compare each fold's test rows with the range of its own training rows."""
    inputs = dataset.inputs
    fold_masks = [
        find_out_of_range_rows(inputs[fold.test_rows], compute_extreme_return(inputs[fold.train_rows]))
        for fold in dataset.test_folds
    ]
    return np.concatenate(fold_masks)


def _create_blend_learners(spec: Spec) -> dict[str, Member]:
    if not spec.has_learned_blend:
        return {}
    from tidecast.models.blends import create_blend_learners

    return create_blend_learners(spec.blend)


def _fit_blend(dataset: Dataset, learner: Member, points: np.ndarray) -> tuple[np.ndarray, Fitted]:
    """Return a blend's out-of-fold points and its final fit.

    Each fold is blended by a fit on the test rows of earlier folds. The first has none, and uses the members' mean.
    """
    inputs = to_blend_inputs(dataset.spec, points)
    all_columns = np.arange(len(inputs.names))
    row_offset = dataset.test_rows.start  # Row 0 of `inputs` is this row of the dataset.
    blended_points = points[:, : len(dataset.spec.members)].mean(axis=1)
    for fold in dataset.folds:
        blend_fold = Fold(row_offset, fold.train_end, fold.test_start, fold.test_end)
        if count_labeled_rows(dataset.actual[blend_fold.train_rows]) < MIN_LABELED_ROWS:
            continue
        training_data = replace(
            dataset.get_training_data(blend_fold),
            inputs=inputs[: fold.train_end - row_offset],
            selected=all_columns,
            products=0,
        )
        fitted = learner.fit(training_data)
        if fold.has_test_rows:
            test_rows = slice(fold.test_start - row_offset, fold.test_end - row_offset)
            blended_points[test_rows] = predict_in_batches(fitted, inputs[test_rows])
    return blended_points, fitted
