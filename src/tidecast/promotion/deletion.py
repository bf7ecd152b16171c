"""Recording in the ledger that a model, or a version in service, was deleted in MLflow."""

from tidecast.promotion.policy import create_restoration
from tidecast.promotion.recording import record_decision
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.registry.version import Version
from tidecast.storage.ledger.decisions import Decision
from tidecast.workspace import Workspace

MLFLOW_ACTOR = "mlflow"


def reconcile_deletion(workspace: Workspace, name: str) -> Decision | None:
    """Take what was deleted in MLflow out of service. An MLflow that never held the model changes nothing.

    Nor does a stale ledger record anything: a `revert` would move back the alias that another ledger has set since.

    Returns
    -------
    Decision or None
        `delete` if the model is gone, or its champion and every predecessor; `revert` if a predecessor replaces a
        deleted champion; `retire` for a deleted version in shadow mode; None if nothing in service was deleted.

    Raises
    ------
    RegistryUnavailableError
        Nothing is recorded then.
    """
    with workspace.ledger.lock(name):
        state = load_model_state(workspace, name)
        decision = _create_decision(workspace, state)
        if not decision or _is_ledger_stale(workspace, state):
            return None
        if decision.action == "delete":
            _close_open_attempt(workspace, decision)
        return record_decision(workspace, decision)


def _is_ledger_stale(workspace: Workspace, state: ModelState) -> bool:
    """Return whether MLflow's alias mirrors a later change of champion than any in this ledger."""
    model = workspace.registry.find_model(state.name)
    decided_at = state.champion_decision.at if state.champion_decision else state.started_at
    return model is not None and model.applied_at > decided_at


def _create_decision(workspace: Workspace, state: ModelState) -> Decision | None:
    if not state.current_decisions:
        return None
    registry = workspace.registry
    champion_number = state.champion.number if state.champion else None
    version = state.champion or Version.from_record(state.current_decisions[-1])
    if not registry.is_version_deleted(version):
        shadow = state.shadow
        if shadow and registry.is_version_deleted(shadow):
            reason = "The version was deleted in MLflow."
            return Decision(state.name, "retire", shadow.number, shadow.run_id, champion_number, MLFLOW_ACTOR, reason)
        return None

    remaining_run_ids = {entry.version.run_id for entry in registry.list_versions(state.name)}
    for promotion in reversed(state.champion_stack):
        if promotion.run_id in remaining_run_ids:
            reason = f"Version {version.number} was deleted in MLflow."
            return create_restoration(workspace, state, "revert", Version.from_record(promotion), MLFLOW_ACTOR, reason)
    has_remaining_version = any(decision.run_id in remaining_run_ids for decision in state.current_decisions)
    if has_remaining_version and not state.champion:
        return None
    subject = "The only champion" if has_remaining_version else "The model"
    reason = f"{subject} was deleted in MLflow, so nothing is served under this name."
    return Decision(state.name, "delete", version.number, version.run_id, champion_number, MLFLOW_ACTOR, reason)


def _close_open_attempt(workspace: Workspace, deletion: Decision) -> None:
    attempts = workspace.ledger.attempts
    for attempt in attempts.list_for_model(deletion.name):
        if attempt.state == "open":
            attempts.record_failure(attempt.id, deletion.reason, deletion.at)
