import subprocess
import sys
from pathlib import Path

import pytest

from tidecast.core import allocator

# Prints whether a 100 MB block is memory-mapped before, within and after `retain_freed_memory`. glibc returns a mapped
# block to the kernel when it is freed. It runs in its own process, because mallopt cannot be undone.
PROBE_SCRIPT = """
import ctypes, sys
from tidecast.core import allocator

class MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in "arena ordblks smblks hblks hblkhd a b c d e".split()]

libc = ctypes.CDLL(None)
libc.mallinfo.restype = MallocInfo

def is_block_mapped():
    mapped_count = libc.mallinfo().hblks
    block = bytes(100_000_000)
    return libc.mallinfo().hblks > mapped_count

if sys.argv[1] == "enabled":
    allocator.enable_memory_retention()
print(is_block_mapped())
with allocator.retain_freed_memory():
    print(is_block_mapped())
print(is_block_mapped())
"""


@pytest.mark.skipif(not allocator.has_supported_glibc(), reason="needs glibc")
@pytest.mark.parametrize(
    ("mode", "expected"), [("default", ["True", "True", "True"]), ("enabled", ["True", "False", "True"])]
)
def test_allocator_changes_only_within_the_block_and_only_when_enabled(mode, expected):
    output = subprocess.check_output([sys.executable, "-c", PROBE_SCRIPT, mode], text=True)
    assert output.split() == expected


@pytest.mark.parametrize(
    ("libc_version", "expected"),
    [(("glibc", "2.36"), True), (("glibc", "2.12"), False), (("glibc", "3.0"), False), (("", ""), False)],
)
def test_only_bounded_glibc_versions_are_supported(monkeypatch, libc_version, expected):
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: libc_version)
    assert allocator.has_supported_glibc() is expected


def test_only_entry_points_enable_memory_retention():
    package_directory = Path(allocator.__file__).parents[1]
    modules = {
        path.relative_to(package_directory).as_posix()
        for path in package_directory.rglob("*.py")
        if "enable_memory_retention()" in path.read_text()
    }
    assert modules == {"core/allocator.py", "cli/__init__.py", "training/distributed/worker.py"}
