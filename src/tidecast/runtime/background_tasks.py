"""One-off tasks that must not block the loop that starts them."""

import threading
from collections.abc import Callable, Hashable


class BackgroundTaskRunner:
    """Runs tasks in daemon threads, at most one for each key at a time.

    A `ThreadPoolExecutor` is not used because the interpreter joins its threads at exit: a task that is blocked on an
    unresponsive service would delay shutdown.

    Parameters
    ----------
    max_concurrency
        The number of tasks that may run at once. Further tasks wait for a free slot.
    """

    def __init__(self, max_concurrency: int) -> None:
        self._slots = threading.Semaphore(max_concurrency)
        self._pending_keys: set[Hashable] = set()
        self._condition = threading.Condition()

    def submit_task(self, key: Hashable, task: Callable[[], object]) -> None:
        """Start `task`, unless a task with the same `key` is waiting or running. `task` must handle its own errors."""
        with self._condition:
            if key not in self._pending_keys:
                threading.Thread(target=self._run_task, args=(key, task), name=str(key), daemon=True).start()
                self._pending_keys.add(key)

    def wait_until_idle(self, timeout_seconds: float) -> bool:
        """Block until every submitted task has finished. Return False if the timeout expires first."""
        with self._condition:
            return self._condition.wait_for(lambda: not self._pending_keys, timeout_seconds)

    def _run_task(self, key: Hashable, task: Callable[[], object]) -> None:
        try:
            with self._slots:
                task()
        finally:
            with self._condition:
                self._pending_keys.discard(key)
                self._condition.notify_all()
