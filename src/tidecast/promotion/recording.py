"""Writing a decision: first to the ledger, which makes it effective, and then to MLflow's `champion` alias."""

from contextlib import suppress

from tidecast.promotion.resolution import is_alias_outdated
from tidecast.promotion.state import CHAMPION_CHANGE_ACTIONS, load_model_state
from tidecast.registry.client import RegistryUnavailableError
from tidecast.storage.ledger.decisions import Decision
from tidecast.workspace import Workspace


def record_decision(workspace: Workspace, decision: Decision) -> Decision:
    """Append `decision` to the ledger, and mirror a change of champion. The caller holds the model's lock."""
    workspace.ledger.decisions.record(decision)
    if decision.action in CHAMPION_CHANGE_ACTIONS:
        with suppress(RegistryUnavailableError):  # `update_outdated_alias` catches up when MLflow is back.
            workspace.registry.set_champion_alias(decision.name, decision.version, decision.at)
    return decision


def update_outdated_alias(workspace: Workspace, name: str) -> None:
    """Mirror a change of champion that an outage or a crash kept from MLflow. The caller holds the model's lock."""
    model = workspace.registry.find_model(name)
    if not model:
        return
    state = load_model_state(workspace, name)
    decision = state.champion_decision
    if decision and is_alias_outdated(workspace, state, model):
        workspace.registry.set_champion_alias(name, decision.version, decision.at)
