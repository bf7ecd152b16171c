"""What the benchmarks share: the data directory, a temporary home, resource measurement and Markdown output."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from tidecast.core.settings import Settings

TIDECAST = Path(sys.executable).with_name("tidecast")
# A child's peak memory starts from its parent's, so each command is started by this small intermediate process.
_MEASUREMENT_SCRIPT = """import json, resource, subprocess, sys, time
start_time = time.perf_counter()
exit_status = subprocess.call(sys.argv[2:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
with open(sys.argv[1], "w") as output_file:
    json.dump([usage.ru_utime + usage.ru_stime, time.perf_counter() - start_time, 1024 * usage.ru_maxrss], output_file)
sys.exit(exit_status)"""


class CommandMeasurement(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int  # resident
    stdout: str


def get_market_directory() -> Path:
    """Return the directory of real bars, or exit if `TIDECAST_TEST_DATA` is not set."""
    data_directory = os.environ.get("TIDECAST_TEST_DATA")
    if not data_directory:
        sys.exit("Skipped: set TIDECAST_TEST_DATA to the directory of real market data.")
    return Path(data_directory).resolve() / "market"


@contextmanager
def use_temporary_home() -> Iterator[Path]:
    """Point this process and its children at an empty home with no external services, and yield its path."""
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        settings = Settings.for_directory(home).with_overrides(triton_directory=Settings().triton_directory)
        with patch.dict(os.environ, settings.to_environment(), clear=True):
            yield home


def measure_command(*command: object, exit_statuses: Container[int] = (0,)) -> CommandMeasurement:
    """Run and measure a command. If its status is not in `exit_statuses`, exit with its output."""
    with tempfile.NamedTemporaryFile("r") as result_file:
        arguments = [sys.executable, "-c", _MEASUREMENT_SCRIPT, result_file.name, *map(str, command)]
        process = subprocess.run(arguments, capture_output=True, text=True)
        if process.returncode not in exit_statuses:
            sys.exit(process.stdout + process.stderr)
        return CommandMeasurement(*json.load(result_file), process.stdout)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is computed."""
    print("| " + " | ".join(header) + " |")
    print("|" + " --- |" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
