import numpy as np
import pytest
from support import simulate_bars

from tidecast.models.fit_returns import clip_outliers, dither_zeros
from tidecast.models.members.garch import GarchFilter
from tidecast.models.nn.tensors import to_tensor

CLOSE = simulate_bars(2000).close.to_numpy()
RETURNS = np.diff(np.log(CLOSE))


def predict_quantiles(fit_returns, returns):
    """Return GARCH's seven quantiles for each of `returns[200:]`."""
    windows = np.lib.stride_tricks.sliding_window_view(returns[:-1], 200).copy()
    garch_filter = GarchFilter(fit_returns, lag_count=200, horizons=(1,))
    return garch_filter(to_tensor(windows), to_tensor(np.ones((len(windows), 1))))[:, 0, 1:].numpy()


def test_ordinary_returns_are_unchanged():
    np.testing.assert_array_equal(dither_zeros(clip_outliers(RETURNS)), RETURNS)


def test_unflagged_outlier_has_a_bounded_effect_on_garch():
    corrupted = RETURNS.copy()
    corrupted[1000:1002] = [-4.6, 4.6]
    expected_q95 = predict_quantiles(RETURNS, RETURNS)[:, -1]
    assert predict_quantiles(clip_outliers(corrupted), RETURNS)[:, -1] == pytest.approx(expected_q95, rel=0.15)


def test_garch_intervals_do_not_collapse_on_a_tick_grid():
    returns = np.diff(np.log(CLOSE.round()))
    assert np.mean(returns == 0) > 0.55
    quantiles = predict_quantiles(dither_zeros(returns), returns)
    assert np.mean((quantiles[:, 0] <= returns[200:]) & (returns[200:] <= quantiles[:, -1])) > 0.75
