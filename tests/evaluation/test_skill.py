import numpy as np
from scipy.stats import norm

from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.evaluation.skill import compute_point_skill_p_value, compute_range_skill_p_value
from tidecast.spec import QUANTILES

ROW_COUNT = 2000
NOISE = np.random.default_rng(0).normal(0, 0.01, ROW_COUNT)
TRUE_QUANTILES = np.tile(norm.ppf(QUANTILES, scale=0.01), (ROW_COUNT, 1))
SIGNAL = np.random.default_rng(1).normal(0, 0.003, ROW_COUNT)
ZEROS = np.zeros(ROW_COUNT)


def create_runs(point):
    """One run whose point forecast and quantiles are exactly right."""
    quantiles = TRUE_QUANTILES + point[:, None]
    return [ForecastOutcomes(ZEROS, ZEROS, NOISE + point, point, quantiles, TRUE_QUANTILES, point[:, None])]


def test_point_gain_counts_only_beyond_what_rounding_explains():
    runs = create_runs(SIGNAL)
    assert compute_point_skill_p_value(runs, np.full(ROW_COUNT, 0.005), horizon=1) < 0.001
    assert compute_point_skill_p_value(runs, np.full(ROW_COUNT, 0.02), horizon=1) > 0.5


def test_range_gain_counts_only_beyond_what_rounding_explains():
    runs = create_runs(ZEROS)
    assert compute_range_skill_p_value(runs, 1.6 * TRUE_QUANTILES, ZEROS, horizon=1) < 0.001
    assert compute_range_skill_p_value(runs, 1.6 * TRUE_QUANTILES, np.full(ROW_COUNT, 0.025), horizon=1) > 0.5


def test_one_episode_of_a_wide_baseline_is_no_range_skill():
    baseline = TRUE_QUANTILES.copy()
    baseline[500:560] *= 10
    assert compute_range_skill_p_value(create_runs(ZEROS), baseline, ZEROS, horizon=1) == 1


def test_baseline_intervals_around_a_skillful_point_are_no_range_skill():
    assert compute_range_skill_p_value(create_runs(SIGNAL), TRUE_QUANTILES, ZEROS, horizon=1) == 1
