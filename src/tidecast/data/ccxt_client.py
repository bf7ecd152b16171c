"""Construction of ccxt REST clients, and the retry policy for their requests."""

import re
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any

import ccxt

from tidecast.core.errors import InputError, ServiceUnavailableError

MAX_ATTEMPTS = 5
MAX_RETRY_DELAY_SECONDS = 120
MAX_ERROR_LENGTH = 300
_REGION_BLOCKED_STATUSES = (HTTPStatus.FORBIDDEN, HTTPStatus.UNAVAILABLE_FOR_LEGAL_REASONS)
_RATE_LIMITED_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.IM_A_TEAPOT)  # Binance bans an IP address with 418.


class _ResponseRecorder(ccxt.Exchange):
    """Keeps the status and `Retry-After` header of the last response, which ccxt's exceptions do not carry."""

    response_status: int | None = None
    retry_after_header = ""

    def clear_response(self) -> None:
        self.response_status = None
        self.retry_after_header = ""

    def on_rest_response(
        self, status: int, reason: str, url: str, method: str, headers: Mapping[str, str], *arguments: Any
    ) -> Any:
        self.response_status = status
        self.retry_after_header = headers.get("Retry-After", "")
        return super().on_rest_response(status, reason, url, method, headers, *arguments)


class _BinanceOrderFlowParser(ccxt.Exchange):
    """Appends a kline's quote volume, trade count and taker buy volume to ccxt's six OHLCV fields."""

    def parse_ohlcv(self, kline: list[Any], market: dict[str, Any]) -> list[Any]:
        # An inverse contract is sized in the quote currency, so its base and quote fields are swapped.
        quote_volume = kline[5] if market["inverse"] else kline[7]
        trade_count = kline[8]
        taker_buy_volume = kline[10] if market["inverse"] else kline[9]
        return [*super().parse_ohlcv(kline, market), float(quote_volume), float(trade_count), float(taker_buy_volume)]


def create_client(exchange_id: str, symbol: str, mirror_url: str | None) -> Any:
    """Create a rate-limited client for the markets of `exchange_id` that are of the same type as `symbol`."""
    exchange_class = getattr(ccxt, exchange_id)
    mixins: list[type] = [_ResponseRecorder]
    if issubclass(exchange_class, ccxt.binance):
        mixins.append(_BinanceOrderFlowParser)
    config: dict[str, Any] = {"enableRateLimit": True, "requests_trust_env": True}
    if exchange_id == "binance":
        # Futures have their own hosts, which some regions block while they allow the spot host.
        market_types = ["linear", "inverse"] if is_derivative(symbol) else ["spot"]
        config["options"] = {"fetchMarkets": {"types": market_types}}
    client = type(exchange_id, (*mixins, exchange_class), {})(config)
    client.urls["api"] = apply_mirror(client.urls["api"], mirror_url)
    return client


def is_derivative(symbol: str) -> bool:
    """Return whether a ccxt symbol names a settlement currency, as `ETH/USDT:USDT` does."""
    return ":" in symbol


def apply_mirror(urls: Any, mirror_url: str | None) -> Any:
    """Replace the scheme and host of a URL, or of each URL in nested dictionaries, with `mirror_url` if it is set."""
    if isinstance(urls, dict):
        return {key: apply_mirror(url, mirror_url) for key, url in urls.items()}
    origin = (mirror_url or "").rstrip("/")
    if not origin or not isinstance(urls, str):
        return urls
    if urls.startswith("ws"):
        origin = re.sub("^http", "ws", origin)
    return re.sub(r"^\w+://[^/]+", lambda _: origin, urls)


def call_with_retries(client: Any, source: str, request: Callable[[], Any]) -> Any:
    """Run a `request` of `client`, retrying network errors and rate limits. `source` is named in error messages.

    The delay before a retry is the response's `Retry-After`, or else an exponential backoff from one second.
    """
    attempt = 1
    while True:
        client.clear_response()
        try:
            return request()
        except ccxt.BaseError as error:
            retry_after = client.retry_after_header
            delay_seconds = int(retry_after) if retry_after.isdigit() else 2 ** (attempt - 1)
            _raise_unless_retryable(error, source, client.response_status, delay_seconds, attempt)
        time.sleep(delay_seconds)
        attempt += 1


def _raise_unless_retryable(
    error: Exception, source: str, status: int | None, delay_seconds: int, attempt: int
) -> None:
    exchange_id = source.partition(":")[0]
    if status in _REGION_BLOCKED_STATUSES:
        raise ServiceUnavailableError(
            f"{exchange_id} refuses requests from your region or network (HTTP {status}). Use an exchange that "
            "serves it, such as coinbase:, kraken: or binanceus:, or ingest downloaded files.",
            code="exchange_region_blocked",
        )
    if delay_seconds > MAX_RETRY_DELAY_SECONDS:
        raise ServiceUnavailableError(
            f"{exchange_id} has banned this IP address for {delay_seconds} s. Run this again after that.",
            code="exchange_ip_banned",
        )
    failure = f"{source} failed: {str(error)[:MAX_ERROR_LENGTH]}."
    if not isinstance(error, ccxt.NetworkError) and status not in _RATE_LIMITED_STATUSES:
        raise InputError(
            f"{failure} Some exchanges keep only recent bars: try a later --since.", code="exchange_request_rejected"
        )
    if attempt == MAX_ATTEMPTS:
        raise ServiceUnavailableError(
            f"{failure} Check the connection, and run this again.", code="exchange_unavailable"
        )
