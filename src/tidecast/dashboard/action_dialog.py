"""The dialogs that confirm a promotion or a rollback, and the message with their result."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from tidecast.core.errors import TidecastError
from tidecast.dashboard.decision_summaries import Severity, describe_result
from tidecast.dashboard.text import escape_markdown
from tidecast.promotion.operations import rollback_champion
from tidecast.promotion.requests import request_promotion
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.registry.version import Version
from tidecast.storage.ledger.decisions import Decision
from tidecast.workspace import Workspace

DASHBOARD_ACTOR = "dashboard"
MAX_REASON_LENGTH = 500
PENDING_ACTION_KEY = "pending_action"  # in the session state, while a dialog is open
RESULT_KEY = "action_result"  # in the session state, to outlive the rerun that closes the dialog
RESULT_ICONS = {"success": ":material/check_circle:", "info": ":material/schedule:", "error": ":material/block:"}


@dataclass(frozen=True)
class PendingAction:
    """A promotion of `version`, or a rollback to it, that the user has yet to confirm."""

    version: Version
    is_rollback: bool
    champion_number: int | None  # the champion that the user saw


@dataclass(frozen=True)
class ActionResult:
    """The message on an action. It is shown until the model `name` has more than `decision_count` decisions."""

    name: str
    decision_count: int
    severity: Severity
    message: str


def open_dialog(action: PendingAction) -> None:
    """Make `show_pending_dialog` ask for the confirmation of `action`."""
    st.session_state[PENDING_ACTION_KEY] = action
    st.session_state.pop(RESULT_KEY, None)


def has_pending_action() -> bool:
    """Return whether a dialog is open."""
    return PENDING_ACTION_KEY in st.session_state


def discard_pending_action() -> None:
    """Close the dialog at the next run, without executing its action."""
    st.session_state.pop(PENDING_ACTION_KEY, None)


def show_pending_dialog(workspace: Workspace, name: str) -> None:
    """Show the dialog of the pending action, if there is one on the model `name`."""
    action = st.session_state.get(PENDING_ACTION_KEY)
    if action is None or action.version.name != name:
        discard_pending_action()
    elif action.is_rollback:
        _confirm_rollback(workspace, action)
    else:
        _confirm_promotion(workspace, action.version)


def show_last_result(model_state: ModelState) -> None:
    """Show the result of the user's last action on this model, unless a later decision has superseded it."""
    result = st.session_state.get(RESULT_KEY)
    if result and result.name == model_state.name and result.decision_count == len(model_state.decisions):
        show_message = {"success": st.success, "info": st.info, "error": st.error}[result.severity]
        show_message(escape_markdown(result.message), icon=RESULT_ICONS[result.severity])


@st.dialog("Promote this version?", on_dismiss=discard_pending_action)
def _confirm_promotion(workspace: Workspace, version: Version) -> None:
    question = (
        f"Submit version {version.number} of {version.name} to the gate? If it passes, it is served within seconds."
    )
    st.markdown(escape_markdown(question))
    is_forced = st.checkbox("Force the promotion, even if the gate refuses it")
    force_reason = None
    if is_forced:
        st.warning(
            "This overrides the coverage check, and the comparisons with the baseline and the champion. "
            "The integrity checks still apply."
        )
        force_reason = st.text_input("Reason (required)", max_chars=MAX_REASON_LENGTH).strip()
    if not _show_buttons("Force promotion" if is_forced else "Confirm"):
        return
    if is_forced and not force_reason:
        st.error("A forced promotion requires a reason.")
        return
    _execute_action(workspace, version, lambda: request_promotion(workspace, version, DASHBOARD_ACTOR, force_reason))


@st.dialog("Roll back?", on_dismiss=discard_pending_action)
def _confirm_rollback(workspace: Workspace, action: PendingAction) -> None:
    version = action.version
    question = (
        f"Roll {version.name} back from version {action.champion_number} to {version.number}? "
        "This suspends automatic promotion."
    )
    st.markdown(escape_markdown(question))
    reason = st.text_input("Reason (optional)", max_chars=MAX_REASON_LENGTH).strip() or None

    def restore_version() -> Decision:
        return rollback_champion(
            workspace,
            version.name,
            DASHBOARD_ACTOR,
            reason,
            target_version=version.number,
            expected_champion=action.champion_number,
        )

    if _show_buttons("Confirm"):
        _execute_action(workspace, version, restore_version)


def _show_buttons(confirmation_label: str) -> bool:
    """Return whether the user confirmed. Cancel closes the dialog."""
    buttons = st.container(horizontal=True, horizontal_alignment="right")
    if buttons.button("Cancel"):
        discard_pending_action()
        st.rerun()
    return buttons.button(confirmation_label, type="primary")


def _execute_action(workspace: Workspace, version: Version, record_decision: Callable[[], Decision]) -> None:
    """Call `record_decision`, store the message on its result, and close the dialog."""
    decision_count = len(load_model_state(workspace, version.name).decisions)
    severity: Severity
    try:
        with st.spinner("Verifying the version."):
            decision = record_decision()
    except (TidecastError, OSError) as error:
        severity = "error"
        message = f"The action on version {version.number} failed. {error}"
    else:
        severity, message = describe_result(decision)
        decisions = load_model_state(workspace, version.name).decisions
        decision_count = sum(other.at <= decision.at for other in decisions)
    st.session_state[RESULT_KEY] = ActionResult(version.name, decision_count, severity, message)
    discard_pending_action()
    st.rerun()
