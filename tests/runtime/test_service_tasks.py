"""Periodic and background tasks, and the tracking of their errors."""

import threading

from support import wait_until

from tidecast.core.errors import ServiceUnavailableError
from tidecast.runtime.background_tasks import BackgroundTaskRunner
from tidecast.runtime.error_tracker import ErrorTracker
from tidecast.runtime.periodic_tasks import PeriodicTask, run_periodic_tasks


def test_repeated_error_is_logged_once_and_cleared_by_success(caplog):
    tracker = ErrorTracker("test")
    for _ in range(3):
        with tracker.capture_errors("m", "champion"):
            raise ServiceUnavailableError("timeout")
    assert tracker.active_errors == {"m: champion": "timeout"}
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    with tracker.capture_errors("m", "champion"):
        pass
    assert tracker.active_errors == {}


def test_failing_periodic_task_stops_no_other_task():
    tracker = ErrorTracker("test")
    calls = []
    tasks = [PeriodicTask("failing", lambda: 1 / 0, 0.01), PeriodicTask("healthy", lambda: calls.append(None), 0.01)]
    with run_periodic_tasks(tracker, tasks):
        wait_until(lambda: tracker.active_errors and len(calls) > 3)
    assert list(tracker.active_errors) == ["failing"]


def test_background_runner_runs_one_task_per_key_at_a_time():
    runner = BackgroundTaskRunner(max_concurrency=2)
    release_event = threading.Event()
    calls = []
    runner.submit_task("blocked", release_event.wait)
    runner.submit_task("blocked", lambda: calls.append("duplicate"))
    runner.submit_task("other", lambda: calls.append("other"))
    wait_until(lambda: calls)
    assert not runner.wait_until_idle(0.01)

    release_event.set()
    assert runner.wait_until_idle(10)
    runner.submit_task("blocked", lambda: calls.append("resubmitted"))
    assert runner.wait_until_idle(10)
    assert calls == ["other", "resubmitted"]
