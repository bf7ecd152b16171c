"""What the pages say about rule results, retrainings and decisions."""

from dataclasses import replace
from typing import get_args

import pytest

from tidecast.core.time import HOUR_NS, MINUTE_NS
from tidecast.dashboard import decision_summaries, rule_summaries
from tidecast.dashboard.model_status import describe_replay
from tidecast.promotion.state import ModelState
from tidecast.storage.ledger.attempts import Attempt
from tidecast.storage.ledger.decisions import Action, Decision
from tidecast.storage.ledger.rule_results import RuleResult


def create_decision(action, version, previous=None):
    return Decision("m", action, version, f"run-{version}", previous, "user", "A reason.", code_version="", at=0)


@pytest.mark.parametrize(
    ("result", "is_outdated", "expected_color"),
    [
        (RuleResult("drift", "ok", "", 1.0, 2.0), False, "green"),
        (RuleResult("drift", "ok", "", 1.0, 2.0), True, "gray"),
        (RuleResult("drift", "waiting", "", 2.2, 2.0), False, "orange"),
        (RuleResult("drift", "waiting", "", 5.8, 2.0, {"is_alarm_active": True}), False, "red"),
        (RuleResult("sharpe", "waiting", "", 0.0, 1.5), False, "orange"),
        (RuleResult("coverage", "fired", "", 0.5, 0.8), True, "red"),
        (RuleResult("loss", "ok", "", 1.4, 1.0), False, "gray"),
    ],
)
def test_badge_is_green_only_for_a_recent_pass(result, is_outdated, expected_color):
    assert rule_summaries.format_status_badge(result, is_outdated).startswith(f":{expected_color}-badge")


def test_check_is_dated_and_expires():
    results = {"feed": RuleResult("feed", "ok", "", version=2, as_of=HOUR_NS, at=HOUR_NS + MINUTE_NS)}
    assert rule_summaries.describe_check(results, 4 * HOUR_NS) == (
        "Version 2 was checked at 1970-01-01 01:01 (3 hours ago), on bars until 1970-01-01 01:00."
    )
    assert rule_summaries.is_check_outdated(results, 4 * HOUR_NS)
    assert not rule_summaries.is_check_outdated(results, HOUR_NS + 3 * MINUTE_NS)


def test_metric_has_its_limit_and_its_count():
    results = {
        "drift": RuleResult("drift", "fired", "", 5.83, 2.0, {"next_test": "2024-03-01T12:00:00Z"}),
        "sharpe": RuleResult("sharpe", "ok", "", 0.0, None, {"forecasts": 21}),
        "coverage": RuleResult("coverage", "ok", "", 0.9, 0.8, {"outcomes": 1200}),
    }
    drift, sharpe, coverage, loss = rule_summaries.list_live_metrics(results, is_outdated=False)
    assert (drift.value, drift.captions) == ("5.8", [":red-badge[alarm] limit 2.0", "next test 2024-03-01 12:00"])
    assert sharpe.captions == ["rule disabled", "21 forecasts"]
    assert coverage.captions == [":green-badge[ok] minimum 80.0%", "1,200 outcomes"]
    assert loss.value is None


def test_retraining_shows_its_trigger_apart_from_its_result():
    attempt = Attempt(1, 0, "m", "run", "drift", 0, {}, "local", True, "refused", 3, "Worse", 1, trigger="High drift")
    row = rule_summaries.describe_attempt(attempt)
    assert row["Trigger"] == "**drift.** High drift"
    assert row["Result"] == ":orange-badge[not promoted] Version 3. Worse"
    assert rule_summaries.describe_attempt(replace(attempt, trigger=None))["Trigger"].strip() == "**drift.**"


def test_only_a_change_of_champion_is_reported_as_a_success():
    severities = {
        action: decision_summaries.describe_result(create_decision(action, 2))[0]
        for action in ("promote", "rollback", "request", "refuse", "wait", "cancel")
    }
    assert list(severities.values()) == ["success", "success", "info", "error", "error", "error"]


def test_every_action_has_a_title():
    assert set(decision_summaries.DECISION_TITLES) == set(get_args(Action))


def test_statuses_and_notices_follow_a_rollback_and_a_request():
    history = [("promote", 9), ("delete", 9), ("promote", 1), ("promote", 2, 1), ("promote", 3, 2), ("refuse", 4, 3)]
    history += [("rollback", 2, 3), ("wait", 5, 2), ("request", 5, 2), ("policy", 2, 2)]
    state = ModelState.from_decisions("m", [create_decision(*fields) for fields in history])

    assert decision_summaries.get_version_statuses(state) == {
        1: "earlier champion",
        2: "champion",
        3: "rolled back",
        4: "refused",
        5: "promotion requested",
    }
    rollback_notice, request_notice = decision_summaries.list_state_notices(state)
    assert "from version 3 to version 2" in rollback_notice
    assert "version 5 is pending" in request_notice


def test_replay_of_a_calendar_year_is_named_by_its_year():
    assert "replay of 2008 (" in describe_replay("demo", "2007-12-31T21:00:00Z", "2008-12-31T21:00:00Z")
    assert "replay of 2024-03-01 to 2024-05-01," in describe_replay(
        "demo", "2024-03-01T00:00:00Z", "2024-05-01T00:00:00Z"
    )
