"""Scores by fold and over time, on outcomes whose values are known by construction."""

import numpy as np
import pytest

from tidecast.core.time import HOUR_NS, format_timestamp
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.reports.breakdowns import compute_rolling_coverage, count_directional_forecasts, score_folds


def create_outcomes(actual, point):
    """Hourly rows whose 90% interval is [-1%, 1%]. The baseline's is five times as wide."""
    row_count = len(actual)
    quantiles = np.tile(np.linspace(-0.01, 0.01, 7), (row_count, 1))
    as_of = np.arange(row_count) * HOUR_NS
    return ForecastOutcomes(as_of, np.ones(row_count), actual, point, quantiles, 5 * quantiles, point[:, None])


def test_each_fold_is_scored_on_its_own_labeled_rows():
    actual = np.array([0.005, 0.005, 0.005, 0.02, -0.02, 0.005, np.nan, np.nan])
    point = np.array([0, 0, 0, 0.01, 0.01, 0, 0.01, 0.01])
    fold_starts = [format_timestamp(hour * HOUR_NS) for hour in (0, 3, 7)]

    first, second = score_folds(create_outcomes(actual, point), fold_starts)

    assert (first.number, first.outcome_count, first.last_as_of, first.rmse_ratio) == (1, 3, 2 * HOUR_NS, 1)
    assert (first.model.coverage_90, first.model.hit_rate, count_directional_forecasts(first.model)) == (1, None, 0)
    assert (second.number, second.outcome_count, second.first_as_of) == (2, 3, 3 * HOUR_NS)
    assert (second.model.hit_rate, count_directional_forecasts(second.model)) == (0.5, 2)
    assert second.model.coverage_90 == pytest.approx(1 / 3)
    assert second.rmse_ratio == pytest.approx(np.sqrt((1 + 9 + 0.25) / (4 + 4 + 0.25)))


def test_fold_with_a_constant_price_has_no_rmse_ratio():
    [fold] = score_folds(create_outcomes(np.zeros(5), np.zeros(5)), [format_timestamp(0)])
    assert fold.rmse_ratio is None


def test_rolling_coverage_equals_the_mean_of_each_window():
    actual = np.random.default_rng(0).normal(0, 0.01, 300)
    coverage = compute_rolling_coverage(create_outcomes(actual, np.zeros(300)))

    expected = [np.mean(np.abs(actual[end - 100 : end]) <= 0.01) for end in range(100, 301)]
    np.testing.assert_allclose(coverage.model, expected)
    assert (coverage.window, coverage.as_of[0], coverage.baseline.min()) == (100, 99 * HOUR_NS, 1)
    assert compute_rolling_coverage(create_outcomes(actual[:199], np.zeros(199))) is None
