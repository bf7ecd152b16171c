"""The statistical tests that only `compare` and `stress` use."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import simulate_bars

from tidecast.evaluation.coverage import compute_coverage_p_value, compute_independence_p_value
from tidecast.evaluation.diagnostics import run_diagnostics
from tidecast.evaluation.significance import apply_holm_correction, compute_confidence_set_p_values


def test_diagnostics_reject_garch_returns_and_accept_independent_noise():
    garch_returns = np.diff(np.log(simulate_bars(5000)["close"].to_numpy()))
    assert (run_diagnostics(garch_returns)["p"] < 0.01).all()
    assert (run_diagnostics(np.random.default_rng(1).normal(size=3000))["p"] > 0.05).all()


def test_holm_correction_matches_statsmodels():
    from statsmodels.stats.multitest import multipletests

    p_values = np.random.default_rng(0).random(12) ** 3
    _, expected, *_ = multipletests(p_values, method="holm")
    np.testing.assert_allclose(apply_holm_correction(p_values.tolist()), expected)


def test_coverage_and_independence_tests_match_scipy_likelihood_ratio_tests():
    is_covered = (np.random.default_rng(0).random(500) < 0.87).astype(float)
    counts = [is_covered.sum(), 500 - is_covered.sum()]
    expected_coverage = stats.power_divergence(counts, [450, 50], lambda_="log-likelihood")
    assert compute_coverage_p_value(is_covered, 1) == pytest.approx(expected_coverage.pvalue)

    transitions = pd.crosstab(is_covered[:-1], is_covered[1:])
    expected_independence = stats.chi2_contingency(transitions, correction=False, lambda_="log-likelihood")
    assert compute_independence_p_value(is_covered, 1) == pytest.approx(expected_independence.pvalue)


def test_confidence_set_keeps_equal_models_and_excludes_a_worse_one():
    losses = np.random.default_rng(2).normal(size=(12_000, 3)) + np.array([0, 0, 0.1])
    p_values = compute_confidence_set_p_values(losses[:, [0, 1, 2, 0]], 1)
    assert [p_value > 0.05 for p_value in p_values] == [True, True, False, True]
