"""The tuning workflow: read the bars, run the searches, log each trial to MLflow, and return the tuned spec."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from tidecast.core.errors import InputError, create_unknown_name_error
from tidecast.core.notes import Note
from tidecast.core.progress import ProgressCallback, ignore_progress
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.data.sources import Source, read_bars, resolve_source
from tidecast.spec import Spec
from tidecast.training.tuning.scoring import METRICS, TrialScorer
from tidecast.training.tuning.search import SAMPLERS, MemberSearch, TrialResult, count_finished_trials, run_searches
from tidecast.training.tuning.space import SpaceSource, build_search_spaces, with_member_settings
from tidecast.training.tuning.study_storage import open_study_storage
from tidecast.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT_TRIAL_LIMIT = 30

_RUN_STATUS_BY_TRIAL_STATE = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


@dataclass(frozen=True)
class SearchSummary:
    """The result of one learner's search. The field names are the keys of `tidecast tune --json`.

    Attributes
    ----------
    trials, pruned, failed
        The number of finished trials, and how many of them were pruned or failed.
    error
        The message of the first failed trial.
    untuned, best
        The loss of the spec's own settings and of the best trial, divided by the baseline's.
    settings
        The best trial's settings, or none if the spec's own are better.
    """

    member: str
    study: str
    trials: int
    pruned: int
    failed: int
    error: str | None
    untuned: float | None
    best: float | None
    settings: dict[str, Any]


@dataclass(frozen=True)
class TuningResult:
    """The spec with the best settings, a summary of each learner's search, and the notes from reading the bars."""

    spec: Spec
    summaries: list[SearchSummary]
    notes: tuple[Note, ...]


