"""The section of the Drift page that shows Evidently's report on the selected window."""

import streamlit as st

from tidecast.dashboard.rule_summaries import describe_drift_window
from tidecast.dashboard.text import format_time
from tidecast.monitoring.drift_report import DriftReport, find_drift_report, list_drift_reports, write_drift_report
from tidecast.storage.ledger.rule_results import RuleResult
from tidecast.workspace import Workspace

REPORT_HEIGHT_PIXELS = 900


def show_drift_report(workspace: Workspace, name: str, drift_window: RuleResult | None) -> None:
    """Show the report of `drift_window`, or offer to write it. Another window's is shown only if it is selected."""
    if not drift_window:
        return
    st.subheader("Evidently's report", anchor=False)
    st.caption("It tests each feature separately, in the window selected above. It triggers no retraining.")
    if not st.toggle("Show the report on each feature"):
        return
    window_report = find_drift_report(workspace, drift_window)
    choices = {describe_drift_window(drift_window): window_report}
    for report in reversed(list_drift_reports(workspace, name)):
        if report != window_report:
            choices[_describe_report(report)] = report
    selected_report = choices[st.selectbox("Report", list(choices))]

    if not selected_report and st.button("Write the report for this window"):
        with st.spinner("Writing the report."):
            selected_report = write_drift_report(workspace, drift_window)
    page = workspace.lake.store.get(selected_report.key) if selected_report else None
    if page:
        st.iframe(page.decode(), height=REPORT_HEIGHT_PIXELS)
    else:
        st.info("This window has no report.")


def _describe_report(report: DriftReport) -> str:
    if report.as_of is None:
        return "A stored report without a date"
    return f"The stored report of {format_time(report.as_of)}, version {report.version}"
