"""Assembling trained learners into a bundle: one ONNX graph, its scores and its hard checks."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx

from tidecast.bundle.io import write_bundle
from tidecast.bundle.manifest import DataSummary, Manifest
from tidecast.bundle.session import OnnxSession
from tidecast.core.notes import get_messages
from tidecast.core.time import format_timestamp
from tidecast.data.anomalies import detect_anomalies
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.evaluation.verdicts import score_horizon
from tidecast.features.inputs import Batch
from tidecast.models.onnx_builder import OnnxGraphBuilder
from tidecast.spec import QUANTILES, Spec
from tidecast.training.dataset import Dataset
from tidecast.training.ensemble import BASELINE_LEARNER, arrange_outputs, combine_members, to_blend_inputs
from tidecast.training.hard_checks import check_causality, check_export_parity
from tidecast.training.member_settings import resolve_member_settings
from tidecast.training.trained_member import PARITY_ROW_COUNT, MemberExport, TrainedMember

RECORDED_LIBRARIES = (
    "tidecast",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "onnxruntime",
    "onnx",
    "numba",
    "torch",
)


def assemble_bundle(
    dataset: Dataset,
    trained_members: list[TrainedMember],
    data_summary: DataSummary,
    bundle_directory: Path,
    *,
    candidate_count: int = 1,
    trial_count: int = 1,
) -> list[ForecastOutcomes]:
    """Combine, score and check the trained learners, and write the bundle.

    Parameters
    ----------
    trained_members
        One for each of `spec.learners`, in any order.
    bundle_directory
        Must not exist yet.
    candidate_count
        The number of recipes tried under the model's name, for the multiple-testing correction of the verdicts.
    trial_count
        The number of versions and tuning trials under the name, for the deflated Sharpe ratio.

    Returns
    -------
    list of ForecastOutcomes
        The out-of-fold forecasts that the scores were computed from, for each horizon.
    """
    spec = dataset.spec
    ensemble = combine_members(dataset, {member.name: member.out_of_fold for member in trained_members})

    exports = {member.name: member.export for member in trained_members}
    parity_outputs = arrange_outputs(spec, {name: export.parity_outputs for name, export in exports.items()})
    for name, fitted in ensemble.blends.items():
        exports[name] = MemberExport.from_fitted(fitted, to_blend_inputs(spec, parity_outputs.points))
        parity_outputs = parity_outputs.with_point(exports[name].parity_outputs)
    parity_batch = dataset.inputs.sample_batch(PARITY_ROW_COUNT)
    graph = _merge_graphs(spec, exports, parity_batch).SerializeToString()

    horizon_count = len(spec.horizons)
    scores = [
        score_horizon(record, horizon, spec.costs, horizon_count * candidate_count, horizon_count * trial_count)
        for record, horizon in zip(ensemble.records, spec.horizons, strict=True)
    ]
    fold_start_times = dataset.row_bars.as_of[[fold.test_start for fold in dataset.test_folds]]
    notes = data_summary.notes + get_messages(detect_anomalies(dataset.bars).to_notes())
    manifest = Manifest(
        spec=spec,
        data=data_summary.model_copy(update={"notes": notes}),
        libraries=get_library_versions(),
        calendar=dataset.bars.calendar,
        lookback=dataset.featurizer.lookback,
        window=dataset.featurizer.window,
        masks_anomalies=dataset.featurizer.masks_anomalies,
        # A forecaster recomputes the decomposition's modes, so they are not among the columns that it requires.
        columns=[name for name in dataset.featurizer.select_columns(dataset.bars) if not name.startswith("mode.")],
        member_settings=resolve_member_settings(spec, dataset.featurizer.plugins),
        features=list(dataset.inputs.names),
        borders=[format_timestamp(time_ns) for time_ns in fold_start_times],
        states=ensemble.states,
        candidates=candidate_count,
        scores=scores,
        checks=[check_causality(dataset), check_export_parity(spec, OnnxSession(graph), parity_batch, parity_outputs)],
        explanations={name: export.explanation for name, export in exports.items() if export.explanation},
    )
    write_bundle(bundle_directory, manifest, graph, dataset.bars, dataset.featurizer)
    return ensemble.records


def get_library_versions() -> dict[str, str]:
    """Return the installed version of each library that a manifest records."""
    return {name: version(name) for name in RECORDED_LIBRARIES}


def _merge_graphs(spec: Spec, exports: Mapping[str, MemberExport], example: Batch) -> onnx.ModelProto:
    """Merge the graphs of the learners and blends into one, with the outputs `points`, `ranges` and `baseline`."""
    builder = OnnxGraphBuilder(example)
    output_tensors = {name: builder.inline_model(exports[name].graph, name) for name in spec.learners}
    point_tensors: list[str] = []
    for name in spec.outputs:
        if name not in output_tensors:  # A learned blend, whose features are the points before it.
            blend_features = builder.add_node("Reshape", builder.stack_tensors(point_tensors, axis=1), [0, 1, -1])
            output_tensors[name] = builder.inline_model(exports[name].graph, name, blend_features)
        has_quantiles = exports[name].parity_outputs.ndim == 3
        if has_quantiles:
            point_tensors.append(builder.add_node("Gather", output_tensors[name], 0, axis=2))
        else:
            point_tensors.append(output_tensors[name])

    quantile_indices = np.arange(1, 1 + len(QUANTILES))  # Index 0 is the point.
    quantile_shape = [len(spec.horizons), len(QUANTILES)]
    points = builder.stack_tensors(point_tensors, axis=1)
    ranges = builder.add_node("Gather", output_tensors[spec.ranges.name], quantile_indices, axis=2)
    baseline = builder.add_node("Gather", output_tensors[BASELINE_LEARNER], quantile_indices, axis=2)
    return builder.build_model(
        {
            "points": (points, [len(point_tensors), len(spec.horizons)]),
            "ranges": (ranges, quantile_shape),
            "baseline": (baseline, quantile_shape),
        }
    )
