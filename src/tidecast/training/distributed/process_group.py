"""Joining the other workers: PyTorch's process group, and XGBoost's collective on top of it."""

import gc
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from pydantic import Field
from pydantic_settings import BaseSettings
from torch import distributed

from tidecast.models.worker_group import WorkerGroup, use_worker_group
from tidecast.storage.object_store import ObjectStore
from tidecast.training.distributed.backends import RENDEZVOUS_VARIABLE

_TRACKER_MESSAGE_BYTES = 256  # The tracker's address as JSON is padded to this size.


class WorkerEnvironment(BaseSettings):
    """The variables that torchrun and the launcher set for each worker."""

    rank: int = Field(default=0, alias="RANK")
    world_size: int = Field(default=1, alias="WORLD_SIZE")
    local_rank: int = Field(default=0, alias="LOCAL_RANK")
    local_world_size: int = Field(default=1, alias="LOCAL_WORLD_SIZE")
    rendezvous_url: str | None = Field(default=None, alias=RENDEZVOUS_VARIABLE)  # Set if all workers are local.


@contextmanager
def join_process_group(environment: WorkerEnvironment, checkpoint_store: ObjectStore | None) -> Iterator[WorkerGroup]:
    """Connect to the other workers. Every fit in the block is distributed over all of them."""
    gpu_index = None
    backend = "gloo"
    if torch.cuda.device_count() >= environment.local_world_size:  # NCCL rejects two workers on one GPU.
        gpu_index = environment.local_rank
        backend = "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(gpu_index)
    distributed.init_process_group(
        backend, environment.rendezvous_url, rank=environment.rank, world_size=environment.world_size
    )
    group = WorkerGroup(environment.rank, environment.world_size, gpu_index, checkpoint_store)
    with use_worker_group(group):
        yield group
    # After an exception these are skipped, since the other workers might never reach the barrier.
    distributed.barrier()
    gc.collect()  # A DistributedDataParallel module that outlives its process group aborts the process.
    distributed.destroy_process_group()


@contextmanager
def join_xgboost_collective(environment: WorkerEnvironment, group: WorkerGroup) -> Iterator[None]:
    """Connect to XGBoost's collective. Rank 0 runs the tracker, and broadcasts its address through `group`."""
    import xgboost
    from xgboost.tracker import RabitTracker

    is_tracker_host = group.rank == 0
    message = b""
    if is_tracker_host:
        tracker = RabitTracker(group.size, _get_tracker_host(environment), sortby="task")
        tracker.start()
        message = json.dumps(tracker.worker_args()).encode()
    # The other ranks contribute zeros, so the sum is the message of rank 0.
    padded_message = np.frombuffer(message.ljust(_TRACKER_MESSAGE_BYTES, b"\0"), np.uint8)
    tracker_arguments = json.loads(group.sum_across_workers(padded_message).tobytes().rstrip(b"\0"))
    with xgboost.collective.CommunicatorContext(**tracker_arguments, dmlc_task_id=f"{group.rank:03}"):
        yield
    if is_tracker_host:
        tracker.wait_for()


def _get_tracker_host(environment: WorkerEnvironment) -> str:
    """Return the loopback address for local workers, and otherwise this pod's address."""
    if environment.rendezvous_url:
        return "127.0.0.1"
    *_, socket_address = socket.getaddrinfo(socket.gethostname(), None)[0]
    return str(socket_address[0])
