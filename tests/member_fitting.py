"""Helpers for the tests of individual members."""

import numpy as np
import onnxruntime

from tidecast import Spec, read_bars
from tidecast.data.bars import Bars
from tidecast.training.dataset import Dataset

QUICK_NETWORK_SETTINGS = {"max_steps": 3, "lookback": 5}


def fit_first_fold(name, settings, source="sim:bars=600", **spec_values):
    """Return the member fitted on the first fold, and the dataset."""
    spec = Spec.parse({"members": {name: settings}, "lookback": 40} | spec_values)
    dataset = Dataset.build(spec, Bars.from_frame(read_bars(source)))
    fitted = dataset.create_member(name).fit(dataset.get_training_data(dataset.folds[0]))
    return fitted, dataset


def measure_export_error(fitted, inputs):
    """Return the largest absolute difference between the ONNX graph's outputs and those of `predict`."""
    batch = inputs.to_batch()
    session = onnxruntime.InferenceSession(fitted.graph(inputs[:2].to_batch()).SerializeToString())
    graph_inputs = {tensor.name: batch[tensor.name].copy() for tensor in session.get_inputs()}
    [graph_outputs] = session.run(None, graph_inputs)
    return np.abs(graph_outputs - fitted.predict(batch)).max()
