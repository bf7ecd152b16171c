"""Folding decisions into a `ModelState`."""

import pytest

from tidecast.promotion.state import ModelState, load_model_state, load_pause_decisions
from tidecast.storage.ledger.decisions import Decision


def create_decisions(history, name="m"):
    """`history` lists actions with their version numbers, such as "promote:1 shadow:2"."""
    entries = (entry.split(":") for entry in history.split())
    return [Decision(name, action, int(number), f"run-{number}", None, "test", "") for action, number in entries]


def build_state(history):
    return ModelState.from_decisions("m", create_decisions(history))


@pytest.mark.parametrize(
    ("history", "champion", "rollback_targets", "is_suspended"),
    [
        ("", None, [], False),
        ("refuse:1 wait:2", None, [], False),
        ("promote:1 promote:2 refuse:3 request:4", 2, [1], False),
        ("promote:1 promote:2 promote:1", 1, [2], False),
        ("promote:1 promote:2 promote:3 rollback:2", 2, [1, 3], True),
        ("promote:1 promote:2 promote:3 rollback:1", 1, [2, 3], True),
        ("promote:1 promote:2 rollback:1 release:1", 1, [2], False),
        ("promote:1 promote:2 rollback:1 promote:3", 3, [1, 2], False),
        ("promote:1 promote:2 revert:1", 1, [2], False),
        ("promote:1 promote:2 rollback:1 rollback:2", 2, [1], True),
        ("promote:1 promote:2 rollback:1 delete:1", None, [], False),
        ("promote:1 promote:2 delete:2 promote:1", 1, [], False),
    ],
)
def test_champion_and_suspension_follow_the_history(history, champion, rollback_targets, is_suspended):
    state = build_state(history)
    assert (state.champion and state.champion.number) == champion
    assert [promotion.version for promotion in state.rollback_targets] == rollback_targets
    assert state.is_promotion_suspended == is_suspended


@pytest.mark.parametrize(
    ("history", "previous_champion"),
    [
        ("promote:1", None),
        ("promote:1 promote:2 rollback:1", None),
        ("promote:1 promote:2 promote:3 rollback:2", 1),
        ("promote:1 promote:2 promote:3 rollback:1 rollback:3", 1),
    ],
)
def test_default_rollback_target_is_never_a_version_that_was_rolled_back_from(history, previous_champion):
    promotion = build_state(history).previous_champion
    assert (promotion and promotion.version) == previous_champion


@pytest.mark.parametrize(
    ("history", "shadow"),
    [("shadow:2 refuse:3", 2), ("shadow:2 shadow:3", 3), ("shadow:2 retire:2", None), ("shadow:2 promote:3", None)],
)
def test_shadow_mode_ends_with_retirement_or_a_new_champion(history, shadow):
    state = build_state(f"promote:1 {history}")
    assert (state.shadow and state.shadow.number) == shadow


@pytest.mark.parametrize(
    ("history", "pending_versions"),
    [
        ("request:2 request:3", [2, 3]),
        ("request:2 request:3 refuse:2", [3]),
        ("request:2 promote:3", [2]),
        ("request:2 promote:2", []),
        ("request:2 cancel:2", []),
        ("promote:4 request:2 rollback:1", []),
    ],
)
def test_request_is_pending_until_its_verdict_cancellation_or_a_rollback(history, pending_versions):
    assert [request.version for request in build_state(f"promote:1 {history}").pending_requests] == pending_versions


def test_pause_query_agrees_with_the_model_state(workspace):
    decisions = create_decisions("pause:1 resume:1", "resumed") + create_decisions("pause:1 promote:2", "paused")
    for decision in decisions:
        workspace.ledger.decisions.record(decision)
    assert load_model_state(workspace, "resumed").pause_decision is None
    assert load_pause_decisions(workspace) == {"paused": load_model_state(workspace, "paused").pause_decision}
