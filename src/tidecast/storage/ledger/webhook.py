"""Event notifications, posted to the URL in `TIDECAST_WEBHOOK`."""

import html
import json
import logging
from http.client import HTTPException
from typing import Any

TIMEOUT_SECONDS = 5

logger = logging.getLogger(__name__)


class Webhook:
    """Posts events as JSON to `url`. Does nothing if `url` is None."""

    def __init__(self, url: str | None) -> None:
        self._url = url

    def post_event(self, event: str, model_name: str, reason: str, **extra_fields: Any) -> None:
        """Post one event. A delivery failure is only logged, because the ledger already holds the event."""
        if not self._url:
            return
        from urllib.request import Request, urlopen

        # Chat services display `text`, and would interpret any markup in it.
        text = html.escape(f"{model_name}: {reason}", quote=False)
        payload = {"event": event, "model": model_name, "reason": reason, "text": text, **extra_fields}
        body = json.dumps(payload).encode()
        try:
            request = Request(self._url, body, {"Content-Type": "application/json"})
            urlopen(request, timeout=TIMEOUT_SECONDS).close()
        except (OSError, ValueError, HTTPException) as error:
            # Log only the type: the message can contain the URL, which is a secret.
            logger.warning("The webhook failed with %s.", type(error).__name__)
