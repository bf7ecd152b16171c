"""The operations that change a model's state. Each records one decision in the ledger."""

from contextlib import suppress
from dataclasses import asdict, replace

from tidecast.bundle.io import open_any_bundle
from tidecast.core.errors import InputError
from tidecast.evaluation.check import Check
from tidecast.promotion.assessment import assess_version
from tidecast.promotion.policy import create_restoration
from tidecast.promotion.recording import record_decision, update_outdated_alias
from tidecast.promotion.resolution import find_champion, require_champion
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.registry.client import RegistryUnavailableError
from tidecast.registry.version import Version
from tidecast.storage.ledger.decisions import GATE_ACTOR, Action, Decision
from tidecast.workspace import Workspace

LIVE_ACTOR = "live"


def promote_version(
    workspace: Workspace,
    version: Version,
    actor: str = GATE_ACTOR,
    force_reason: str | None = None,
    attempt_id: int = 0,
) -> Decision:
    """Put a version through the gate, and record the decision.

    The comparison with the champion can fit models, so call this only where training runs. Services call
    `tidecast.promotion.requests.request_promotion` instead.

    Parameters
    ----------
    actor
        Who asks. The name's `promotion` policy and a rollback's suspension apply to `GATE_ACTOR` only.
    force_reason
        A reason to override the skill checks. The integrity checks still apply.
    attempt_id
        The retraining attempt that trained the version, if any. If it has ended meanwhile, the decision is `cancel`.

    Raises
    ------
    InputError
        With the code `already_champion`.
    """
    name = version.name
    while True:
        # Fit without the lock, so that a rollback never waits. If the champion changes meanwhile, start again.
        champion = find_champion(workspace, name)
        assessment = assess_version(workspace, version, champion, force_reason, allow_fitting=True)
        with workspace.ledger.lock(name):
            update_outdated_alias(workspace, name)
            if find_champion(workspace, name) != champion:
                continue
            decision = assessment.to_decision(load_model_state(workspace, name), actor)
            if attempt_id and not workspace.ledger.attempts.is_open(attempt_id):
                reason = f"Retraining attempt {attempt_id} had already ended, so its version is not promoted."
                decision = replace(decision, action="cancel", reason=reason, policy=None)
            return record_decision(workspace, decision)


def rollback_champion(
    workspace: Workspace,
    name: str,
    actor: str,
    reason: str | None = None,
    target_version: int | None = None,
    expected_champion: int | None = None,
) -> Decision:
    """Restore an earlier champion, and suspend automatic promotion. This works while MLflow is unavailable.

    Parameters
    ----------
    target_version
        The number of any earlier champion, even one that was rolled back from. By default, the previous champion's.
    expected_champion
        The number of the champion that the caller saw. If another version is the champion now, nothing changes.

    Raises
    ------
    InputError
        With the code `champion_changed`, `no_earlier_champion` or `version_deleted`.
    """
    with workspace.ledger.lock(name):
        champion = require_champion(workspace, name)
        if expected_champion is not None and expected_champion != champion.number:
            raise InputError(
                f"The champion of {name} has changed to version {champion.number}. Nothing was rolled back.",
                code="champion_changed",
            )
        state = load_model_state(workspace, name)
        target = _select_rollback_target(state, target_version)
        with suppress(RegistryUnavailableError):
            if workspace.registry.is_version_deleted(target):
                raise InputError(
                    f"Version {target.number} of {name} was deleted in MLflow. Choose another with --to.",
                    code="version_deleted",
                )
        # Verify the bundle first, so that a damaged one never becomes the champion.
        open_any_bundle(workspace, workspace.registry.fetch_bundle_directory(target))
        reason = reason or f"Rolled back from version {champion.number}."
        return record_decision(workspace, create_restoration(workspace, state, "rollback", target, actor, reason))


def release_suspension(workspace: Workspace, name: str, actor: str) -> Decision:
    """Allow automatic promotion again after a rollback, or raise `promotion_not_suspended`."""
    with workspace.ledger.lock(name):
        if not load_model_state(workspace, name).is_promotion_suspended:
            raise InputError(f"Automatic promotion of {name} is not suspended.", code="promotion_not_suspended")
        return _record_for_champion(workspace, name, "release", actor, "Automatic promotion is enabled again.")


def pause_model(workspace: Workspace, name: str, actor: str, reason: str | None = None) -> Decision:
    """Make the API answer 503 for a model. This takes no lock, because a pause must never wait."""
    return _record_for_champion(workspace, name, "pause", actor, reason or "No reason was given.")


def resume_model(workspace: Workspace, name: str, actor: str) -> Decision:
    """Make the API serve a paused model again."""
    return _record_for_champion(workspace, name, "resume", actor, "Serving is resumed.")


def revert_promotion(workspace: Workspace, failed_version: Version, reason: str) -> None:
    """Undo the promotion of a version that cannot be served, if it is still the champion and had a predecessor."""
    name = failed_version.name
    with workspace.ledger.lock(name):
        state = load_model_state(workspace, name)
        if state.champion != failed_version or not state.previous_champion:
            return
        predecessor = Version.from_record(state.previous_champion)
        reason = f"Version {failed_version.number} failed its verification before serving. {reason}"
        record_decision(workspace, create_restoration(workspace, state, "revert", predecessor, LIVE_ACTOR, reason))


def end_shadow_mode(workspace: Workspace, shadow_version: Version, check: Check) -> None:
    """Promote a version in shadow mode if `check` of its live forecasts passed, or else retire it.

    It is retired too if the policy has become `manual`. Nothing changes if the version has already left shadow mode.
    """
    name = shadow_version.name
    with workspace.ledger.lock(name):
        state = load_model_state(workspace, name)
        shadow_decision = state.shadow_decision
        if not shadow_decision or shadow_decision.run_id != shadow_version.run_id:
            return
        decision = Decision(
            name=name,
            action="promote" if check.passed else "retire",
            version=shadow_version.number,
            run_id=shadow_version.run_id,
            previous=shadow_decision.previous,
            actor=GATE_ACTOR,
            reason=check.detail,
            checks=[*shadow_decision.checks, asdict(check)],
        )
        if check.passed and state.policy and state.policy.promotion == "manual":
            reason = (
                f"{check.detail} The policy is now `promotion: manual`. "
                f"To promote it, run `tidecast models promote {name} {shadow_version.number}`."
            )
            decision = replace(decision, action="retire", reason=reason)
        record_decision(workspace, decision)


def _select_rollback_target(state: ModelState, version_number: int | None) -> Version:
    if version_number is None and state.previous_champion:
        return Version.from_record(state.previous_champion)
    targets = state.rollback_targets
    for promotion in targets:
        if promotion.version == version_number:
            return Version.from_record(promotion)

    qualifier = f" with version {version_number}" if version_number else ""
    message = f"{state.name} has no earlier champion{qualifier}."
    if targets:
        message += f" Choose with --to from: {', '.join(str(promotion.version) for promotion in targets)}."
    raise InputError(message, code="no_earlier_champion")


def _record_for_champion(workspace: Workspace, name: str, action: Action, actor: str, reason: str) -> Decision:
    """Record a decision that does not change the champion."""
    champion = require_champion(workspace, name)
    decision = Decision(name, action, champion.number, champion.run_id, champion.number, actor, reason)
    return workspace.ledger.decisions.record(decision)
