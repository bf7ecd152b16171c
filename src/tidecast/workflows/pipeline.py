"""The training pipeline in one process: every stage in order, and then the gate."""

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tidecast.bundle.kinds import find_batch_kind
from tidecast.core.progress import ProgressCallback, ignore_progress
from tidecast.data.bars import Bars
from tidecast.data.snapshots import load_snapshot
from tidecast.data.sources import Source, get_scheme
from tidecast.promotion.champion_comparison import fetch_out_of_fold_outcomes
from tidecast.promotion.operations import promote_version
from tidecast.promotion.policy import load_policy
from tidecast.promotion.recording import update_outdated_alias
from tidecast.promotion.resolution import find_champion, get_aliases
from tidecast.promotion.state import load_model_state
from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.storage.ledger.decisions import GATE_ACTOR, Decision
from tidecast.storage.plugins import load_plugins
from tidecast.training.member_settings import find_changed_settings, read_member_settings, resolve_member_settings
from tidecast.workflows import stages
from tidecast.workflows.outages import retry_during_outage
from tidecast.workflows.planning import merge_arguments
from tidecast.workflows.result import (
    TrainingResult,
    add_policy_change,
    create_result,
    create_unchanged_result,
    get_report_path,
)
from tidecast.workflows.training_plan import TrainingPlan, apply_planned_policy, plan_training
from tidecast.workspace import Workspace

# The part of the progress bar that fitting the members takes.
FITTING_PROGRESS_START = 0.15
FITTING_PROGRESS_SHARE = 0.65


def train_model(
    workspace: Workspace,
    source: Source | None = None,
    name: str | None = None,
    spec: Spec | str | Path | None = None,
    *,
    preset: str | None = None,
    progress: ProgressCallback = ignore_progress,
    attempt_id: int = 0,
    **overrides: Any,
) -> TrainingResult:
    """Train a model, score it out of fold, register it, and put it through the gate.

    Nothing is trained if the champion already has the same spec and data, or if an interrupted training has registered
    such a version: that one is put through the gate. Policy settings that are given apply to the name in either case.

    Parameters
    ----------
    source, name, spec, preset, **overrides
        As for `tidecast.workflows.planning.plan_spec`.
    progress
        Receives the current step and the completed fraction.
    attempt_id
        The retraining attempt that this training belongs to, if any. The caller closes it.

    Raises
    ------
    ServiceUnavailableError
        If MLflow or the lake is still unavailable after the retries.
    """
    requested_spec = merge_arguments(source, name, spec, preset, overrides)
    retry = partial(retry_during_outage, workspace, requested_spec.name)
    plan = retry(partial(plan_training, workspace, requested_spec, source, attempt_id))
    batch_kind = find_batch_kind(plan.spec)
    if batch_kind:
        policy_decision = retry(partial(apply_planned_policy, workspace, plan))
        return add_policy_change(batch_kind.train(workspace, plan.spec, source, progress), policy_decision)
    return _run_stages(workspace, plan, source, progress)


def run_gate(
    workspace: Workspace, version: Version, progress: ProgressCallback = ignore_progress, attempt_id: int = 0
) -> TrainingResult:
    """Put a registered version through the gate, unless it has a decision already, and write its report.

    If it is refused and the model has no champion, the baseline is trained on the same bars and promoted instead.
    """
    retry = partial(retry_during_outage, workspace, version.name)
    decision = retry(partial(_ensure_decision, workspace, version, attempt_id))
    manifest = workspace.registry.fetch_manifest(version)
    report_path = retry(partial(_publish_report, workspace, version, decision))
    result = create_result(version, decision, report_path, manifest)
    if decision.action != "refuse" or result.champion or manifest.spec.is_baseline:
        return result

    snapshot = retry(partial(load_snapshot, workspace.lake, manifest.data.hash))
    bars = Bars.from_frame(stages.drop_exogenous_columns(snapshot), manifest.calendar)
    baseline_plan = TrainingPlan(spec=manifest.spec.to_baseline(), policy_settings={})
    baseline = _run_stages(workspace, baseline_plan, bars, progress)
    outcome = f"serves instead as version {baseline.champion}."
    if not baseline.champion:
        outcome = f"is version {baseline.version}. {baseline.reason}"
    reason = f"{result.reason} The baseline, a random walk with GARCH prediction intervals, {outcome}"
    return replace(result, champion=baseline.champion, reason=reason)


def find_unchanged_champion(workspace: Workspace, spec: Spec, data_hash: str) -> Version | None:
    """Return the champion if it was trained with `spec` on the data with `data_hash`. The policy is ignored."""
    champion = find_champion(workspace, spec.name)
    return champion if champion and _is_trained_as(workspace, champion, spec, data_hash) else None


def reuse_champion(workspace: Workspace, champion: Version) -> TrainingResult:
    """Return the result of an unchanged champion, after completing what an interrupted training left undone."""
    with workspace.ledger.lock(champion.name):
        update_outdated_alias(workspace, champion.name)
    result = create_unchanged_result(workspace, champion)
    if not result.report.exists():
        history = load_model_state(workspace, champion.name).decisions
        gate_decisions = [decision for decision in history if decision.run_id == champion.run_id and decision.checks]
        latest_decision = gate_decisions[-1] if gate_decisions else None
        _publish_report(workspace, champion, latest_decision)
    return result


