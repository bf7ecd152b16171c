"""Retraining in a background process on this machine."""

from tidecast.core.settings import Settings
from tidecast.runtime.background_process import get_log_path, has_process_exited, start_process, stop_process
from tidecast.spec import Spec
from tidecast.storage.ledger.attempts import Attempt


def launch_attempt(settings: Settings, attempt: Attempt, spec: Spec) -> None:
    """Start a process that reads the spec from the ledger, unless the attempt already has one."""
    start_process(settings, attempt.run, ["retrain", attempt.name, "--attempt", str(attempt.id)])


def find_failure(settings: Settings, attempt: Attempt) -> str | None:
    """Report a process that has exited. One on another machine is not visible, so its attempt is left to time out."""
    if not has_process_exited(settings, attempt.run):
        return None
    return f"Its process ended without a result. See {get_log_path(settings, attempt.run)}."


def cancel_attempt(settings: Settings, attempt: Attempt) -> None:
    """Terminate the attempt's process, if it runs on this machine."""
    stop_process(settings, attempt.run)
