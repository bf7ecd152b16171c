"""The training loop of every network, in one process or several, with CUDA and mixed precision where available."""

import copy
import io
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from tidecast.core.allocator import retain_freed_memory
from tidecast.core.errors import InputError
from tidecast.models.nn.devices import (
    select_autocast_dtype,
    select_device,
    use_deterministic_algorithms,
    use_seed,
    use_thread_count,
)
from tidecast.models.worker_group import get_worker_group
from tidecast.spec import StrictModel

# Maps a batch's output and its targets, which are NaN where unknown, to a scalar.
LossFunction = Callable[[Tensor, Tensor], Tensor]

# Thresholds on the multiplications per step. Below them, thread synchronization and casts cost more than they save.
MIN_MULTIPLICATIONS_FOR_THREADS = 1e8
MIN_MULTIPLICATIONS_FOR_BFLOAT16 = 5e7
MIN_ROWS_PER_WORKER = 2
MIN_BATCHES_PER_EPOCH = 4
VALIDATION_BATCH_SIZE = 512
# Validation rows are subsampled only when there are more than this many.
VALIDATION_SUBSAMPLING_THRESHOLD = 2048
WARMUP_FRACTION = 0.1


class TrainingSchedule(StrictModel):
    """The settings of the AdamW optimizer (Loshchilov and Hutter, 2019).

    Attributes
    ----------
    cpu_bfloat16
        Whether large matrix products dominate the network's time. Some CPUs run those several times faster in bfloat16.
    epochs, batch, rate, weight_decay
        The maximum number of epochs, the batch size, the learning rate and the decoupled weight decay.
    max_steps
        A limit on the total number of steps, which bounds the training time on a long series.
    cosine
        Whether the learning rate warms up linearly and then follows a cosine decay, instead of being constant.
    patience
        The number of epochs without improvement before early stopping. With None, every step runs, on all rows.
    """

    cpu_bfloat16: ClassVar[bool] = False

    epochs: int = Field(20, ge=1)
    max_steps: int | None = Field(None, ge=1)
    batch: int = Field(32, ge=2)
    rate: float = Field(0.001, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    cosine: bool = False
    patience: int | None = Field(None, ge=1)


def train_network(
    network: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    *,
    sample_weights: np.ndarray,
    train_rows: slice,
    validation_rows: slice,
    loss_function: LossFunction,
    schedule: TrainingSchedule,
) -> None:
    """Train `network` in place, and leave it on the CPU in evaluation mode.

    In a worker group, every worker draws the batches that a single process would, and computes its shard of each.

    Parameters
    ----------
    inputs
        Shape (rows + window - 1, features). Row i reads `inputs[i : i + window]`.
    targets
        Shape (rows, ...). NaN where unknown.
    sample_weights
        Shape (rows,). Rows are drawn in proportion to them.
    train_rows, validation_rows
        The rows for gradient steps, which start at 0, and the rows for early stopping.

    Raises
    ------
    InputError
        With the code `batch_too_small`, if a worker's shard of a batch would have fewer than two rows.
    FloatingPointError
        If the loss is not finite at the end of an epoch.
    """
    plan = _plan_training(schedule, train_rows.stop)
    trainer = _Trainer(network, inputs, targets, loss_function, schedule, plan)
    trainer.run(sample_weights[train_rows], validation_rows)
    network.cpu().eval()


@dataclass(frozen=True)
class _Plan:
    batch_size: int
    epoch_count: int
    steps_per_epoch: int


def _plan_training(schedule: TrainingSchedule, row_count: int) -> _Plan:
    batch_size = min(schedule.batch, max(row_count // MIN_BATCHES_PER_EPOCH, 2))
    steps_per_pass = row_count // batch_size
    step_count = schedule.epochs * steps_per_pass
    if schedule.max_steps is not None:
        step_count = min(step_count, schedule.max_steps)
    # With early stopping, `max_steps` shortens the epochs instead of removing some, so `patience` keeps its meaning.
    epoch_count = min(schedule.epochs, step_count) if schedule.patience else math.ceil(step_count / steps_per_pass)
    return _Plan(batch_size, epoch_count, steps_per_epoch=max(step_count // epoch_count, 1))


@dataclass
class _Progress:
    """The part of a checkpoint that belongs to the loop itself."""

    completed_epochs: int = 0
    finished: bool = False
    best_loss: float = math.inf
    best_epoch: int = 0
    best_state_dict: dict[str, Any] | None = None


class _Trainer:
    """The state of one fit on one worker."""

    def __init__(
        self,
        network: nn.Module,
        inputs: Tensor,
        targets: Tensor,
        loss_function: LossFunction,
        schedule: TrainingSchedule,
        plan: _Plan,
    ) -> None:
        self.workers = get_worker_group()
        if plan.batch_size < MIN_ROWS_PER_WORKER * self.workers.size:
            raise InputError(
                f"{self.workers.size} workers cannot share a batch of {plan.batch_size} rows: each needs at least "
                f"{MIN_ROWS_PER_WORKER}. Increase the member's `batch`, or decrease `workers`.",
                code="batch_too_small",
            )
        self.loss_function = loss_function
        self.schedule = schedule
        self.plan = plan
        self.progress = _Progress()

        self.device = select_device()
        window = len(inputs) - len(targets) + 1
        # A view of shape (rows, window, features): only one batch of windows is ever copied.
        self.windows = inputs.to(self.device).unfold(0, window, 1).transpose(1, 2)
        self.targets = targets.to(self.device)
        self.network = network.to(self.device)

        parameters = list(network.parameters())
        multiplications = sum(parameter.numel() for parameter in parameters) * plan.batch_size * window
        self.thread_count = torch.get_num_threads() if multiplications > MIN_MULTIPLICATIONS_FOR_THREADS else 1
        allow_cpu_bfloat16 = schedule.cpu_bfloat16 and multiplications > MIN_MULTIPLICATIONS_FOR_BFLOAT16
        self.autocast_dtype = select_autocast_dtype(self.device, allow_cpu_bfloat16)

        self.parallel_network = self._wrap_network()
        self.optimizer = torch.optim.AdamW(parameters, schedule.rate, weight_decay=schedule.weight_decay, fused=True)
        self.gradient_scaler = torch.amp.GradScaler(self.device.type, enabled=self.autocast_dtype is torch.float16)

    def run(self, train_weights: np.ndarray, validation_rows: slice) -> None:
        """Train from the last checkpoint, if any, to the end, and keep the weights of the best epoch."""
        validation_batches = self._split_validation_rows(validation_rows)
        checkpoint = self.workers.begin_fit()
        if checkpoint:
            self._restore_checkpoint(checkpoint)
        progress = self.progress
        with use_thread_count(self.thread_count), use_deterministic_algorithms(self.device), retain_freed_memory():
            while not progress.finished:
                epoch = progress.completed_epochs
                self._train_epoch(epoch, train_weights)
                progress.completed_epochs += 1
                progress.finished = progress.completed_epochs == self.plan.epoch_count
                if self.schedule.patience:
                    self._check_early_stopping(epoch, validation_batches, self.schedule.patience)
                self.workers.save_checkpoint(self._serialize_checkpoint, progress.finished)
        if progress.best_state_dict:
            self.network.load_state_dict(progress.best_state_dict)

    def _wrap_network(self) -> nn.Module:
        if self.workers.size == 1:
            return self.network
        return nn.parallel.DistributedDataParallel(
            self.network, broadcast_buffers=False, gradient_as_bucket_view=True, static_graph=True
        )

    def _split_validation_rows(self, rows: slice) -> tuple[Tensor, ...]:
        """Return this worker's batches of row indices, subsampled so that validation costs at most about one epoch."""
        rows_per_epoch = self.plan.steps_per_epoch * self.plan.batch_size
        stride = (rows.stop - rows.start) // max(2 * rows_per_epoch, VALIDATION_SUBSAMPLING_THRESHOLD) + 1
        batches = torch.arange(rows.start, rows.stop, stride, device=self.device).split(VALIDATION_BATCH_SIZE)
        return batches[self.workers.rank :: self.workers.size]

    def _train_epoch(self, epoch: int, train_weights: np.ndarray) -> None:
        plan = self.plan
        shard = self.workers.get_shard(plan.batch_size)
        # Gradients are averaged over the workers, so a worker with a larger shard must weight its loss more.
        loss_weight = (shard.stop - shard.start) * self.workers.size / plan.batch_size
        self.network.train()
        batches = _draw_batches(train_weights, plan.steps_per_epoch, plan.batch_size)[:, shard].to(self.device)
        with self._seed_dropout(epoch):
            for step, rows in enumerate(batches, start=epoch * plan.steps_per_epoch):
                loss = self._take_step(step, rows, loss_weight)
        last_loss = self.workers.sum_across_workers(np.array(loss.item()))
        if not np.isfinite(last_loss):
            raise FloatingPointError(f"the loss was {last_loss} in epoch {epoch + 1}")
        if self.workers.size > 1:
            # Buffers such as the running means of batch normalization differ between the workers.
            for buffer in self.network.buffers():
                torch.distributed.broadcast(buffer, 0)

    def _seed_dropout(self, epoch: int) -> AbstractContextManager[None]:
        """Give each worker or GPU a dropout seed per epoch, since a checkpoint holds only one CPU generator's state."""
        if self.workers.size == 1 and self.device.type == "cpu":
            return nullcontext()
        return use_seed(hash((torch.initial_seed(), epoch, self.workers.rank)))

    def _take_step(self, step: int, rows: Tensor, loss_weight: float) -> Tensor:
        if self.schedule.cosine:
            completed_fraction = (step + 0.5) / (self.plan.epoch_count * self.plan.steps_per_epoch)
            self.optimizer.param_groups[0]["lr"] = self.schedule.rate * _compute_cosine_factor(completed_fraction)
        self.optimizer.zero_grad()
        loss = self._compute_loss(self.parallel_network, rows)
        weighted_loss = loss if loss_weight == 1 else loss * loss_weight
        self.gradient_scaler.scale(weighted_loss).backward()
        self.gradient_scaler.step(self.optimizer)
        self.gradient_scaler.update()
        return loss

    def _compute_loss(self, module: nn.Module, rows: Tensor) -> Tensor:
        with torch.autocast(self.device.type, self.autocast_dtype, enabled=self.autocast_dtype is not None):
            output = module(self.windows.index_select(0, rows))
        return self.loss_function(output.float(), self.targets.index_select(0, rows))

    def _check_early_stopping(self, epoch: int, validation_batches: tuple[Tensor, ...], max_stale_epochs: int) -> None:
        self.network.eval()
        with torch.no_grad():
            batch_losses = [self._compute_loss(self.network, rows).item() * len(rows) for rows in validation_batches]
        validation_loss = self.workers.sum_across_workers(np.array(sum(batch_losses, 0.0))).item()
        if validation_loss < self.progress.best_loss:
            self.progress.best_loss = validation_loss
            self.progress.best_epoch = epoch
            self.progress.best_state_dict = copy.deepcopy(self.network.state_dict())
        elif epoch - self.progress.best_epoch >= max_stale_epochs:
            self.progress.finished = True

    def _serialize_checkpoint(self) -> bytes:
        checkpoint = {
            "progress": vars(self.progress),
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "gradient_scaler": self.gradient_scaler.state_dict(),
            "rng_state": torch.get_rng_state(),
        }
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        return buffer.getvalue()

    def _restore_checkpoint(self, serialized: bytes) -> None:
        checkpoint = torch.load(io.BytesIO(serialized), map_location="cpu", weights_only=True)
        self.progress = _Progress(**checkpoint["progress"])
        self.network.load_state_dict(checkpoint["network"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.gradient_scaler.load_state_dict(checkpoint["gradient_scaler"])
        torch.set_rng_state(checkpoint["rng_state"])


def _draw_batches(weights: np.ndarray, step_count: int, batch_size: int) -> Tensor:
    """Draw row indices of shape (step_count, batch_size) in proportion to `weights`, by systematic sampling.

    With equal weights, a full epoch is a permutation of the rows.
    """
    draw_count = step_count * batch_size
    cumulative_weights = np.cumsum(weights, dtype=np.float64)
    positions = (np.arange(draw_count) + torch.rand(1).item()) * (cumulative_weights[-1] / draw_count)
    rows = torch.from_numpy(np.searchsorted(cumulative_weights[:-1], positions))
    return rows[torch.randperm(draw_count)].view(step_count, batch_size)


def _compute_cosine_factor(completed_fraction: float) -> float:
    """Return the factor on the learning rate: a linear warm-up times a cosine decay to zero."""
    warmup = min(completed_fraction / WARMUP_FRACTION, 1)
    return warmup * (1 + math.cos(math.pi * completed_fraction)) / 2
