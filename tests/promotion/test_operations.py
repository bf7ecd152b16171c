"""Promotion, rollback and release, through the library and the CLI."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import expect_error, find_free_port, simulate_bars, train_model

import tidecast
from tidecast.models.nn.fitted_module import FittedModule
from tidecast.promotion import assessment, gate
from tidecast.promotion.alias_sync import reconcile_champion_alias
from tidecast.promotion.operations import promote_version, release_suspension, rollback_champion
from tidecast.promotion.resolution import get_aliases, resolve_version
from tidecast.promotion.state import load_model_state

pytestmark = pytest.mark.usefixtures("registry_home")
BARS = simulate_bars(3000, signal=0.35)
ACTOR = "user:test"


def list_failed_checks(decision):
    return [check["name"] for check in decision.checks if not check["passed"]]


@pytest.mark.slow
def test_broken_export_is_refused_even_if_forced(workspace, monkeypatch):
    train_model(BARS[:2500])
    export_graph = FittedModule.graph

    def export_zero_weights(self, example):
        model = export_graph(self, example)
        for initializer in model.graph.initializer:
            if initializer.name.endswith("1.weight"):  # Only the ridge member has a layer with this name.
                initializer.raw_data = bytes(len(initializer.raw_data))
        return model

    monkeypatch.setattr(FittedModule, "graph", export_zero_weights)
    result = train_model(BARS)
    assert not result.promoted
    assert "ridge" in result.reason

    decision = promote_version(workspace, resolve_version(workspace, "m@2"), ACTOR, force_reason="a drill")
    assert decision.action == "refuse"
    assert "export" in list_failed_checks(decision)
    assert tidecast.load("m").version == 1


@pytest.mark.slow
def test_baseline_is_promoted_if_the_first_version_is_refused(workspace, run_cli, monkeypatch):
    monkeypatch.setattr(gate, "COVERAGE_TOLERANCE", -1)
    result = train_model(BARS)
    assert (result.promoted, result.champion) == (False, 2)
    assert list_failed_checks(load_model_state(workspace, "m").decisions[0]) == ["coverage"]
    assert "version 2" in result.reason

    forecasts = tidecast.load("m").forecast(BARS)
    assert (forecasts.point == forecasts.last_close).all()
    _, stdout, _ = run_cli("models", "list", "--json")
    assert json.loads(stdout)[0]["champion_is"].startswith("baseline")


@pytest.mark.slow
def test_manual_promotion_force_rollback_and_release_are_recorded(workspace, run_cli):
    def run_models_command(*arguments):
        status, _, _ = run_cli("models", *arguments)
        return status

    train_model(BARS[:2900])
    assert not train_model(BARS[:2910], promotion="manual").promoted
    assert run_models_command("promote", "m", "2") == 0
    with expect_error("already_champion"):
        promote_version(workspace, resolve_version(workspace, "m@2"), ACTOR)

    train_model(BARS, members="random_walk")
    assert run_models_command("promote", "m", "3") == 1
    assert run_models_command("promote", "m", "3", "--force") == 2
    assert run_models_command("promote", "m", "3", "--force", "--reason", "a drill") == 0

    with expect_error("champion_changed"):
        rollback_champion(workspace, "m", ACTOR, expected_champion=2)
    for expected_version in (2, 1):
        assert run_models_command("rollback", "m") == 0
        assert tidecast.load("m").version == expected_version
    with expect_error("no_earlier_champion"):
        rollback_champion(workspace, "m", ACTOR)

    assert "tidecast models promote m 4" in train_model(BARS[:2920], promotion="auto").reason
    assert run_models_command("release", "m") == 0
    with expect_error("promotion_not_suspended"):
        release_suspension(workspace, "m", ACTOR)
    assert train_model(BARS[:2930]).promoted

    _, stdout, _ = run_cli("models", "history", "m", "--json")
    history = json.loads(stdout)
    expected_actions = "promote policy wait promote refuse refuse promote rollback rollback policy wait release promote"
    assert [decision["action"] for decision in history] == expected_actions.split()
    assert [decision["actor"] == "gate" for decision in history[:4]] == [True, False, True, False]
    assert (history[6]["forced"], history[6]["reason"], history[6]["previous"]) == (True, "a drill", 2)
    assert history[0]["run_id"] == resolve_version(workspace, "m@1").run_id
    numbers_by_check = {check["name"]: check["numbers"] for check in history[0]["checks"]}
    assert numbers_by_check["coverage"]["limit"] > 0.02


@pytest.mark.slow
def test_rollback_works_during_an_mlflow_outage_and_is_mirrored_afterwards(workspace, run_cli, monkeypatch):
    train_model(BARS[:2900])
    train_model(BARS)
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://someone:hunter2@127.0.0.1:{find_free_port()}")
        assert run_cli("models", "rollback", "m")[0] == 0
        assert tidecast.load("m").version == 1
        assert tidecast.load("m@v2").version == 2
        status, _, stderr = run_cli("models", "list")
        assert status == 2
        assert "MLFLOW_TRACKING_URI" in stderr
        assert "hunter2" not in stderr

    # A getter reports the ledger's champion, and writes nothing. The reconciler moves the alias.
    assert get_aliases(workspace, "m")["champion"] == 1
    assert workspace.registry.get_champion_aliases() == {"m": 2}
    assert reconcile_champion_alias(workspace, "m") is None
    assert workspace.registry.get_champion_aliases() == {"m": 1}


@pytest.mark.slow
def test_concurrent_promotions_are_serialized(workspace):
    for bar_count in (2900, 2950):
        train_model(BARS[:bar_count], promotion="manual")
    versions = [resolve_version(workspace, f"m@{number}") for number in (1, 2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda version: promote_version(workspace, version, ACTOR), versions))

    first, second = load_model_state(workspace, "m").decisions[2:]
    assert (first.previous, second.previous) == (None, first.version)
    assert tidecast.load("m").version == 2


@pytest.mark.slow
def test_comparison_runs_without_the_lock_and_is_repeated_if_the_champion_changes(workspace, monkeypatch):
    train_model(BARS[:2900])
    train_model(BARS[:2910])
    compare_with_champion = assessment.compare_with_champion
    compared_champions = []

    def rollback_during_first_comparison(workspace, challenger, champion, allow_fitting):
        compared_champions.append(champion.number)
        if len(compared_champions) == 1:
            rollback_champion(workspace, "m", ACTOR)  # Takes the model's lock.
        return compare_with_champion(workspace, challenger, champion, allow_fitting)

    monkeypatch.setattr(assessment, "compare_with_champion", rollback_during_first_comparison)
    result = train_model(BARS[:2920])
    assert compared_champions == [2, 1]
    assert (result.promoted, result.champion) == (False, 1)
    assert load_model_state(workspace, "m").decisions[-1].action == "wait"
