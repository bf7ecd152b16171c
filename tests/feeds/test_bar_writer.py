"""`tidecast feed` as a process, against a fake exchange on loopback."""

import os
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pytest
from fake_live_exchange import FakeLiveExchange, read_recording
from pandas.testing import assert_frame_equal
from servers import TIDECAST
from support import find_free_port, run_process, simulate_bars, wait_until

OHLCV_COLUMNS = ["open", "high", "low", "close", "volume"]
VALUE_COLUMNS = [*OHLCV_COLUMNS, "taker_buy_volume"]
QUOTE_COLUMNS = ["spread", "bid_qty", "ask_qty"]
BOOK_COLUMNS = [*QUOTE_COLUMNS, "bid_depth", "ask_depth"]
ETH_BARS = simulate_bars(400, interval="1m", seed=1)
BTC_BARS = simulate_bars(400, interval="1m", seed=2)
MARKETS = {"ETH/USDT": ETH_BARS, "BTC/USDT": BTC_BARS}


@pytest.fixture
def lake(workspace):
    return workspace.lake


def shift_to_start(bars, start):
    return bars.assign(timestamp=pd.date_range(start, periods=len(bars), freq="min", tz="UTC"))


@contextmanager
def run_feed(exchange, *arguments):
    since = pd.Timestamp(exchange.open_times_ms[0], unit="ms").isoformat()
    command = [TIDECAST, "feed", *arguments, "--interval", "1m", "--since", since]
    with run_process(*command, env=os.environ | exchange.environment) as process:
        yield process


def wait_for_rows(lake, name, row_count):
    """Wait until the series has at least `row_count` rows, and return them all."""

    def has_rows():
        manifest = lake.find_manifest(name)
        return manifest is not None and manifest.row_count >= row_count

    wait_until(has_rows)
    return lake.read(name)


def read_metric(port, name):
    """Return the sum of the metric `tidecast_feed_<name>` over its labels."""
    text = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
    return sum(float(line.split()[-1]) for line in text.splitlines() if line.startswith(f"tidecast_feed_{name}"))


def create_binance_quote(bid, bid_qty):
    return {"stream": "ethusdt@bookTicker", "data": {"b": str(bid), "B": str(bid_qty), "a": str(bid + 0.5), "A": "7"}}


def create_coinbase_trade(time_ms, price, size, maker_side, product_id="ETH-USD"):
    return {
        "type": "match",
        "product_id": product_id,
        "time": pd.Timestamp(time_ms, unit="ms").isoformat(timespec="microseconds") + "Z",
        "price": str(price),
        "size": str(size),
        "maker_order_id": "a",
        "taker_order_id": "b",
        "trade_id": time_ms,
        "side": maker_side,
    }


