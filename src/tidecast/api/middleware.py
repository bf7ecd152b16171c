"""What every request passes through: authentication, the body size limit, metrics and the access log."""

import logging
import time

from prometheus_client import Histogram
from starlette.datastructures import URL, Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidecast.runtime.authentication import is_loopback, is_valid_token

MAX_BODY_MIB = 8
MAX_BODY_BYTES = MAX_BODY_MIB * 2**20
MAX_LOGGED_PATH_CHARACTERS = 200
PUBLIC_PATH_PREFIXES = ("/healthz", "/readyz", "/docs", "/openapi.json", "/static-offline-docs/")  # They hold no data.

LATENCY_HISTOGRAM = Histogram(
    "tidecast_request_seconds",
    "Request latency.",
    ["route", "status"],
    buckets=(0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
logger = logging.getLogger(__name__)


class RequestMiddleware:
    """ASGI middleware. With a `token`, requests must carry it; without one, they must be addressed to loopback."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start_time = time.perf_counter()
        status_code = 500  # if the handler raises before it responds
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > MAX_BODY_BYTES:
                raise HTTPException(413, f"The body is too large; the limit is {MAX_BODY_MIB} MiB.")
            return message

        async def send_and_record_status(message: Message) -> None:
            nonlocal status_code
            status_code = message.get("status", status_code)
            await send(message)

        try:
            handler = self._build_rejection(scope) or self.app
            await handler(scope, receive_within_limit, send_and_record_status)
        finally:
            _record_request(scope, status_code, time.perf_counter() - start_time)

    def _build_rejection(self, scope: Scope) -> ASGIApp | None:
        """Return the response for a request that is not authorized, or None for one that is."""
        if scope["path"].startswith(PUBLIC_PATH_PREFIXES):
            return None
        if self._token:
            scheme, _, credentials = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and is_valid_token(credentials, self._token):
                return None
            detail = "Send the token in the header `Authorization: Bearer TOKEN`."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        # The Host header is checked against DNS rebinding, in which a web page points its own domain at loopback.
        if is_loopback(URL(scope=scope).hostname or ""):
            return None
        return JSONResponse({"detail": "Without TIDECAST_TOKEN, the API answers only as localhost."}, 403)


def _record_request(scope: Scope, status_code: int, elapsed_seconds: float) -> None:
    # The label is the route's pattern, because clients can send any number of distinct paths and methods.
    route_pattern = getattr(scope.get("route"), "path", None)
    route_label = f"{scope['method']} {route_pattern}" if route_pattern and status_code != 405 else "other"
    LATENCY_HISTOGRAM.labels(route_label, status_code).observe(elapsed_seconds)
    if status_code >= 400 or scope["path"].startswith("/v1/"):
        fields = {
            "method": scope["method"],
            "path": scope["path"][:MAX_LOGGED_PATH_CHARACTERS],
            "status": status_code,
            "ms": round(1000 * elapsed_seconds, 2),
        }
        logger.info("Request.", extra={"fields": fields})
