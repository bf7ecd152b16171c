"""The checks that every member must pass. The tests run them on the built-in members, `tidecast contract` on any."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tidecast.core.plugins import NO_PLUGINS, Plugins
from tidecast.data.bars import Bars
from tidecast.data.simulation import SimulationConfig, simulate_market
from tidecast.evaluation.check import Check
from tidecast.evaluation.metrics import is_within_interval
from tidecast.features.inputs import Inputs
from tidecast.models.member import Fitted, Member
from tidecast.models.onnx_builder import OnnxGraphBuilder
from tidecast.spec import QUANTILES, Spec
from tidecast.training.dataset import Dataset
from tidecast.training.fitting import attribute_errors_to_member, predict_in_batches
from tidecast.training.hard_checks import PARITY_TOLERANCE

SIMULATION = SimulationConfig(bars=3000, seed=1, signal=0.5)
HORIZONS = (1, 3)
MIN_CORRELATION = 0.25
MIN_COVERAGE = 0.8
MAX_COVERAGE = 0.97
EXPORT_BATCH_SIZE = 16

# Runs the graph in a process that has imported neither Tidecast nor the member's library.
_INFERENCE_SCRIPT = """
import os, sys
import numpy, onnxruntime

os.chdir(sys.argv[1])
session = onnxruntime.InferenceSession("member.onnx")
batch = dict(numpy.load("batch.npz"))
row_outputs = []
for row in range(len(batch["scale"])):
    single_row = {name: values[[row]] for name, values in batch.items()}
    row_outputs.append(session.run(None, single_row)[0])
numpy.save("outputs.npy", [session.run(None, batch)[0], numpy.concatenate(row_outputs)])
"""


def check_member(name: str, spec: Spec | None = None, plugins: Plugins = NO_PLUGINS) -> list[Check]:
    """Fit a member on a simulated market with a planted signal, and check its predictions on held-out rows.

    Parameters
    ----------
    name
        A built-in member, or one that `plugins` or an entry point provides.
    spec
        The source of the member's settings and of the features. By default, the default spec.

    Returns
    -------
    list of Check
        `shape` alone if it fails. Otherwise also `seed`, `causality` and `export`; `signal` unless the member is a
        baseline; and `ranges` if it predicts quantiles.
    """
    dataset = _build_dataset(name, spec or Spec(), plugins)
    member = dataset.create_member(name)
    fold = dataset.folds[0]
    test_inputs = dataset.inputs[fold.test_rows]
    with attribute_errors_to_member(name):
        fitted = member.fit(dataset.get_training_data(fold))
        outputs = predict_in_batches(fitted, test_inputs)
        shape_check = _check_shape(member, outputs, len(test_inputs))
        if not shape_check.passed:
            return [shape_check]
        refitted = member.fit(dataset.get_training_data(fold))
        checks = [
            shape_check,
            _check_seed(outputs, predict_in_batches(refitted, test_inputs)),
            _check_causality(fitted, test_inputs, outputs),
            _check_export(fitted, test_inputs),
        ]

    # The remaining checks use horizon 1, for which only the last row has no outcome.
    targets = dataset.actual[fold.test_rows][:-1, 0] / test_inputs.scale[:-1]
    predictions = outputs[:-1, 0]
    if not member.is_baseline:
        checks.append(_check_signal(predictions[:, 0] if member.gives_ranges else predictions, targets))
    if member.gives_ranges:
        checks.append(_check_coverage(predictions[:, 1:], targets))
    return checks


def _build_dataset(name: str, spec: Spec, plugins: Plugins) -> Dataset:
    contract_spec = spec.with_overrides(
        members=[spec.learners.get(name, name)],
        ranges="garch",
        horizons=list(HORIZONS),
        folds={"count": 1, "start": 0.8},
        columns=[],
        outside=[],
        tuning=None,
    )
    return Dataset.build(contract_spec, Bars.from_frame(simulate_market(SIMULATION)), plugins)


def _check_shape(member: Member, outputs: np.ndarray, row_count: int) -> Check:
    expected_shape: tuple[int, ...] = (row_count, len(HORIZONS))
    if member.gives_ranges:
        expected_shape += (1 + len(QUANTILES),)
    detail = f"`predict` returned the shape {outputs.shape}; {expected_shape} is required."
    return Check("shape", outputs.shape == expected_shape, detail)


def _check_seed(outputs: np.ndarray, refitted_outputs: np.ndarray) -> Check:
    detail = "Two fits with the same seed must give identical predictions."
    return Check("seed", np.array_equal(outputs, refitted_outputs), detail)


def _check_causality(fitted: Fitted, inputs: Inputs, outputs: np.ndarray) -> Check:
    """Predict again with the later half of the features replaced, and with only the first row."""
    kept_count = len(inputs) // 2
    reversed_features = inputs.features[::-1][: len(inputs) - kept_count]
    perturbed = replace(inputs, features=np.concatenate([inputs[:kept_count].features, reversed_features]))
    ignores_later_values = _is_close(predict_in_batches(fitted, perturbed)[:kept_count], outputs[:kept_count])
    ignores_batch_size = _is_close(predict_in_batches(fitted, inputs[:1]), outputs[:1])
    detail = "A row's prediction must not depend on later rows."
    return Check("causality", ignores_later_values and ignores_batch_size, detail)


def _check_export(fitted: Fitted, inputs: Inputs) -> Check:
    example = inputs.sample_batch(2)
    batch = inputs.sample_batch(EXPORT_BATCH_SIZE)
    expected = fitted.predict(batch)
    builder = OnnxGraphBuilder(example)
    output = builder.inline_model(fitted.graph(example), "member")
    model = builder.build_model({"output": (output, expected.shape[1:])})
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "member.onnx").write_bytes(model.SerializeToString())
        np.savez(Path(directory, "batch.npz"), **batch)  # type: ignore[arg-type]
        process = subprocess.run([sys.executable, "-c", _INFERENCE_SCRIPT, directory], capture_output=True, text=True)
        if process.returncode:
            last_error_line = process.stderr.strip().splitlines()[-1]
            return Check("export", False, f"The ONNX graph does not run in a new process: {last_error_line}")
        passed = all(_is_close(outputs, expected) for outputs in np.load(Path(directory, "outputs.npy")))
    detail = f"The ONNX graph, run in a new process, must match `predict` at batch sizes 1 and {EXPORT_BATCH_SIZE}."
    return Check("export", passed, detail)


def _check_signal(points: np.ndarray, targets: np.ndarray) -> Check:
    correlation = float(np.corrcoef(points, targets)[0, 1]) if points.std() else 0.0
    detail = (
        f"With a planted signal of {SIMULATION.signal}, the predictions' correlation with the outcomes is "
        f"{correlation:.2f}; at least {MIN_CORRELATION} is required."
    )
    return Check("signal", correlation >= MIN_CORRELATION, detail)


def _check_coverage(quantiles: np.ndarray, targets: np.ndarray) -> Check:
    coverage = is_within_interval(targets, np.sort(quantiles)).mean()
    detail = (
        f"The 90% prediction interval covers {coverage:.0%} of the outcomes; "
        f"{MIN_COVERAGE:.0%} to {MAX_COVERAGE:.0%} is required."
    )
    return Check("ranges", bool(MIN_COVERAGE <= coverage <= MAX_COVERAGE), detail)


def _is_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    if actual.shape != expected.shape:
        return False
    return np.allclose(actual, expected, rtol=PARITY_TOLERANCE, atol=PARITY_TOLERANCE)