def tune_spec(
    workspace: Workspace,
    spec: Spec,
    source: Source | Bars | None = None,
    *,
    sampler: str = "tpe",
    metric: str = "rmse",
    space: SpaceSource = None,
    trial_limit: int | None = None,
    time_limit_seconds: float | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TuningResult:
    """Search for better member settings on the bars that precede the spec's first fold.

    Parameters
    ----------
    source
        By default, `spec.source`. `Bars` are used unchanged: they must have their exogenous columns already.
    sampler
        `tpe`, `grid`, or `ade` for adaptive differential evolution.
    metric
        `rmse` of the log return, or `mape` of the price.
    space
        The values to try, by learner and setting, as a mapping or a YAML file. By default, `DEFAULT_SPACES`.
    trial_limit
        The total number of trials, those of earlier runs of the same search included. With neither limit, the whole
        grid or `DEFAULT_TRIAL_LIMIT`.
    time_limit_seconds
        No trial starts after this long.

    Raises
    ------
    InputError
        With the code `no_finished_trial` or `all_trials_failed`, or for an invalid argument or too little data.
    """
    if sampler not in SAMPLERS:
        raise create_unknown_name_error("sampler", sampler, SAMPLERS)
    if metric not in METRICS:
        raise create_unknown_name_error("metric", metric, METRICS)
    if trial_limit is None and time_limit_seconds is None and sampler != "grid":
        trial_limit = DEFAULT_TRIAL_LIMIT
    spaces = build_search_spaces(spec, space)

    progress("Computing features", 0)
    notes: tuple[Note, ...] = ()
    if isinstance(source, Bars):
        bars = source
    else:
        read_result = read_bars(workspace, resolve_source(source, spec.source), spec.reading)
        bars = join_exogenous_series(workspace, read_result.to_bars(), spec.outside)
        notes = read_result.notes
    check_bars(bars)
    scorer = TrialScorer.build(workspace, spec, bars, spaces, metric)

    member_trial_limit = math.ceil(trial_limit / len(spaces)) if trial_limit else None
    with open_study_storage(workspace.settings) as study_storage:
        searches = [
            MemberSearch(study_storage, scorer, name, member_space, sampler, member_trial_limit)
            for name, member_space in spaces.items()
        ]
        total_trial_limit = trial_limit or sum(search.max_trial_count for search in searches)
        _run_and_log_trials(workspace, spec.name, searches, total_trial_limit, time_limit_seconds or math.inf, progress)
        summaries = [_summarize_search(search) for search in searches]

    tuned_spec = _apply_search_results(spec, summaries, scorer.dataset.bars.as_of[-1])
    return TuningResult(tuned_spec, summaries, notes)


def _run_and_log_trials(
    workspace: Workspace,
    model_name: str,
    searches: Sequence[MemberSearch],
    trial_limit: float,
    time_limit_seconds: float,
    progress: ProgressCallback,
) -> None:
    experiment_id = workspace.registry.ensure_experiment()
    start_time = time.monotonic()

    def report_trial(trial: TrialResult) -> None:
        with workspace.registry.open_client() as client:
            _log_trial(client, experiment_id, model_name, trial)
        finished_count = count_finished_trials(searches)
        fraction_done = max(finished_count / trial_limit, (time.monotonic() - start_time) / time_limit_seconds)
        outcome = trial.state if trial.loss_ratio is None else f"{trial.loss_ratio:.4f}"
        progress(f"Trial {finished_count}, {trial.member}: {outcome}", fraction_done)

    progress("Searching", 0)
    run_searches(searches, trial_limit, start_time + time_limit_seconds, report_trial)


def _log_trial(client: "MlflowClient", experiment_id: str, model_name: str, trial: TrialResult) -> None:
    from mlflow.entities import Metric, Param

    tags = {"tidecast.tuning": model_name, "tidecast.study": trial.study, "tidecast.trial": trial.state}
    run = client.create_run(experiment_id, tags=tags, run_name=f"{model_name} {trial.member} trial {trial.number}")
    parameters = [Param(f"{trial.member}.{key}", json.dumps(value)) for key, value in trial.settings.items()]
    metrics = []
    if trial.loss_ratio is not None:
        metrics.append(Metric("loss_ratio", trial.loss_ratio, timestamp=int(1000 * time.time()), step=0))
    client.log_batch(run.info.run_id, metrics, parameters)
    client.set_terminated(run.info.run_id, _RUN_STATUS_BY_TRIAL_STATE[trial.state])


def _summarize_search(search: MemberSearch) -> SearchSummary:
    trials = search.list_finished_trials()
    untuned_loss = search.evaluate_untuned_settings()
    errors = [trial.error for trial in trials if trial.error]
    # Reversed, so that the earliest of several trials with the same loss is kept.
    settings_by_loss = {trial.loss_ratio: trial.settings for trial in reversed(trials) if trial.loss_ratio is not None}
    if errors and not settings_by_loss:
        raise InputError(f"Every trial of {search.name} failed. The first error: {errors[0]}", code="all_trials_failed")

    best_loss = min(settings_by_loss, default=None)
    best_settings = {}
    if best_loss is not None and (untuned_loss is None or best_loss <= untuned_loss):
        best_settings = settings_by_loss[best_loss]
    return SearchSummary(
        member=search.name,
        study=search.study_name,
        trials=len(trials),
        pruned=sum(trial.state == "pruned" for trial in trials),
        failed=len(errors),
        error=errors[0] if errors else None,
        untuned=untuned_loss,
        best=best_loss,
        settings=best_settings,
    )


def _apply_search_results(spec: Spec, summaries: Sequence[SearchSummary], last_tuned_time_ns: int) -> Spec:
    """Return `spec` with the best settings, and with this search added to its `tuning` record."""
    trial_count = sum(summary.trials for summary in summaries)
    if not trial_count:
        raise InputError("No trial finished within the time limit. Increase --time.", code="no_finished_trial")
    for summary in summaries:
        spec = with_member_settings(spec, summary.member, summary.settings)
    tuned_until = pd.Timestamp(last_tuned_time_ns, tz="UTC").floor("us").to_pydatetime()
    if spec.tuning:
        trial_count += spec.tuning.trials
        tuned_until = max(tuned_until, spec.tuning.until)
    return spec.with_overrides(tuning={"trials": trial_count, "until": tuned_until})
