"""Kubernetes Jobs, created from the manifest that `TIDECAST_JOB_TEMPLATE` names."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import yaml

from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.core.settings import Settings

COMPONENT_LABEL = "app.kubernetes.io/component"
POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
REQUEST_TIMEOUT_SECONDS = 30

JobManifest = dict[str, Any]


class KubernetesUnavailableError(ServiceUnavailableError):
    """The Kubernetes API server cannot be reached, or has failed to handle a request."""

    code = "kubernetes_unavailable"


def build_job_manifest(settings: Settings, name: str, component: str, command: list[str]) -> JobManifest:
    """Build a Job from the template.

    Parameters
    ----------
    component
        The value of `COMPONENT_LABEL` on the Job and its pods.
    command
        Replaces the command and the arguments of the template's first container.

    Raises
    ------
    InputError
        With the code `invalid_job_template`.
    """
    job = _load_job_template(settings)
    pod_template = job["spec"]["template"]
    for resource in (job, pod_template):
        labels = resource.setdefault("metadata", {}).setdefault("labels", {})
        labels[COMPONENT_LABEL] = component
    job["metadata"]["name"] = name
    pod_template["spec"]["containers"][0] |= {"command": command, "args": []}
    return job


def create_job(settings: Settings, job: JobManifest) -> None:
    """Create a Job. An existing Job of the same name is left unchanged."""
    with _open_batch_api(settings, ignored_status=HTTPStatus.CONFLICT) as (api, request_options):
        api.create_namespaced_job(body=job, **request_options)


def delete_job(settings: Settings, name: str) -> None:
    """Delete a Job and its pods. A Job that does not exist is ignored."""
    with _open_batch_api(settings, ignored_status=HTTPStatus.NOT_FOUND) as (api, request_options):
        api.delete_namespaced_job(name, propagation_policy="Background", **request_options)


def delete_jobs(settings: Settings, label_selector: str) -> None:
    """Delete the Jobs that match `label_selector`, and their pods."""
    with _open_batch_api(settings) as (api, request_options):
        api.delete_collection_namespaced_job(
            label_selector=label_selector, propagation_policy="Background", **request_options
        )


def get_termination_reason(settings: Settings, name: str) -> str | None:
    """Return a message that says how a Job terminated, or None while it runs.

    Callers ask only while the Job's result is missing, so the message treats completion as a failure too.
    """
    remedy = f"See `kubectl logs job/{name}`."
    with _open_batch_api(settings, ignored_status=HTTPStatus.NOT_FOUND) as (api, request_options):
        for condition in api.read_namespaced_job(name, **request_options).status.conditions or ():
            if condition.status != "True":
                continue
            if condition.type in ("Failed", "FailureTarget"):
                return f"The Job {name} failed: {condition.message}. {remedy}"
            if condition.type == "Complete":
                return f"The Job {name} ended without a result. {remedy}"
        return None
    return f"The Job {name} was deleted."


def _load_job_template(settings: Settings) -> JobManifest:
    path = settings.job_template or ""
    try:
        job = yaml.safe_load(Path(path).read_bytes())
        job["spec"]["template"]["spec"]["containers"][0]["image"]  # Raises unless it has the structure of a Job.
    except (OSError, yaml.YAMLError, LookupError, TypeError) as error:
        raise InputError(
            f"TIDECAST_JOB_TEMPLATE must be the path of a Job manifest, and {path!r} is not: {error}",
            code="invalid_job_template",
        ) from None
    return job


def _get_namespace(settings: Settings) -> str:
    """Return the template's namespace, or else this pod's, or else `default`."""
    namespace = _load_job_template(settings).get("metadata", {}).get("namespace")
    if not namespace and settings.kubernetes_service_host:
        namespace = POD_NAMESPACE_FILE.read_text()
    return namespace or "default"


@contextmanager
def _open_batch_api(
    settings: Settings, ignored_status: HTTPStatus | None = None
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the `BatchV1Api` and the options of every request. A response with `ignored_status` exits the block."""
    try:
        from kubernetes import client, config
        from urllib3.exceptions import HTTPError
    except ImportError:
        raise InputError(
            "Jobs require the Kubernetes client: pip install '.[kubeflow]'.", code="missing_dependency"
        ) from None

    load_config = config.load_incluster_config if settings.kubernetes_service_host else config.load_kube_config
    configuration = client.Configuration()
    try:
        load_config(client_configuration=configuration)
        request_options = {"namespace": _get_namespace(settings), "_request_timeout": REQUEST_TIMEOUT_SECONDS}
        with client.ApiClient(configuration) as api_client:
            yield client.BatchV1Api(api_client), request_options
    except client.ApiException as error:
        if ignored_status is not None and error.status == ignored_status:
            return
        detail = json.loads(error.body)["message"] if str(error.body).startswith("{") else error.reason
        if is_transient_status(error.status):
            raise KubernetesUnavailableError(f"The Kubernetes API is unavailable: {detail}") from None
        raise InputError(f"Kubernetes rejected the request: {detail}", code="kubernetes_request_rejected") from None
    except (config.ConfigException, HTTPError) as error:
        raise KubernetesUnavailableError(f"Cannot reach Kubernetes: {error}") from None


def is_transient_status(status: int | None) -> bool:
    """Return whether an API error with this HTTP status is an outage. Status 0 means that no response arrived."""
    return not status or status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR
