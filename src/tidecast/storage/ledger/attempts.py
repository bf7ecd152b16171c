"""Retraining attempts. An attempt is recorded before it starts, and a model has at most one open attempt."""

import re
import secrets
import time
from dataclasses import dataclass
from typing import Any, Literal

from tidecast.core.errors import InputError
from tidecast.core.time import HOUR_NS
from tidecast.storage.ledger.database import Database, build_dialect_insert
from tidecast.storage.ledger.schema import attempts
from tidecast.storage.ledger.webhook import Webhook

MAX_SLUG_LENGTH = 30  # Keeps a run name within Kubernetes' limit of 63 characters.
ATTEMPT_TIMEOUT_NS = 12 * HOUR_NS
EXPIRY_REASON = f"It gave no result in {ATTEMPT_TIMEOUT_NS // HOUR_NS} hours, and was cancelled."
INLINE_LAUNCHER = "inline"  # Trains in the monitor's own process, on a simulated clock.

AttemptState = Literal["open", "promoted", "refused", "failed"]


@dataclass(frozen=True)
class Attempt:
    """One retraining of a model."""

    id: int
    at: int
    name: str
    run: str  # The name of the local process's log, the Job or the Kubeflow run.
    rule: str  # The monitoring rule that triggered it.
    cutoff: int  # The latest `as_of` that it trains on.
    spec: dict[str, Any]
    launcher: str
    started: bool  # Whether its runner was launched, and has not been cancelled since.
    state: AttemptState
    version: int | None
    reason: str  # Its result, once it has ended.
    ended: int | None
    trigger: str | None = None  # Why it began. Ledger revision 0001 did not store this.

    def has_expired(self, now_ns: int) -> bool:
        """Return whether it was open for over `ATTEMPT_TIMEOUT_NS`, at its end or else at `now_ns`."""
        end_ns = now_ns if self.ended is None else self.ended
        return self.launcher != INLINE_LAUNCHER and end_ns - self.at > ATTEMPT_TIMEOUT_NS


def format_name_slug(model_name: str) -> str:
    """Shorten `model_name` to lowercase letters, digits and hyphens, for use in a Kubernetes object's name."""
    return re.sub("[^a-z0-9]+", "-", model_name.lower())[:MAX_SLUG_LENGTH].strip("-")


class AttemptRepository:
    def __init__(self, database: Database, webhook: Webhook) -> None:
        self._database = database
        self._webhook = webhook

    def open_attempt(
        self, name: str, rule: str, reason: str, cutoff: int, spec: dict[str, Any], launcher: str, at: int
    ) -> Attempt | None:
        """Record a new attempt and return it, or return None if the model already has an open one."""
        run_name = f"retrain-{format_name_slug(name)}-{secrets.token_hex(4)}"
        row = {
            "at": at,
            "name": name,
            "open_for": name,
            "run": run_name,
            "rule": rule,
            "cutoff": cutoff,
            "spec": spec,
            "launcher": launcher,
            "started": False,
            "state": "open",
            "reason": reason,
            "trigger": reason,
        }
        with self._database.begin_transaction() as connection:
            insert = build_dialect_insert(connection, attempts).on_conflict_do_nothing()
            attempt_id = connection.scalar(insert.values(row).returning(attempts.c.id))
        if not attempt_id:
            return None
        self._webhook.post_event("retraining", name, f"Retraining as {run_name}. {reason}", attempt=attempt_id)
        return self.get(attempt_id)

    def set_started(self, attempt_id: int, started: bool) -> None:
        """Record that the attempt's runner was launched, or that it was cancelled."""
        with self._database.begin_transaction() as connection:
            connection.execute(attempts.update().where(attempts.c.id == attempt_id).values(started=started))

    def is_open(self, attempt_id: int) -> bool:
        """Return whether the attempt may still promote: it has no result, and has not expired by the wall clock."""
        attempt = self.get(attempt_id)
        return attempt.state == "open" and not attempt.has_expired(time.time_ns())

    def record_result(self, attempt_id: int, version_number: int, promoted: bool, reason: str) -> None:
        """Close an open attempt with the gate's decision on the version that it trained."""
        now_ns = time.time_ns()
        if not promoted and self.get(attempt_id).has_expired(now_ns):
            self.record_failure(attempt_id, EXPIRY_REASON, now_ns)
            return
        state: AttemptState = "promoted" if promoted else "refused"
        self._close_attempt(attempt_id, state, reason, version_number, now_ns)

    def record_failure(self, attempt_id: int, reason: str, at: int) -> None:
        """Close an open attempt that produced no version."""
        model_name = self._close_attempt(attempt_id, "failed", reason, None, at)
        if model_name:
            self._webhook.post_event(
                "retraining_failed", model_name, f"Retraining failed. {reason}", attempt=attempt_id
            )

    def get(self, attempt_id: int) -> Attempt:
        matches = self._database.select_rows(Attempt, attempts, attempts.c.id == attempt_id)
        if not matches:
            raise InputError(
                f"The ledger has no retraining attempt {attempt_id}. Check TIDECAST_LEDGER.", code="unknown_attempt"
            )
        return matches[0]

    def list_for_model(self, name: str, started_at: int = 0) -> list[Attempt]:
        """Return a model's attempts, oldest first. A non-zero `started_at` excludes those opened before that time."""
        conditions = [attempts.c.at >= started_at] if started_at else []
        return self._database.select_rows(Attempt, attempts, attempts.c.name == name, *conditions)

    def _close_attempt(
        self, attempt_id: int, state: AttemptState, reason: str, version_number: int | None, at: int
    ) -> str | None:
        """Return the model's name, or None if the attempt was already closed and so is unchanged."""
        update = (
            attempts.update()
            .where(attempts.c.id == attempt_id, attempts.c.state == "open")
            .values(open_for=None, state=state, reason=reason, version=version_number, ended=at)
            .returning(attempts.c.name)
        )
        with self._database.begin_transaction() as connection:
            return connection.scalar(update)
