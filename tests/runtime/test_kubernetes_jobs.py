"""The Job operations, through the real Kubernetes client against a local stub of the API server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from support import expect_error

from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.core.settings import Settings
from tidecast.runtime import kubernetes_jobs

TEMPLATE = {"metadata": {"namespace": "research"}, "spec": {"template": {"spec": {"containers": [{"image": "image"}]}}}}


class StubHandler(BaseHTTPRequestHandler):
    """Records each request's path, and answers with the server's `response`."""

    def send_stub_response(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.request_paths.append(self.path)
        status, document = self.server.response
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    do_GET = do_POST = do_DELETE = send_stub_response


@pytest.fixture
def api_server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), StubHandler) as server:
        server.request_paths = []

        def load_stub_config(client_configuration):
            client_configuration.host = f"http://127.0.0.1:{server.server_port}"
            client_configuration.proxy = None

        monkeypatch.setattr("kubernetes.config.load_kube_config", load_stub_config)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def settings(tmp_path):
    template_path = tmp_path / "job.yaml"
    template_path.write_text(yaml.safe_dump(TEMPLATE))
    return Settings.for_directory(tmp_path).with_overrides(job_template=str(template_path))


def test_manifest_has_the_name_component_and_command(settings):
    job = kubernetes_jobs.build_job_manifest(settings, "retrain-1", "training", ["tidecast", "retrain"])
    pod_template = job["spec"]["template"]
    assert job["metadata"]["name"] == "retrain-1"
    assert job["metadata"]["labels"] == {kubernetes_jobs.COMPONENT_LABEL: "training"}
    assert pod_template["metadata"]["labels"] == job["metadata"]["labels"]
    assert pod_template["spec"]["containers"] == [{"image": "image", "command": ["tidecast", "retrain"], "args": []}]


def test_template_that_is_not_a_job_raises_an_input_error(settings, tmp_path):
    (tmp_path / "job.yaml").write_text("kind: Pod")
    with expect_error("invalid_job_template", InputError):
        kubernetes_jobs.build_job_manifest(settings, "retrain-1", "training", [])


def test_creating_an_existing_job_succeeds(settings, api_server):
    api_server.response = 409, {"message": "already exists"}
    kubernetes_jobs.create_job(settings, TEMPLATE)
    assert api_server.request_paths == ["/apis/batch/v1/namespaces/research/jobs"]


@pytest.mark.parametrize("status", [200, 404])
def test_deleting_a_job_deletes_its_pods_and_ignores_a_missing_job(settings, api_server, status):
    api_server.response = status, {"message": ""}
    kubernetes_jobs.delete_job(settings, "retrain-1")
    expected_path = "/apis/batch/v1/namespaces/research/jobs/retrain-1?propagationPolicy=Background"
    assert api_server.request_paths == [expected_path]


@pytest.mark.parametrize(
    ("status", "expected_code", "expected_type"),
    [(403, "kubernetes_request_rejected", InputError), (503, "kubernetes_unavailable", ServiceUnavailableError)],
)
def test_error_status_is_classified_as_rejection_or_outage(settings, api_server, status, expected_code, expected_type):
    api_server.response = status, {"message": "the server's reason"}
    with expect_error(expected_code, expected_type) as error:
        kubernetes_jobs.create_job(settings, TEMPLATE)
    assert "the server's reason" in str(error.value)


def test_termination_reason_is_none_until_the_job_fails_or_is_deleted(settings, api_server):
    condition = {"type": "Failed", "status": "False", "message": "backoff limit"}
    api_server.response = 200, {"status": {"conditions": [condition]}}
    assert kubernetes_jobs.get_termination_reason(settings, "retrain-1") is None
    condition["status"] = "True"
    assert "backoff limit" in kubernetes_jobs.get_termination_reason(settings, "retrain-1")
    api_server.response = 404, {"message": "not found"}
    assert "retrain-1" in kubernetes_jobs.get_termination_reason(settings, "retrain-1")
