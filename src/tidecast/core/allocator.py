"""An opt-in tuning of glibc's allocator that speeds up the training of networks on a CPU.

By default glibc returns the large buffers of each training step to the kernel, and the page faults of allocating them
again take up to half of an LSTM's training time. `mallopt(3)` prevents that, but it affects the whole process and
cannot be fully undone. Only Tidecast's own entry points therefore enable it; a program that imports the library keeps
its allocator as it is.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# Parameter numbers of mallopt(3), from <malloc.h>.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_MMAP_MAX = -4

# The glibc versions whose parameter numbers and defaults are assumed here: at least the first, and below the second.
MIN_GLIBC_VERSION = (2, 17)
UNSUPPORTED_GLIBC_VERSION = (3, 0)

RETAINING_PARAMETERS = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 1 << 30}
# Any mallopt call disables glibc's dynamic thresholds, so they are restored to the maxima that glibc would grow to.
RESTORED_PARAMETERS = {M_MMAP_MAX: 1 << 16, M_MMAP_THRESHOLD: 32 << 20, M_TRIM_THRESHOLD: 64 << 20}

_retention_enabled = False


def enable_memory_retention() -> None:
    """Allow `retain_freed_memory` to tune the allocator. Call it only from an entry point that owns the process."""
    global _retention_enabled
    _retention_enabled = True


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Keep freed memory in the process until the block ends, then return it to the kernel.

    It does nothing unless `enable_memory_retention` was called and the C library is a supported version of glibc.
    """
    if not (_retention_enabled and has_supported_glibc()):
        yield
        return
    libc = ctypes.CDLL(None)
    _set_parameters(libc, RETAINING_PARAMETERS)
    try:
        yield
    finally:
        _set_parameters(libc, RESTORED_PARAMETERS)
        libc.malloc_trim(0)


def has_supported_glibc() -> bool:
    """Return whether the C library is glibc, at a version within the bounds above."""
    library, version = platform.libc_ver()
    if library != "glibc":
        return False
    major_minor = tuple(int(part) for part in version.split(".")[:2])
    return MIN_GLIBC_VERSION <= major_minor < UNSUPPORTED_GLIBC_VERSION


def _set_parameters(libc: ctypes.CDLL, parameters: dict[int, int]) -> None:
    for parameter, value in parameters.items():
        libc.mallopt(parameter, value)
