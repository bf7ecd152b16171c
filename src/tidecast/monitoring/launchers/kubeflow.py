"""Retraining as a run of the training pipeline that the Helm chart has uploaded to Kubeflow Pipelines."""

from tidecast.core.errors import InputError
from tidecast.core.settings import Settings
from tidecast.monitoring.kubeflow_client import KubeflowClient
from tidecast.spec import Spec
from tidecast.storage.ledger.attempts import Attempt

TERMINAL_STATES = ("FAILED", "CANCELED", "SKIPPED", "SUCCEEDED")


def launch_attempt(settings: Settings, attempt: Attempt, spec: Spec) -> None:
    """Run the newest version of the training pipeline, unless the attempt already has a run."""
    client = KubeflowClient(settings)
    if client.find_run(attempt.run):
        return
    pipeline_name = client.get_resource_name("training")
    pipeline_version = client.find_latest_pipeline_version(pipeline_name)
    if not pipeline_version:
        raise InputError(
            f"Kubeflow has no pipeline named {pipeline_name}. `helm upgrade` uploads it.", code="pipeline_not_found"
        )
    experiment_id = client.ensure_experiment(client.get_resource_name("retraining"))
    client.create_run(attempt.run, experiment_id, pipeline_version, {"spec": spec.to_yaml(), "attempt": attempt.id})


def find_failure(settings: Settings, attempt: Attempt) -> str | None:
    """Return why the attempt's run has ended or is missing, or None if it is still active."""
    run = KubeflowClient(settings).find_run(attempt.run)
    if not run:
        return f"Kubeflow has no run named {attempt.run}."
    if run.state not in TERMINAL_STATES:
        return None
    summary = "ended without a result" if run.state == "SUCCEEDED" else f"has the state {run.state}"
    detail = run.error.message if run.error else "See its logs."
    return f"The Kubeflow run {attempt.run} {summary}. {detail}"


def cancel_attempt(settings: Settings, attempt: Attempt) -> None:
    """Terminate the attempt's run, if it is active."""
    client = KubeflowClient(settings)
    run = client.find_run(attempt.run)
    if run and run.state not in (*TERMINAL_STATES, "CANCELING"):
        client.terminate_run(run.run_id)