def _run_stages(
    workspace: Workspace, plan: TrainingPlan, source: Source | Bars | None, progress: ProgressCallback
) -> TrainingResult:
    spec = plan.spec

    def run_step(step: Callable[..., Any], *arguments: Any) -> Any:
        return retry_during_outage(workspace, spec.name, partial(step, workspace, *arguments))

    with tempfile.TemporaryDirectory(prefix="tidecast-") as temporary_directory:
        root = Path(temporary_directory)
        progress("Reading", 0)
        ingest_arguments = (spec, root / "ingest", source, bool(plan.attempt_id))
        if get_scheme(spec.source) == "lake":
            run_step(stages.ingest_bars, *ingest_arguments)
        else:  # The readers of remote sources retry by themselves.
            stages.ingest_bars(workspace, *ingest_arguments)
        data_hash = stages.read_data_summary(root / "ingest").hash

        policy_decision = None
        champion = run_step(find_unchanged_champion, spec, data_hash)
        if champion:
            run_step(stages.prepare_followed_series, spec, root / "ingest")
            policy_decision = run_step(apply_planned_policy, plan)
            # A `follow` that could not be applied needs a new version, which a person then promotes.
            if run_step(load_policy, spec.name).follow == spec.follow:
                return add_policy_change(run_step(reuse_champion, champion), policy_decision)

        progress("Validating", 0.03)
        run_step(stages.validate_bars, spec, root / "ingest", root / "validate")
        policy_decision = run_step(apply_planned_policy, plan) or policy_decision
        version = run_step(_find_undecided_version, spec, data_hash)
        if not version:
            progress("Decomposing" if spec.decompose else "Computing features", 0.08)
            run_step(stages.decompose_bars, spec, root / "validate", root / "decompose")
            progress("Computing features", 0.12)
            run_step(stages.build_features, spec, root / "decompose", root / "features")
            _train_members(workspace, spec, root / "features", root / "train", progress)
            progress("Evaluating", 0.8)
            run_step(stages.evaluate_members, root / "features", list((root / "train").iterdir()), root / "evaluate")
            progress("Registering", 0.87)
            run_step(stages.register_bundle, root / "evaluate", root / "register")
            version = stages.read_registered_version(root / "register")
    progress("Running the gate", 0.93)
    return add_policy_change(run_gate(workspace, version, progress, plan.attempt_id), policy_decision)


def _is_trained_as(workspace: Workspace, version: Version, spec: Spec, data_hash: str) -> bool:
    manifest = workspace.registry.fetch_description(version)
    if manifest.data.hash != data_hash or not spec.is_same_job(manifest.spec):
        return False
    member_settings = resolve_member_settings(spec, load_plugins(workspace, spec.plugins))
    return not find_changed_settings(member_settings, read_member_settings(manifest))


def _find_undecided_version(workspace: Workspace, spec: Spec, data_hash: str) -> Version | None:
    """Return the newest version if a training of `spec` on this data registered it, and ended before its decision."""
    aliases = get_aliases(workspace, spec.name)
    challenger_number = aliases.get("challenger")
    if not challenger_number or challenger_number == aliases.get("champion"):
        return None
    version = workspace.registry.get_version(spec.name, challenger_number)
    if any(decision.run_id == version.run_id for decision in load_model_state(workspace, spec.name).decisions):
        return None
    has_same_follow = workspace.registry.fetch_description(version).spec.follow == spec.follow
    return version if has_same_follow and _is_trained_as(workspace, version, spec, data_hash) else None


def _ensure_decision(workspace: Workspace, version: Version, attempt_id: int) -> Decision:
    decisions = load_model_state(workspace, version.name).list_decisions_on(version)
    gate_decisions = [decision for decision in decisions if decision.actor == GATE_ACTOR]
    return gate_decisions[0] if gate_decisions else promote_version(workspace, version, attempt_id=attempt_id)


def _train_members(
    workspace: Workspace, spec: Spec, features_directory: Path, output_directory: Path, progress: ProgressCallback
) -> None:
    """Train each member into a subdirectory of `output_directory`."""
    fold_count = len(spec.folds.borders) or spec.folds.count
    # A member reports its start, the fit on each fold, and the final fit.
    step_count = len(spec.learners) * (fold_count + 2)
    step_numbers = itertools.count(1)

    def report_step(member_name: str) -> None:
        fraction = FITTING_PROGRESS_START + FITTING_PROGRESS_SHARE * next(step_numbers) / step_count
        progress(f"Training {member_name}", fraction)

    for member_name in spec.learners:
        report_step(member_name)
        after_fit = partial(report_step, member_name)
        stages.train_member(workspace, features_directory, member_name, output_directory / member_name, after_fit)


def _publish_report(workspace: Workspace, version: Version, decision: Decision | None) -> Path:
    """Write a version's training report in the home directory, and add it to the version's MLflow run."""
    from tidecast.reports.training_report import write_training_report

    report_path = get_report_path(workspace, version)
    bundle_directory = workspace.registry.fetch_bundle_directory(version)
    outcomes = fetch_out_of_fold_outcomes(workspace, version)
    write_training_report(workspace, report_path, bundle_directory, outcomes, version.number, decision)
    workspace.registry.upload_artifact(version, report_path)
    return report_path
