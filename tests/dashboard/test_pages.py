"""Every page of the dashboard, in a real browser."""

from contextlib import contextmanager

import pytest
from browser import open_browser_page
from playwright.sync_api import expect
from servers import DISCARD_OUTPUT, TIDECAST, is_listening
from support import find_free_port, run_process, train_model, wait_until

from tidecast.monitoring.drift_report import write_drift_report
from tidecast.monitoring.replay import simulate_live_loop
from tidecast.promotion.operations import pause_model
from tidecast.promotion.resolution import require_champion
from tidecast.promotion.state import load_model_state

pytestmark = pytest.mark.service
expect.set_options(timeout=60_000)

MARKUP = "![x](http://127.0.0.1:1/x.png) <b>bold</b> **stars** www.example.invalid a@example.invalid :smile: --force ->"
TOKEN = "a-token-of-some-length"
LIST_TRUNCATED_TEXTS = """[...document.querySelectorAll('[data-testid=stMetric] *, [data-testid=stTable] *')]
    .filter(element => element.clientWidth > 1 && element.scrollWidth > element.clientWidth + 1)
    .map(element => element.textContent)"""


@contextmanager
def open_dashboard():
    """Yield a browser page on a new dashboard server, and assert that it makes requests to no other address."""
    port = find_free_port()
    with run_process(TIDECAST, "dashboard", "--port", port, **DISCARD_OUTPUT), open_browser_page() as page:
        page.set_viewport_size({"width": 1280, "height": 1900})
        wait_until(lambda: is_listening(port))
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(f"http://127.0.0.1:{port}")
        yield page
        assert [url for url in requested_urls if url.startswith("http") and f"127.0.0.1:{port}/" not in url] == []


def assert_visible(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def visit_page(page, title, *expected_texts):
    page.get_by_role("link", name=title, exact=True).click()
    for text in expected_texts:
        assert_visible(page, text)
    expect(page.get_by_test_id("stException")).to_have_count(0)


def click_button(page, label):
    page.get_by_role("button", name=label).click()


def list_actions(workspace, count):
    """Return the action and the actor of the last `count` decisions."""
    return [(decision.action, decision.actor) for decision in load_model_state(workspace, "m").decisions[-count:]]


def test_each_page_shows_a_model_before_and_after_it_goes_live(workspace, trained_model, live_bars, append_bars):
    with open_dashboard() as page:
        visit_page(page, "Forecast", "There are no live forecasts yet", "The forecast of version 2")
        visit_page(page, "Drift", "tidecast monitor m")

        append_bars()
        as_of_times = live_bars["timestamp"].array.asi8[1350:]
        simulate_live_loop(workspace, "m", as_of_times, "never")
        write_drift_report(workspace, workspace.ledger.rule_results.get_current("m")["drift"])

        visit_page(page, "Overview", "Live 90% coverage", "live step")
        assert page.evaluate(LIST_TRUNCATED_TEXTS) == []
        pause_model(workspace, "m", "user", MARKUP)
        assert_visible(page, MARKUP)  # The page refreshes itself.
        expect(page.get_by_test_id("stAlert").locator("a, img")).to_have_count(0)
        page.get_by_role("link", name="Training report").click()
        expect(page.frame_locator("iframe").get_by_text("By fold").first).to_be_visible()

        visit_page(page, "Forecast", "Actual against predicted: returns", "Dated forecasts", "Version 2")
        page.get_by_role("slider").press("Home")
        assert_visible(page, "The forecast of version 2")
        visit_page(page, "Drift", "The most drifted features", "Blend weights", "Rolling Sharpe")
        page.get_by_text("Show the report on each feature").click()
        expect(page.frame_locator("iframe").get_by_text("Data Drift Summary")).to_be_visible()

        visit_page(page, "Registry", "Registry: m", MARKUP)
        click_button(page, "Roll back…")
        click_button(page, "Cancel")
        expect(page.get_by_role("dialog")).to_have_count(0)
        click_button(page, "Roll back…")
        assert_visible(page, "Roll m back from version 2 to 1?")
        assert require_champion(workspace, "m").number == 2
        click_button(page, "Confirm")
        assert_visible(page, "Version 1 is the champion.")
        click_button(page, "Promote…")
        click_button(page, "Confirm")
        assert_visible(page, "Version 2 is the champion.")
    assert list_actions(workspace, 2) == [("rollback", "dashboard"), ("promote", "dashboard")]


def test_promotion_that_requires_fits_is_decided_by_the_monitor_in_a_cluster(
    workspace, trained_model, live_bars, run_cli, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")  # In a pod, the dashboard only records the request.
        train_model(live_bars[:1400], follow="m", horizons=[1, 3], lookback=90, promotion="manual")
        with open_dashboard() as page:
            visit_page(page, "Registry", "Decisions")
            click_button(page, "Promote…")
            click_button(page, "Confirm")
            assert_visible(page, "Version 3 is waiting for the gate.")
    assert list_actions(workspace, 1) == [("request", "dashboard")]

    assert run_cli("monitor", "m")[0] == 0
    wait_until(lambda: not load_model_state(workspace, "m").pending_requests)
    verdict = load_model_state(workspace, "m").decisions[-1]
    assert (verdict.version, verdict.actor, verdict.checks[-1]["name"]) == (3, "dashboard", "champion")


def test_content_is_hidden_until_the_valid_token_is_entered(monkeypatch):
    monkeypatch.setenv("TIDECAST_TOKEN", TOKEN)
    with open_dashboard() as page:
        for token, expected_text in (("wrong", "The token is invalid."), (TOKEN, "./run demo")):
            expect(page.get_by_text("There are no models yet")).to_have_count(0)
            page.get_by_role("textbox", name="Token").fill(token)
            click_button(page, "Sign in")
            assert_visible(page, expected_text)
        assert_visible(page, "There are no models yet")
