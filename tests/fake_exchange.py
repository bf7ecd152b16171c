"""The REST APIs of Binance and Coinbase on loopback, as their references describe them, for ccxt's real clients."""

import json
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

HOUR_SECONDS = 3600
START_SECONDS = 1_704_067_200  # 2024-01-01
BINANCE_MAX_CANDLES = 1000
COINBASE_MAX_CANDLES = 300


def compute_ohlcv(open_time):
    """Return the open, high, low, close and volume of the hour that opens at `open_time`, in seconds."""
    close = 2000.0 + (open_time - START_SECONDS) // HOUR_SECONDS
    return close - 1, close + 2, close - 3, close, close / 4


@dataclass
class FakeExchange:
    """Serves hourly ETH candles. The newest may still be open, and nothing marks it. Times are in seconds."""

    open_times: list
    now: int
    revised_volumes: dict = field(default_factory=dict)  # by open time
    page_requests: list = field(default_factory=list)  # the start time of each request for candles
    # Called with the number of each request for candles, from 1. It may return the status and headers of an error.
    on_page_request: Callable = lambda request_number: None

    def handle_request(self, path, query):
        """Return the response's status, headers and JSON body."""
        if path.endswith(("/klines", "/candles")):
            self.page_requests.append(query.get("startTime") or query["start"])
            error_response = self.on_page_request(len(self.page_requests))
            if error_response:
                return *error_response, {"code": -1003, "msg": "Refused."}
        is_binance = path in ("/api/v3/time", "/api/v3/exchangeInfo", "/api/v3/klines")
        body = self._build_binance_body(path, query) if is_binance else self._build_coinbase_body(path, query)
        return (400, {}, {"message": "Bad request"}) if body is None else (200, {}, body)

    def _list_candles(self, start, end):
        candles = []
        for open_time in self.open_times:
            if start <= open_time <= min(end, self.now):
                *prices, volume = compute_ohlcv(open_time)
                candles.append((open_time, *prices, self.revised_volumes.get(open_time, volume)))
        return candles

    def _build_binance_body(self, path, query):
        if path.endswith("/time"):
            return {"serverTime": self.now * 1000}
        if path.endswith("/exchangeInfo"):
            symbol = {"symbol": "ETHUSDT", "status": "TRADING", "baseAsset": "ETH", "quoteAsset": "USDT"}
            return {"symbols": [symbol | {"isSpotTradingAllowed": True, "filters": []}]}
        # Binance returns the first candles from startTime on, however long the gap before them is.
        limit = min(int(query.get("limit", 500)), BINANCE_MAX_CANDLES)
        candles = self._list_candles(int(query["startTime"]) / 1000, self.now)[:limit]
        return [_format_kline(*candle) for candle in candles]

    def _build_coinbase_body(self, path, query):
        if path.endswith("/time"):
            return {"data": {"epoch": self.now}, "epoch": self.now}
        if path.endswith("/candles"):
            return self._build_coinbase_candles(query, is_advanced_api="/brokerage/" in path)
        if path == "/products":
            return [{"id": "ETH-USD", "base_currency": "ETH", "quote_currency": "USD", "status": "online"}]
        if path.endswith("/market/products"):
            product = {"product_id": "ETH-USD", "base_currency_id": "ETH", "quote_currency_id": "USD"}
            return {"products": [] if "product_type" in query else [product | {"product_type": "SPOT"}]}
        return [] if path == "/currencies" else {"data": []}

    def _build_coinbase_candles(self, query, is_advanced_api):
        """The range includes both ends. Candles come newest first, and intervals without trades are omitted."""
        parse_time = int if is_advanced_api else lambda text: datetime.fromisoformat(text).timestamp()
        start = parse_time(query["start"])
        end = parse_time(query["end"])
        if (end - start) // HOUR_SECONDS + 1 > COINBASE_MAX_CANDLES:
            return None
        rows = [
            (open_time, low, high, open_price, close, volume)
            for open_time, open_price, high, low, close, volume in reversed(self._list_candles(start, end))
        ]
        if not is_advanced_api:
            return rows
        keys = ("start", "low", "high", "open", "close", "volume")
        return {"candles": [dict(zip(keys, map(str, row), strict=True)) for row in rows]}


def _format_kline(open_time, *ohlcv):
    close_time_ms = (open_time + HOUR_SECONDS) * 1000 - 1
    taker_buy_volume = ohlcv[-1] / 2
    return [open_time * 1000, *map(str, ohlcv), close_time_ms, "900.5", 42, str(taker_buy_volume), "450.5", "0"]


@contextmanager
def serve_exchange(exchange):
    """Serve `exchange` on a loopback port, and yield the value for TIDECAST_EXCHANGE_URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status, headers, body = exchange.handle_request(url.path, dict(parse_qsl(url.query)))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
