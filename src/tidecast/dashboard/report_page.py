"""The Report page: the training report of any version."""

from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st

from tidecast.dashboard.decision_summaries import get_version_labels, get_versions
from tidecast.monitoring.health import ModelHealth
from tidecast.promotion.state import ModelState
from tidecast.registry.version import Version
from tidecast.workflows.result import get_report_path
from tidecast.workspace import Workspace

REPORT_HEIGHT_PIXELS = 900  # The report allows no scripts, so Streamlit cannot measure its height.


def show_page(workspace: Workspace, model_state: ModelState, health: ModelHealth) -> None:
    """Show the training report of the selected version, by default the champion's."""
    versions = get_versions(model_state)
    if not versions:
        return
    numbers = list(versions)
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    number = controls.selectbox(
        "Version",
        numbers,
        index=numbers.index(model_state.champion.number) if model_state.champion else 0,
        format_func=get_version_labels(model_state).__getitem__,
    )
    report = fetch_report(workspace, versions[number])
    if report is None:
        st.info(f"Version {number} has no training report.")
        return
    controls.download_button("Download", report, f"{model_state.name}-{number}.html", "text/html", on_click="ignore")
    st.iframe(report, height=REPORT_HEIGHT_PIXELS)


def fetch_report(workspace: Workspace, version: Version) -> str | None:
    """Return the HTML of a training report, from the home directory or else from the version's MLflow run."""
    report_path = get_report_path(workspace, version)
    if report_path.exists():
        return report_path.read_text(encoding="utf-8")
    with workspace.registry.open_client() as client:
        artifact_paths = [artifact.path for artifact in client.list_artifacts(version.run_id)]
    if report_path.name not in artifact_paths:
        return None
    with TemporaryDirectory() as directory:
        downloaded_path = workspace.registry.download_artifact(version, report_path.name, Path(directory))
        return downloaded_path.read_text(encoding="utf-8")
