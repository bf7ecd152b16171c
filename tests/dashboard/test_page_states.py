"""The pages in each state of a model, run by Streamlit's `AppTest`, without a browser."""

import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from tidecast.core.notes import Note
from tidecast.core.time import HOUR_NS
from tidecast.dashboard.report_page import fetch_report
from tidecast.dashboard.server import APP_SCRIPT
from tidecast.dashboard.text import TEXT_NODE_SEPARATOR, format_time
from tidecast.evaluation.check import Check
from tidecast.monitoring.drift_report import DriftReport
from tidecast.promotion.operations import pause_model, rollback_champion
from tidecast.promotion.resolution import require_champion
from tidecast.promotion.state import load_model_state
from tidecast.storage.ledger.decisions import Decision
from tidecast.storage.ledger.forecasts import serialize_notes
from tidecast.storage.ledger.rule_results import RuleResult
from tidecast.storage.ledger.schema import BASELINE_COLUMNS, PRICE_COLUMNS
from tidecast.workflows.result import get_report_path

TIMEOUT_SECONDS = 120

pytestmark = pytest.mark.usefixtures("trained_model")


@pytest.fixture(autouse=True)
def clear_caches(monkeypatch):
    """The app caches its workspace and the manifests. `AppTest` sends no Host header, so it needs a token."""
    monkeypatch.setenv("TIDECAST_TOKEN", "a-token-of-some-length")
    st.cache_resource.clear()


def show_page(title):
    from importlib import import_module

    from tidecast.dashboard.model_page import show_model_page
    from tidecast.workspace import Workspace

    show_model = import_module(f"tidecast.dashboard.{title.lower()}_page").show_page
    show_model_page(Workspace.from_environment(), title, show_model)


def open_page(title, name="m"):
    if title == "Overview":
        app = AppTest.from_file(APP_SCRIPT, default_timeout=TIMEOUT_SECONDS)
        app.session_state["is_authenticated"] = True
    else:
        app = AppTest.from_function(show_page, args=(title,), default_timeout=TIMEOUT_SECONDS)
        app.query_params["model"] = name
    app.run()
    assert not app.exception
    return app


def get_text(elements):
    """Return the text that the Markdown `elements` show."""
    markdown = "\n".join(element.value for element in elements)
    return re.sub(r"\\(.)", r"\1", markdown.replace(TEXT_NODE_SEPARATOR, ""))


def click_button(app, label):
    [button] = [button for button in app.button if button.label == label]
    button.click().run()
    assert not app.exception


def record_drift(workspace, sigmas, as_of, version=2):
    status = "fired" if sigmas > 2 else "ok"
    numbers = {"features": {"close.return": [sigmas, 0.1]}, "is_alarm_active": sigmas > 2}
    drift = RuleResult("drift", status, f"Drift is {sigmas} sigma.", sigmas, 2.0, numbers)
    context = {"name": "m", "version": version, "as_of": as_of, "at": workspace.clock()}
    results = [replace(result, **context) for result in (RuleResult("age", "ok", "Fresh."), drift)]
    workspace.ledger.rule_results.record(results, {})


def record_forecast(workspace, as_of, version=2, role="champion", notes=()):
    row = dict.fromkeys(("last_close", *PRICE_COLUMNS, *BASELINE_COLUMNS), 100.0)
    row |= {"name": "m", "as_of": as_of, "horizon": 1, "version": version, "role": role, "members": {}, "late": False}
    row |= {"target_time": as_of + HOUR_NS, "written_at": as_of, "notes": serialize_notes(list(notes))}
    workspace.ledger.forecasts.record([row])


def get_forecast_title(app):
    return re.search(r"The forecast of [^\"]*", app.get("plotly_chart")[0].proto.spec)[0]


def test_overview_reports_drift_with_a_refused_retraining_and_drops_the_metrics_after_a_rollback(
    workspace, append_bars, run_cli
):
    append_bars()
    assert run_cli("live", "--once")[0] == 0
    now_ns = workspace.clock()
    record_drift(workspace, 5.8, now_ns)
    attempt = workspace.ledger.attempts.open_attempt("m", "drift", "Drift is 5.8 sigma.", now_ns, {}, "local", now_ns)
    workspace.ledger.attempts.record_result(attempt.id, 3, False, "Its loss is higher.")

    app = open_page("Overview")
    assert "1 model, 1 in need of attention" in get_text(app.markdown)
    assert "5.8 sigma" in get_text(app.warning)
    assert "Its loss is higher." in get_text(app.warning)
    assert (app.metric[0].value, len(app.metric)) == ("5.8", 4)
    assert all(metric.help for metric in app.metric)

    rollback_champion(workspace, "m", "user")
    app.run()
    assert not app.metric
    assert "Rolled back from version 2 to version 1" in get_text(app.info)


@pytest.mark.parametrize(
    ("file_name", "expected_text"), [("manifest.json", "is damaged"), ("model.onnx", "cannot load")]
)
def test_damaged_bundle_affects_only_its_own_card(workspace, file_name, expected_text):
    champion = require_champion(workspace, "m")
    damaged_directory = workspace.registry.get_cache_directory(replace(champion, run_id="damaged"))
    shutil.copytree(workspace.registry.fetch_bundle_directory(champion), damaged_directory)
    (damaged_directory / file_name).write_text("{")
    workspace.ledger.decisions.record(Decision("a", "promote", 1, "damaged", None, "gate", "It passed."))

    app = open_page("Overview")
    assert [heading.value for heading in app.subheader] == ["a\\, version 1", "m\\, version 2", "Services"]
    assert get_text([*app.warning, *app.error]).count(expected_text) == 1
    assert app.table
    assert "Decisions" in get_text(open_page("Registry", "a").subheader)


