"""The checks that no promotion can override: the inputs do not look ahead, and the export matches the members."""

import numpy as np

from tidecast.bundle.session import OnnxSession
from tidecast.evaluation.check import Check
from tidecast.evaluation.leakage import CUT_COUNT, MAX_CORRELATION_BARS, find_leaks, find_target_leakage
from tidecast.features.inputs import Batch
from tidecast.models.adaptive import ModelOutputs
from tidecast.spec import Spec
from tidecast.training.dataset import Dataset
from tidecast.training.ensemble import BASELINE_LEARNER
from tidecast.training.trained_member import PARITY_ROW_COUNT

CAUSALITY_CHECK = "causality"
EXPORT_CHECK = "export"
PARITY_TOLERANCE = 1e-3  # In units of the volatility scale.
# Another market can really lead this one, and a hard check cannot be overridden, so an exogenous series fails only if
# it is nearly a copy of the future return.
EXOGENOUS_CORRELATION_LIMIT = 0.8


def check_causality(dataset: Dataset) -> Check:
    """Check that no feature depends on later bars, and that no input column leaks the target."""
    spec = dataset.spec
    leaks = find_leaks(dataset.featurizer, dataset.bars, dataset.inputs, list(spec.columns))
    recent_bars = dataset.bars[-MAX_CORRELATION_BARS:]
    exogenous_columns = {name: values for name, values in recent_bars.columns.items() if name.startswith("outside.")}
    leaks += find_target_leakage(recent_bars, exogenous_columns, spec.horizons, EXOGENOUS_CORRELATION_LIMIT)
    if leaks:
        descriptions = "; ".join(f"{leak.name} {leak.detail}" for leak in leaks)
        return Check(CAUSALITY_CHECK, False, f"Look-ahead: {descriptions}.")
    detail = f"No feature changed when the bars were truncated at {CUT_COUNT} points, and no column leaks the target."
    return Check(CAUSALITY_CHECK, True, detail)


def check_export_parity(spec: Spec, session: OnnxSession, batch: Batch, expected: ModelOutputs) -> Check:
    """Check that the ONNX graph reproduces the fitted members, both on a whole batch and one row at a time.

    Parameters
    ----------
    batch
        `PARITY_ROW_COUNT` rows of inputs.
    expected
        The fitted members' own outputs on `batch`.
    """
    single_rows = [{name: values[row : row + 1] for name, values in batch.items()} for row in range(PARITY_ROW_COUNT)]
    max_errors: dict[str, float] = {}
    try:
        for outputs in (session.run([batch]), session.run(single_rows)):
            for name, relative_error in _list_errors_by_learner(spec, outputs, expected):
                max_errors[name] = max(max_errors.get(name, 0.0), relative_error)
    except Exception as error:  # ONNX Runtime's errors have no narrower common base class.
        return Check(EXPORT_CHECK, False, f"The ONNX export does not run at every batch size: {error}")

    worst_name = max(max_errors, key=max_errors.__getitem__)
    max_error = max_errors[worst_name]
    numbers = {"largest_gap": max_error, "limit": PARITY_TOLERANCE}
    if max_error > PARITY_TOLERANCE:
        detail = f"The ONNX export of {worst_name} differs from the trained member by {max_error:.2g}."
        return Check(EXPORT_CHECK, False, detail, numbers)
    detail = f"The ONNX graph matches the members at batch sizes 1 and {PARITY_ROW_COUNT}."
    return Check(EXPORT_CHECK, True, detail, numbers)


def _list_errors_by_learner(spec: Spec, outputs: ModelOutputs, expected: ModelOutputs) -> list[tuple[str, float]]:
    """List the largest error of each output with its learner's name. A learner can have several outputs."""
    point_errors = _compute_relative_error(outputs.points, expected.points).max(axis=(0, 2))
    return [
        *zip(spec.outputs, point_errors.tolist(), strict=True),
        (spec.ranges.name, float(_compute_relative_error(outputs.ranges, expected.ranges).max())),
        (BASELINE_LEARNER, float(_compute_relative_error(outputs.baseline, expected.baseline).max())),
    ]


def _compute_relative_error(values: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The error is absolute near zero, relative for large values, and 1 for NaN."""
    return np.nan_to_num(np.abs(values - expected) / (1 + np.abs(expected)), nan=1.0)
