"""What every page of one model starts with: the model selector, a heading that names the model, and its status."""

from collections.abc import Callable

import streamlit as st

from tidecast.dashboard.decision_summaries import format_decision_title
from tidecast.dashboard.model_status import show_model_status
from tidecast.dashboard.text import escape_markdown
from tidecast.dashboard.widgets import show_errors
from tidecast.monitoring.health import ModelHealth, check_model
from tidecast.promotion.state import ModelState, list_model_names, load_model_state
from tidecast.workspace import Workspace

MODEL_KEY = "model"  # in the session state and the URL's query
SELECTOR_KEY = "model_selector"

ShowModel = Callable[[Workspace, ModelState, ModelHealth], None]


def show_model_page(workspace: Workspace, title: str, show_model: ShowModel) -> None:
    """Call `show_model` for the model that the URL or the sidebar selects, if it exists."""
    active_names = list_model_names(workspace)
    deleted_names = sorted(workspace.ledger.decisions.count_by_model().keys() - set(active_names))
    names = active_names + deleted_names
    name = st.query_params.get(MODEL_KEY) or st.session_state.get(MODEL_KEY) or next(iter(names), None)
    if name is None:
        st.header(title, anchor=False)
        show_empty_notice(workspace)
        return
    _show_selector(names, deleted_names, name)
    if name not in names:
        st.header(title, anchor=False)
        remedy = "Select one in the sidebar." if names else "There are no models yet."
        st.error(escape_markdown(f'No model is named "{name}". {remedy}'))
        return
    st.session_state[MODEL_KEY] = name
    if st.query_params.get(MODEL_KEY) != name:  # Each assignment adds an entry to the browser's history.
        st.query_params[MODEL_KEY] = name

    st.header(escape_markdown(f"{title}: {name}"), anchor=False)
    model_state = load_model_state(workspace, name)
    if model_state.delete_decision:
        st.warning(
            escape_markdown(f"{name} is no longer served. {format_decision_title(model_state.delete_decision)}.")
        )
        health = ModelHealth(name)
    else:
        health = check_model(workspace, name)
        with st.container():  # One element whatever it holds, so that a refresh does not remount the charts below.
            show_model_status(health, model_state)
    with show_errors(health.problems):
        show_model(workspace, model_state, health)


def show_empty_notice(workspace: Workspace) -> None:
    """Say how to create the first model."""
    st.info(
        "There are no models yet. Run `./run demo`, or `./run train SOURCE --name NAME`. "
        f"This dashboard reads {escape_markdown(workspace.settings.home)}."
    )


def _show_selector(names: list[str], deleted_names: list[str], selected_name: str) -> None:
    def copy_selection_to_url() -> None:
        st.query_params[MODEL_KEY] = st.session_state[SELECTOR_KEY] or selected_name

    st.session_state[SELECTOR_KEY] = selected_name if selected_name in names else None
    st.sidebar.selectbox(
        "Model",
        names,
        format_func=lambda name: f"{name} (deleted)" if name in deleted_names else name,
        key=SELECTOR_KEY,
        on_change=copy_selection_to_url,
    )