def test_link_to_an_unknown_model_opens_no_other_model():
    app = open_page("Registry", "unknown")
    assert 'No model is named "unknown"' in get_text(app.error)
    assert not app.button

    app.sidebar.selectbox[0].select("m").run()
    assert get_text(app.header) == "Registry: m"
    assert not app.error


def test_forecast_page_shows_the_last_forecast_before_a_closure_and_the_state_of_the_model(workspace):
    last_as_of = workspace.registry.fetch_manifest(require_champion(workspace, "m")).train_end
    before_closure = last_as_of - 49 * HOUR_NS
    record_forecast(workspace, before_closure, notes=[Note("bad_tick", 1, "A bar was flagged.")])
    record_forecast(workspace, last_as_of)
    pause_model(workspace, "m", "user")

    app = open_page("Forecast")
    assert format_time(last_as_of) in get_forecast_title(app)
    assert "paused" in get_text(app.warning)
    assert "stale" in get_text(app.warning)
    assert "A bar was flagged." not in get_text(app.warning)
    assert app.dataframe[0].value["notes"].tolist() == ["", "A bar was flagged."]

    app.slider[0].set_value(pd.Timestamp(last_as_of - HOUR_NS).to_pydatetime()).run()
    assert "No forecast was made at the selected time" in get_text(app.info)
    assert "A bar was flagged." in get_text(app.warning)
    record_forecast(workspace, last_as_of + HOUR_NS)
    assert format_time(before_closure) in get_forecast_title(app.run())

    rollback_champion(workspace, "m", "user")
    app = open_page("Forecast")
    assert "version 2, which is no longer the champion" in get_text(app.warning)
    record_forecast(workspace, last_as_of + HOUR_NS, version=1, role="replacement")
    assert "version 1 of m" in get_forecast_title(app.run())


def test_drift_page_shows_the_report_of_the_selected_alarm_only(workspace, monkeypatch):
    def write_report(workspace, result):
        workspace.lake.store.put("report.html", f"<p>Report on {result.value}</p>".encode())
        return DriftReport("report.html", result.as_of, result.version)

    monkeypatch.setattr("tidecast.dashboard.drift_report_section.write_drift_report", write_report)
    for day, sigmas in enumerate((5.8, 3.1, 0.4)):
        record_drift(workspace, sigmas, 24 * day * HOUR_NS)

    app = open_page("Drift")
    app.main.selectbox[0].select("Alarm of 1970-01-01 00:00: 5.8 sigma, version 2")
    app.toggle[0].set_value(True).run()
    assert not app.get("iframe")
    click_button(app, "Write the report for this window")
    assert app.get("iframe")[0].proto.srcdoc == "<p>Report on 5.8</p>"


def test_promotion_is_forced_only_by_an_explicit_choice_with_a_reason(workspace, monkeypatch):
    monkeypatch.setattr("tidecast.promotion.gate.check_coverage", lambda scores: Check("coverage", False, "Too low."))
    app = open_page("Registry")
    click_button(app, "Promote…")
    click_button(app, "Cancel")
    assert not app.checkbox
    assert len(load_model_state(workspace, "m").decisions) == 2

    click_button(app, "Promote…")
    app.checkbox[0].check().run()
    click_button(app, "Force promotion")
    assert "requires a reason" in get_text(app.error)
    app.text_input[0].input("A reason.").run()
    app.checkbox[0].uncheck().run()
    click_button(app, "Confirm")
    assert "was not promoted" in get_text(app.error)
    assert not app.success

    click_button(app, "Promote…")
    app.checkbox[0].check().run()
    app.text_input[0].input("A reason.")
    click_button(app, "Force promotion")
    assert "Version 1 is the champion" in get_text(app.success)
    decisions = load_model_state(workspace, "m").decisions[2:]
    assert [(decision.action, decision.forced) for decision in decisions] == [("refuse", False), ("promote", True)]


def test_version_that_was_rolled_back_can_be_restored_unless_the_champion_changes(workspace):
    rollback_champion(workspace, "m", "user")
    app = open_page("Registry")
    assert app.main.selectbox[1].options == ["2 (rolled back)"]
    click_button(app, "Roll back…")
    click_button(app, "Confirm")
    assert require_champion(workspace, "m").number == 2

    click_button(app, "Roll back…")
    rollback_champion(workspace, "m", "user")
    click_button(app, "Confirm")
    assert "has changed to version 1" in get_text(app.error)


def test_decisions_include_policy_changes_and_deletions(workspace):
    state = load_model_state(workspace, "m")
    policy = state.policy.with_settings({"promotion": "manual"}).to_record()
    for action, recorded_policy in (("policy", policy), ("delete", None)):
        decision = Decision("m", action, 2, state.champion.run_id, 2, "user", "A reason.", policy=recorded_policy)
        workspace.ledger.decisions.record(decision)

    app = open_page("Registry")
    assert "Deleted the model" in app.expander[0].label
    assert "Changed the policy" in app.expander[1].label
    assert "promotion: manual" in get_text(app.expander[1].caption)
    assert not app.button
    assert "no longer served" in get_text(open_page("Forecast").warning)


def test_training_report_is_fetched_from_mlflow_if_the_home_has_no_copy(workspace):
    champion = require_champion(workspace, "m")
    report_path = get_report_path(workspace, champion)
    expected_report = report_path.read_text()
    assert open_page("Report").get("iframe")
    report_path.unlink()
    assert fetch_report(workspace, champion) == expected_report
