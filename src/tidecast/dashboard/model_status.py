"""The messages at the top of a model's card and pages: its problems, its state, and whether it is a replay."""

import pandas as pd
import streamlit as st

from tidecast.dashboard.decision_summaries import list_state_notices
from tidecast.dashboard.text import escape_markdown
from tidecast.monitoring.health import ModelHealth
from tidecast.promotion.state import ModelState


def describe_replay(name: str, since: str, until: str) -> str:
    """Say that the model `name` is the demo's replay of the period between two ISO 8601 close times."""
    start = pd.Timestamp(since)
    end = pd.Timestamp(until)
    period = f"{start:%Y-%m-%d} to {end:%Y-%m-%d}"
    middle = start + (end - start) / 2
    if abs(start.replace(tzinfo=None) - pd.Timestamp(middle.year, 1, 1)).days <= 7 and 355 <= (end - start).days <= 372:
        period = f"{middle.year} ({period})"
    return f"This is a replay of {period}, made by `tidecast demo`. The model {name} receives no live data."


def show_model_status(health: ModelHealth, model_state: ModelState) -> None:
    """Show the problems of a model as one warning, and the notices on its state as one message."""
    notices = list_state_notices(model_state)
    if health.replay:
        notices.insert(0, describe_replay(health.name, health.replay.since, health.replay.until))
    if health.problems:
        st.warning(_format_list(health.problems), icon=":material/warning:")
    if notices:
        st.info(_format_list(notices))


def _format_list(messages: list[str]) -> str:
    bullet = "- " if len(messages) > 1 else ""
    return "\n".join(bullet + escape_markdown(message) for message in messages)
