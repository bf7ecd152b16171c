"""The entry point of one worker, which torchrun starts as `worker STAGING_URI CHECKPOINT_URI MEMBER`."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tidecast.core.allocator import enable_memory_retention
from tidecast.core.errors import TidecastError
from tidecast.core.settings import Settings
from tidecast.data.bars import Bars
from tidecast.models.worker_group import WorkerGroup
from tidecast.storage.context import Storage
from tidecast.storage.object_store import ObjectStore, open_store
from tidecast.training.dataset import Dataset
from tidecast.training.distributed.process_group import WorkerEnvironment, join_process_group, join_xgboost_collective
from tidecast.training.distributed.staging_store import BARS_FILE, StagingStore, WorkerFailure
from tidecast.training.fitting import (
    MemberError,
    export_member,
    fit_final_model,
    predict_in_batches,
    predict_out_of_fold,
)
from tidecast.training.trained_member import PARITY_ROW_COUNT, TrainedMember

REPLICA_TOLERANCE = 1e-4  # Between one worker's outputs and the mean of all workers', in target units.


def main(staging_uri: str, checkpoint_uri: str, name: str) -> None:
    """Fit the member `name` with the other workers, and stage either the result or the error for the launcher."""
    enable_memory_retention()
    storage = Storage(Settings())
    staging = StagingStore(staging_uri)
    try:
        with tempfile.TemporaryDirectory(prefix="tidecast-") as temporary_directory:
            directory = staging.download_files(Path(temporary_directory))
            bars = Bars.read(directory / BARS_FILE)
            dataset = Dataset.load(storage, bars, directory)
            trained_member = _fit_with_other_workers(dataset, name, open_store(checkpoint_uri))
        if trained_member:
            _upload_result(staging, trained_member)
    except TidecastError as error:
        is_permanent = isinstance(error, MemberError) and error.is_deterministic
        staging.record_failure(WorkerFailure(error.code, str(error), is_permanent))
        raise


def _fit_with_other_workers(dataset: Dataset, name: str, checkpoint_store: ObjectStore) -> TrainedMember | None:
    """Return the trained member on rank 0, and None on the other ranks."""
    environment = WorkerEnvironment()
    with ExitStack() as stack:
        group = stack.enter_context(join_process_group(environment, checkpoint_store))
        if dataset.create_member(name).distributed_backend == "xgboost":
            stack.enter_context(join_xgboost_collective(environment, group))
        out_of_fold = predict_out_of_fold(dataset, name)
        fitted = fit_final_model(dataset, name)
        _verify_replicas_match(group, predict_in_batches(fitted, dataset.inputs[-PARITY_ROW_COUNT:]), name)
    if group.rank != 0:
        return None
    return TrainedMember(name, out_of_fold, export_member(dataset, name, fitted))


def _verify_replicas_match(group: WorkerGroup, outputs: np.ndarray, name: str) -> None:
    """Each worker predicted one shard of the test rows, which is valid only if all of them hold the same model."""
    mean_outputs = group.sum_across_workers(outputs) / group.size
    if not np.allclose(mean_outputs, outputs, atol=REPLICA_TOLERANCE):
        raise MemberError(f"The workers ended with different weights for {name}. Train it with `workers: 1`.")


def _upload_result(staging: StagingStore, trained_member: TrainedMember) -> None:
    with tempfile.TemporaryDirectory(prefix="tidecast-") as output_directory:
        trained_member.save(Path(output_directory))
        staging.upload_files(Path(output_directory))
    staging.mark_success()


if __name__ == "__main__":
    main(*sys.argv[1:])
