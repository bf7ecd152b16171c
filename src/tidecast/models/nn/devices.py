"""The choice of device and precision, and temporary changes to PyTorch's global state."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def select_device() -> torch.device:
    """Return the CUDA device if there is one, or else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def select_autocast_dtype(device: torch.device, allow_cpu_bfloat16: bool = False) -> torch.dtype | None:
    """Return the dtype for mixed precision on `device`, or None to compute in float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if allow_cpu_bfloat16 and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return None


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed PyTorch's generators within the block, and restore the caller's generator states after it."""
    cuda_devices = [torch.cuda.current_device()] if torch.cuda.is_available() else []
    with torch.random.fork_rng(cuda_devices):
        torch.manual_seed(seed)
        yield


@contextmanager
def use_deterministic_algorithms(device: torch.device) -> Iterator[None]:
    """Make CUDA reproducible within the block. By default it sums convolution and gather gradients in any order."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def use_thread_count(thread_count: int) -> Iterator[None]:
    """Set the number of intra-op threads within the block."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
