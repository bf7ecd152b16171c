"""Tasks that repeat for as long as a service runs. Their errors are reported, and are never fatal."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tidecast.runtime.error_tracker import ErrorTracker

MIN_RETRY_DELAY_SECONDS = 0.5
SHUTDOWN_TIMEOUT_SECONDS = 3.0  # for each thread


@dataclass(frozen=True)
class PeriodicTask:
    """A function that is called repeatedly.

    Attributes
    ----------
    name
        The name of its thread, and the subject under which its errors are tracked.
    run
        One iteration.
    delay_seconds
        The delay after each iteration, or a function that returns it.
    """

    name: str
    run: Callable[[], object]
    delay_seconds: float | Callable[[], float]


@contextmanager
def run_periodic_tasks(error_tracker: ErrorTracker, tasks: Iterable[PeriodicTask]) -> Iterator[None]:
    """Repeat each task in its own daemon thread until the block exits.

    Parameters
    ----------
    error_tracker
        Receives the tasks' exceptions. A task that fails is retried after at least `MIN_RETRY_DELAY_SECONDS`.
    tasks
        The tasks. Each runs once immediately.
    """
    stop_event = threading.Event()
    threads = [
        threading.Thread(target=_run_until_stopped, args=(task, error_tracker, stop_event), name=task.name, daemon=True)
        for task in tasks
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop_event.set()
        for thread in threads:
            thread.join(SHUTDOWN_TIMEOUT_SECONDS)


def _run_until_stopped(task: PeriodicTask, error_tracker: ErrorTracker, stop_event: threading.Event) -> None:
    while not stop_event.is_set():
        with error_tracker.capture_errors(task.name):
            task.run()
        delay_seconds = task.delay_seconds() if callable(task.delay_seconds) else task.delay_seconds
        if task.name in error_tracker.active_errors:
            delay_seconds = max(delay_seconds, MIN_RETRY_DELAY_SECONDS)
        stop_event.wait(delay_seconds)
