"""The slider that selects the time of a forecast."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd
import streamlit as st

from tidecast.core.time import DAY_NS


@dataclass(frozen=True)
class TimeSelection:
    """The period that a position of the slider stands for, in nanoseconds, with both bounds included."""

    since_ns: int
    until_ns: int


@dataclass(frozen=True)
class SliderScale:
    """The positions of the slider, in nanoseconds. Bars of a day or longer have one position per UTC date."""

    first_ns: int
    last_ns: int
    step_ns: int

    @classmethod
    def from_range(cls, earliest_ns: int, latest_ns: int, bar_step_ns: int) -> "SliderScale":
        """Create a scale whose first position selects `earliest_ns`, and whose last selects `latest_ns`."""
        if bar_step_ns >= DAY_NS:
            return cls(earliest_ns - earliest_ns % DAY_NS, latest_ns - latest_ns % DAY_NS, DAY_NS)
        # Rounded up, since a session's bars can be off the grid of the first one.
        return cls(earliest_ns, latest_ns + (earliest_ns - latest_ns) % bar_step_ns, bar_step_ns)

    def get_selection(self, position_ns: int) -> TimeSelection:
        """Return the whole date at `position_ns` or, on an intraday scale, the step that ends there."""
        if self.step_ns == DAY_NS:
            return TimeSelection(position_ns, position_ns + DAY_NS - 1)
        return TimeSelection(position_ns - self.step_ns + 1, position_ns)


def select_time(name: str, earliest_ns: int, latest_ns: int, bar_step_ns: int) -> TimeSelection:
    """Show the slider for the model `name`. At its end it follows new forecasts; elsewhere it keeps its position."""
    scale = SliderScale.from_range(earliest_ns, latest_ns, bar_step_ns)
    if scale.first_ns == scale.last_ns:
        return scale.get_selection(scale.last_ns)
    # A new forecast changes the range, which resets a slider. So the position is stored apart from the widget.
    position_key = f"forecast_time/{name}"
    slider_key = f"{position_key}/{scale.last_ns}"

    def store_position() -> None:
        position_ns = pd.Timestamp(st.session_state[slider_key]).value
        st.session_state[position_key] = None if position_ns == scale.last_ns else position_ns

    position_ns = st.session_state.get(position_key)
    if position_ns is None or not scale.first_ns <= position_ns <= scale.last_ns:
        position_ns = scale.last_ns
    st.session_state[slider_key] = _to_datetime(position_ns)
    st.slider(
        "As of (UTC)",
        _to_datetime(scale.first_ns),
        _to_datetime(scale.last_ns),
        step=pd.Timedelta(scale.step_ns).to_pytimedelta(),
        format="ddd YYYY-MM-DD" if scale.step_ns == DAY_NS else "ddd YYYY-MM-DD HH:mm",
        key=slider_key,
        on_change=store_position,
    )
    return scale.get_selection(position_ns)


def _to_datetime(time_ns: int) -> datetime:
    return pd.Timestamp(time_ns).to_pydatetime()
