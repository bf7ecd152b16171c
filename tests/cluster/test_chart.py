"""What the chart renders, for the settings that the local cluster cannot try."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from servers import require_program

pytestmark = pytest.mark.service
ONE_MODEL_VALUES = {"models": {"Eth_1h": {"spec": {"source": "binance:ETH/USDT", "reading": {"interval": "1h"}}}}}
ALL_FEATURES_VALUES = ONE_MODEL_VALUES | {
    "gpu": {"enabled": True},
    "postgres": {"existingSecret": "db"},
    "valkey": {"existingSecret": "cache"},
    "s3": {"bucket": "external"},
    "kubeflow": {"endpoint": "http://ml-pipeline.kubeflow:8888", "multiUser": True, "namespace": "team"},
    "ingress": {"enabled": True, "apiHost": "api.example.com"},
    "prometheus": {"enabled": True},
    "feed": {"sources": ["eth=binance:ETH/USDT"]},
    "kafka": {"servers": "kafka:9092", "sources": ["binance:ETH/USDT"], "flink": {"host": "flink", "image": "flink:2"}},
}


def run_helm_template(values):
    command = [require_program("helm"), "template", "tidecast", "k8s/tidecast", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render_chart(values):
    process = run_helm_template(values)
    assert process.returncode == 0, process.stderr
    return [resource for resource in yaml.load_all(process.stdout, yaml.CSafeLoader) if resource]


def iter_pod_specs(resources):
    """Yield the name and pod spec of each Pod, workload and CronJob."""
    for resource in resources:
        spec = resource.get("spec", {})
        spec = spec.get("jobTemplate", {}).get("spec", spec)
        spec = spec.get("template", {}).get("spec", spec)
        if "containers" in spec:
            yield resource["metadata"]["name"], spec


@pytest.mark.parametrize("values", [ONE_MODEL_VALUES, ALL_FEATURES_VALUES])
def test_every_pod_is_restricted_and_runs_a_valid_command(values, run_cli):
    pod_specs = list(iter_pod_specs(render_chart(values)))
    assert len(pod_specs) > 10
    for _, pod in pod_specs:
        assert pod["securityContext"]["runAsNonRoot"]
        for container in [*pod.get("initContainers", ()), *pod["containers"]]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["requests"]
            if container["command"][0] == "tidecast":
                assert run_cli(*container["command"][1:], "--help")[0] == 0, container["command"]


def test_only_triton_and_training_are_scheduled_on_gpu_nodes():
    pod_specs = list(iter_pod_specs(render_chart(ALL_FEATURES_VALUES)))
    gpu_pod_names = [
        name for name, pod in pod_specs if "nvidia.com/gpu" in pod["containers"][0]["resources"].get("limits", {})
    ]
    assert sorted(name.split("-")[1] for name in gpu_pod_names) == ["train", "triton"]
    assert gpu_pod_names == [name for name, pod in pod_specs if pod.get("tolerations") and pod.get("nodeSelector")]
    [triton_pod] = [pod for name, pod in pod_specs if name.endswith("-triton")]
    assert {"name": "NVIDIA_TF32_OVERRIDE", "value": "0"} in triton_pod["containers"][0]["env"]


def test_external_stores_replace_the_bundled_ones():
    kinds = {resource["kind"] for resource in render_chart(ALL_FEATURES_VALUES)}
    assert {"Ingress", "ServiceMonitor", "PrometheusRule", "NetworkPolicy", "HorizontalPodAutoscaler"} <= kinds
    assert not {"StatefulSet", "ClusterRole"} & kinds


@pytest.mark.parametrize(
    ("values", "invalid_key"),
    [({"gpus": {}}, "gpus"), ({"api": {"replica": 1}}, "replica"), ({"s3": {"endpoint": "http://s3"}}, "s3.bucket")],
)
def test_invalid_values_are_refused_by_key(values, invalid_key):
    process = run_helm_template(values)
    assert process.returncode == 1
    assert invalid_key in process.stderr


def test_components_job_template_matches_the_chart():
    [config_map] = [resource for resource in render_chart({}) if resource["metadata"]["name"] == "tidecast-job"]
    committed_job = yaml.safe_load(Path("components/job.yaml").read_text())
    assert yaml.safe_load(config_map["data"]["job.yaml"]) == committed_job, "run pipelines/compile.sh"


def test_opentofu_module_is_formatted():
    subprocess.run([require_program("tofu"), "fmt", "-check", "-diff", "infra/eks"], check=True)
