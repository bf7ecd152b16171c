"""Launching the workers of one member, and restarting them from their checkpoints when one dies."""

import hashlib
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from tidecast import __version__
from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.storage.context import Storage
from tidecast.storage.object_store import LocalStore, open_store
from tidecast.training.dataset import Dataset
from tidecast.training.distributed.backends import TerminationProbe, run_local_workers, run_pod_workers
from tidecast.training.distributed.staging_store import BARS_FILE, StagingStore, WorkerFailure
from tidecast.training.fitting import MemberError
from tidecast.training.trained_member import TrainedMember

MAX_ATTEMPTS = 4
LOCAL_POLL_INTERVAL_SECONDS = 0.05
POD_POLL_INTERVAL_SECONDS = 1.0
WORKER_MODULE = "tidecast.training.distributed.worker"

logger = logging.getLogger(__name__)


def fit_member_on_workers(storage: Storage, dataset: Dataset, name: str) -> TrainedMember:
    """Fit a learner on `spec.workers` workers: pods if a Job template is set, and otherwise local processes.

    Raises
    ------
    MemberError
        If the member fails in a way that a restart would repeat.
    ServiceUnavailableError
        With the code `workers_failed`, after `MAX_ATTEMPTS` other failures. The checkpoints are kept for a retry.
    InputError
        With the code `lake_not_shared`, if pods are to be used with a local lake.
    """
    settings = storage.settings
    job_key = _compute_job_key(dataset, name)
    checkpoint_uri = f"{settings.lake_uri.rstrip('/')}/checkpoints/{job_key}"
    uses_pods = bool(settings.job_template)
    if uses_pods and not checkpoint_uri.startswith("s3://"):
        raise InputError(
            "Workers in pods require a lake that every pod can reach. Set TIDECAST_LAKE to s3://BUCKET/PREFIX.",
            code="lake_not_shared",
        )

    with storage.ledger.lock(f"/workers/{job_key}"), tempfile.TemporaryDirectory(prefix="tidecast-") as temporary_path:
        directory = Path(temporary_path)
        dataset.save(directory)
        dataset.bars.write(directory / BARS_FILE)
        staging = StagingStore(f"{checkpoint_uri}/staging" if uses_pods else temporary_path)
        staging.upload_files(directory)

        script_arguments = ["--module", WORKER_MODULE, staging.uri, checkpoint_uri, name]
        if uses_pods:
            run_workers = partial(run_pod_workers, settings, job_key, dataset.spec.workers, script_arguments)
            poll_interval_seconds = POD_POLL_INTERVAL_SECONDS
        else:
            run_workers = partial(run_local_workers, settings, dataset.spec.workers, script_arguments)
            poll_interval_seconds = LOCAL_POLL_INTERVAL_SECONDS
        permanent_failure = _run_with_restarts(run_workers, staging, name, poll_interval_seconds)

        if permanent_failure:
            _delete_checkpoints(checkpoint_uri)
            raise MemberError(permanent_failure.message, code=permanent_failure.code)
        trained_member = TrainedMember.load(staging.download_files(directory))
        _delete_checkpoints(checkpoint_uri)
        return trained_member


def _compute_job_key(dataset: Dataset, name: str) -> str:
    """Hash everything that determines the fit, so that a retried pipeline task finds the earlier checkpoints."""
    identity = f"{__version__} {name} {dataset.bars.compute_digest()} {dataset.spec.model_dump_json()}"
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _run_with_restarts(
    run_workers: Callable[[], AbstractContextManager[TerminationProbe]],
    staging: StagingStore,
    name: str,
    poll_interval_seconds: float,
) -> WorkerFailure | None:
    """Run the workers until they succeed, which returns None, or fail permanently, which returns the failure."""
    for _ in range(MAX_ATTEMPTS):
        staging.clear_failures()
        with run_workers() as get_termination_reason:
            reason = get_termination_reason()
            while not reason and not staging.has_succeeded():
                time.sleep(poll_interval_seconds)
                reason = get_termination_reason()
        if staging.has_succeeded():
            return None
        failure = staging.find_failure()
        if failure and failure.is_permanent:
            return failure
        if failure:
            reason = failure.message
        logger.warning("A worker of %s stopped. %s", name, reason)
    raise ServiceUnavailableError(
        f"The workers of {name} stopped {MAX_ATTEMPTS} times. Their checkpoints are kept for a retry. {reason}",
        code="workers_failed",
    )


def _delete_checkpoints(checkpoint_uri: str) -> None:
    store = open_store(checkpoint_uri)
    for key in store.list_sizes():
        store.delete(key)
    if isinstance(store, LocalStore) and store.root.exists() and not any(store.root.iterdir()):
        store.root.rmdir()
