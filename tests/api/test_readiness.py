"""A replica is ready unless it can serve none of the champions."""

from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from tidecast.api.app import create_app
from tidecast.promotion.state import load_model_state
from tidecast.serving.live_step import LiveStep
from tidecast.storage.ledger.deployments import Deployment


def create_client(workspace):
    return TestClient(create_app(workspace), base_url="http://localhost")


def test_empty_installation_is_ready(workspace):
    with create_client(workspace) as client:
        assert client.get("/readyz").status_code == 200


@pytest.mark.parametrize("is_deployed", [True, False])
def test_not_ready_until_the_only_champion_loads(trained_model, workspace, is_deployed):
    if is_deployed:
        LiveStep(workspace).run_once()
    graph_path = workspace.registry.fetch_bundle_directory(load_model_state(workspace, "m").champion) / "model.onnx"
    graph = graph_path.read_bytes()
    graph_path.write_bytes(graph[:100])
    with create_client(workspace) as client:
        assert [client.get(path).status_code for path in ("/readyz", "/v1/models/m", "/healthz")] == [503, 503, 200]
        assert client.get("/v1/models/m").json()["detail"] == client.app.state.model_cache.get_load_errors()["m"]
        graph_path.write_bytes(graph)
        client.app.state.model_cache.refresh_all()
        assert client.get("/readyz").status_code == 200
        assert client.get("/v1/models/m").status_code == (200 if is_deployed else 503)


def test_one_damaged_bundle_among_others_leaves_the_replica_ready(trained_model, workspace, home):
    LiveStep(workspace).run_once()
    promotion = load_model_state(workspace, "m").champion_decision
    workspace.ledger.decisions.record(replace(promotion, name="damaged", run_id="damaged"))
    workspace.ledger.deployments.record(Deployment("damaged", 2, "damaged", promotion.at))
    (home / "bundles/damaged").mkdir()
    with create_client(workspace) as client:
        status_codes = [client.get(path).status_code for path in ("/readyz", "/v1/models/m", "/v1/models/damaged")]
    assert status_codes == [200, 200, 503]
