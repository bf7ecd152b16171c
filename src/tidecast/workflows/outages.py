"""Retrying a step of a training while MLflow, the lake or the ledger is unavailable."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from tidecast.core.errors import ServiceUnavailableError
from tidecast.workspace import Workspace

Result = TypeVar("Result")

RETRY_DELAYS_SECONDS = (1, 2, 4, 8)

logger = logging.getLogger(__name__)


def retry_during_outage(workspace: Workspace, model_name: str, run_step: Callable[[], Result]) -> Result:
    """Call the idempotent `run_step`, and again after each of `RETRY_DELAYS_SECONDS` while a service is unavailable.

    Raises
    ------
    ServiceUnavailableError
        If the last call fails too. The webhook then receives the event `outage`.
    """
    for delay_seconds in RETRY_DELAYS_SECONDS:
        try:
            return run_step()
        except ServiceUnavailableError as error:
            logger.info("Retrying in %s s. %s", delay_seconds, error)
            time.sleep(delay_seconds)
    try:
        return run_step()
    except ServiceUnavailableError as error:
        workspace.ledger.webhook.post_event("outage", model_name, f"The training was interrupted. {error}")
        raise
