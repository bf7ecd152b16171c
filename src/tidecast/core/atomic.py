"""Atomic writes of files and directories."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_atomically(target_path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `target_path` if the block succeeds."""
    target_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target_path.parent, prefix=".partial-") as temporary_directory:
        temporary_path = Path(temporary_directory) / target_path.name
        yield temporary_path
        temporary_path.replace(target_path)


@contextmanager
def create_atomically(target_directory: Path) -> Iterator[Path]:
    """Like `replace_atomically`, for an immutable directory: one that another process creates first is kept."""
    try:
        with replace_atomically(target_directory) as temporary_path:
            yield temporary_path
    except OSError:
        if not target_directory.exists():
            raise
