import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidecast.evaluation.metrics import compute_accuracy, compute_pinball_loss
from tidecast.spec import QUANTILES


@given(seed=st.integers(0, 999))
def test_pinball_loss_matches_scikit_learn(seed):
    from sklearn.metrics import mean_pinball_loss

    generator = np.random.default_rng(seed)
    actual = generator.normal(size=50)
    quantiles = np.sort(generator.normal(size=(50, 7)))
    losses = [mean_pinball_loss(actual, quantiles[:, index], alpha=level) for index, level in enumerate(QUANTILES)]
    assert compute_pinball_loss(actual, quantiles).mean() == pytest.approx(np.mean(losses))


def test_confusion_matrix_and_hit_rate_ignore_zero_forecasts_and_zero_returns():
    sign_pairs = [(1, 1), (1, -1), (-1, 1), (-1, -1), (0, 1), (1, 0)]
    point, actual = 0.01 * np.repeat(sign_pairs, [4, 3, 2, 1, 5, 5], axis=0).T
    metrics = compute_accuracy(actual, point, np.zeros((20, 7)), np.ones(20))
    assert metrics.confusion == ((4, 3), (2, 1))
    assert metrics.hit_rate == 0.5
