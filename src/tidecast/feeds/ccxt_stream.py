"""The trades and order books of exchanges other than Binance, through ccxt's websocket clients."""

import asyncio
import contextlib
import math
from collections.abc import Sequence
from typing import Any

import ccxt.pro

from tidecast.core.errors import InputError
from tidecast.data.ccxt_client import apply_mirror
from tidecast.data.exchange import ExchangeMarket
from tidecast.feeds.events import (
    DEPTH_LEVELS,
    BookDepth,
    CompletenessTracker,
    ConnectionOpened,
    EventHandler,
    Quote,
    Trade,
)

TRADE_CACHE_SIZE = 100_000  # ccxt drops the trades that overflow its cache between two reads.


def require_trade_stream(exchange_id: str) -> None:
    """Raise `InputError` unless ccxt can stream the trades of this exchange."""
    if exchange_id not in ccxt.pro.exchanges or not getattr(ccxt.pro, exchange_id)().has.get("watchTrades"):
        raise InputError(
            f"ccxt cannot stream trades from {exchange_id}. Run `tidecast ingest` on a schedule instead.",
            code="no_live_feed",
        )


async def stream_events(markets: Sequence[ExchangeMarket], idle_timeout_seconds: float, emit: EventHandler) -> None:
    """Emit the trades, order books and completeness markers of one exchange's markets until the connection fails."""
    first_market = markets[0]
    config = {"aiohttp_trust_env": True, "options": {"tradesLimit": TRADE_CACHE_SIZE}}
    client = getattr(ccxt.pro, first_market.exchange_id)(config)
    client.urls["api"] = apply_mirror(client.urls["api"], first_market.mirror_url)
    client.set_markets(first_market.client.markets)
    try:
        async with asyncio.timeout(idle_timeout_seconds) as watchdog, asyncio.TaskGroup() as task_group:
            session = _StreamSession(client, watchdog, idle_timeout_seconds, emit)
            for market in markets:
                task_group.create_task(session.watch_trades(market))
                task_group.create_task(session.watch_quotes(market))
    finally:
        await client.close()


class _StreamSession:
    """The state that all markets of one connection share: the idle watchdog and the exchange's clock."""

    def __init__(self, client: Any, watchdog: asyncio.Timeout, idle_timeout_seconds: float, emit: EventHandler) -> None:
        self._client = client
        self._watchdog = watchdog
        self._idle_timeout_seconds = idle_timeout_seconds
        self._emit = emit
        self._tracker = CompletenessTracker(emit)
        self._latest_time_ms = 0

    async def watch_trades(self, market: ExchangeMarket) -> None:
        source = market.source
        self._emit(ConnectionOpened(source))
        metadata = market.load_metadata()
        # The amounts of a linear derivative are in contracts, and are converted to the base currency.
        contract_size = metadata.get("contractSize") if metadata.get("linear") else None
        while True:
            trades = await self._client.watch_trades(market.symbol)
            for trade in sorted(trades, key=lambda trade: trade["timestamp"]):
                time_ms = self._record_message(trade["timestamp"])
                quantity = trade["amount"] * (contract_size or 1)
                self._tracker.track_source(source, time_ms)
                self._emit(Trade(source, time_ms, trade["side"] or "trade", trade["price"], quantity))
            self._tracker.advance_watermark(self._latest_time_ms)

    async def watch_quotes(self, market: ExchangeMarket) -> None:
        # Some exchanges require an API key for the order book, but not for the ticker.
        with contextlib.suppress(ccxt.AuthenticationError, ccxt.NotSupported):
            await self._watch_order_book(market)
        if self._client.has.get("watchTicker"):
            await self._watch_ticker(market)

    async def _watch_order_book(self, market: ExchangeMarket) -> None:
        while True:
            book = await self._client.watch_order_book(market.symbol)
            time_ms = self._record_message(book["timestamp"])
            if time_ms and book["bids"] and book["asks"]:
                bid, bid_qty, *_ = book["bids"][0]
                ask, ask_qty, *_ = book["asks"][0]
                self._emit(Quote(market.source, time_ms, bid, ask, bid_qty, ask_qty))
                self._emit(BookDepth(market.source, time_ms, _sum_depth(book["bids"]), _sum_depth(book["asks"])))
            self._tracker.advance_watermark(self._latest_time_ms)

    async def _watch_ticker(self, market: ExchangeMarket) -> None:
        while True:
            ticker = await self._client.watch_ticker(market.symbol)
            time_ms = self._record_message(ticker["timestamp"])
            if time_ms and ticker["bid"] and ticker["ask"]:
                bid_qty = ticker["bidVolume"] or math.nan
                ask_qty = ticker["askVolume"] or math.nan
                self._emit(Quote(market.source, time_ms, ticker["bid"], ticker["ask"], bid_qty, ask_qty))

    def _record_message(self, time_ms: int | None) -> int:
        """Reset the watchdog, and return the message's time, or the latest time seen if the message has none."""
        if not self._watchdog.expired():
            self._watchdog.reschedule(asyncio.get_running_loop().time() + self._idle_timeout_seconds)
        self._latest_time_ms = max(self._latest_time_ms, time_ms or 0)
        return time_ms or self._latest_time_ms


def _sum_depth(levels: Sequence[Sequence[float]]) -> float:
    return sum(quantity for _, quantity, *_ in levels[:DEPTH_LEVELS])
