"""The chart on a real one-node Kubernetes, with the built image. The tests run in order, on one installation."""

import json
import re
import subprocess
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import yaml
from support import PRICE_COLUMNS, QUICK_SPEC, shift_to_now, to_request_body, wait_until

import tidecast

pytestmark = pytest.mark.cluster
CLUSTER_SCRIPT = Path("infra/local/cluster").resolve()
# Real prices up to the crash of October 2008, on consecutive days that end today. The last 40 bars arrive later.
NASDAQ_BARS = tidecast.read_bars("sample:nasdaq", until="2008-10-25")
BARS = shift_to_now(NASDAQ_BARS.assign(timestamp=pd.date_range("2000", periods=len(NASDAQ_BARS), tz="UTC")))
MODELS = {"ndx": {"spec": QUICK_SPEC | {"source": "lake:ndx", "monitoring": {"min_sharpe": None}}}}
COMPONENTS = ("postgres", "s3", "valkey", "mlflow", "triton", "live", "api", "monitor", "dashboard")
ARTIFACT_TYPES = {"report": "HTML", "scores": "Metrics"}

REQUEST_SCRIPT = """import os, sys, urllib.request as http
request = http.Request("http://tidecast-api:8000" + sys.argv[1], sys.stdin.buffer.read() or None)
request.add_header("Authorization", "Bearer " + os.environ["TIDECAST_TOKEN"])
print(http.urlopen(request, timeout=20).read().decode())"""

# Writes the objects on standard input to the bucket, and prints all of the bucket's objects.
BUCKET_SCRIPT = """import json, sys
from tidecast.storage.object_store import S3Store
bucket = S3Store("s3://tidecast")
for key, content in json.load(sys.stdin).items():
    bucket.put(key, bytes.fromhex(content))
print(json.dumps({key: bucket.get(key).hex() for key in bucket.list_sizes()}))"""


class InstallationState(NamedTuple):
    served_values: list
    decisions: list
    ledger_verification: dict


def run_on_node(*command, stdin=b"", check=True):
    process = subprocess.run([CLUSTER_SCRIPT, "exec", *command], input=stdin, capture_output=True)
    if check:
        assert process.returncode == 0, (process.stdout + process.stderr).decode()
    return process.stdout.decode()


def run_in_api_pod(*command, **options):
    return run_on_node("kubectl", "exec", "-i", "deploy/tidecast-api", "-c", "main", "--", *command, **options)


def run_json_command(*arguments):
    return json.loads(run_in_api_pod("tidecast", *arguments, "--json"))


def request_forecast(body=None):
    """GET the forecast, or POST `body`. A failed request gives an empty dict."""
    stdin = json.dumps(body).encode() if body else b""
    output = run_in_api_pod("python", "-c", REQUEST_SCRIPT, "/v1/models/ndx/forecast", stdin=stdin, check=False)
    return json.loads(output or "{}")


def wait_for_triton_forecast(body=None):
    def find_triton_forecast():
        response = request_forecast(body)
        return response["forecasts"][0] if response.get("backend") == "triton" else None

    return wait_until(find_triton_forecast, 240, poll_seconds=2)


def ingest_bars(bars):
    script = "cat >/tmp/bars.parquet && tidecast ingest /tmp/bars.parquet --name ndx"
    run_in_api_pod("sh", "-c", script, stdin=bars.to_parquet())


def install_chart(models):
    values_options = ["--values", "infra/local/values.yaml", "--values", "-"]
    values = json.dumps({"models": models}).encode()
    run_on_node("helm", "upgrade", "--install", "tidecast", "k8s/tidecast", *values_options, stdin=values)
    run_on_node("kubectl", "rollout", "status", "statefulsets,deployments", "--timeout=600s")


def uninstall_chart():
    run_on_node("helm", "uninstall", "tidecast", "--wait", "--cascade=foreground")


def wait_for_training_jobs():
    selector = "app.kubernetes.io/component=training"
    run_on_node("kubectl", "wait", "jobs", "-l", selector, "--for=condition=Complete", "--timeout=500s")


def read_installation_state():
    forecast = wait_for_triton_forecast()
    return InstallationState(
        served_values=[forecast[column] for column in ("version", *PRICE_COLUMNS)],
        decisions=run_json_command("models", "history", "ndx"),
        ledger_verification=run_json_command("ledger", "verify", "ndx"),
    )


def build_artifact_list(names):
    artifacts = [
        {"name": name, "uri": f"/tmp/{name}", "type": {"schemaTitle": f"system.{ARTIFACT_TYPES.get(name, 'Artifact')}"}}
        for name in names.split()
    ]
    return {"artifacts": artifacts}


def build_task_command(pipeline, task_name, parameters, inputs, outputs):
    """Return a compiled task's command, with the executor input that Kubeflow would substitute into it."""
    container = pipeline["deploymentSpec"]["executors"][f"exec-{task_name}"]["container"]
    executor_input = {
        "inputs": {
            "parameterValues": parameters,
            "artifacts": {key: build_artifact_list(names) for key, names in inputs.items()},
        },
        "outputs": {
            "outputFile": "/dev/termination-log",
            "artifacts": {key: build_artifact_list(names) for key, names in outputs.items()},
        },
    }
    return [
        argument.replace("{{$}}", json.dumps(executor_input)).replace("$", "$$")
        for argument in container["command"] + container["args"]
    ]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    check = subprocess.run([CLUSTER_SCRIPT, "check"], capture_output=True, text=True)
    if check.returncode:
        pytest.skip(check.stderr)
    try:
        subprocess.run([CLUSTER_SCRIPT, "up"], check=True)
        yield
        selector = "app.kubernetes.io/name=tidecast"
        print(run_on_node("kubectl", "get", "pods", check=False))
        print(run_on_node("kubectl", "logs", "-l", selector, "--prefix", "--tail=8", check=False))
    finally:
        subprocess.run([CLUSTER_SCRIPT, "down"], check=True)


