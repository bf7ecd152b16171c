"""Promotion for processes that must not fit models: the live step and the dashboard.

If the stored evidence is sufficient, the gate decides at once. Otherwise a `request` decision is recorded, and a
separate process or Job runs the fits and records the verdict.
"""

from tidecast.core.errors import ServiceUnavailableError, TidecastError
from tidecast.promotion.assessment import assess_version
from tidecast.promotion.champion_comparison import FittingRequiredError
from tidecast.promotion.recording import record_decision
from tidecast.promotion.request_runners import ensure_runner_started
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.registry.version import Version
from tidecast.storage.ledger.decisions import Action, Decision
from tidecast.workspace import Workspace


def request_promotion(workspace: Workspace, version: Version, actor: str, force_reason: str | None = None) -> Decision:
    """Put a version through the gate, without fitting anything in this process.

    Parameters
    ----------
    actor
        Who asks. The verdict is recorded under this actor, even if it is reached later.
    force_reason
        A reason to override the skill checks. A forced promotion is always decided at once.

    Returns
    -------
    Decision
        With the action `promote` or `refuse`, or `request` if the verdict follows later.

    Raises
    ------
    InputError
        With the code `already_champion`.
    """
    with workspace.ledger.lock(version.name):
        decision = submit_request(workspace, load_model_state(workspace, version.name), version, actor, force_reason)
    launch_outside_cluster(workspace, decision)
    return decision


def submit_request(
    workspace: Workspace, state: ModelState, version: Version, actor: str, force_reason: str | None
) -> Decision:
    """Record the gate's verdict, or else a request for one. The caller has held the lock since it read `state`."""
    try:
        assessment = assess_version(workspace, version, state.champion, force_reason, allow_fitting=False)
    except FittingRequiredError:
        pending_request = state.find_pending_request(version.number)
        if pending_request:
            return pending_request
        reason = (
            "Comparing it with the champion requires walk-forward fits, which run in the background. "
            f"`tidecast models history {version.name}` will show the decision."
        )
        return record_decision(workspace, _create_decision(state, "request", version, actor, reason))
    return record_decision(workspace, assessment.to_decision(state, actor))


def launch_outside_cluster(workspace: Workspace, decision: Decision) -> None:
    """Start the runner if `decision` is a request, except in a pod: there, only the monitor may create Jobs."""
    if decision.action == "request" and not workspace.settings.kubernetes_service_host:
        launch_pending_requests(workspace, decision.name)


def launch_pending_requests(workspace: Workspace, name: str) -> None:
    """Start a runner for each of a model's pending requests, and cancel those whose runner has terminated.

    The runner is a Kubernetes Job if `TIDECAST_JOB_TEMPLATE` is set, or else a background process. Each request gets
    one, however often this is called.
    """
    for request in load_model_state(workspace, name).pending_requests:
        with workspace.ledger.lock(f"request/{name}"):
            termination_reason = ensure_runner_started(workspace.settings, request)
        if termination_reason:
            _cancel_request(workspace, request, termination_reason)


def run_pending_request(workspace: Workspace, name: str, version_number: int) -> Decision | None:
    """Run the comparison fits of a pending request in this process, and record the verdict.

    Returns
    -------
    Decision or None
        The recorded `promote`, `refuse` or `cancel`, or None if no request for the version is pending any more.

    Raises
    ------
    ServiceUnavailableError
        The request then remains pending, so that a Job can retry.
    """
    while True:
        state = load_model_state(workspace, name)
        request = state.find_pending_request(version_number)
        if not request:
            return None
        try:
            version = Version.from_record(request)
            assessment = assess_version(workspace, version, state.champion, force_reason=None, allow_fitting=True)
        except ServiceUnavailableError:
            raise
        except TidecastError as error:
            return _cancel_request(workspace, request, str(error))

        # The fits ran without the lock, so the champion may have changed, or a rollback may have ended the request.
        with workspace.ledger.lock(name):
            state = load_model_state(workspace, name)
            if state.champion == assessment.champion and request in state.pending_requests:
                return record_decision(workspace, assessment.to_decision(state, request.actor))


def _cancel_request(workspace: Workspace, request: Decision, cause: str) -> Decision | None:
    """Close `request` without a verdict, unless it has been closed meanwhile."""
    with workspace.ledger.lock(request.name):
        state = load_model_state(workspace, request.name)
        if request not in state.pending_requests:
            return None
        reason = f"The requested promotion could not be evaluated. {cause}"
        cancellation = _create_decision(state, "cancel", Version.from_record(request), request.actor, reason)
        return record_decision(workspace, cancellation)


def _create_decision(state: ModelState, action: Action, version: Version, actor: str, reason: str) -> Decision:
    champion_number = state.champion.number if state.champion else None
    return Decision(version.name, action, version.number, version.run_id, champion_number, actor, reason)
