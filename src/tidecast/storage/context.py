"""The stores of one installation, as the packages below the registry receive them."""

import time
from functools import cached_property
from typing import TYPE_CHECKING

from tidecast.core.settings import Settings
from tidecast.core.time import Clock

if TYPE_CHECKING:
    from tidecast.storage.lake import Lake
    from tidecast.storage.ledger import Ledger


class Storage:
    """The settings, clock, lake and ledger of one installation. `Workspace` adds the model registry.

    Each store is imported and opened on first use, so an operation depends only on the services that it needs.

    Parameters
    ----------
    settings
        Where the stores are.
    clock
        Returns the current time in nanoseconds. A replay passes a simulated clock.
    """

    def __init__(self, settings: Settings, clock: Clock = time.time_ns) -> None:
        self.settings = settings
        self.clock = clock

    @cached_property
    def lake(self) -> "Lake":
        """The Parquet store of series, training data, bundles and plugins."""
        from tidecast.storage.lake import Lake

        return Lake(self.settings.lake_uri)

    @cached_property
    def ledger(self) -> "Ledger":
        """The SQL record of decisions, forecasts and monitoring results."""
        from tidecast.storage.ledger import Ledger

        return Ledger(self.settings.ledger_url, self.settings.webhook)
