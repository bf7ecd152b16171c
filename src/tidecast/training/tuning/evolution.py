"""Adaptive differential evolution as an Optuna sampler.

The strategy is rand/1/bin (Storn and Price, 1997), with the schedule of mutation factors of ADE-TFT. An individual is a
vector of genes in [0, 1], one for each parameter.
"""

import math
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

POPULATION_SIZE = 8
MIN_MUTATION_FACTOR = 0.5
MAX_MUTATION_FACTOR = 0.9
CROSSOVER_PROBABILITY = 0.8
DONOR_COUNT = 3  # A mutant is one individual plus the scaled difference of two others.


def compute_mutation_factor(generation: int, generation_count: int) -> float:
    """Compute the mutation factor, which rises along a logistic curve that is centered on the middle generation."""
    factor_range = MAX_MUTATION_FACTOR - MIN_MUTATION_FACTOR
    return MIN_MUTATION_FACTOR + factor_range / (1 + math.exp(10 * (0.5 - generation / generation_count)))


class AdaptiveEvolutionSampler(BaseSampler):
    """Trial `n` competes for the population's index `n % POPULATION_SIZE`.

    The study is the sampler's only state, so a search can be resumed, and shared between processes.
    """

    def __init__(self, space: dict[str, BaseDistribution], generation_count: int, seed: int) -> None:
        self._space = space
        self._generation_count = generation_count
        self._seed = seed

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._space

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        rng = np.random.default_rng([self._seed, trial.number])
        generation, parent_index = divmod(trial.number, POPULATION_SIZE)
        population = self._select_population(study, rng)
        genes = rng.random(len(self._space))
        if parent_index in population and len(population) > DONOR_COUNT:
            parent = population.pop(parent_index)
            mutation_factor = compute_mutation_factor(generation, self._generation_count)
            genes = _create_offspring(parent, list(population.values()), mutation_factor, genes, rng)
        return {
            name: decode_gene(distribution, gene)
            for (name, distribution), gene in zip(self._space.items(), genes, strict=True)
        }

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise KeyError(f"{param_name} is not in the sampler's space")

    def _select_population(self, study: Study, rng: np.random.Generator) -> dict[int, np.ndarray]:
        """Return, for each index of the population, the genes of the best trial that has competed for it."""
        trials = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
        trials.sort(key=lambda trial: trial.values[0] if trial.state == TrialState.COMPLETE else math.inf)
        best_parameters: dict[int, dict[str, Any]] = {}
        for trial in trials:
            best_parameters.setdefault(trial.number % POPULATION_SIZE, trial.params)
        return {index: self._encode_parameters(best_parameters[index], rng) for index in sorted(best_parameters)}

    def _encode_parameters(self, parameters: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
        return np.array(
            [
                encode_gene(distribution, parameters[name], jitter=rng.uniform(-0.5, 0.5))
                for name, distribution in self._space.items()
            ]
        )


def encode_gene(distribution: Any, value: Any, jitter: float) -> float:
    """Convert a parameter's value to a gene in [0, 1].

    A discrete value is moved by `jitter`, in (-0.5, 0.5), within the interval that rounds to it. Without that, a
    population that agreed on one value would have no differences to mutate by, and could never leave it.
    """
    number = distribution.to_internal_repr(value)
    if not isinstance(distribution, FloatDistribution):
        number += jitter
    if getattr(distribution, "log", False):
        number = math.log(number)
    return float(np.interp(number, _get_gene_bounds(distribution), [0, 1]))


def decode_gene(distribution: Any, gene: float) -> Any:
    """Convert a gene in [0, 1] to a parameter's value."""
    number = float(np.interp(gene, [0, 1], _get_gene_bounds(distribution)))
    if isinstance(distribution, CategoricalDistribution):
        choice_index = min(max(round(number), 0), len(distribution.choices) - 1)
        return distribution.choices[choice_index]
    if distribution.log:
        number = math.exp(number)
    number = min(max(number, distribution.low), distribution.high)
    return number if isinstance(distribution, FloatDistribution) else round(number)


def _get_gene_bounds(distribution: Any) -> np.ndarray:
    """Return the numbers that the genes 0 and 1 map to. Each integer or choice covers an interval of width 1."""
    if isinstance(distribution, CategoricalDistribution):
        return np.array([-0.5, len(distribution.choices) - 0.5])
    margin = 0 if isinstance(distribution, FloatDistribution) else 0.5
    bounds = np.array([distribution.low - margin, distribution.high + margin])
    return np.log(bounds) if distribution.log else bounds


def _create_offspring(
    parent: np.ndarray,
    donors: list[np.ndarray],
    mutation_factor: float,
    uniform_draws: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Apply rand/1 mutation and binomial crossover. A gene outside [0, 1] is redrawn between parent and bound."""
    base, minuend, subtrahend = rng.choice(donors, DONOR_COUNT, replace=False)
    mutant = base + mutation_factor * (minuend - subtrahend)
    mutant = np.select([mutant < 0, mutant > 1], [uniform_draws * parent, 1 - uniform_draws * (1 - parent)], mutant)
    is_from_mutant = rng.random(len(parent)) < CROSSOVER_PROBABILITY
    is_from_mutant[rng.integers(len(parent))] = True
    return np.where(is_from_mutant, mutant, parent)