def test_chart_model_trains_in_a_pod_and_is_served_through_triton():
    install_chart(MODELS)
    ingest_bars(BARS[:-40])
    wait_for_training_jobs()
    assert wait_for_triton_forecast(to_request_body(BARS[-150:]))["version"] == 1


def test_drift_starts_a_retraining_job_whose_version_is_served():
    ingest_bars(BARS)
    wait_until(lambda: "job.batch/retrain-ndx-" in run_on_node("kubectl", "get", "jobs", "-o", "name"), 120, 2)
    wait_for_training_jobs()
    wait_until(lambda: wait_for_triton_forecast()["version"] == 2, 120, poll_seconds=2)
    decision = run_json_command("models", "history", "ndx")[-1]
    assert (decision["action"], decision["version"], decision["actor"]) == ("promote", 2, "gate")
    run_on_node("helm", "test", "tidecast", "--logs")


def test_network_trained_by_two_pods_matches_one_process():
    members = [{"lstm": {"layers": [8], "dropout": 0, "max_steps": 60, "patience": None}}]
    spec = MODELS["ndx"]["spec"] | {"members": members, "ranges": "garch", "folds": {"count": 1}}
    install_chart(MODELS | {"distributed": {"spec": spec | {"workers": 2}}, "single": {"spec": spec}})
    wait_for_training_jobs()  # The workers fail if their weights differ.

    scheduling_events = run_on_node("kubectl", "get", "events", "--field-selector", "reason=Scheduled")
    assert scheduling_events.count("pod/workers-") == 2
    distributed_score = run_json_command("models", "show", "distributed@1")["scores"][0]
    single_score = run_json_command("models", "show", "single@1")["scores"][0]
    np.testing.assert_allclose(distributed_score["member_rmse_ratios"], single_score["member_rmse_ratios"], rtol=1e-4)
    assert wait_for_triton_forecast()["version"] == 2


def test_compiled_pipeline_commands_run_in_a_pod():
    """One container for each task, in order. Kubeflow would pass the same artifacts through its object store."""
    pipeline, _ = yaml.load_all(Path("pipelines/training.yaml").read_text(), yaml.CSafeLoader)
    job_yaml = run_on_node("kubectl", "get", "configmap", "tidecast-job", "-o", r"jsonpath={.data.job\.yaml}")
    job = yaml.safe_load(job_yaml)
    pod_spec = job["spec"]["template"]["spec"]
    spec = tidecast.Spec(**QUICK_SPEC, source="lake:ndx", name="flow")

    def build_container(task_name, parameters, outputs=None, **inputs):
        outputs = outputs or {"out": task_name}
        command = build_task_command(pipeline, task_name, parameters, inputs, outputs)
        return pod_spec["containers"][0] | {"name": next(iter(outputs.values())), "command": command}

    spec_parameter = {"spec": spec.model_dump_json()}
    containers = [
        build_container("ingest", spec_parameter | {"attempt": 0}),
        build_container("validate", spec_parameter | {"policy": "{}"}, bars="ingest"),
    ]
    for previous_stage, stage in pairwise(("validate", "decompose", "features")):
        containers.append(build_container(stage, spec_parameter, bars=previous_stage))
    for member in spec.learners:
        containers.append(build_container("train", {"member": member}, {"out": member}, data="features"))
    containers.append(build_container("evaluate", {}, data="features", members=" ".join(spec.learners)))
    containers.append(build_container("register", {}, model="evaluate"))
    final_outputs = {"report": "report", "scores": "scores"}
    final_container = build_container("promote", {"attempt": 0}, final_outputs, version="register")

    job["metadata"]["name"] = "flow"
    job["spec"]["backoffLimit"] = 0
    pod_spec |= {"initContainers": containers, "containers": [final_container]}
    run_on_node("kubectl", "create", "-f", "-", stdin=json.dumps(job).encode())
    run_on_node("kubectl", "wait", "job/flow", "--for=condition=Complete", "--timeout=300s")
    assert run_json_command("models", "show", "flow")["version"] == 1


def test_state_survives_deleting_each_pod_and_reinstalling():
    expected_state = read_installation_state()
    assert expected_state.ledger_verification["rows"] > 40
    for component in COMPONENTS:
        pods = ["pods", "-l", f"app.kubernetes.io/component={component}"]
        run_on_node("kubectl", "delete", *pods)
        run_on_node("kubectl", "wait", *pods, "--for=create", "--for=condition=Ready", "--timeout=300s")
    assert read_installation_state() == expected_state
    uninstall_chart()
    install_chart(MODELS)
    assert read_installation_state() == expected_state


def test_documented_backup_restores_a_deleted_installation(tmp_path):
    expected_state = read_installation_state()
    dump_command, restore_command = re.findall("^for name in .*", Path("docs/deployment.md").read_text(), re.M)
    run_on_node("env", "-C", tmp_path, "sh", "-ec", dump_command)
    bucket_objects = run_in_api_pod("python", "-c", BUCKET_SCRIPT, stdin=b"{}")

    uninstall_chart()
    run_on_node("kubectl", "delete", "pvc,secrets", "--all")
    install_chart({})
    assert not request_forecast()

    run_in_api_pod("python", "-c", BUCKET_SCRIPT, stdin=bucket_objects.encode())
    run_on_node("env", "-C", tmp_path, "sh", "-ec", restore_command)
    assert read_installation_state() == expected_state
    version_counts = {model["name"]: model["versions"] for model in run_json_command("models", "list")}
    assert version_counts["ndx"] == 2
