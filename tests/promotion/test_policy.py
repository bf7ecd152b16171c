"""The policy and the horizons belong to the name."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import yaml
from support import QUICK_SPEC, expect_error, train_model

from tidecast.data.bars import Bars
from tidecast.promotion.assessment import assess_version
from tidecast.promotion.asset_identity import compare_with_series
from tidecast.promotion.operations import promote_version, rollback_champion
from tidecast.promotion.policy import change_policy, load_policy
from tidecast.promotion.resolution import resolve_version
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.spec import Spec
from tidecast.spec.policy import get_explicit_settings
from tidecast.storage.ledger.schema import decisions
from tidecast.workflows.planning import merge_arguments
from tidecast.workflows.training_history import prepend_champion_history
from tidecast.workflows.training_plan import plan_training

pytestmark = pytest.mark.usefixtures("trained_model")
ACTOR = "user:test"


def plan_with(workspace, attempt_id=0, **settings):
    return plan_training(workspace, merge_arguments("bars.csv", "m", None, None, settings), "bars.csv", attempt_id)


def test_only_stated_settings_are_explicit_also_after_a_round_trip():
    spec = Spec.from_yaml("promotion: auto\nmonitoring: {min_sharpe: null}").with_overrides(seed=1)
    for candidate in (spec, Spec.from_yaml(spec.to_yaml())):
        assert get_explicit_settings(candidate) == {"promotion": "auto", "monitoring.min_sharpe": None}
        assert "horizons" not in candidate.model_fields_set


@pytest.mark.parametrize("has_recorded_policy", [True, False])
def test_plan_inherits_what_is_not_stated(workspace, has_recorded_policy):
    if not has_recorded_policy:
        with workspace.ledger.begin_transaction() as connection:
            connection.execute(decisions.update().values(policy=None))
    plan = plan_with(workspace)
    assert (plan.spec.follow, plan.spec.horizons, plan.policy_settings) == ("lake:m", (1, 3), {})

    change_policy(workspace, "m", {"promotion": "manual", "monitoring.drift_sigma": 4}, ACTOR)
    spec = plan_with(workspace, monitoring={"min_sharpe": 0}).spec
    assert (spec.promotion, spec.monitoring.drift_sigma, spec.monitoring.min_sharpe) == ("manual", 4, 0)

    retraining = plan_with(workspace, attempt_id=7, promotion="auto")
    assert (retraining.spec.promotion, retraining.policy_settings) == ("manual", {})


def test_policy_change_applies_without_training_and_survives_a_rollback(workspace, live_bars, run_cli):
    result = train_model(live_bars[:1350], promotion="manual")
    assert (result.version, result.promoted) == (2, False)
    assert "`promotion` from auto to manual" in result.reason
    assert len(workspace.registry.list_versions("m")) == 2

    rollback_champion(workspace, "m", ACTOR)
    assert rollback_champion(workspace, "m", ACTOR, target_version=2).version == 2
    shown = json.loads(run_cli("models", "show", "m", "--json")[1])
    assert (shown["promotion"], shown["follow"], shown["calendar"]) == ("manual", "lake:m", "24/7")


@pytest.mark.parametrize(
    ("settings", "follow", "horizons"), [({"horizons": [1]}, "lake:m", (1,)), ({"follow": ""}, "", (1, 3))]
)
@pytest.mark.slow
def test_removing_what_is_served_waits_for_a_person(workspace, live_bars, settings, follow, horizons):
    result = train_model(live_bars[:1360], **settings)
    assert load_model_state(workspace, "m").decisions[-1].action == "wait"
    assert (result.champion, load_policy(workspace, "m").follow) == (2, "lake:m")

    assert promote_version(workspace, resolve_version(workspace, "m@3"), ACTOR).action == "promote"
    assert (load_policy(workspace, "m").follow, result.manifest.spec.horizons) == (follow, horizons)
    rollback_champion(workspace, "m", ACTOR)
    assert load_policy(workspace, "m").follow == "lake:m"


def test_follow_changes_only_to_a_series_of_the_same_asset(workspace, live_bars):
    other_bars = live_bars[["timestamp"]].assign(close=live_bars["close"].to_numpy()[::-1] * 20)
    workspace.lake.append("other", other_bars, "1h")
    with expect_error("followed_series_mismatch"):
        train_model(live_bars[:1350], follow="other")
    assert change_policy(workspace, "m", {"follow": "lake:other"}, ACTOR) is None

    assert train_model(live_bars[:1350], follow="copy").version == 2
    assert load_policy(workspace, "m").follow == "lake:copy"


def test_chart_values_set_a_key_and_reset_it_only_when_it_is_removed(workspace, run_cli, tmp_path):
    def apply_values(**settings):
        spec_path = tmp_path / "m.yaml"
        spec_path.write_text(yaml.safe_dump(QUICK_SPEC | {"name": "m", "source": "lake:m"} | settings))
        status, stdout, stderr = run_cli("cluster", "train", spec_path)
        assert status == 0, stderr
        return stdout

    assert "from auto to manual" in apply_values(promotion="manual", monitoring={"drift_sigma": 5})
    change_policy(workspace, "m", {"min_outcomes": 50}, ACTOR)
    apply_values(monitoring={"min_sharpe": 0})
    policy = load_policy(workspace, "m")
    assert (policy.promotion, policy.min_outcomes) == ("auto", 50)
    assert (policy.monitoring.drift_sigma, policy.monitoring.min_sharpe) == (2, 0)
    assert len(workspace.registry.list_versions("m")) == 2


def test_unverified_asset_changes_neither_follow_nor_the_training_bars(workspace, live_bars):
    later_frame = live_bars[1350:].assign(timestamp=live_bars["timestamp"] + pd.Timedelta(days=3000))
    workspace.lake.append("later", later_frame, "1h")
    assert compare_with_series(workspace.lake, "lake:later", Bars.from_frame(live_bars[:1350])).conclusion == "unknown"

    assert change_policy(workspace, "m", {"follow": "lake:later"}, ACTOR) is None
    bars, notes = prepend_champion_history(workspace, "m", Bars.from_frame(later_frame))
    assert (len(bars), notes) == (150, [])


@pytest.mark.parametrize("stale_follow", ["", "lake:other"])
def test_version_of_another_ledger_leaves_follow_unchanged(workspace, stale_follow):
    first_decision = load_model_state(workspace, "m").decisions[0]
    state = ModelState.from_decisions("m", [first_decision])
    assessment = assess_version(
        workspace, resolve_version(workspace, "m@2"), state.champion, "test", allow_fitting=False
    )
    evidence = replace(assessment.evidence, spec=assessment.evidence.spec.with_overrides(follow=stale_follow))

    decision = replace(assessment, evidence=evidence).to_decision(state, "mlflow")
    assert decision.action == "promote"
    assert ModelState.from_decisions("m", [first_decision, decision]).policy.follow == "lake:m"
