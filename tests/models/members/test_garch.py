import numpy as np
import pytest
from arch import arch_model
from support import simulate_bars

from tidecast.models.members.garch import GarchFilter, estimate_garch
from tidecast.models.nn.tensors import to_tensor


def test_finite_filter_matches_the_recursion_of_arch():
    returns = np.diff(np.log(simulate_bars(5000).close))
    garch_filter = GarchFilter(returns, lag_count=300, horizons=(1,))
    standardized = returns / garch_filter.root_mean_square
    parameters = estimate_garch(standardized)
    assert (parameters.alpha, parameters.beta) == pytest.approx((0.08, 0.9), abs=0.03)

    reference = arch_model(standardized, mean="Zero", dist="t")
    last_volatility = reference.fix(parameters).conditional_volatility[-1] * garch_filter.root_mean_square
    expected_q95 = last_volatility * reference.distribution.ppf(0.95, [parameters.nu])
    outputs = garch_filter(to_tensor([returns[-301:-1]]), to_tensor([[1]]))
    assert outputs[0, 0, -1].item() == pytest.approx(expected_q95, rel=1e-4)