def test_no_bar_is_lost_or_duplicated_after_any_failure(lake):
    metrics_port = find_free_port()
    arguments = ["eth=binance:ETH/USDT", "binance:btc/usdt", "--metrics-port", metrics_port]

    def assert_series_complete():
        columns = ["timestamp", *VALUE_COLUMNS]
        for name, bars in {"eth": ETH_BARS, "binance-btc-usdt-1m": BTC_BARS}.items():
            stored_bars = wait_for_rows(lake, name, exchange.closed_count)
            assert_frame_equal(stored_bars[columns], bars[columns][: exchange.closed_count], check_exact=True)

    with FakeLiveExchange(MARKETS, closed_count=50) as exchange:
        with run_feed(exchange, *arguments, "--silence", 600) as process:
            exchange.wait_for_feed()
            assert_series_complete()

            # A bar gets the order book at its close, although a later quote arrives before its kline.
            open_time_ms = int(exchange.open_times_ms[50])
            exchange.send_messages(
                exchange.create_kline("ETH/USDT", 50, is_closed=False, event_time_ms=open_time_ms + 1, c="1"),
                create_binance_quote(9, 1),
                create_binance_quote(9, 3),
                {"stream": "ethusdt@depth10", "data": {"bids": [["9", "1"], ["8", "2"]], "asks": [["10", "4"]]}},
                exchange.create_kline("BTC/USDT", 51, is_closed=False, event_time_ms=open_time_ms + 60_001),
                create_binance_quote(20, 99),
            )
            exchange.close_bar()
            assert_series_complete()
            wait_until(lambda: "spread" in lake.read("eth"))  # A backfill may have written the bar without its book.
            assert list(lake.read("eth")[BOOK_COLUMNS].iloc[-1]) == [0.5, 3, 7, 3, 4]

            # Four invalid messages, a skipped kline and a repeated one.
            exchange.send_messages(
                exchange.create_kline("ETH/USDT", 50, is_closed=False),
                "{not json",
                '{"stream": 3}',
                exchange.create_kline("ETH/USDT", 51, c="-1"),
                exchange.create_kline("ETH/USDT", 51, t=open_time_ms + 7),
            )
            exchange.closed_count += 1
            exchange.close_bar()
            exchange.send_messages(exchange.create_kline("BTC/USDT", 52))
            assert_series_complete()
            assert read_metric(metrics_port, "rejected_total") == 4

            # A disconnection while the REST API is down. No bar is written until the gap can be filled.
            exchange.rejects_candle_requests = True
            exchange.closed_count += 30
            exchange.close_sockets()
            exchange.wait_for_feed(previous_connection_count=1)
            exchange.close_bar()
            wait_until(lambda: read_metric(metrics_port, "failures_total") >= 2)
            assert lake.get_manifest("eth").row_count == 53
            exchange.rejects_candle_requests = False
            assert_series_complete()
            assert lake.read("eth")[BOOK_COLUMNS].iloc[-1].isna().all()

            # SIGKILL during writes, and then a restart.
            for _ in range(40):
                exchange.close_bar()
            process.kill()
        exchange.closed_count += 100
        previous_connection_count = exchange.connection_count
        with run_feed(exchange, *arguments, "--silence", 0.5) as process:
            exchange.wait_for_feed(previous_connection_count=previous_connection_count)
            assert_series_complete()

            # A socket that stays open, but sends nothing.
            exchange.closed_count += 5
            assert_series_complete()
            wait_until(lambda: read_metric(metrics_port, "reconnects_total"))
        assert process.returncode == 0
    assert lake.get_manifest("binance-btc-usdt-1m").revised == 0


def test_recorded_futures_stream_gives_its_closed_klines(lake, real_data):
    def is_closed_kline(message):
        return message["data"].get("k", {}).get("x")

    messages = read_recording(real_data / "feeds/binance_futures_ws.txt")
    klines = [message["data"]["k"] for message in messages if is_closed_kline(message)]
    symbol_by_id = {kline["s"]: f"{kline['s'].removesuffix('USDT')}/USDT:USDT" for kline in klines}
    history = shift_to_start(ETH_BARS[:10], pd.Timestamp(klines[0]["t"] - 5 * 60_000, unit="ms"))
    with (
        FakeLiveExchange(dict.fromkeys(symbol_by_id.values(), history), closed_count=5) as exchange,
        run_feed(exchange, *(f"{market_id}=binance:{symbol}" for market_id, symbol in symbol_by_id.items())),
    ):
        exchange.wait_for_feed(socket_count=2)
        exchange.wait_for_delivery()
        for message in messages:
            if is_closed_kline(message):
                exchange.wait_for_delivery()
            exchange.send_messages(message)
        for kline in klines:
            bar = wait_for_rows(lake, kline["s"], 6).iloc[-1]
            assert bar["timestamp"].value == kline["t"] * 10**6
            assert list(bar[[*VALUE_COLUMNS, "trade_count"]]) == [float(kline[key]) for key in "ohlcvVn"]
            quote_stream = f"{kline['s'].lower()}@bookTicker"
            quotes = [message["data"] for message in messages if message["stream"] == quote_stream]
            last_quote = [quote for quote in quotes if quote["E"] <= kline["T"]][-1]
            spread = float(last_quote["a"]) - float(last_quote["b"])
            assert list(bar[QUOTE_COLUMNS]) == [spread, float(last_quote["B"]), float(last_quote["A"])]


