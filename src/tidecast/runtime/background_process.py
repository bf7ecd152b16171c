"""Detached `tidecast` commands on this machine, each identified by a run name.

A process inherits an exclusive lock on its log file, so any other process can tell whether it is still alive.
"""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from tidecast.core.settings import Settings

TERMINATION_TIMEOUT_SECONDS = 3.0
TERMINATION_POLL_SECONDS = 0.05


def get_log_path(settings: Settings, run_name: str) -> Path:
    return settings.home / "logs" / f"{run_name}.log"


def start_process(settings: Settings, run_name: str, arguments: list[str]) -> None:
    """Run `tidecast` with `arguments` and `settings`, unless a process with this run name is still alive."""
    log_path = get_log_path(settings, run_name)
    log_path.parent.mkdir(parents=True, exist_ok=True)
    with log_path.open("ab") as log_file:
        if not _try_lock(log_file):
            return
        # -P keeps a directory named tidecast in the working directory from shadowing the package.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tidecast", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            env=settings.to_environment(),
            start_new_session=True,
        )
    _get_pid_path(settings, run_name).write_text(f"{process.pid}@{socket.gethostname()}", encoding="utf-8")
    # Reap the process when it exits, so that a long-running caller accumulates no zombies.
    threading.Thread(target=process.wait, daemon=True).start()


def has_process_exited(settings: Settings, run_name: str) -> bool:
    """Return whether a process with this run name was started on this machine, and is no longer alive."""
    log_path = get_log_path(settings, run_name)
    if not log_path.exists():
        return False
    with log_path.open("rb") as log_file:
        return _try_lock(log_file)


def stop_process(settings: Settings, run_name: str) -> None:
    """Terminate the process group with this run name, if it was started on this machine and is still alive."""
    pid_path = _get_pid_path(settings, run_name)
    if not pid_path.exists():
        return
    pid, _, hostname = pid_path.read_text(encoding="utf-8").partition("@")
    if hostname != socket.gethostname() or not get_log_path(settings, run_name).exists():
        return
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        # The group's ID cannot have been reused while one of its processes holds the lock.
        if has_process_exited(settings, run_name):
            return
        with suppress(ProcessLookupError):
            os.killpg(int(pid), signal_number)
        deadline = time.monotonic() + TERMINATION_TIMEOUT_SECONDS
        while time.monotonic() < deadline and not has_process_exited(settings, run_name):
            time.sleep(TERMINATION_POLL_SECONDS)


def _get_pid_path(settings: Settings, run_name: str) -> Path:
    return get_log_path(settings, run_name).with_suffix(".pid")


def _try_lock(log_file: IO[bytes]) -> bool:
    try:
        fcntl.flock(log_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
