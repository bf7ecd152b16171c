"""Websocket connections for many markets, which reconnect with exponential backoff."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from functools import partial
from typing import Any

from tidecast.core.errors import InputError
from tidecast.core.settings import Settings
from tidecast.data.ccxt_client import is_derivative
from tidecast.data.exchange import ExchangeMarket
from tidecast.data.sources import is_exchange
from tidecast.feeds import binance_stream
from tidecast.feeds.events import EventHandler
from tidecast.feeds.metrics import RECONNECTS

INITIAL_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 60.0
STABLE_CONNECTION_SECONDS = 10  # A connection that outlasts the backoff by this long resets the backoff.
MAX_LOGGED_ERROR_LENGTH = 200
logger = logging.getLogger(__name__)

AsyncTask = Callable[[], Coroutine[Any, Any, None]]


def open_markets(settings: Settings, sources: Sequence[str], interval: str | None) -> list[ExchangeMarket]:
    """Return the market of each source, verified to exist. Markets share a client per exchange and market type."""
    prototypes: dict[tuple[str, bool], ExchangeMarket] = {}
    markets: dict[str, ExchangeMarket] = {}
    for source in sources:
        if not is_exchange(source):
            raise InputError(
                f"{source} has no live feed. Name an exchange's market, as in binance:ETH/USDT.", code="no_live_feed"
            )
        exchange_id, _, symbol = source.partition(":")
        client_key = (exchange_id.lower(), is_derivative(symbol))
        if client_key not in prototypes:
            prototypes[client_key] = ExchangeMarket(settings, source, interval)
        market = prototypes[client_key].with_symbol(symbol)
        market.load_metadata()
        if market.source in markets:
            raise InputError(f"{market.source} is given twice. Give each market once.", code="duplicate_market")
        markets[market.source] = market
    return list(markets.values())


def create_connection_tasks(
    markets: Sequence[ExchangeMarket], emit: EventHandler, *, tick_mode: bool, idle_timeout_seconds: float
) -> list[AsyncTask]:
    """Return one endless task per connection that `markets` need. In `tick_mode`, Binance emits trades, not bars."""
    tasks: list[AsyncTask] = []
    for group in _group_by_connection(markets):
        exchange_id = group[0].exchange_id
        if exchange_id in binance_stream.EXCHANGE_IDS:
            stream_events = partial(binance_stream.stream_events, group, tick_mode, idle_timeout_seconds, emit)
        else:
            from tidecast.feeds import ccxt_stream  # ccxt.pro is slow to import.

            ccxt_stream.require_trade_stream(exchange_id)
            stream_events = partial(ccxt_stream.stream_events, group, idle_timeout_seconds, emit)
        tasks.append(partial(_reconnect_forever, exchange_id, stream_events))
    return tasks


def _group_by_connection(markets: Sequence[ExchangeMarket]) -> list[list[ExchangeMarket]]:
    """Group markets by exchange. Binance's are also split by market type and by its limit per connection."""
    markets_by_endpoint: dict[tuple[str, str | None], list[ExchangeMarket]] = {}
    for market in markets:
        is_binance = market.exchange_id in binance_stream.EXCHANGE_IDS
        market_type = binance_stream.get_market_type(market) if is_binance else None
        markets_by_endpoint.setdefault((market.exchange_id, market_type), []).append(market)
    groups = []
    for (_, market_type), group in markets_by_endpoint.items():
        size = binance_stream.MAX_MARKETS_PER_CONNECTION if market_type else len(group)
        groups += [group[start_index : start_index + size] for start_index in range(0, len(group), size)]
    return groups


def compute_next_backoff(backoff_seconds: float) -> float:
    """Double a backoff, up to `MAX_BACKOFF_SECONDS`."""
    return min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)


async def _reconnect_forever(exchange_id: str, stream_events: AsyncTask) -> None:
    backoff_seconds = INITIAL_BACKOFF_SECONDS
    while True:
        connected_at = time.monotonic()
        try:
            await stream_events()
        except* Exception as error_group:
            cause = _describe_failure(error_group.exceptions[0])
            logger.warning("Lost the connection to %s (%s). Reconnecting.", exchange_id, cause)
        RECONNECTS.labels(exchange_id).inc()
        was_stable = time.monotonic() - connected_at > backoff_seconds + STABLE_CONNECTION_SECONDS
        backoff_seconds = INITIAL_BACKOFF_SECONDS if was_stable else compute_next_backoff(backoff_seconds)
        await asyncio.sleep(backoff_seconds)


def _describe_failure(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timeout"
    return f"{type(error).__name__}: {str(error)[:MAX_LOGGED_ERROR_LENGTH]}"


def run_until_stopped(tasks: Iterable[AsyncTask]) -> None:
    """Run `tasks` concurrently until SIGINT or SIGTERM, or until one of them fails. Its exception is raised."""

    async def wait_for_tasks() -> None:
        stop_requested = asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop_requested.set)
        running_tasks = [asyncio.create_task(task()) for task in tasks]
        stop_task = asyncio.create_task(stop_requested.wait())
        finished_tasks, _ = await asyncio.wait([*running_tasks, stop_task], return_when=asyncio.FIRST_COMPLETED)
        for finished_task in finished_tasks:
            finished_task.result()

    asyncio.run(wait_for_tasks())
