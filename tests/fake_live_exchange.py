"""An exchange on loopback, with the websockets of Binance and Coinbase Exchange and the REST endpoints of a feed.

Usage::

    with FakeLiveExchange({"ETH/USDT": bars}, closed_count=100) as exchange:
        ...  # Start `tidecast feed binance:ETH/USDT` with `exchange.environment`.
        exchange.wait_for_feed()
        exchange.close_bar()
"""

import asyncio
import contextlib
import json
import threading
import time
from datetime import datetime

import numpy as np
from aiohttp import web
from support import wait_until

VALUE_COLUMNS = ["open", "high", "low", "close", "volume", "taker_buy_volume"]
KLINE_KEYS = ["o", "h", "l", "c", "v", "V"]  # Binance's keys for `VALUE_COLUMNS`
MAX_CANDLES = 1000


def read_recording(path):
    """Return the messages of a websocket recording, whose lines are `RECEIVE_TIME: JSON`."""
    return [json.loads(line.partition(": ")[2]) for line in path.read_text().splitlines() if line[:1].isdigit()]


def _to_market_id(symbol):
    return symbol.partition(":")[0].replace("/", "")


class FakeLiveExchange:
    """`markets` maps symbols to bars with the same timestamps. The first `closed_count` of them have closed."""

    def __init__(self, markets, closed_count, interval="1m"):
        self.markets = markets
        self.closed_count = closed_count
        self.interval = interval
        self.open_times_ms = next(iter(markets.values()))["timestamp"].array.asi8 // 10**6
        self.step_ms = int(self.open_times_ms[1] - self.open_times_ms[0])
        self.connection_count = 0  # including those that have closed
        self.rejects_candle_requests = False
        self._values = {_to_market_id(symbol): bars[VALUE_COLUMNS].to_numpy() for symbol, bars in markets.items()}
        self._streams_by_socket = {}
        self._pending_pongs = {}
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        app = web.Application()
        app.router.add_get("/{path:.*}", self._handle_request)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, max_line_size=1 << 16)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run_coroutine(self._runner.setup())
        self._run_coroutine(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.environment = {
            "TIDECAST_EXCHANGE_URL": f"http://{self.address}",
            "no_proxy": "127.0.0.1",
            "NO_PROXY": "127.0.0.1",
        }
        return self

    def __exit__(self, *_):
        self._run_coroutine(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def now_ms(self):
        return int(self.open_times_ms[0]) + self.closed_count * self.step_ms + 1

    def wait_for_feed(self, socket_count=1, previous_connection_count=0):
        """Wait until `socket_count` sockets are open, and there has been a connection after the previous ones."""
        wait_until(
            lambda: len(self._streams_by_socket) >= socket_count and self.connection_count > previous_connection_count
        )

    def wait_for_subscription(self, *streams):
        wait_until(lambda: any(set(streams) <= subscribed for subscribed in list(self._streams_by_socket.values())))

    def send_messages(self, *messages):
        """Send each dictionary or raw text to the subscribers of its stream, or to all. Return the start time in ns."""
        payloads = [
            (message.get("stream"), json.dumps(message)) if isinstance(message, dict) else (None, message)
            for message in messages
        ]

        async def send_payloads():
            start_ns = time.time_ns()
            for stream, text in payloads:
                for socket, subscribed in list(self._streams_by_socket.items()):
                    if stream is None or stream in subscribed:
                        with contextlib.suppress(ConnectionError):
                            await socket.send_str(text)
            return start_ns

        return self._run_coroutine(send_payloads())

    def wait_for_delivery(self):
        """Wait until the feed has processed what was sent, which orders the messages of different sockets."""

        async def wait_for_pongs():
            for socket in list(self._streams_by_socket):
                self._pending_pongs[socket] = self._loop.create_future()
                await socket.ping()
                await self._pending_pongs[socket]

        # The first pong shows that the messages have arrived, and the second that the client's event loop has run.
        self._run_coroutine(wait_for_pongs())
        self._run_coroutine(wait_for_pongs())

    def close_bar(self):
        """Close every market's next bar and send its kline. Return the time in ns at which sending started."""
        self.closed_count += 1
        return self.send_messages(*(self.create_kline(symbol, self.closed_count - 1) for symbol in self.markets))

    def close_sockets(self):
        async def close_all():
            for socket in list(self._streams_by_socket):
                del self._streams_by_socket[socket]
                await socket.close()

        self._run_coroutine(close_all())

    def create_kline(self, symbol, row, is_closed=True, event_time_ms=None, **overrides):
        """Return Binance's kline message for a row of the market's bars. `overrides` uses Binance's keys."""
        open_time_ms = int(self.open_times_ms[row])
        close_time_ms = open_time_ms + self.step_ms
        market_id = _to_market_id(symbol)
        kline = {"t": open_time_ms, "T": close_time_ms - 1, "i": self.interval, "x": is_closed}
        kline |= dict(zip(KLINE_KEYS, map(str, self._values[market_id][row]), strict=True))
        kline |= {"n": 42, "q": "9.5", "Q": "4.5"}
        data = {"e": "kline", "E": event_time_ms or close_time_ms, "s": market_id, "k": kline | overrides}
        return {"stream": f"{market_id.lower()}@kline_{self.interval}", "data": data}

    def _run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=60)

    async def _handle_request(self, request):
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await self._handle_websocket(request)
        if self.rejects_candle_requests and request.path.endswith(("/klines", "/candles")):
            return web.json_response({"code": -1100, "msg": "Refused."}, status=400)
        return web.json_response(self._build_response_body(request.path, request.query))

    async def _handle_websocket(self, request):
        socket = web.WebSocketResponse(autoping=False, timeout=0.1)
        await socket.prepare(request)
        # Binance takes subscriptions in the URL, and Coinbase in a message.
        streams = set(request.query.get("streams", "").split("/"))
        self._streams_by_socket[socket] = streams
        self.connection_count += 1
        async for message in socket:
            if message.type == web.WSMsgType.PING:
                await socket.pong(message.data)
            elif message.type == web.WSMsgType.PONG:
                self._pending_pongs[socket].set_result(None)
            elif message.type == web.WSMsgType.TEXT:
                subscription = message.json()
                for channel in subscription["channels"]:
                    streams.update(f"{channel}:{product_id}" for product_id in subscription["product_ids"])
        self._streams_by_socket.pop(socket, None)
        return socket

    def _build_response_body(self, path, query):
        pairs = [symbol.partition(":")[0].split("/") for symbol in self.markets]
        if path.endswith("/time"):
            return {"serverTime": self.now_ms, "epoch": self.now_ms / 1000}
        if path.endswith("/exchangeInfo"):
            return {"symbols": [] if "dapi" in path else _list_binance_symbols(pairs, is_futures="fapi" in path)}
        if path.endswith("/klines"):
            candles = self._list_candles(query["symbol"], int(query["startTime"]), self.now_ms)[: int(query["limit"])]
            return [
                [time_ms, *map(str, ohlcv), time_ms + self.step_ms - 1, "9.5", 42, str(taker_buy_volume), "4.5", "0"]
                for time_ms, *ohlcv, taker_buy_volume in candles
            ]
        if path.endswith("/candles"):
            start_ms = 1000 * datetime.fromisoformat(query["start"]).timestamp()
            end_ms = 1000 * datetime.fromisoformat(query["end"]).timestamp()
            candles = self._list_candles(path.split("/")[2].replace("-", ""), start_ms, min(end_ms, self.now_ms))
            return [
                [time_ms // 1000, low, high, open_price, close, volume]
                for time_ms, open_price, high, low, close, volume, _ in reversed(candles)
            ]
        if path == "/products":
            return [
                {"id": f"{base}-{quote}", "base_currency": base, "quote_currency": quote, "status": "online"}
                for base, quote in pairs
            ]
        return []

    def _list_candles(self, market_id, start_ms, end_ms):
        """Like the real API, this includes the candle that is still open."""
        rows = np.flatnonzero((self.open_times_ms >= start_ms) & (self.open_times_ms <= end_ms))[:MAX_CANDLES]
        return [(int(self.open_times_ms[row]), *self._values[market_id][row].tolist()) for row in rows]


def _list_binance_symbols(pairs, is_futures):
    attributes = {"status": "TRADING", "isSpotTradingAllowed": True, "filters": []}
    if is_futures:
        attributes |= {"contractType": "PERPETUAL", "marginAsset": "USDT"}
    return [{"symbol": base + quote, "baseAsset": base, "quoteAsset": quote, **attributes} for base, quote in pairs]
