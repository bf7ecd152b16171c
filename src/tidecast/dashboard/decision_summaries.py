"""What the pages say about a model's decisions and versions. Every function is pure, and returns plain text."""

from typing import Literal

from tidecast.dashboard.text import format_time
from tidecast.promotion.state import ModelState
from tidecast.registry.version import Version
from tidecast.storage.ledger.decisions import Decision

Severity = Literal["success", "info", "error"]

# The title of a decision, by its action. `{version}` and `{previous}` are the decision's fields.
DECISION_TITLES = {
    "promote": "Promoted version {version}",
    "refuse": "Refused version {version}",
    "wait": "Version {version} awaits a manual promotion",
    "shadow": "Put version {version} in shadow mode",
    "retire": "Retired version {version} from shadow mode",
    "request": "Requested the promotion of version {version}",
    "cancel": "Cancelled the promotion of version {version}",
    "rollback": "Rolled back from version {previous} to version {version}",
    "revert": "Reverted from version {previous} to version {version}",
    "release": "Resumed automatic promotion",
    "pause": "Paused serving",
    "resume": "Resumed serving",
    "policy": "Changed the policy",
    "delete": "Deleted the model",
}
# The status of a version other than the champion, by the action of the last decision on it.
VERSION_STATUSES = {
    "promote": "earlier champion",
    "rollback": "earlier champion",
    "revert": "earlier champion",
    "refuse": "refused",
    "wait": "awaits promotion",
    "shadow": "left shadow mode",
    "retire": "retired",
    "request": "cancelled",  # A request that is no longer pending was ended by a rollback.
    "cancel": "cancelled",
}
# The status of the version that a decision removed as the champion.
REMOVED_STATUSES = {"rollback": "rolled back", "revert": "failed verification"}


def get_versions(model_state: ModelState) -> dict[int, Version]:
    """Return the versions by number, newest first, without those of a deleted model of the same name."""
    versions = {decision.version: Version.from_record(decision) for decision in model_state.current_decisions}
    return dict(sorted(versions.items(), reverse=True))


def get_version_statuses(model_state: ModelState) -> dict[int, str]:
    """Return the status of each version, by number."""
    statuses = {}
    for decision in model_state.current_decisions:
        if decision.action in VERSION_STATUSES:
            statuses[decision.version] = VERSION_STATUSES[decision.action]
        if decision.action in REMOVED_STATUSES and decision.previous:
            statuses[decision.previous] = REMOVED_STATUSES[decision.action]
    if model_state.shadow:
        statuses[model_state.shadow.number] = "shadow mode"
    statuses |= {request.version: "promotion requested" for request in model_state.pending_requests}
    if model_state.champion:
        statuses[model_state.champion.number] = "champion"
    return statuses


def get_version_labels(model_state: ModelState) -> dict[int, str]:
    """Return a label such as `3 (refused)` for each version, by number."""
    statuses = get_version_statuses(model_state)
    return {number: f"{number} ({statuses.get(number, 'registered')})" for number in get_versions(model_state)}


def format_decision_title(decision: Decision) -> str:
    """Say what a decision did, when, and who made it."""
    title = DECISION_TITLES[decision.action].format(version=decision.version, previous=decision.previous)
    qualifier = " (forced)" if decision.forced else ""
    return f"{format_time(decision.at)}: {title}{qualifier}, by {decision.actor}"


def describe_result(decision: Decision) -> tuple[Severity, str]:
    """Return the message for the user whose promotion or rollback ended in `decision`."""
    if decision.action in ("promote", "rollback"):
        qualifier = ", by a forced promotion" if decision.forced else ""
        return "success", f"Version {decision.version} is the champion{qualifier}. {decision.reason}"
    if decision.action == "request":
        return "info", f"Version {decision.version} is waiting for the gate. The champion is unchanged so far."
    return "error", f"Version {decision.version} was not promoted, and the champion is unchanged. {decision.reason}"


def list_state_notices(model_state: ModelState) -> list[str]:
    """Describe a restored champion, a version in shadow mode, and each pending promotion request."""
    notices = []
    decision = model_state.champion_decision
    if decision and decision.action in REMOVED_STATUSES:
        notices.append(f"{format_decision_title(decision)}. Reason: {decision.reason}")
    if model_state.shadow:
        notices.append(f"Version {model_state.shadow.number} is in shadow mode: it forecasts, and is not served.")
    for request in model_state.pending_requests:
        notices.append(
            f"The promotion of version {request.version} is pending: {request.actor} requested it at "
            f"{format_time(request.at)}, and the gate has yet to compare it with the champion."
        )
    return notices
