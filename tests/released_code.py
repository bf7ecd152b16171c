"""The source of an earlier commit, run with this environment's dependencies."""

import io
import subprocess
import tarfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
RELEASED_COMMIT = "cfa6e76"


def has_commit(commit):
    return subprocess.run(["git", "cat-file", "-e", commit], cwd=REPOSITORY, capture_output=True).returncode == 0


def extract_commit(commit, output_directory):
    """Write the commit's files to `output_directory`, and return the directory to put on `PYTHONPATH`."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=REPOSITORY)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)  # Python 3.11.4 added the filters.
        files.extractall(output_directory)
    return Path(output_directory) / "src"
