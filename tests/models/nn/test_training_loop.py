import numpy as np
import torch
from member_fitting import fit_first_fold, measure_export_error
from support import expect_error

from tidecast import Spec, read_bars
from tidecast.data.bars import Bars
from tidecast.training.dataset import Dataset
from tidecast.training.fitting import predict_in_batches, predict_out_of_fold


def test_lstm_above_the_bfloat16_threshold_learns_and_exports():
    settings = {"layers": [64, 64], "lookback": 48, "features": ["close"], "max_steps": 100, "rate": 0.01}
    fitted, dataset = fit_first_fold("lstm", settings, "sim:bars=3000,signal=0.5")
    test_inputs = dataset.inputs[dataset.test_rows]
    predictions = predict_in_batches(fitted, test_inputs)[:-1, 0]
    next_returns = test_inputs.table[1:, 0]
    assert np.corrcoef(predictions, next_returns)[0, 1] > 0.4
    assert measure_export_error(fitted, test_inputs[:9]) < 1e-4


def test_max_steps_limits_a_fit_with_early_stopping(monkeypatch):
    step_calls = []
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda optimizer: step_calls.append(optimizer))
    fit_first_fold("tcn", {"max_steps": 3, "epochs": 100, "patience": 50})
    assert len(step_calls) == 3


def test_diverging_network_raises_an_error_with_its_name():
    spec = Spec.parse({"members": {"tcn": {"rate": 1e30, "max_steps": 5}}})
    dataset = Dataset.build(spec, Bars.from_frame(read_bars("sim:bars=600")))
    with expect_error("member_diverged") as error:
        predict_out_of_fold(dataset, "tcn")
    assert "tcn" in str(error.value)
