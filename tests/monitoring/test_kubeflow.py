"""The kfp command line, the chart's upload and the Kubeflow launcher, against a fake of Kubeflow's API."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from monitoring.fake_kubeflow import FakeKubeflow, serve_kubeflow
from support import expect_error, find_free_port

from pipelines.upload import upload_pipeline
from tidecast import Spec
from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.core.settings import Settings
from tidecast.monitoring.kubeflow_client import KubeflowClient
from tidecast.monitoring.launchers import kubeflow

ATTEMPT = SimpleNamespace(id=7, name="eth", run="retrain-eth-0a1b")
SPEC = Spec(name="eth", source="lake:eth", reading={"until": "2025-01-01"}, members=[{"mlp": {"rate": 1e-05}}])
TRAINING_PACKAGE = Path("pipelines/training.yaml")


@pytest.fixture(params=["single-user", "multi-user"])
def backend(request, tmp_path, monkeypatch):
    token_path = None
    if request.param == "multi-user":
        token_path = tmp_path / "token"
        token_path.write_text("first")
        monkeypatch.setenv("KF_PIPELINES_SA_TOKEN_PATH", str(token_path))
        monkeypatch.setenv("TIDECAST_KFP_NAMESPACE", "research")
    fake_kubeflow = FakeKubeflow(token_path)
    with serve_kubeflow(fake_kubeflow) as endpoint:
        monkeypatch.setenv("TIDECAST_KFP_ENDPOINT", endpoint)
        yield fake_kubeflow


@pytest.mark.slow
def test_documented_kfp_commands_create_the_runs(tmp_path):
    shell_blocks = re.findall("```sh\n(.*?)```", Path("docs/pipelines.md").read_text(), re.S)
    [script] = [block for block in shell_blocks if "$KFP" in block]
    (tmp_path / "pipelines").symlink_to(Path("pipelines").resolve())
    SPEC.save(tmp_path / "eth.yaml")
    backend = FakeKubeflow()
    with serve_kubeflow(backend) as endpoint:
        environment = {"KFP": endpoint, "HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)

    source_run, spec_run, tuning_run = backend.resources["runs"]
    assert source_run.runtime_config.parameters == {"source": "lake:eth", "name": "eth", "horizons": "1,24"}
    assert Spec.from_yaml(spec_run.runtime_config.parameters["spec"]) == SPEC
    assert tuning_run.runtime_config.parameters["trials"] == 60
    [recurring_run] = backend.resources["recurringruns"]
    assert (recurring_run.trigger.cron_schedule.cron, recurring_run.mode) == ("0 0 3 * * 1", "ENABLE")


def test_attempt_runs_the_newest_pipeline_version_once(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("TIDECAST_KFP_ROOT", "s3://bucket/runs")
    monkeypatch.setenv("TIDECAST_KFP_ACCOUNT", "task-account")
    settings = Settings()
    with expect_error("pipeline_not_found", InputError):
        kubeflow.launch_attempt(settings, ATTEMPT, SPEC)

    changed_package = tmp_path / "changed.yaml"
    changed_package.write_text(TRAINING_PACKAGE.read_text().replace("tidecast:0.1.0", "tidecast:0.2.0"))
    version_counts = []
    for package_path in (TRAINING_PACKAGE, changed_package, changed_package):
        upload_pipeline(KubeflowClient(settings), "training", package_path)
        version_counts.append(len(backend.pipeline_versions))
    assert version_counts == [1, 2, 2]

    assert ATTEMPT.run in kubeflow.find_failure(settings, ATTEMPT)  # The run does not exist yet.
    kubeflow.launch_attempt(settings, ATTEMPT, SPEC)
    kubeflow.launch_attempt(settings, ATTEMPT, SPEC)
    [run] = backend.resources["runs"]
    assert run.pipeline_version_reference.pipeline_version_id == backend.pipeline_versions[1].pipeline_version_id
    assert Spec.from_yaml(run.runtime_config.parameters["spec"]) == SPEC
    assert run.runtime_config.parameters["attempt"] == ATTEMPT.id
    assert (run.runtime_config.pipeline_root, run.service_account) == ("s3://bucket/runs", "task-account")
    assert run.namespace == ("research" if backend.token_path else None)

    assert kubeflow.find_failure(settings, ATTEMPT) is None
    kubeflow.cancel_attempt(settings, ATTEMPT)
    assert run.state == "CANCELED"
    run.state = "FAILED"
    kubeflow.cancel_attempt(settings, ATTEMPT)
    assert "FAILED" in kubeflow.find_failure(settings, ATTEMPT)


@pytest.mark.parametrize("backend", ["multi-user"], indirect=True)
def test_client_reuses_its_experiment_after_the_token_rotates(backend):
    client = KubeflowClient(Settings())
    experiment_id = client.ensure_experiment("retraining")
    backend.token_path.write_text("rotated")
    assert client.ensure_experiment("retraining") == experiment_id


def test_request_without_the_token_is_reported_as_rejected(tmp_path):
    token_path = tmp_path / "token"
    token_path.write_text("secret")
    with serve_kubeflow(FakeKubeflow(token_path)) as endpoint, expect_error("kubeflow_request_rejected") as error_info:
        kubeflow.launch_attempt(Settings().with_overrides(kfp_endpoint=endpoint), ATTEMPT, SPEC)
    assert "status 401" in str(error_info.value)


def test_refused_connection_is_reported_as_unavailable():
    settings = Settings().with_overrides(kfp_endpoint=f"http://127.0.0.1:{find_free_port()}")
    with expect_error("kubeflow_unavailable", ServiceUnavailableError):
        kubeflow.find_failure(settings, ATTEMPT)


def test_server_that_never_responds_times_out():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        settings = Settings().with_overrides(kfp_endpoint=f"http://127.0.0.1:{listener.getsockname()[1]}")
        with expect_error("kubeflow_unavailable", ServiceUnavailableError):
            KubeflowClient(settings, timeout_seconds=0.05).find_run(ATTEMPT.run)
