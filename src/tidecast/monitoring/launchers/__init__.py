"""The backends that run a retraining attempt. Each module implements `Launcher`."""

from typing import Protocol

from tidecast.core.settings import Settings
from tidecast.spec import Spec
from tidecast.storage.ledger.attempts import Attempt


class Launcher(Protocol):
    """Starts attempts outside the monitor's process. The runner records the attempt's result in the ledger itself."""

    def launch_attempt(self, settings: Settings, attempt: Attempt, spec: Spec) -> None:
        """Start a runner that trains `spec`. This is idempotent, since the monitor repeats it after a crash."""

    def find_failure(self, settings: Settings, attempt: Attempt) -> str | None:
        """Return why the runner of an open attempt has ended, or None if it may still be running."""

    def cancel_attempt(self, settings: Settings, attempt: Attempt) -> None:
        """Stop the attempt's runner. One that has ended, or that never started, is ignored."""
