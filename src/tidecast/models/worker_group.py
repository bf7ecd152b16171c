"""The processes that fit one member together. Outside distributed training, the group is this process alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from tidecast.storage.object_store import ObjectStore

# An interrupted fit loses about this much work, plus its current epoch.
CHECKPOINT_INTERVAL_SECONDS = 30.0


@dataclass
class WorkerGroup:
    """One worker's view of its group.

    Attributes
    ----------
    rank, size
        This worker's index, and the number of workers.
    gpu_index
        This worker's GPU, if every worker has its own.
    checkpoint_store
        Where checkpoints are kept. With None, none are saved.
    fit_count
        The number of fits begun. Every worker runs the same fits in the same order, so it identifies the current one.
    """

    rank: int = 0
    size: int = 1
    gpu_index: int | None = None
    checkpoint_store: ObjectStore | None = None
    fit_count: int = 0
    _last_checkpoint_time: float = field(default=0.0, init=False)

    def get_shard(self, row_count: int) -> slice:
        """Return this worker's contiguous part of `row_count` rows."""
        return slice(row_count * self.rank // self.size, row_count * (self.rank + 1) // self.size)

    def sum_across_workers(self, values: np.ndarray) -> np.ndarray:
        """Return the elementwise sum of every worker's `values`. It blocks until all workers have called it."""
        if self.size == 1:
            return values
        import torch

        total = torch.tensor(values)
        torch.distributed.all_reduce(total)
        return total.numpy()

    def begin_fit(self) -> bytes | None:
        """Advance to the next fit, and return its checkpoint if an interrupted run left one."""
        if self.checkpoint_store is None:
            return None
        self.fit_count += 1
        self._last_checkpoint_time = time.monotonic()
        return self.checkpoint_store.get(self._checkpoint_key)

    def save_checkpoint(self, serialize_state: Callable[[], bytes], finished: bool) -> None:
        """On rank 0, store `serialize_state()` if the fit is `finished` or the checkpoint interval has elapsed."""
        if self.checkpoint_store is None or self.rank != 0:
            return
        if finished or time.monotonic() - self._last_checkpoint_time >= CHECKPOINT_INTERVAL_SECONDS:
            self.checkpoint_store.put(self._checkpoint_key, serialize_state())
            self._last_checkpoint_time = time.monotonic()

    @property
    def _checkpoint_key(self) -> str:
        return f"checkpoint-{self.fit_count}"


_active_group: ContextVar[WorkerGroup | None] = ContextVar("worker_group", default=None)


def get_worker_group() -> WorkerGroup:
    """Return the group of the enclosing `use_worker_group` block, or else a group of this process alone."""
    return _active_group.get() or WorkerGroup()


@contextmanager
def use_worker_group(group: WorkerGroup) -> Iterator[WorkerGroup]:
    """Share every fit within the block with the other workers of `group`."""
    token = _active_group.set(group)
    try:
        yield group
    finally:
        _active_group.reset(token)
