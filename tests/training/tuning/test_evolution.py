import math

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from tidecast.training.tuning.evolution import (
    MAX_MUTATION_FACTOR,
    MIN_MUTATION_FACTOR,
    AdaptiveEvolutionSampler,
    compute_mutation_factor,
    decode_gene,
    encode_gene,
)

optuna.logging.set_verbosity(optuna.logging.ERROR)

SPACE = {
    "rate": FloatDistribution(1e-4, 1, log=True),
    "share": FloatDistribution(0, 1),
    "depth": IntDistribution(1, 20),
    "width": CategoricalDistribution([2, 4, 8]),
}


def compute_convex_loss(rate, share, depth, width):
    return math.log(rate / 0.003) ** 2 + 20 * (share - 0.8) ** 2 + (depth - 7) ** 2 / 10 + (width != 4)


def run_trials(sampler, trial_count, study=None):
    study = study or optuna.create_study()
    study.sampler = sampler
    for _ in range(trial_count):
        trial = study.ask(SPACE)
        study.tell(trial, compute_convex_loss(**trial.params))
    return study


def test_mutation_factor_follows_the_logistic_schedule():
    factor_range = MAX_MUTATION_FACTOR - MIN_MUTATION_FACTOR
    assert compute_mutation_factor(5, 10) == pytest.approx(MIN_MUTATION_FACTOR + factor_range / 2)
    assert compute_mutation_factor(0, 10) == pytest.approx(MIN_MUTATION_FACTOR + factor_range / (1 + math.exp(5)))
    assert compute_mutation_factor(10, 10) == pytest.approx(MAX_MUTATION_FACTOR, abs=0.01)


def test_evolution_reaches_under_half_the_loss_of_random_search():
    evolution_losses = [run_trials(AdaptiveEvolutionSampler(SPACE, 20, seed), 160).best_value for seed in range(5)]
    random_losses = [run_trials(optuna.samplers.RandomSampler(seed), 160).best_value for seed in range(5)]
    assert np.median(evolution_losses) < np.median(random_losses) / 2


def test_study_resumed_with_a_new_sampler_samples_the_same_parameters():
    uninterrupted = run_trials(AdaptiveEvolutionSampler(SPACE, 4, 0), 30)
    interrupted = run_trials(AdaptiveEvolutionSampler(SPACE, 4, 0), 13)
    resumed = run_trials(AdaptiveEvolutionSampler(SPACE, 4, 0), 17, interrupted)
    assert [trial.params for trial in resumed.trials] == [trial.params for trial in uninterrupted.trials]


@given(st.floats(0, 1), st.floats(-0.49, 0.49), st.sampled_from([*SPACE.values(), IntDistribution(1, 512, log=True)]))
def test_decoded_value_is_in_range_and_round_trips_through_its_gene(gene, jitter, distribution):
    value = decode_gene(distribution, gene)
    assert distribution._contains(distribution.to_internal_repr(value))
    assert decode_gene(distribution, encode_gene(distribution, value, jitter)) == pytest.approx(value)
