"""Models and versions that are deleted in MLflow."""

import json
import shutil

import pytest
from support import expect_error, find_free_port, train_model

import tidecast
from tidecast.promotion.alias_sync import reconcile_champion_alias
from tidecast.promotion.deletion import reconcile_deletion
from tidecast.promotion.operations import pause_model, rollback_champion
from tidecast.promotion.state import list_model_names, load_model_state, load_pause_decisions
from tidecast.storage.ledger.deployments import Deployment
from tidecast.workspace import Workspace

pytestmark = pytest.mark.usefixtures("trained_model")


def test_deleted_model_disappears_and_its_name_starts_afresh(workspace, live_bars, run_cli):
    ledger = workspace.ledger
    ledger.deployments.record(Deployment("m", 2, load_model_state(workspace, "m").champion.run_id, 0))
    ledger.adaptive_states.record("m", 1, 0, [])
    pause_model(workspace, "m", "user:test")
    with workspace.registry.open_client() as client:
        client.delete_registered_model("m")

    with expect_error("unknown_model"):
        tidecast.load("m")
    assert json.loads(run_cli("models", "list", "--json")[1]) == []
    assert reconcile_champion_alias(workspace, "m") is None
    state = load_model_state(workspace, "m")
    assert (state.delete_decision.actor, state.champion, state.policy) == ("mlflow", None, None)
    assert (list_model_names(workspace), ledger.deployments.get_current_by_model()) == ([], {})
    assert load_pause_decisions(workspace) == {}

    result = train_model(live_bars[:600])
    assert (result.version, result.manifest.spec.horizons, result.manifest.spec.follow) == (1, (1,), "")
    assert tidecast.load("m").version == result.champion
    assert ledger.adaptive_states.find_latest("m", 1) is None


def test_deleted_champion_is_replaced_by_its_predecessor(workspace):
    with workspace.registry.open_client() as client:
        client.delete_model_version("m", "2")
    decision = reconcile_champion_alias(workspace, "m")
    assert (decision.action, decision.version) == ("revert", 1)
    assert workspace.registry.get_champion_aliases() == {"m": 1}
    with expect_error("version_deleted"):
        rollback_champion(workspace, "m", "user:test", target_version=2)


def test_outage_or_another_mlflow_is_no_deletion(workspace, empty_mlflow_database, tmp_path):
    def create_workspace(**settings):
        return Workspace(workspace.settings.with_overrides(**settings))

    empty_uri = f"sqlite:///{shutil.copy(empty_mlflow_database, tmp_path)}"
    assert reconcile_champion_alias(create_workspace(mlflow_tracking_uri=empty_uri), "m") is None
    assert reconcile_champion_alias(create_workspace(mlflow_registry_uri=empty_uri), "m") is None
    with expect_error("registry_unavailable"):
        reconcile_champion_alias(create_workspace(mlflow_tracking_uri=f"http://127.0.0.1:{find_free_port()}"), "m")
    assert workspace.ledger.decisions.count_by_model() == {"m": 2}


def test_stale_ledger_records_no_deletion_and_keeps_the_shared_alias(workspace):
    registry = workspace.registry
    state = load_model_state(workspace, "m")
    with registry.open_client() as client:
        first_version = client.get_model_version("m", "1")
        client.create_model_version("m", first_version.source, first_version.run_id)
        registry.set_champion_alias("m", 3, state.champion_decision.at + 1)
        client.delete_model_version("m", "2")

    assert reconcile_deletion(workspace, "m") is None
    assert workspace.ledger.decisions.count_by_model() == {"m": 2}
    assert registry.get_champion_aliases() == {"m": 3}
