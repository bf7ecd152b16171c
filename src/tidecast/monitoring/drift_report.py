"""Evidently's per-feature drift report. It explains a result of the drift rule, and triggers nothing."""

import html
import re
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tidecast.core.time import format_timestamp
from tidecast.data.bars import Bars
from tidecast.data.snapshots import load_snapshot
from tidecast.drift.distribution import compute_unscaled_features
from tidecast.monitoring.monitored_model import MonitoredModel, load_monitored_model
from tidecast.promotion.state import load_model_state
from tidecast.registry.version import Version
from tidecast.storage.ledger.rule_results import RuleResult
from tidecast.workspace import Workspace

if TYPE_CHECKING:
    from evidently.core.report import Snapshot as EvidentlySnapshot

REPORT_FILE_PATTERN = re.compile(r"drift-(?P<as_of>\d{8}T\d{6})-v(?P<version>\d+)\.html")
UNDATED_REPORT_FILE = "drift.html"  # the only report of a model in a lake that cfa6e76 wrote
MAX_STORED_REPORTS = 20  # One takes about 10 MB.

MAX_SAMPLE_ROWS = 2000
DRIFT_METHOD = "wasserstein"  # It is fixed, because Evidently's default test changes with the number of rows.

# The threshold, in standard deviations, is 3 standard errors for a short window, which deviates more by chance.
MIN_THRESHOLD = 0.25
THRESHOLD_STANDARD_ERRORS = 3

UNSAFE_NAME_CHARACTERS = re.compile(r"[^\w. -]")
EXTERNAL_LINK_TAG = re.compile(r"<link[^>]*https?://[^>]*>")


@dataclass(frozen=True)
class DriftReport:
    """A stored report. `as_of` and `version` are None for `UNDATED_REPORT_FILE`."""

    key: str  # of its HTML page in the lake's object store
    as_of: int | None  # the end of the window that it describes, in UTC nanoseconds
    version: int | None


def list_drift_reports(workspace: Workspace, name: str) -> list[DriftReport]:
    """Return the stored reports of the model `name`, oldest first, without downloading them."""
    reports = []
    for key in workspace.lake.store.list_sizes(_get_report_prefix(name)):
        file_name = key.rpartition("/")[2]
        match = REPORT_FILE_PATTERN.fullmatch(file_name)
        if match:
            reports.append(DriftReport(key, pd.Timestamp(match["as_of"]).value, int(match["version"])))
        elif file_name == UNDATED_REPORT_FILE:
            reports.append(DriftReport(key, None, None))
    return sorted(reports, key=lambda report: (report.as_of is not None, report.as_of, report.version))


def find_drift_report(workspace: Workspace, result: RuleResult) -> DriftReport | None:
    """Return the stored report on the window of a drift `result`, if there is one."""
    key = _get_report_key(result)
    return next((report for report in list_drift_reports(workspace, result.name) if report.key == key), None)


def write_drift_report(workspace: Workspace, result: RuleResult) -> DriftReport | None:
    """Compare the window of a drift `result` with the training data of the version that it was measured for.

    The report is added to the Evidently workspace under the home directory, and its HTML to the lake, which keeps
    `MAX_STORED_REPORTS` for each model. A result without a value gets no report.
    """
    from evidently.ui.workspace import Workspace as EvidentlyWorkspace

    model_state = load_model_state(workspace, result.name)
    decisions = [decision for decision in model_state.current_decisions if decision.version == result.version]
    if result.value is None or not decisions:
        return None
    model = load_monitored_model(workspace, Version.from_record(decisions[-1]), model_state)
    if not model.reference.distribution:
        return None
    as_of = result.as_of
    feature_names = model.reference.distribution.names
    manifest = model.forecaster.manifest
    training_bars = Bars.from_frame(load_snapshot(workspace.lake, manifest.data.hash), manifest.calendar)
    reference_bar_count = model.reference.rows + model.forecaster.featurizer.lookback - 1
    reference_features = _sample_features(model, training_bars[-reference_bar_count:], feature_names)
    current_bars = model.series_reader.read_bars(as_of, model.drift_bar_count, as_of)
    current_features = _sample_features(model, current_bars, feature_names)
    snapshot = _run_evidently(current_features, reference_features, model.version.number, as_of)

    name = model.version.name
    evidently_workspace = EvidentlyWorkspace.create(str(workspace.settings.home / "evidently"))
    projects = evidently_workspace.search_project(name)
    project = projects[0] if projects else evidently_workspace.create_project(name)
    evidently_workspace.add_run(project.id, snapshot)

    # Without its links to web fonts, the page makes no external request.
    page = EXTERNAL_LINK_TAG.sub("", snapshot.get_html_str(as_iframe=False))
    heading = (
        f'<h2 style="font-family: sans-serif; margin: 16px">{html.escape(name)}, version {result.version}: '
        f"the {model.reference.window:,} bars until {format_timestamp(as_of)}</h2>"
    )
    page = page.replace("<body>", f"<body>{heading}", 1) if "<body>" in page else heading + page
    report = DriftReport(_get_report_key(result), as_of, result.version)
    workspace.lake.store.put(report.key, page.encode())

    other_reports = [other for other in list_drift_reports(workspace, name) if other != report]
    for old_report in other_reports[: 1 - MAX_STORED_REPORTS]:
        workspace.lake.store.delete(old_report.key)
    return report


def _get_report_key(result: RuleResult) -> str:
    return f"{_get_report_prefix(result.name)}/drift-{pd.Timestamp(result.as_of):%Y%m%dT%H%M%S}-v{result.version}.html"


def _get_report_prefix(name: str) -> str:
    return f"reports/{name}"


def _sample_features(model: MonitoredModel, bars: Bars, feature_names: list[str]) -> pd.DataFrame:
    """Return the unscaled features of up to `MAX_SAMPLE_ROWS` of `bars`, without those that are never finite."""
    forecaster = model.forecaster
    joined_bars = forecaster.join_and_select_columns(bars)
    names, values = compute_unscaled_features(forecaster.featurizer, joined_bars, model.reference.scale)
    features = pd.DataFrame(values.T, columns=names)[feature_names].replace([np.inf, -np.inf], np.nan)
    # Evidently writes column names, which can come from a user's file, into a script in the page.
    features.columns = [UNSAFE_NAME_CHARACTERS.sub("_", column) for column in features.columns]
    sample = features.sample(min(len(features), MAX_SAMPLE_ROWS), random_state=0).sort_index()
    return sample.dropna(axis=1, how="all")


def _run_evidently(
    current_features: pd.DataFrame, reference_features: pd.DataFrame, version_number: int, as_of: int
) -> "EvidentlySnapshot":
    from evidently import Report
    from evidently.presets import DataDriftPreset

    shared_columns = reference_features.columns.intersection(current_features.columns)
    threshold = round(max(MIN_THRESHOLD, THRESHOLD_STANDARD_ERRORS / len(current_features) ** 0.5), 2)
    timestamp = pd.Timestamp(format_timestamp(as_of)).to_pydatetime()
    with warnings.catch_warnings(action="ignore"):
        preset = DataDriftPreset(method=DRIFT_METHOD, threshold=threshold)
        report = Report([preset], tags=[f"version {version_number}"])
        return report.run(current_features[shared_columns], reference_features[shared_columns], timestamp=timestamp)
