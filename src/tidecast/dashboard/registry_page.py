"""The Registry page: the versions, the decisions, and the controls for promotion and rollback.

It reads the ledger rather than MLflow, so that a rollback is possible during an MLflow outage. It never fits a model.
"""

import streamlit as st

from tidecast.bundle.manifest import BatchOnlyModelError
from tidecast.core.errors import TidecastError
from tidecast.dashboard.action_dialog import PendingAction, open_dialog, show_last_result, show_pending_dialog
from tidecast.dashboard.decision_summaries import (
    format_decision_title,
    get_version_labels,
    get_version_statuses,
    get_versions,
)
from tidecast.dashboard.text import escape_markdown, format_badge, format_time
from tidecast.dashboard.widgets import get_manifest, show_errors, show_table
from tidecast.monitoring.health import ModelHealth
from tidecast.promotion.state import ModelState
from tidecast.registry.version import Version
from tidecast.spec.policy import Policy
from tidecast.storage.ledger.decisions import Decision
from tidecast.workspace import Workspace

MAX_VERSION_ROWS = 20
MAX_DECISION_ROWS = 20
STATUS_COLORS = {"champion": "green", "refused": "red", "rolled back": "orange", "failed verification": "red"}


def show_page(workspace: Workspace, model_state: ModelState, health: ModelHealth) -> None:
    """Show the versions and decisions of a model. A deleted model has only its decisions."""
    with st.container():
        show_last_result(model_state)
    if not model_state.is_deleted:
        _show_controls(model_state)
        with st.container(), show_errors():
            _show_versions(workspace, model_state)

    st.subheader("Decisions", anchor=False)
    if len(model_state.decisions) > MAX_DECISION_ROWS:
        st.caption(f"The latest {MAX_DECISION_ROWS}. `tidecast models history {model_state.name}` lists them all.")
    for index, decision in enumerate(reversed(model_state.decisions[-MAX_DECISION_ROWS:])):
        _show_decision(decision, is_expanded=index == 0)
    show_pending_dialog(workspace, model_state.name)


def _show_versions(workspace: Workspace, model_state: ModelState) -> None:
    """Show the newest versions, and the champion even if it is older."""
    statuses = get_version_statuses(model_state)
    rows = []
    for index, (number, version) in enumerate(get_versions(model_state).items()):
        if index < MAX_VERSION_ROWS or version == model_state.champion:
            status = statuses.get(number, "registered")
            badge = format_badge(status, STATUS_COLORS.get(status, "gray"))
            rows.append({"Version": str(number), "Status": badge, **_describe_version(workspace, version)})
    st.subheader("Versions", anchor=False)
    st.caption(
        "Out of fold, at the shortest and the longest horizon (h); under 1 is better than the baseline. Each version "
        "is scored on its own training data, so only the gate's comparison ranks two versions."
    )
    show_table(rows)


def _describe_version(workspace: Workspace, version: Version) -> dict[str, str]:
    try:
        manifest = get_manifest(workspace, version)
    except BatchOnlyModelError:
        return {"Members": "A model of a wide table; see its report."}
    except (TidecastError, OSError) as error:
        return {"Members": f":red[{escape_markdown(error)}]"}
    scores = [manifest.scores[0], *manifest.scores[1:][-1:]]
    return {
        "Members": escape_markdown(", ".join(manifest.spec.outputs)),
        "Trained until": format_time(manifest.train_end),
        "Quantile loss / GARCH": "  \n".join(f"h={score.horizon}: {score.pinball_ratio:.4f}" for score in scores),
        "RMSE / random walk": "  \n".join(f"h={score.horizon}: {score.rmse_ratio:.4f}" for score in scores),
        "Outcomes": "  \n".join(f"{score.outcomes:,}" for score in scores),
    }


def _show_controls(model_state: ModelState) -> None:
    champion_number = model_state.champion.number if model_state.champion else None
    promotable_numbers = [number for number in get_versions(model_state) if number != champion_number]
    restorable_numbers = [decision.version for decision in reversed(model_state.rollback_targets)]
    # The default is the previous champion, and not a version that has since been rolled back.
    default_target = model_state.previous_champion
    restorable_numbers.sort(key=lambda number: default_target is None or number != default_target.version)

    promotion_column, rollback_column = st.columns(2)
    with promotion_column:
        _show_control(model_state, "Version", promotable_numbers, is_rollback=False)
    with rollback_column:
        _show_control(model_state, "Earlier champion", restorable_numbers, is_rollback=True)


def _show_control(model_state: ModelState, label: str, version_numbers: list[int], is_rollback: bool) -> None:
    """Show a selector of `version_numbers`, and a button that opens the dialog."""
    champion_number = model_state.champion.number if model_state.champion else None
    labels = get_version_labels(model_state)
    row = st.container(border=True, horizontal=True, vertical_alignment="bottom")
    number = row.selectbox(
        label,
        version_numbers,
        format_func=labels.__getitem__,
        placeholder="None",
        key=f"{label}/{model_state.name}/{champion_number}",
    )
    # The callback's arguments are those of the run that the user saw, even if the champion has changed since.
    action = PendingAction(get_versions(model_state)[number], is_rollback, champion_number) if number else None
    row.button("Roll back…" if is_rollback else "Promote…", disabled=not action, on_click=open_dialog, args=(action,))


def _show_decision(decision: Decision, is_expanded: bool) -> None:
    with st.expander(escape_markdown(format_decision_title(decision)), expanded=is_expanded):
        st.markdown(escape_markdown(decision.reason))
        for check in decision.checks:
            badge = format_badge("pass", "green") if check["passed"] else format_badge("fail", "red")
            st.markdown(f"{badge} **{check['name']}**: {escape_markdown(check['detail'])}")
        if decision.policy:
            settings = Policy.from_record(decision.policy).to_settings()
            values = ", ".join(f"{key}: {'none' if value in (None, '') else value}" for key, value in settings.items())
            st.caption(escape_markdown(f"The policy from this decision on: {values}."))
