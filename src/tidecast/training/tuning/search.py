"""One Optuna study for each tuned learner, and the loop that divides a budget between the studies."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler, GridSampler, TPESampler
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from optuna.trial import FrozenTrial, TrialState

from tidecast.core.errors import InputError
from tidecast.training.tuning.evolution import POPULATION_SIZE, AdaptiveEvolutionSampler
from tidecast.training.tuning.scoring import TrialScorer
from tidecast.training.tuning.space import SearchSpace, decode_parameters, list_grid_values

SAMPLERS = ("tpe", "grid", "ade")
MAX_GRID_POINTS = 10_000
DEFAULT_GENERATION_COUNT = 10  # For `ade`, when the budget is a time limit alone.
UNPRUNED_TRIAL_COUNT = 4  # The first trials of a study are never pruned.
POLL_INTERVAL_SECONDS = 0.2

_TPE_SEED_STRIDE = 100_003  # Separates the trial seeds of consecutive spec seeds.
# User attributes that studies store.
_UNTUNED_LOSS_ATTRIBUTE = "untuned"
_ERROR_ATTRIBUTE = "error"


@dataclass(frozen=True)
class TrialResult:
    """One finished trial.

    Attributes
    ----------
    state
        `complete`, `pruned` or `failed`.
    loss_ratio
        The loss divided by the baseline's, or None unless the trial is complete.
    error
        The message of a failed trial.
    """

    member: str
    study: str
    number: int
    settings: dict[str, Any]
    state: str
    loss_ratio: float | None
    error: str | None


TrialCallback = Callable[[TrialResult], None]


class MemberSearch:
    """The study of one learner. Members are fitted independently, so they can be searched independently.

    Parameters
    ----------
    sampler
        One of `SAMPLERS`.
    trial_limit
        This learner's share of the trials, or None for no limit. It sets the number of generations of `ade`.

    Raises
    ------
    InputError
        With the code `grid_too_large`.
    """

    def __init__(
        self,
        study_storage: RDBStorage,
        scorer: TrialScorer,
        name: str,
        space: SearchSpace,
        sampler: str,
        trial_limit: int | None,
    ) -> None:
        self.name = name
        self._scorer = scorer
        self._space = space
        self._sampler_name = sampler
        self._generation_count = math.ceil(trial_limit / POPULATION_SIZE) if trial_limit else DEFAULT_GENERATION_COUNT
        self.max_trial_count = _count_grid_points(name, space) if sampler == "grid" else math.inf
        self.study_name = self._compute_study_name()
        self._study = optuna.create_study(
            storage=study_storage,
            study_name=self.study_name,
            sampler=self._create_sampler(),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIAL_COUNT),
            load_if_exists=True,
        )

    def list_finished_trials(self) -> list[TrialResult]:
        """List the trials that any process has finished, oldest first."""
        return [self._describe_trial(trial) for trial in self._get_trials(TrialState.COMPLETE, TrialState.PRUNED)]

    def count_started_trials(self) -> int:
        """Count the trials that are finished or running."""
        return len(self._get_trials(TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING))

    def enqueue_stale_trials(self) -> None:
        """Mark running trials whose heartbeat has timed out as failed, and enqueue their parameters again."""
        optuna.storages.fail_stale_trials(self._study)

    def evaluate_untuned_settings(self) -> float | None:
        """Return the loss ratio of the spec's own settings, or None if they fail. The study caches it."""
        if _UNTUNED_LOSS_ATTRIBUTE not in self._study.user_attrs:
            try:
                *_, loss_ratio = self._scorer.iter_loss_ratios(self.name, {})
            except InputError:
                return None
            self._study.set_user_attr(_UNTUNED_LOSS_ATTRIBUTE, loss_ratio)
        return self._study.user_attrs[_UNTUNED_LOSS_ATTRIBUTE]

    def run_trial(self, on_finished: TrialCallback) -> None:
        """Run one trial, and pass its result to `on_finished`."""

        def report_trial(study: optuna.Study, trial: FrozenTrial) -> None:
            on_finished(self._describe_trial(trial))

        self._study.optimize(self._evaluate_trial, n_trials=1, callbacks=[report_trial])

    def _evaluate_trial(self, trial: optuna.Trial) -> float:
        if self._sampler_name == "tpe":
            # With one seed for all trials, every process and every restart would sample the same values.
            self._study.sampler = self._create_sampler(trial.number)
        fold_count = len(self._scorer.dataset.test_folds)
        try:
            parameters = {key: _suggest_value(trial, key, distribution) for key, distribution in self._space.items()}
            loss_ratios = self._scorer.iter_loss_ratios(self.name, decode_parameters(parameters))
            for fold_number, loss_ratio in enumerate(loss_ratios, start=1):
                trial.report(loss_ratio, fold_number)
                if fold_number < fold_count and trial.should_prune():
                    raise optuna.TrialPruned
        except InputError as error:
            trial.set_user_attr(_ERROR_ATTRIBUTE, str(error))
            return math.inf
        except KeyboardInterrupt:
            # Enqueue the interrupted parameters, so that a resumed grid search skips no point.
            RetryHeartbeatStaleTrialCallback()(self._study, self._study.trials[trial.number])
            raise
        return loss_ratio

    def _compute_study_name(self) -> str:
        """Name the study by all that determines its losses, so that the same search resumes and no other does."""
        spec = self._scorer.spec
        identity = [
            self._scorer.dataset.bars.compute_digest(),
            spec.recipe,
            spec.horizons,
            self._scorer.metric,
            self._sampler_name,
            repr(self._space),
        ]
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
        return f"{spec.name}-{self.name}-{digest[:12]}"

    def _create_sampler(self, trial_number: int = 0) -> BaseSampler:
        seed = self._scorer.spec.seed
        if self._sampler_name == "grid":
            grid = {key: list_grid_values(distribution) for key, distribution in self._space.items()}
            return GridSampler(grid, seed=seed)
        if self._sampler_name == "ade":
            return AdaptiveEvolutionSampler(self._space, self._generation_count, seed)
        return TPESampler(seed=(seed * _TPE_SEED_STRIDE + trial_number) % 2**32)

    def _get_trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=states)

    def _describe_trial(self, trial: FrozenTrial) -> TrialResult:
        error = trial.user_attrs.get(_ERROR_ATTRIBUTE)
        state = "failed" if error else trial.state.name.lower()
        return TrialResult(
            member=self.name,
            study=self.study_name,
            number=trial.number,
            settings=decode_parameters(trial.params),
            state=state,
            loss_ratio=trial.value if state == "complete" else None,
            error=error,
        )


