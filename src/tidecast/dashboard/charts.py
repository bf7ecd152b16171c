"""The colors and layout that all Plotly charts share."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st

BLUE = "#1f6f8b"
TRANSLUCENT_BLUE = "rgba(31, 111, 139, 0.18)"
GRAY = "#8a9199"
DARK_GRAY = "#333"
RED = "#c8553d"
GREEN = "#3d8b5f"
AMBER = "#e0a030"
CATEGORY_COLORS = [BLUE, RED, AMBER, GRAY, "#7a5195", GREEN]


def show_chart(title: str, traces: list[Any], height: int = 280, **layout_options: Any) -> None:
    """Show `traces` under a title and a horizontal legend. `height` is in pixels."""
    layout = go.Layout(
        title={"text": title, "font_size": 15, "y": 1, "yanchor": "top", "pad_t": 14},
        height=height,
        margin={"l": 0, "r": 0, "t": 70, "b": 0},
        legend={"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        **layout_options,
    )
    st.plotly_chart(go.Figure(traces, layout), config={"displayModeBar": False})
