import pytest
import torch
from member_fitting import QUICK_NETWORK_SETTINGS, fit_first_fold
from support import expect_error

from tidecast.core.errors import InputError
from tidecast.models.members.hs_transtcn import HSTransTCN


def test_loss_weights_the_squared_error_of_each_horizon():
    loss = HSTransTCN(horizon_weights=(3, 1)).objective(torch.zeros(1, 2), torch.tensor([[1.0, 2.0]]))
    assert loss.item() == pytest.approx((3 * 1 + 1 * 4) / 4)


def test_more_weights_than_horizons_are_rejected():
    with expect_error("horizon_weights_mismatch", InputError):
        fit_first_fold("hs_transtcn", QUICK_NETWORK_SETTINGS | {"horizon_weights": [1, 2]})


@pytest.mark.parametrize(("gate", "distinct_count"), [("shared", 1), ("per_horizon", 3)])
def test_explanation_has_the_gate_of_each_horizon(gate, distinct_count):
    fitted, dataset = fit_first_fold("hs_transtcn", {"max_steps": 20, "gate": gate}, horizons=[1, 2, 3])
    [gate_values] = fitted.explain(dataset.inputs[:4].to_batch()).values()
    assert list(gate_values.index) == [1, 2, 3]
    assert gate_values.nunique() == distinct_count
    assert gate_values.between(0, 1).all()
