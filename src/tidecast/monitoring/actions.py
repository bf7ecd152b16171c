"""The actions that a check can request, and their execution."""

from dataclasses import dataclass, field, replace

from tidecast.evaluation.check import Check
from tidecast.monitoring import retraining
from tidecast.monitoring.snapshot import Snapshot
from tidecast.promotion.operations import end_shadow_mode, rollback_champion
from tidecast.promotion.state import load_model_state
from tidecast.registry.version import Version
from tidecast.storage.ledger.rule_results import RuleName, RuleResult
from tidecast.workspace import Workspace

MONITOR_ACTOR = "monitor"


@dataclass(frozen=True)
class RollBackChampion:
    """Restore the previous champion."""

    reason: str


@dataclass(frozen=True)
class EndShadowMode:
    """Promote `version` if `check` passed, and retire it otherwise."""

    version: Version
    check: Check


@dataclass(frozen=True)
class StartRetraining:
    """Retrain on the followed series up to its newest bar."""

    rule: str
    reason: str


Action = RollBackChampion | EndShadowMode | StartRetraining


@dataclass(frozen=True)
class Plan:
    """The rule results to record, the actions to execute in order, and the rules whose last result is superseded."""

    results: list[RuleResult]
    actions: list[Action]
    superseded_rules: list[RuleName] = field(default_factory=list)

    @property
    def starts_retraining(self) -> bool:
        """Whether executing the plan opens an attempt."""
        return any(isinstance(action, StartRetraining) for action in self.actions)


def execute_plan(workspace: Workspace, snapshot: Snapshot, plan: Plan, launcher_name: str) -> list[RuleResult]:
    """Execute the actions, and record and return the results. The caller holds the monitor's lock."""
    # An attempt is stored before the result that triggered it. After a crash between the two, the next check launches
    # the stored attempt, and the rule does not trigger a second one.
    results = plan.results
    for action in plan.actions:
        _execute_action(workspace, snapshot, action, launcher_name)
        if isinstance(action, EndShadowMode):
            verdict = _describe_shadow_verdict(workspace, action.version)
            results = [
                replace(result, reason=f"{verdict} {result.reason}") if result.rule == "shadow" else result
                for result in results
            ]
    workspace.ledger.rule_results.record(results, snapshot.previous_results, plan.superseded_rules)
    return results


def _describe_shadow_verdict(workspace: Workspace, version: Version) -> str:
    """Report what the ledger holds, since another decision may have ended shadow mode first."""
    model_state = load_model_state(workspace, version.name)
    if model_state.champion == version:
        return f"Version {version.number} is promoted."
    if model_state.list_decisions_on(version)[-1].action == "retire":
        return f"Version {version.number} is retired."
    return f"Version {version.number} is not promoted: `tidecast models history {version.name}` shows why."


def _execute_action(workspace: Workspace, snapshot: Snapshot, action: Action, launcher_name: str) -> None:
    champion = snapshot.champion
    match action:
        case RollBackChampion(reason):
            rollback_champion(
                workspace, snapshot.name, MONITOR_ACTOR, reason, expected_champion=champion.version.number
            )
        case EndShadowMode(version, check):
            end_shadow_mode(workspace, version, check)
        case StartRetraining(rule, reason):
            retraining.open_attempt(
                workspace,
                champion.forecaster.manifest,
                rule,
                reason,
                cutoff_ns=snapshot.newest_as_of,
                now_ns=snapshot.now_ns,
                launcher_name=launcher_name,
            )
