"""A client for Binance's websocket streams. ccxt's client omits a kline's closed flag and its taker volume."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from websockets.asyncio.client import ClientConnection, connect

from tidecast.data.ccxt_client import apply_mirror
from tidecast.data.exchange import ExchangeMarket
from tidecast.feeds.binance_messages import (
    AggregateTradeMessage,
    BookTickerMessage,
    DepthMessage,
    Envelope,
    KlineMessage,
    Message,
)
from tidecast.feeds.events import DEPTH_LEVELS, SECOND_MS, CompletenessTracker, ConnectionOpened, EventHandler
from tidecast.feeds.metrics import REJECTED_MESSAGES

EXCHANGE_IDS = ("binance", "binanceus", "binanceusdm", "binancecoinm")
MAX_MARKETS_PER_CONNECTION = 60  # Each market needs three streams, and a connection allows 200.
MAX_QUEUED_MESSAGES = 1024
CLOSE_TIMEOUT_SECONDS = 1
logger = logging.getLogger(__name__)


class _Subscription(NamedTuple):
    source: str
    decode: Callable[[msgspec.Raw], Message]


Subscriptions = dict[str, _Subscription]  # by stream name, such as `ethusdt@bookTicker`


def get_market_type(market: ExchangeMarket) -> str:
    """Return "spot", "linear" or "inverse". Each type has its own hosts."""
    return market.load_metadata()["subType"] or "spot"


async def stream_events(
    markets: Sequence[ExchangeMarket], tick_mode: bool, idle_timeout_seconds: float, emit: EventHandler
) -> None:
    """Emit the events of Binance markets of one type until a connection fails.

    In `tick_mode` the events are trades, quotes and completeness markers. Otherwise they are closed bars, quotes and
    order book depths.
    """
    first_market = markets[0]
    is_inverse = get_market_type(first_market) == "inverse"
    trade_streams, book_streams = _select_streams(markets, tick_mode)

    async def run_connection(host: str, subscriptions: Subscriptions) -> None:
        url = apply_mirror(f"wss://{host}/stream?streams={'/'.join(subscriptions)}", first_market.mirror_url)
        async with connect(
            url, compression=None, close_timeout=CLOSE_TIMEOUT_SECONDS, max_queue=MAX_QUEUED_MESSAGES
        ) as socket:
            carries_trades = trade_streams.keys() <= subscriptions.keys()
            sources = [market.source for market in markets] if carries_trades else []
            for source in sources:
                emit(ConnectionOpened(source))
            tracked_sources = sources if tick_mode else []
            await _receive_messages(socket, subscriptions, tracked_sources, is_inverse, idle_timeout_seconds, emit)

    async with asyncio.TaskGroup() as task_group:
        for host, subscriptions in _assign_hosts(first_market, trade_streams, book_streams).items():
            task_group.create_task(run_connection(host, subscriptions))


def _select_streams(markets: Sequence[ExchangeMarket], tick_mode: bool) -> tuple[Subscriptions, Subscriptions]:
    """Return the trade streams and the order book streams."""
    first_market = markets[0]
    book_streams = _create_subscriptions(markets, "bookTicker", BookTickerMessage)
    if tick_mode:
        # A periodic stream advances the watermark while there are no trades.
        heartbeat_stream = "kline_1m" if get_market_type(first_market) == "spot" else "markPrice@1s"
        trade_streams = _create_subscriptions(markets, "aggTrade", AggregateTradeMessage)
        trade_streams |= _create_subscriptions([first_market], heartbeat_stream, Message)
    else:
        trade_streams = _create_subscriptions(markets, f"kline_{first_market.timeframe}", KlineMessage)
        book_streams |= _create_subscriptions(markets, f"depth{DEPTH_LEVELS}", DepthMessage)
    return trade_streams, book_streams


def _create_subscriptions(markets: Sequence[ExchangeMarket], stream_type: str, schema: type[Message]) -> Subscriptions:
    decoder = msgspec.json.Decoder(schema, strict=False)  # Binance sends decimals as strings.
    return {
        f"{market.load_metadata()['id'].lower()}@{stream_type}": _Subscription(market.source, decoder.decode)
        for market in markets
    }


def _assign_hosts(
    market: ExchangeMarket, trade_streams: Subscriptions, book_streams: Subscriptions
) -> dict[str, Subscriptions]:
    """Return the streams to request from each host that serves markets of this type."""
    match get_market_type(market):
        case "linear":
            return {"fstream.binance.com/public": book_streams, "fstream.binance.com/market": trade_streams}
        case "inverse":
            return {"dstream.binance.com": trade_streams | book_streams}
        case _:
            domain = "binance.us" if market.exchange_id == "binanceus" else "binance.com"
            return {f"stream.{domain}:9443": trade_streams | book_streams}


async def _receive_messages(
    socket: ClientConnection,
    subscriptions: Subscriptions,
    tracked_sources: Sequence[str],
    is_inverse: bool,
    idle_timeout_seconds: float,
    emit: EventHandler,
) -> None:
    envelope_decoder = msgspec.json.Decoder(Envelope)
    tracker = CompletenessTracker(emit)
    last_event_time_ms = 0
    last_event_received_seconds = 0.0
    while True:
        async with asyncio.timeout(idle_timeout_seconds):
            payload = await socket.recv(decode=False)
        try:
            envelope = envelope_decoder.decode(payload)
            if envelope.stream not in subscriptions:
                continue
            subscription = subscriptions[envelope.stream]
            message = subscription.decode(envelope.data)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            REJECTED_MESSAGES.labels("malformed").inc()
            logger.warning("Skipped a malformed message: %s", error)
            # The message may have been a trade, so the current second must get no completeness marker.
            tracker = CompletenessTracker(emit)
            continue

        if message.event_time_ms:
            last_event_time_ms = message.event_time_ms
            last_event_received_seconds = time.monotonic()
        elif not last_event_time_ms:
            continue
        # Extrapolate the exchange's clock for messages without a timestamp, since the local clock may be wrong.
        time_ms = last_event_time_ms + int(SECOND_MS * (time.monotonic() - last_event_received_seconds))

        if not tracker.has_sources():
            for source in tracked_sources:
                tracker.track_source(source, time_ms)
        event = message.to_event(subscription.source, time_ms, is_inverse)
        if event is not None:
            emit(event)
        tracker.advance_watermark(time_ms)