def count_finished_trials(searches: Sequence[MemberSearch]) -> int:
    """Count the trials of all `searches` that any process has finished."""
    return sum(len(search.list_finished_trials()) for search in searches)


def run_searches(
    searches: Sequence[MemberSearch], trial_limit: float, deadline: float, on_finished: TrialCallback
) -> None:
    """Run trials, each in the search that has started the fewest, until a limit is reached.

    Parameters
    ----------
    trial_limit
        The total number of finished trials, those of other processes and earlier runs included. It may be infinite.
    deadline
        The `time.monotonic()` after which no trial starts. It may be infinite.
    """
    trial_limit = min(trial_limit, sum(search.max_trial_count for search in searches))
    while count_finished_trials(searches) < trial_limit and time.monotonic() < deadline:
        for search in searches:
            search.enqueue_stale_trials()
        started_counts = {search: search.count_started_trials() for search in searches}
        if sum(started_counts.values()) >= trial_limit:
            # The remaining trials are running in other processes, or were killed and have not timed out yet.
            time.sleep(POLL_INTERVAL_SECONDS)
            continue
        open_searches = [search for search in searches if started_counts[search] < search.max_trial_count]
        min(open_searches, key=started_counts.__getitem__).run_trial(on_finished)


def _count_grid_points(name: str, space: SearchSpace) -> int:
    point_count = math.prod(len(list_grid_values(distribution)) for distribution in space.values())
    if point_count > MAX_GRID_POINTS:
        raise InputError(
            f"The grid of {name} has {point_count:,} points; the limit is {MAX_GRID_POINTS:,}. Use --sampler tpe.",
            code="grid_too_large",
        )
    return point_count


def _suggest_value(trial: optuna.Trial, key: str, distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(key, distribution.choices)
    if isinstance(distribution, IntDistribution):
        return trial.suggest_int(key, distribution.low, distribution.high, log=distribution.log)
    return trial.suggest_float(key, distribution.low, distribution.high, log=distribution.log)
