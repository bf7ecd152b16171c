"""The reconciler between the ledger and MLflow's `champion` alias."""

from tidecast.promotion.deletion import MLFLOW_ACTOR, reconcile_deletion
from tidecast.promotion.recording import update_outdated_alias
from tidecast.promotion.requests import launch_outside_cluster, submit_request
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.registry.version import Version
from tidecast.storage.ledger.decisions import Decision
from tidecast.workspace import Workspace

# A model version's tag: the reason why moving the alias to that version overrides the gate's skill checks.
FORCE_REASON_TAG = "tidecast.forced"


def reconcile_champion_alias(workspace: Workspace, name: str) -> Decision | None:
    """Make a model's `champion` alias mirror the ledger. Nothing is fitted in this process.

    An alias that was moved in MLflow itself is a promotion request. Unless the gate passes it at once, the alias is
    moved back, so that MLflow's users do not load a version that has not passed.

    Returns
    -------
    Decision or None
        The decision on that request or on a deletion in MLflow, or None if there was neither.
    """
    deletion = reconcile_deletion(workspace, name)
    if deletion:
        return deletion
    with workspace.ledger.lock(name):
        update_outdated_alias(workspace, name)  # A difference that remains after this was made in MLflow.
        state = load_model_state(workspace, name)
        alias_number = workspace.registry.get_champion_aliases().get(name)
        champion_number = state.champion.number if state.champion else 0
        if alias_number is None or alias_number == champion_number:
            return None
        if state.is_deleted or (state.champion and not _is_registered(workspace, state.champion)):
            return None  # The model of this name in MLflow is not the one that this ledger describes.
        decision = _submit_alias_move(workspace, state, alias_number) if alias_number else None
        if not decision or decision.action != "promote":
            decided_at = state.champion_decision.at if state.champion_decision else 0
            workspace.registry.set_champion_alias(name, champion_number or None, decided_at)
    if decision:
        launch_outside_cluster(workspace, decision)
    return decision


def _is_registered(workspace: Workspace, version: Version) -> bool:
    return any(entry.version == version for entry in workspace.registry.list_versions(version.name))


def _submit_alias_move(workspace: Workspace, state: ModelState, version_number: int) -> Decision:
    entries = workspace.registry.list_versions(state.name)
    entry = next(entry for entry in entries if entry.version.number == version_number)
    force_reason = entry.tags.get(FORCE_REASON_TAG, "").strip() or None
    return submit_request(workspace, state, entry.version, MLFLOW_ACTOR, force_reason)
