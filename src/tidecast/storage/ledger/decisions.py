"""The decision log: who or what promoted each version, when, and on which evidence.

`tidecast.promotion.state.ModelState` folds this log into a model's current state.
"""

import getpass
import hashlib
import time
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

import tidecast
from tidecast.storage.ledger.database import Database, build_latest_row_filter
from tidecast.storage.ledger.schema import attempts, decisions, findings, forecasts, outcomes, states, switches
from tidecast.storage.ledger.webhook import Webhook

GATE_ACTOR = "gate"  # The actor of automatic decisions.
MAX_ARCHIVE_PREFIX_LENGTH = 44  # With a separator and a timestamp, an archived name has at most 64 characters.

Action = Literal[
    "promote",  # The version becomes the champion.
    "refuse",  # The version failed the gate.
    "wait",  # The version passed the gate, and needs a manual promotion.
    "shadow",  # The version passed the gate, and enters shadow mode.
    "retire",  # The version leaves shadow mode without being promoted.
    "request",  # A promotion waits for the fits that compare the version with the champion.
    "cancel",  # A requested promotion or a retraining ended unevaluated. This is no verdict on the version.
    "rollback",  # An earlier champion is restored, and automatic promotion is suspended.
    "revert",  # The previous champion is restored, because its successor could not be served.
    "release",  # Automatic promotion is no longer suspended.
    "pause",  # The API stops serving the model.
    "resume",  # The API serves the model again.
    "policy",  # The model's policy changes, and its champion does not.
    "delete",  # The model was deleted in MLflow. No earlier decision applies any more.
]


def get_current_actor() -> str:
    """Return the actor of manual decisions: `user:LOGIN`, or `user` if the process has no login name."""
    try:
        return f"user:{getpass.getuser()}"
    except (KeyError, OSError):  # A container's UID can be missing from /etc/passwd.
        return "user"


@cache
def compute_code_version() -> str:
    """Return the release number plus a hash of the source, which distinguishes checkouts of one release."""
    source_files = sorted(Path(tidecast.__file__).parent.rglob("*.py"))
    source_hash = hashlib.sha256(b"".join(file.read_bytes() for file in source_files)).hexdigest()
    return f"{tidecast.__version__}+{source_hash[:12]}"


@dataclass(frozen=True)
class Decision:
    """One row of the decision log."""

    name: str
    action: Action
    version: int
    run_id: str
    previous: int | None  # The champion's version number before this decision.
    actor: str
    reason: str
    forced: bool = False
    checks: list[dict[str, Any]] = field(default_factory=list)
    code_version: str = field(default_factory=compute_code_version)
    at: int = field(default_factory=time.time_ns)
    policy: dict[str, Any] | None = None  # The model's policy from this decision on, or None if it is unchanged.


class DecisionRepository:
    def __init__(self, database: Database, webhook: Webhook) -> None:
        self._database = database
        self._webhook = webhook

    def record(self, decision: Decision) -> Decision:
        """Append `decision`, post it to the webhook, and return it."""
        with self._database.begin_transaction() as connection:
            connection.execute(decisions.insert().values(asdict(decision)))
            if decision.action == "delete":
                _archive_model_rows(connection, decision)
        summary = f"{decision.action.capitalize()} version {decision.version}. {decision.reason}"
        self._webhook.post_event(
            decision.action, decision.name, summary, version=decision.version, actor=decision.actor
        )
        return decision

    def list_for_model(self, name: str) -> list[Decision]:
        """Return a model's decisions, oldest first."""
        return self._database.select_rows(Decision, decisions, decisions.c.name == name)

    def count_by_model(self) -> dict[str, int]:
        """Count each model's decisions. Pollers compare the counts to detect a new decision cheaply."""
        query = sa.select(decisions.c.name, sa.func.count()).group_by(decisions.c.name)
        with self._database.begin_transaction() as connection:
            return dict(connection.execute(query).all())

    def get_latest_by_model(self, *actions: Action) -> dict[str, Decision]:
        """Return each model's latest decision among those with one of `actions`, or among all if none is given."""
        conditions = [decisions.c.action.in_(actions)] if actions else []
        is_latest = build_latest_row_filter(decisions, decisions.c.name, *conditions)
        return {decision.name: decision for decision in self._database.select_rows(Decision, decisions, is_latest)}


def _archive_model_rows(connection: sa.Connection, deletion: Decision) -> None:
    """End a deleted model's deployment, and move its other rows to the name `NAME~TIMESTAMP`.

    MLflow numbers a new model of the same name from 1 again, so it would inherit the rows of the deleted versions.
    """
    archive_name = f"{deletion.name[:MAX_ARCHIVE_PREFIX_LENGTH]}~{deletion.at}"
    for table in (forecasts, outcomes, states, findings, attempts):
        connection.execute(table.update().where(table.c.name == deletion.name).values(name=archive_name))
    connection.execute(switches.delete().where(switches.c.name == deletion.name))
