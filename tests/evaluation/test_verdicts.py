"""The verdicts of walk-forward runs on simulated bars, whose true predictability is known."""

import pytest
from support import QUICK_SPEC, simulate_bars

from benchmarks import corruptions
from tidecast.data.bars import Bars
from tidecast.evaluation.verdicts import score_horizon
from tidecast.spec import Spec
from tidecast.training.ensemble import run_walk_forward


def score_walk_forward(bars, **settings):
    spec = Spec.parse(settings)
    [outcomes] = run_walk_forward(spec, Bars.from_frame(bars))
    return score_horizon(outcomes, horizon=1, costs=spec.costs, test_count=1)


def test_noise_gives_no_skill_and_no_worse_rmse_than_the_random_walk():
    score = score_walk_forward(simulate_bars(4000, seed=3))
    assert not score.point_skill
    assert not score.tradable
    assert score.rmse_ratio < 1.002
    assert 0.88 < score.coverage_90 < 0.92


@pytest.mark.parametrize("blend", ["drw", "mean", "attention", "stack"])
def test_planted_signal_gives_skill_with_every_blend(blend):
    bars = simulate_bars(4000, signal=0.3, volatility=0.02)
    score = score_walk_forward(bars, **QUICK_SPEC | {"members": "ridge,garch", "blend": blend})
    assert score.point_skill
    assert score.tradable
    assert 0.94 < score.rmse_ratio < 0.99  # The optimum is sqrt(1 - 0.3 ** 2) = 0.954.


def test_signal_smaller_than_the_costs_is_not_tradable():
    score = score_walk_forward(simulate_bars(4000, signal=0.3, volatility=0.0005), **QUICK_SPEC)
    assert score.point_skill
    assert not score.tradable


def test_badly_fitted_interval_model_falls_back_to_garch():
    unstable_interval_model = {"volatility": {"rate": 0.3, "weight_decay": 0}}
    score = score_walk_forward(simulate_bars(4000), **QUICK_SPEC | {"ranges": unstable_interval_model})
    assert score.pinball_ratio < 1.03


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda bars: corruptions.freeze_bars(bars, 800, 1100), id="frozen"),
        pytest.param(lambda bars: corruptions.scale_bars(bars, 0.01, 1000, 1001), id="bad_tick"),
        pytest.param(lambda bars: corruptions.scale_bars(bars, 0.01, 2500, 2501), id="scored_bad_tick"),
        pytest.param(lambda bars: corruptions.insert_crash(bars, 0.6, 1000), id="crash"),
        pytest.param(corruptions.flatten_weekends, id="flat_weekends"),
    ],
)
def test_corrupted_garch_data_gives_no_verdict(corrupt):
    score = score_walk_forward(corrupt(simulate_bars(4000)), **QUICK_SPEC)
    assert not (score.point_skill or score.range_skill or score.tradable)
    assert score.pinball_ratio == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("relative_tick", [0.01, 0.025])
def test_tick_rounding_gives_a_lower_error_but_no_verdict(relative_tick):
    score = score_walk_forward(corruptions.round_prices(simulate_bars(4000, seed=6), relative_tick), **QUICK_SPEC)
    assert score.rmse_ratio < 0.99
    assert not (score.point_skill or score.range_skill or score.tradable)


def test_garch_ranges_have_no_range_skill_even_with_a_signal():
    score = score_walk_forward(simulate_bars(4000, signal=0.3), **QUICK_SPEC | {"ranges": "garch"})
    assert score.point_skill
    assert not score.range_skill
