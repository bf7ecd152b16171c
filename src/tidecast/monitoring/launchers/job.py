"""Retraining as a Kubernetes Job, for a cluster without Kubeflow."""

from tidecast.core.settings import Settings
from tidecast.runtime.kubernetes_jobs import build_job_manifest, create_job, delete_job, get_termination_reason
from tidecast.spec import Spec
from tidecast.storage.ledger.attempts import Attempt


def launch_attempt(settings: Settings, attempt: Attempt, spec: Spec) -> None:
    """Create the attempt's Job, which reads the spec from the ledger."""
    command = ["tidecast", "retrain", attempt.name, "--attempt", str(attempt.id)]
    create_job(settings, build_job_manifest(settings, attempt.run, "training", command))


def find_failure(settings: Settings, attempt: Attempt) -> str | None:
    """Return why the attempt's Job has ended, or None if it is still active."""
    return get_termination_reason(settings, attempt.run)


def cancel_attempt(settings: Settings, attempt: Attempt) -> None:
    """Delete the attempt's Job and its pods."""
    delete_job(settings, attempt.run)
