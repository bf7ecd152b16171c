"""Serving follows a model's policy and its deletion, and an outage is no verdict on a version."""

import pytest
from live_fixtures import FORECAST_PATH
from support import train_model

import tidecast
from tidecast.promotion.operations import rollback_champion
from tidecast.promotion.policy import change_policy
from tidecast.promotion.state import load_model_state
from tidecast.registry.version import Version
from tidecast.serving import reconciler
from tidecast.storage.ledger.decisions import Decision
from tidecast.storage.object_store import ObjectStoreUnavailableError


@pytest.fixture
def installation(trained_model, append_bars, start_installation):
    append_bars()
    return start_installation()


def test_outage_while_a_champion_loads_is_retried_and_reverts_nothing(installation, monkeypatch):
    def raise_outage(*_):
        raise ObjectStoreUnavailableError("Connection refused.")

    workspace = installation.workspace
    rollback_champion(workspace, "m", "test", "A test.")
    installation.run_live_step()
    rollback_champion(workspace, "m", "test", "A test.", 2)
    with monkeypatch.context() as patch:
        patch.setattr(reconciler, "open_bundle", raise_outage)
        installation.run_live_step()
    assert load_model_state(workspace, "m").decisions[-1].action == "rollback"
    assert "m: deployment" in installation.live_step.error_tracker.active_errors
    document = installation.get_forecast()
    assert document["forecasts"][0]["version"] == 1
    assert "version 2" in document["notes"][0]

    installation.run_live_step()
    document = installation.get_forecast()
    assert document["forecasts"][0]["version"] == 2
    assert "notes" not in document


def test_changed_follow_takes_effect_without_a_new_version(installation, live_bars, run_cli):
    workspace = installation.workspace
    workspace.lake.append("other", live_bars[:1499], "1h")
    installation.now_ns += 1
    change_policy(workspace, "m", {"follow": "lake:other"}, "test")
    installation.model_cache.refresh_all()
    assert installation.client.get(FORECAST_PATH).status_code == 503
    installation.run_live_step()
    assert installation.client.get("/v1/models/m").json()["follow"] == "lake:other"
    assert installation.get_forecast()["forecasts"][0]["last_close"] == live_bars["close"][1498]
    assert run_cli("ledger", "verify", "m")[0] == 0


def test_model_deleted_in_mlflow_stops_serving_and_its_name_starts_afresh(installation, live_bars):
    with installation.workspace.registry.open_client() as client:
        client.delete_registered_model("m")
    installation.live_step.reconciler.reconcile_aliases()
    installation.run_live_step()
    assert installation.client.get(FORECAST_PATH).status_code == 404
    assert installation.client.get("/v1/models").json() == []
    assert installation.client.get("/readyz").status_code == 200
    assert installation.live_step.worker.list_forecasters() == []

    assert train_model(live_bars, follow="m").version == 1
    installation.run_live_step()
    [row] = installation.get_forecast()["forecasts"]
    assert row["q95"] == pytest.approx(tidecast.load("m").forecast(live_bars)["q95"][0], rel=1e-7)
    assert len(installation.workspace.ledger.forecasts.read("m")) == 1


def test_shadow_deleted_in_mlflow_is_retired(installation, monkeypatch):
    workspace = installation.workspace
    live_step = installation.live_step
    shadow = workspace.registry.get_version("m", 1)
    workspace.ledger.decisions.record(Decision("m", "shadow", 1, shadow.run_id, 2, "test", "A test."))
    installation.run_live_step()
    live_step.reconciler.reconcile_aliases()
    assert live_step.worker.get_version("m", "shadow") == shadow

    with workspace.registry.open_client() as client:
        client.delete_model_version("m", "1")
    live_step.reconciler.reconcile_aliases()
    installation.run_live_step()
    decision = load_model_state(workspace, "m").decisions[-1]
    assert (decision.action, Version.from_record(decision)) == ("retire", shadow)
    assert live_step.worker.get_version("m", "shadow") is None

    checked_versions = []
    monkeypatch.setattr(workspace.registry, "is_version_deleted", checked_versions.append)
    live_step.reconciler.reconcile_aliases()
    assert checked_versions == []
