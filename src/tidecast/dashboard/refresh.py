"""Reruns a page periodically, so that an open tab shows the current state."""

import time

import streamlit as st

DRAWN_AT_KEY = "drawn_at"  # in the session state
TIMER_TOLERANCE = 0.5  # The browser's timer can fire early, relative to the server's clock.


def schedule_refresh(interval_seconds: float) -> None:
    """Rerun the whole page after `interval_seconds`. Call this last, once per run."""

    @st.fragment(run_every=interval_seconds)
    def rerun_page_if_due() -> None:
        # A fragment also runs when it is declared, which must not start a rerun.
        if time.monotonic() - st.session_state[DRAWN_AT_KEY] > TIMER_TOLERANCE * interval_seconds:
            st.rerun()

    st.session_state[DRAWN_AT_KEY] = time.monotonic()
    rerun_page_if_due()
