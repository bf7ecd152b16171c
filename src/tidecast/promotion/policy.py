"""Reading and changing the policy of a model's name.

A change applies at once, with one exception: a `follow` that ends live serving, or whose series is not shown to hold
the champion's asset. That one stays pending with the version that was trained for it, and applies on its promotion.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from tidecast.bundle.manifest import Manifest
from tidecast.core.errors import TidecastError
from tidecast.promotion.asset_identity import compare_with_series, find_series_conflict
from tidecast.promotion.resolution import find_champion
from tidecast.promotion.state import CHAMPION_CHANGE_ACTIONS, ModelState, find_recorded_policy, load_model_state
from tidecast.promotion.training_bars import load_training_bars
from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.spec.policy import Policy
from tidecast.storage.ledger.decisions import GATE_ACTOR, Decision
from tidecast.workspace import Workspace

PENDING_FOLLOW_KEY = "pending_follow"  # In the `policy` of the first decision on a version.


def load_policy(workspace: Workspace, name: str) -> Policy | None:
    """Return a name's policy: the ledger's, or else that in its champion's spec, or None if it has neither."""
    state = load_model_state(workspace, name)
    if state.policy:
        return state.policy
    champion = state.champion or find_champion(workspace, name)
    return Policy.from_spec(workspace.registry.fetch_description(champion).spec) if champion else None


def change_policy(workspace: Workspace, name: str, settings: Mapping[str, Any], actor: str) -> Decision | None:
    """Apply `settings`, which has dotted keys, to a name's policy.

    Returns
    -------
    Decision or None
        The `policy` decision, or None if nothing changes. A new name gets its policy from its first version.
    """
    if not settings:
        return None
    with workspace.ledger.lock(name):
        policy = load_policy(workspace, name)
        if not policy:
            return None
        old_settings = policy.to_settings()
        changes = {key: value for key, value in settings.items() if value != old_settings[key]}
        if changes.get("follow"):
            changes = _drop_unsuitable_follow(workspace, name, changes)
        elif "follow" in changes and find_champion(workspace, name):
            del changes["follow"]
        if not changes:
            return None

        state = load_model_state(workspace, name)
        champion = state.champion or find_champion(workspace, name)
        version = champion or Version.from_record(state.current_decisions[-1])
        descriptions = [
            f"`{key}` from {_format_value(old_settings[key])} to {_format_value(value)}"
            for key, value in changes.items()
        ]
        decision = Decision(
            name=name,
            action="policy",
            version=version.number,
            run_id=version.run_id,
            previous=champion.number if champion else None,
            actor=actor,
            reason=f"The policy of {name} changed, with immediate effect: {', '.join(descriptions)}.",
            policy=policy.with_settings(changes).to_record(),
        )
        return workspace.ledger.decisions.record(decision)


def find_pending_follow(state: ModelState, policy: Policy, version: Version, spec: Spec, actor: str) -> str | None:
    """Return the `follow` that promoting `version` would set, or None if it leaves the name's unchanged.

    `spec.follow` counts only at the gate of the version's own training, where it differs from the name's `policy`
    only by an explicit change. For any other `actor` it can be outdated, or from another ledger, so only the version's
    first decision in this ledger counts.
    """
    decisions = state.list_decisions_on(version)
    if any(decision.action == "promote" for decision in decisions):
        return None
    if not decisions and actor != GATE_ACTOR:
        return None
    pending_follow = (decisions[0].policy or {}).get(PENDING_FOLLOW_KEY) if decisions else spec.follow
    return None if pending_follow == policy.follow else pending_follow


def create_restoration(
    workspace: Workspace,
    state: ModelState,
    action: Literal["rollback", "revert"],
    target: Version,
    actor: str,
    reason: str,
) -> Decision:
    """Create the decision that restores `target`. The policy stays, except a `follow` that a later champion set."""
    policy = _select_restored_policy(workspace, state, target)
    return Decision(
        name=state.name,
        action=action,
        version=target.number,
        run_id=target.run_id,
        previous=state.champion.number if state.champion else None,
        actor=actor,
        reason=reason,
        policy=policy.to_record() if policy and policy != state.policy else None,
    )


def _select_restored_policy(workspace: Workspace, state: ModelState, target: Version) -> Policy | None:
    if state.policy:
        return state.policy.with_settings({"follow": _select_restored_follow(workspace, state, state.policy, target)})
    # The policy is still that of the champion's spec, whose bundle may be the reason for the rollback.
    with suppress(TidecastError):
        champion_spec = workspace.registry.fetch_description(state.champion or target).spec
        follow = workspace.registry.fetch_description(target).spec.follow or champion_spec.follow
        return Policy.from_spec(champion_spec).with_settings({"follow": follow})
    return None


def _select_restored_follow(workspace: Workspace, state: ModelState, policy: Policy, target: Version) -> str:
    history = state.current_decisions
    change_indices = [index for index, decision in enumerate(history) if decision.action in CHAMPION_CHANGE_ACTIONS]
    start_index = max((index for index in change_indices if history[index].run_id == target.run_id), default=-1)
    later_indices = [index for index in change_indices if index > start_index]
    if not later_indices:
        return policy.follow
    target_policy = find_recorded_policy(history[: later_indices[0]])
    if not target_policy:
        with suppress(TidecastError):
            return workspace.registry.fetch_description(target).spec.follow or policy.follow
        return policy.follow
    for index in later_indices:
        earlier_policy = find_recorded_policy(history[:index]) or target_policy
        record = history[index].policy
        if record and record["follow"] != earlier_policy.follow:
            return target_policy.follow
    return policy.follow


def _drop_unsuitable_follow(workspace: Workspace, name: str, changes: dict[str, Any]) -> dict[str, Any]:
    """Return `changes`, without `follow` unless that series is shown to hold the champion's asset."""
    champion = find_champion(workspace, name)
    if not champion:
        return changes
    manifest = workspace.registry.fetch_description(champion)
    if isinstance(manifest, Manifest):
        champion_bars = load_training_bars(workspace, champion, manifest)
        if not find_series_conflict(workspace.lake, changes["follow"], champion_bars):
            comparison = compare_with_series(workspace.lake, changes["follow"], champion_bars)
            if comparison and comparison.conclusion == "same":
                return changes
    return {key: value for key, value in changes.items() if key != "follow"}


def _format_value(value: Any) -> str:
    return (value or "none") if isinstance(value, str) else json.dumps(value)
