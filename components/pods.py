"""Gives each task the pod settings of the chart's training Job: image, variables, labels, resources and GPU nodes.

`TIDECAST_JOB_TEMPLATE` names an installation's manifest of that Job. The default is the manifest of a plain
`helm install tidecast`.
"""

import os
from pathlib import Path
from typing import Any

import yaml
from kfp import dsl, kubernetes

RETRY_COUNT = 2

JOB_TEMPLATE_PATH = Path(os.environ.get("TIDECAST_JOB_TEMPLATE") or Path(__file__).with_name("job.yaml"))
POD_TEMPLATE = yaml.safe_load(JOB_TEMPLATE_PATH.read_bytes())["spec"]["template"]
CONTAINER = POD_TEMPLATE["spec"]["containers"][0]
# Only an extended resource, such as nvidia.com/gpu, has a slash in its name.
GPU_LIMITS = {name: count for name, count in CONTAINER["resources"].get("limits", {}).items() if "/" in name}


def configure_task(task: dsl.PipelineTask, use_gpu: bool = False) -> dsl.PipelineTask:
    """Apply the Job's pod settings to `task`, and return it. `use_gpu` has no effect if the Job has no GPU."""
    # Equal arguments do not imply equal results: a source gains bars, and the registry changes.
    task.set_caching_options(False)
    task.set_retry(RETRY_COUNT, backoff_duration="30s", backoff_factor=2)
    for key, value in POD_TEMPLATE["metadata"]["labels"].items():
        kubernetes.add_pod_label(task, key, value)
    _configure_image_pull(task)
    for variable in CONTAINER["env"]:
        _add_environment_variable(task, variable)
    _add_volumes(task)
    _set_cpu_and_memory(task)
    # If the Job has GPUs, its node selector and tolerations target GPU nodes, which the other tasks must not occupy.
    if use_gpu or not GPU_LIMITS:
        _configure_scheduling(task)
    return task


def _configure_image_pull(task: dsl.PipelineTask) -> None:
    kubernetes.set_image_pull_policy(task, CONTAINER["imagePullPolicy"])
    secrets = POD_TEMPLATE["spec"].get("imagePullSecrets")
    if secrets:
        kubernetes.set_image_pull_secrets(task, [secret["name"] for secret in secrets])


def _add_environment_variable(task: dsl.PipelineTask, variable: dict[str, Any]) -> None:
    name = variable["name"]
    value_source = variable.get("valueFrom", {})
    if not value_source:
        task.set_env_variable(name, variable.get("value", ""))
    elif "fieldRef" in value_source:
        kubernetes.use_field_path_as_env(task, name, value_source["fieldRef"]["fieldPath"])
    elif "secretKeyRef" in value_source:
        reference = value_source["secretKeyRef"]
        kubernetes.use_secret_as_env(
            task, reference["name"], {reference["key"]: name}, optional=reference.get("optional", False)
        )
    elif "configMapKeyRef" in value_source:
        reference = value_source["configMapKeyRef"]
        kubernetes.use_config_map_as_env(
            task, reference["name"], {reference["key"]: name}, optional=reference.get("optional", False)
        )


def _add_volumes(task: dsl.PipelineTask) -> None:
    kubernetes.empty_dir_mount(task, "scratch", "/tmp")
    mount_paths = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}
    for volume in POD_TEMPLATE["spec"]["volumes"]:
        if "configMap" in volume:
            kubernetes.use_config_map_as_volume(task, volume["configMap"]["name"], mount_paths[volume["name"]])


def _set_cpu_and_memory(task: dsl.PipelineTask) -> None:
    setters = {
        ("requests", "cpu"): task.set_cpu_request,
        ("requests", "memory"): task.set_memory_request,
        ("limits", "cpu"): task.set_cpu_limit,
        ("limits", "memory"): task.set_memory_limit,
    }
    for (section, resource), set_amount in setters.items():
        amounts = CONTAINER["resources"].get(section, {})
        if resource in amounts:
            set_amount(str(amounts[resource]))


def _configure_scheduling(task: dsl.PipelineTask) -> None:
    for resource, count in GPU_LIMITS.items():
        task.set_accelerator_type(resource).set_accelerator_limit(int(count))
    for key, value in POD_TEMPLATE["spec"].get("nodeSelector", {}).items():
        kubernetes.add_node_selector(task, key, value)
    kubernetes.add_toleration_json(task, POD_TEMPLATE["spec"].get("tolerations", []))
