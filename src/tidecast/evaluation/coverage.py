"""Backtests of the 90% prediction interval.

Throughout, `is_covered` has shape (rows,), with 1.0 for an outcome within the interval and 0.0 for a violation.
"""

import numpy as np

from tidecast.evaluation.significance import compute_positive_mean_p_value

NOMINAL_COVERAGE = 0.9


def compute_coverage_p_value(is_covered: np.ndarray, horizon: int) -> float:
    """Return the two-sided p-value for a coverage of `NOMINAL_COVERAGE`.

    This is the likelihood-ratio test of Kupiec (1995), or a Newey-West t-test if outcomes overlap (`horizon` > 1).
    """
    from scipy.special import chdtrc, xlogy

    if horizon > 1 and is_covered.std():
        one_sided_p_value = compute_positive_mean_p_value(is_covered - NOMINAL_COVERAGE, horizon)
        return 2 * min(one_sided_p_value, 1 - one_sided_p_value)
    observed = np.array([is_covered.sum(), len(is_covered) - is_covered.sum()]) / horizon
    expected = observed.sum() * np.array([NOMINAL_COVERAGE, 1 - NOMINAL_COVERAGE])
    statistic = 2 * xlogy(observed, observed / expected).sum()
    return float(chdtrc(1, max(statistic, 0)))


def compute_independence_p_value(is_covered: np.ndarray, horizon: int) -> float:
    """Return the p-value of Christoffersen's (1998) test for independent violations, on every `horizon`-th row."""
    from scipy.special import chdtrc, xlogy

    states = is_covered[::horizon].astype(int)
    transitions = np.bincount(2 * states[:-1] + states[1:], minlength=4).reshape(2, 2)
    expected = np.outer(transitions.sum(axis=1), transitions.sum(axis=0)) / max(transitions.sum(), 1)
    statistic = 2 * (xlogy(transitions, transitions) - xlogy(transitions, expected)).sum()
    return float(chdtrc(1, max(statistic, 0)))
