"""A model's current state, folded from its decisions in the ledger."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.spec.policy import Policy
from tidecast.workspace import Workspace

if TYPE_CHECKING:  # Opening a bundle by its path imports this module, and must not import SQLAlchemy.
    from tidecast.storage.ledger.decisions import Action, Decision

CHAMPION_CHANGE_ACTIONS: tuple["Action", ...] = ("promote", "rollback", "revert")


@dataclass(frozen=True)
class ModelState:
    """The authoritative state of a model. MLflow's `champion` alias only mirrors it.

    Attributes
    ----------
    name
        The model's name.
    decisions
        Its whole history, oldest first.
    current_decisions
        The decisions since the name was last deleted, from which the attributes below are folded.
    policy
        The name's policy, or None if no decision has recorded one. The champion's spec then holds it.
    champion_decision
        The promotion, rollback or revert that made the current champion.
    champion_stack
        The promotions that have not been undone, oldest first. The last is the current champion's.
    shadow_decision
        The decision that put a version in shadow mode, while it remains there.
    pause_decision
        The decision that paused serving, until it is resumed.
    is_promotion_suspended
        Whether a rollback has suspended automatic promotion. A release or a manual promotion ends the suspension.
    pending_requests
        The requested promotions that wait for comparison fits, oldest first.
    """

    name: str
    decisions: tuple["Decision", ...]
    current_decisions: tuple["Decision", ...]
    policy: Policy | None
    champion_decision: "Decision | None"
    champion_stack: tuple["Decision", ...]
    shadow_decision: "Decision | None"
    pause_decision: "Decision | None"
    is_promotion_suspended: bool
    pending_requests: tuple["Decision", ...]

    @classmethod
    def from_decisions(cls, name: str, decisions: Iterable["Decision"]) -> Self:
        """Fold a model's decisions, given oldest first."""
        all_decisions = tuple(decisions)
        deletion_indices = [index for index, decision in enumerate(all_decisions) if decision.action == "delete"]
        history = all_decisions[max(deletion_indices, default=-1) + 1 :]
        return cls(
            name=name,
            decisions=all_decisions,
            current_decisions=history,
            policy=find_recorded_policy(history),
            champion_decision=_find_latest(history, CHAMPION_CHANGE_ACTIONS),
            champion_stack=_build_champion_stack(history),
            shadow_decision=_find_active(history, "shadow", ended_by=("retire", *CHAMPION_CHANGE_ACTIONS)),
            pause_decision=_find_active(history, "pause", ended_by=("resume",)),
            is_promotion_suspended=_find_active(history, "rollback", ended_by=("release", "promote")) is not None,
            pending_requests=_list_pending_requests(history),
        )

    @property
    def champion(self) -> Version | None:
        return Version.from_record(self.champion_decision) if self.champion_decision else None

    @property
    def shadow(self) -> Version | None:
        return Version.from_record(self.shadow_decision) if self.shadow_decision else None

    @property
    def delete_decision(self) -> "Decision | None":
        """The decision that recorded the model's deletion, until the name is trained again."""
        return self.decisions[-1] if self.decisions and not self.current_decisions else None

    @property
    def is_deleted(self) -> bool:
        return self.delete_decision is not None

    @property
    def started_at(self) -> int:
        """The time of the name's last deletion in nanoseconds, or 0 if it was never deleted."""
        deletion = _find_latest(self.decisions, ("delete",))
        return deletion.at if deletion else 0

    @property
    def rollback_targets(self) -> list["Decision"]:
        """The latest promotion of every earlier champion, also of one that was rolled back from, oldest first."""
        promotions = {decision.version: decision for decision in self.current_decisions if decision.action == "promote"}
        if self.champion_decision:
            promotions.pop(self.champion_decision.version, None)
        return sorted(promotions.values(), key=lambda promotion: promotion.at)

    @property
    def previous_champion(self) -> "Decision | None":
        """The promotion of the version that a rollback restores by default."""
        return self.champion_stack[-2] if len(self.champion_stack) > 1 else None

    def apply_policy(self, spec: Spec) -> Spec:
        """Return `spec` with the name's policy in place of its own, or unchanged if none is recorded."""
        return self.policy.apply_to(spec) if self.policy else spec

    def list_decisions_on(self, version: Version) -> list["Decision"]:
        """Return the decisions on `version`, oldest first. A policy change is none, although it names a version."""
        return [
            decision
            for decision in self.current_decisions
            if decision.run_id == version.run_id and decision.action != "policy"
        ]

    def find_pending_request(self, version_number: int) -> "Decision | None":
        return next((request for request in self.pending_requests if request.version == version_number), None)


def load_model_state(workspace: Workspace, name: str) -> ModelState:
    """Read a model's state from the ledger, without calling MLflow. An unknown model has an empty state."""
    return ModelState.from_decisions(name, workspace.ledger.decisions.list_for_model(name))


def load_pause_decisions(workspace: Workspace) -> dict[str, "Decision"]:
    """Return `ModelState.pause_decision` of every paused model, by name, with one query that is cheap to poll."""
    latest_decisions = workspace.ledger.decisions.get_latest_by_model("pause", "resume", "delete")
    return {name: decision for name, decision in latest_decisions.items() if decision.action == "pause"}


def list_model_names(workspace: Workspace) -> list[str]:
    """Return the names that have decisions in the ledger and are not deleted, sorted, without calling MLflow."""
    latest_decisions = workspace.ledger.decisions.get_latest_by_model()
    return sorted(name for name, decision in latest_decisions.items() if decision.action != "delete")


def find_recorded_policy(history: Sequence["Decision"]) -> Policy | None:
    """Return the policy that is in force after `history`, if one of its decisions records it."""
    return next((Policy.from_record(decision.policy) for decision in reversed(history) if decision.policy), None)


def _find_latest(history: Sequence["Decision"], actions: tuple[str, ...]) -> "Decision | None":
    return next((decision for decision in reversed(history) if decision.action in actions), None)


def _find_active(history: Sequence["Decision"], action: str, ended_by: tuple[str, ...]) -> "Decision | None":
    """Return the latest decision with `action`, unless a decision with an action in `ended_by` follows it."""
    latest = _find_latest(history, (action, *ended_by))
    return latest if latest and latest.action == action else None


def _build_champion_stack(history: Sequence["Decision"]) -> tuple["Decision", ...]:
    stack: list[Decision] = []
    promotions: dict[int, Decision] = {}
    for decision in history:
        if decision.action == "promote":
            promotions[decision.version] = decision
            stack = [promotion for promotion in stack if promotion.version != decision.version]
            stack.append(decision)
        elif decision.action in ("rollback", "revert"):
            # A ledger has no promotion of a champion that it knows only from MLflow's alias.
            restored = promotions.get(decision.version, decision)
            if restored in stack:
                del stack[stack.index(restored) + 1 :]
            else:
                stack.append(restored)
    return tuple(stack)


def _list_pending_requests(history: Sequence["Decision"]) -> tuple["Decision", ...]:
    requests_by_version: dict[int, Decision] = {}
    for decision in history:
        if decision.action == "request":
            requests_by_version[decision.version] = decision
        elif decision.action in ("promote", "refuse", "cancel"):
            requests_by_version.pop(decision.version, None)
        elif decision.action == "rollback":
            # A request that completed later would override the rollback, which is the more recent intent.
            requests_by_version.clear()
    return tuple(requests_by_version.values())
