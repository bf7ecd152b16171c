"""ccxt's real clients, against a fake exchange on loopback."""

import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fake_exchange import HOUR_SECONDS, START_SECONDS, FakeExchange, compute_ohlcv, serve_exchange
from support import expect_error

from tidecast import read_bars
from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.data import ccxt_client
from tidecast.data.exchange import REFETCHED_BAR_COUNT
from tidecast.data.ingest import ingest_to_file, ingest_to_lake
from tidecast.spec.source import ReadOptions
from tidecast.storage.manifest import AppendResult
from tidecast.workspace import Workspace

BINANCE = "binance:ETH/USDT"
COINBASE = "coinbase:ETH/USD"
SOURCES = [BINANCE, COINBASE, "coinbaseexchange:ETH/USD"]
FROM_START = ReadOptions(since="2024-01-01")


@pytest.fixture(autouse=True)
def exchange(monkeypatch):
    """A market with a late listing, gaps at page boundaries, a gap of over two Coinbase pages, and an open candle."""
    hours = [hour for hour in range(350, 3401) if hour not in (598, 599, 1349) and not 1500 <= hour < 2200]
    open_times = [START_SECONDS + hour * HOUR_SECONDS for hour in hours]
    exchange = FakeExchange(open_times, now=open_times[-1] + HOUR_SECONDS // 2)
    with serve_exchange(exchange) as url:
        monkeypatch.setenv("TIDECAST_EXCHANGE_URL", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("ccxt.Exchange.throttle", lambda *_: None)
        yield exchange


@pytest.fixture
def workspace(home, exchange):
    return Workspace.from_environment()


@pytest.fixture
def retry_delays(monkeypatch):
    """The delays before retries, in seconds, which are recorded instead of slept."""
    delays = []
    monkeypatch.setattr(ccxt_client, "time", SimpleNamespace(sleep=delays.append))
    return delays


def assert_has_candles(frame, open_times):
    assert list(frame["timestamp"].array.asi8 // 10**9) == open_times
    np.testing.assert_array_equal(
        frame[["open", "high", "low", "close", "volume"]], list(map(compute_ohlcv, open_times))
    )


@pytest.mark.parametrize("source", SOURCES)
def test_every_closed_bar_is_read_once_across_pages_and_gaps(exchange, source):
    assert_has_candles(read_bars(source, since="2024-01-01"), exchange.open_times[:-1])
    assert len(exchange.page_requests) > 2


@pytest.mark.parametrize("source", SOURCES)
def test_bar_is_included_from_its_close_time_on(exchange, source):
    exchange.now = exchange.open_times[-1] + HOUR_SECONDS - 1
    assert read_bars(source, since="2024-05-20")["timestamp"].iloc[-1].timestamp() == exchange.open_times[-2]
    exchange.now += 1
    assert read_bars(source, since="2024-05-20")["timestamp"].iloc[-1].timestamp() == exchange.open_times[-1]


@pytest.mark.parametrize("source", SOURCES)
def test_since_and_until_within_a_bar_exclude_that_bar(exchange, source):
    bars = read_bars(source, since="2024-01-20T00:30", until="2024-02-20T02:30")
    expected_times = [time for time in exchange.open_times if 457 <= (time - START_SECONDS) // HOUR_SECONDS <= 1201]
    assert_has_candles(bars, expected_times)


def test_binance_bars_include_order_flow_columns(exchange):
    bars = read_bars("Binance:eth/usdt", interval="60m")
    assert_has_candles(bars, exchange.open_times[:-1])
    assert (bars["taker_buy_volume"] == bars["volume"] / 2).all()
    assert (bars["quote_volume"] == 900.5).all()
    assert (bars["trade_count"] == 42).all()


def test_every_request_passes_through_the_rate_limiter(exchange, monkeypatch):
    request_costs = []
    monkeypatch.setattr("ccxt.Exchange.throttle", lambda _, cost: request_costs.append(cost))
    read_bars(BINANCE, since="2024-01-01")
    assert len(request_costs) >= len(exchange.page_requests) > 0


@pytest.mark.parametrize("source", [BINANCE, COINBASE])
def test_retries_use_retry_after_or_exponential_backoff(exchange, retry_delays, source):
    exchange.on_page_request = {2: (429, {"Retry-After": "7"}), 3: (418, {"Retry-After": "30"}), 4: (503, {})}.get
    assert_has_candles(read_bars(source, since="2024-01-01"), exchange.open_times[:-1])
    assert retry_delays == [7, 30, 4]


@pytest.mark.parametrize(
    ("error_response", "code", "detail", "request_count"),
    [
        ((451, {}), "exchange_region_blocked", "binanceus", 1),
        ((418, {"Retry-After": "7200"}), "exchange_ip_banned", "7200", 1),
        ((503, {}), "exchange_unavailable", BINANCE, 5),
    ],
)
def test_persistent_failure_raises_service_unavailable(
    exchange, retry_delays, error_response, code, detail, request_count
):
    exchange.on_page_request = lambda _: error_response
    with expect_error(code, ServiceUnavailableError) as error:
        read_bars(BINANCE)
    assert detail in str(error.value)
    assert len(exchange.page_requests) == request_count
    assert len(retry_delays) == request_count - 1


@pytest.mark.parametrize(
    ("source", "options", "code", "detail"),
    [
        ("binanse:ETH/USDT", {}, "unknown_source", "'binanse'"),
        ("bitflyer:BTC/JPY", {}, "unsupported_exchange", "bitflyer"),
        ("binance:ETH/XYZ", {}, "unknown_market", "ETH/XYZ"),
        (COINBASE, {"interval": "4h"}, "unsupported_interval", "4h.*1m"),
        (BINANCE, {"until": "2020-01-01"}, "no_rows", "--until"),
    ],
)
def test_invalid_source_raises_input_error(source, options, code, detail):
    with expect_error(code, InputError) as error:
        read_bars(source, **options)
    assert error.match(detail)


def test_incremental_ingest_fetches_one_page_and_counts_revisions(workspace, exchange, tmp_path):
    initial = ingest_to_lake(workspace, BINANCE, FROM_START)
    assert initial.name == "binance-eth-usdt-1h"
    assert initial.append_result == AppendResult(added=len(exchange.open_times) - 1)

    exchange.page_requests.clear()
    exchange.now += HOUR_SECONDS
    exchange.revised_volumes[exchange.open_times[-5]] = 9999.0
    update = ingest_to_lake(workspace, BINANCE, ReadOptions())
    assert (update.append_result.added, update.append_result.revised) == (1, 1)
    assert len(exchange.page_requests) == 1
    assert len(update.read_result.frame) <= REFETCHED_BAR_COUNT + 1

    ingest_to_file(workspace, BINANCE, ReadOptions(), tmp_path / "all.parquet", initial.name)
    assert len(pd.read_parquet(tmp_path / "all.parquet")) == len(exchange.open_times)


def test_earlier_since_backfills_before_the_stored_bars(workspace, exchange):
    ingest_to_lake(workspace, COINBASE, ReadOptions(since="2024-04-15"), "eth")
    ingest_to_lake(workspace, COINBASE, FROM_START, "eth")
    assert_has_candles(workspace.lake.read("eth"), exchange.open_times[:-1])


def test_killed_backfill_resumes_after_its_last_page(workspace, exchange):
    def kill_at_third_page(request_number):
        if request_number == 3:
            process.kill()

    exchange.on_page_request = kill_at_third_page
    script = "from tidecast.cli import main; main()"
    process = subprocess.Popen([sys.executable, "-c", script, "ingest", BINANCE, "--since", "2024", "--name", "eth"])
    assert process.wait() == -signal.SIGKILL
    assert_has_candles(workspace.lake.read("eth"), exchange.open_times[:1998])

    exchange.page_requests.clear()
    ingest_to_lake(workspace, BINANCE, FROM_START, "eth")
    assert len(exchange.page_requests) == 1
    assert_has_candles(workspace.lake.read("eth"), exchange.open_times[:-1])


def test_another_market_is_refused_before_any_page_is_written(workspace):
    ingest_to_lake(workspace, BINANCE, ReadOptions(since="2024-05-01"), "eth")
    earlier_range = ReadOptions(since="2024-01-01", until="2024-03-01")
    with expect_error("series_source_mismatch", InputError):
        ingest_to_lake(workspace, COINBASE, earlier_range, "eth")
    assert workspace.lake.get_manifest("eth").revision == 1
    ingest_to_lake(workspace, COINBASE, earlier_range, "eth", replace=True)
    assert workspace.lake.get_manifest("eth").markets == [COINBASE]
    workspace.lake.restore("eth", 1)
    assert workspace.lake.get_manifest("eth").markets == [BINANCE]
