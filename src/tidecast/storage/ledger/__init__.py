"""The ledger: an append-only SQL record of decisions, forecasts and monitoring results."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

import sqlalchemy as sa

from tidecast.storage.ledger.adaptive_states import AdaptiveStateRepository
from tidecast.storage.ledger.attempts import AttemptRepository
from tidecast.storage.ledger.database import Database
from tidecast.storage.ledger.decisions import DecisionRepository
from tidecast.storage.ledger.deployments import DeploymentRepository
from tidecast.storage.ledger.heartbeats import HeartbeatRepository
from tidecast.storage.ledger.rule_results import RuleResultRepository
from tidecast.storage.ledger.webhook import Webhook

if TYPE_CHECKING:
    from tidecast.storage.ledger.forecasts import ForecastRepository


class Ledger:
    """One repository per table. The first query connects to the database and migrates its schema.

    Parameters
    ----------
    url
        `sqlite:///file` or `postgresql://user:password@host/database`.
    webhook_url
        Receives a JSON POST for each decision, retraining attempt and newly fired rule.
    """

    def __init__(self, url: str, webhook_url: str | None = None) -> None:
        self._database = Database(url)
        webhook = Webhook(webhook_url)
        self.webhook = webhook
        self.adaptive_states = AdaptiveStateRepository(self._database)
        self.attempts = AttemptRepository(self._database, webhook)
        self.decisions = DecisionRepository(self._database, webhook)
        self.deployments = DeploymentRepository(self._database)
        self.heartbeats = HeartbeatRepository(self._database)
        self.rule_results = RuleResultRepository(self._database, webhook)

    @cached_property
    def forecasts(self) -> "ForecastRepository":
        """Imported on first use, because it is the only repository that needs pandas."""
        from tidecast.storage.ledger.forecasts import ForecastRepository

        return ForecastRepository(self._database)

    def lock(self, key: str) -> AbstractContextManager[None]:
        """Hold a lock on `key` across all processes that share this ledger.

        The lock is not reentrant. It is released if its holder is killed.
        """
        return self._database.acquire_lock(key)

    def begin_transaction(self) -> AbstractContextManager[sa.Connection]:
        """Open a transaction that commits when the `with` block succeeds."""
        return self._database.begin_transaction()