def test_ccxt_stream_aggregates_trades_and_fetches_candles_for_incomplete_bars(lake):
    with (
        FakeLiveExchange({"ETH/USD": ETH_BARS}, closed_count=20) as exchange,
        run_feed(exchange, "eth=coinbaseexchange:ETH/USD"),
    ):
        exchange.wait_for_subscription("matches:ETH-USD", "ticker:ETH-USD")
        wait_for_rows(lake, "eth", 20)
        partial_open_ms, complete_open_ms, next_open_ms = map(int, exchange.open_times_ms[20:23])

        # The connection starts within bar 20, so that bar is fetched as a candle.
        exchange.send_messages(create_coinbase_trade(partial_open_ms + 30_000, 5, 1, "buy"))
        exchange.closed_count = 21
        exchange.send_messages(
            create_coinbase_trade(complete_open_ms + 1000, 11, 2, "sell"),
            create_coinbase_trade(complete_open_ms + 900, 10, 1, "buy"),
        )
        wait_for_rows(lake, "eth", 21)

        # Bar 21 is aggregated from its trades.
        ticker = {"type": "ticker", "best_bid": "11", "best_ask": "11.5", "best_bid_size": "3", "best_ask_size": "4"}
        exchange.send_messages(create_coinbase_trade(complete_open_ms + 59_000, 9, 4, "sell") | ticker)
        exchange.wait_for_delivery()
        exchange.send_messages(
            create_coinbase_trade(complete_open_ms + 59_999, 9, 4, "sell"),
            create_coinbase_trade(next_open_ms + 600, 50, 1, "buy"),
        )
        bars = wait_for_rows(lake, "eth", 22)
        candle_columns = ["timestamp", *OHLCV_COLUMNS]
        assert_frame_equal(bars[candle_columns][:21], ETH_BARS[candle_columns][:21])
        assert list(bars.loc[21, [*VALUE_COLUMNS, "trade_count", *QUOTE_COLUMNS]]) == [10, 11, 9, 9, 7, 6, 3, 0.5, 3, 4]

        # A late trade causes bar 21 to be revised with the exchange's candle.
        exchange.closed_count = 23
        exchange.send_messages(
            create_coinbase_trade(complete_open_ms + 5, 12, 1, "buy"),
            create_coinbase_trade(next_open_ms + 60_600, 50, 1, "buy"),
        )
        assert wait_for_rows(lake, "eth", 23)["close"][21] == ETH_BARS["close"][21]


@pytest.mark.slow
def test_recorded_coinbase_stream_gives_the_bar_of_its_trades(lake, real_data):
    recording = read_recording(real_data / "feeds/coinbase_ws.txt")
    messages = [message for message in recording if message.get("product_id") == "SKL-USD"]
    trades = pd.DataFrame(
        message for message in messages if message["type"] == "match" and message["time"] >= "2021-04-17T16:44"
    )
    with (
        FakeLiveExchange({"SKL/USD": shift_to_start(ETH_BARS[:10], "2021-04-17 16:40")}, closed_count=4) as exchange,
        run_feed(exchange, "skl=coinbaseexchange:SKL/USD"),
    ):
        exchange.wait_for_subscription("matches:SKL-USD", "ticker:SKL-USD")
        next_bar_trade = create_coinbase_trade(int(exchange.open_times_ms[5]) + 1000, 1, 1, "buy", "SKL-USD")
        exchange.send_messages(*messages, next_bar_trade)
        bar = wait_for_rows(lake, "skl", 5).iloc[-1]
    prices = trades["price"].astype(float)
    sizes = trades["size"].astype(float)
    taker_buy_volume = sizes[trades["side"] == "sell"].sum()  # Coinbase reports the maker's side.
    expected = [prices.iloc[0], prices.max(), prices.min(), prices.iloc[-1], sizes.sum(), taker_buy_volume]
    np.testing.assert_allclose(list(bar[VALUE_COLUMNS]), expected)


@pytest.mark.parametrize(
    ("arguments", "detail"),
    [
        (["bars.csv"], "bars.csv has no live feed"),
        (["binance:NO/USDT"], "NO/USDT"),
        (["binance:ETH/USDT", "binance:eth/usdt"], "binance:ETH/USDT"),
        (["binance:ETH/USDT", "binance:BTC/USDT", "--name", "one"], "lake:one"),
        (["binance:ETH/USDT", "--interval", "1w"], "1w"),
        (["stored=binance:ETH/USDT", "--interval", "5m"], "1m bars"),
        (["stored=binance:BTC/USDT"], "binance:ETH/USDT"),
        (["binance:ETH/USDT", "--kafka", "{address}", "--interval", "1m"], "--interval"),
    ],
)
def test_invalid_arguments_exit_with_status_2_and_name_the_cause(lake, run_cli, monkeypatch, arguments, detail):
    lake.append("stored", ETH_BARS[:5], "1m", ("binance:ETH/USDT", (0, 1)))
    with FakeLiveExchange(MARKETS, closed_count=5) as exchange:
        for variable, value in exchange.environment.items():
            monkeypatch.setenv(variable, value)
        status, _, stderr = run_cli("feed", *(argument.format(address=exchange.address) for argument in arguments))
    assert status == 2
    assert detail in stderr
