"""Tracking the errors of a service that must keep running after a failure."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from prometheus_client import Counter, Gauge

from tidecast.core.errors import TidecastError

logger = logging.getLogger(__name__)


class ErrorTracker:
    """The operations of a service that currently fail, by subject.

    An error is logged when it first occurs, when its message changes and when it is resolved, not on every retry.

    Parameters
    ----------
    service
        The service's name in the metrics `tidecast_<service>_errors_total` and `tidecast_<service>_heartbeat_seconds`.

    Attributes
    ----------
    active_errors
        The message of each unresolved error, by subject. The parts of a subject are joined with ": ".
    """

    def __init__(self, service: str) -> None:
        self.service = service
        self.active_errors: dict[str, str] = {}
        self._error_counter, self._heartbeat_gauge = _register_metrics(service)

    @contextmanager
    def capture_errors(self, *subject: str) -> Iterator[None]:
        """Suppress any exception in the block and record it under `subject`. Success clears the subject's error."""
        try:
            yield
        except Exception as error:  # One model's failure, of any type, must not stop the other models.
            self._record_error(": ".join(subject), error)
        else:
            self.clear_error(*subject)

    def clear_error(self, *subject: str) -> None:
        """Mark the error of `subject` as resolved, if there is one."""
        key = ": ".join(subject)
        if self.active_errors.pop(key, None):
            logger.info("Recovered.", extra={"fields": {"subject": key}})

    def copy_errors(self) -> dict[str, str]:
        """Return a snapshot of `active_errors` that other threads do not modify."""
        return dict(self.active_errors)

    def record_progress(self) -> None:
        """Set the heartbeat gauge to the current time.

        Call this only when the service's work has advanced, so that a blocked worker thread raises an alert.
        """
        self._heartbeat_gauge.set_to_current_time()

    def _record_error(self, key: str, error: Exception) -> None:
        is_expected = isinstance(error, TidecastError | OSError)
        message = str(error) if is_expected else repr(error)
        if self.active_errors.get(key) != message:
            logger.error(message, exc_info=not is_expected, extra={"fields": {"subject": key}})
        self.active_errors[key] = message
        self._error_counter.inc()


def format_errors(errors: Mapping[str, str]) -> str:
    """Join error messages, keyed by subject, into one line."""
    return " ".join(f"{subject}: {message}" for subject, message in errors.items())


@cache  # Prometheus rejects a second registration of a metric name.
def _register_metrics(service: str) -> tuple[Counter, Gauge]:
    error_counter = Counter(f"tidecast_{service}_errors", "Failed steps.")
    heartbeat_gauge = Gauge(
        f"tidecast_{service}_heartbeat_seconds", "Unix time of the last completed cycle.", multiprocess_mode="max"
    )
    return error_counter, heartbeat_gauge
