"""Paginated downloads of closed bars from any ccxt exchange."""

import copy
import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import ccxt
import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.settings import Settings
from tidecast.core.time import MONTH_NS, format_timestamp, parse_duration_ns
from tidecast.data.calendar import Calendar
from tidecast.data.ccxt_client import call_with_retries, create_client
from tidecast.spec.source import ReadOptions
from tidecast.storage.frames import get_times_ns, to_timestamps
from tidecast.storage.manifest import TimeSpan

MILLISECOND_NS = 10**6
DEFAULT_INTERVAL = "1h"
DEFAULT_BAR_COUNT = 20_000
REFETCHED_BAR_COUNT = 50  # The newest stored bars are fetched again, to pick up revisions.
DEFAULT_PAGE_LIMIT = 100  # for exchanges whose limit ccxt does not know
MAX_PAGE_LIMIT = 1000
# These exchanges search the whole requested range. Others may silently cap it at `DEFAULT_PAGE_LIMIT` bars.
_FULL_RANGE_EXCHANGE_PREFIXES = ("binance", "coinbase")
_OHLCV_COLUMNS = ("open", "high", "low", "close", "volume")
_ORDER_FLOW_COLUMNS = ("quote_volume", "trade_count", "taker_buy_volume")  # only from Binance


class BarPage(NamedTuple):
    """The result of one request for bars."""

    bars: pd.DataFrame  # closed bars only; empty within a gap
    span: TimeSpan  # the open times that the request covered
    fraction_done: float


class ExchangeMarket:
    """One market of a ccxt exchange, at one bar interval. Construction makes no request.

    Parameters
    ----------
    settings : Settings
        Supplies `exchange_url`, which replaces the exchange's hosts.
    source : str
        `EXCHANGE:SYMBOL`, such as `binance:ETH/USDT`.
    interval : str or None
        The bar interval. By default, one hour.

    Raises
    ------
    InputError
        If ccxt has no such exchange, or the exchange offers no bars of this interval.
    """

    def __init__(self, settings: Settings, source: str, interval: str | None) -> None:
        exchange_id, _, symbol = source.partition(":")
        if exchange_id.lower() not in ccxt.exchanges:
            raise InputError(
                f"{source} is not a file, and {exchange_id!r} is not a known source type. Use a path, s3://, "
                "lake:NAME, yahoo:AAPL, sample:nasdaq, sim: or a ccxt exchange, as in binance:ETH/USDT.",
                code="unknown_source",
            )
        self.exchange_id = exchange_id.lower()
        self.symbol = symbol.strip().upper()
        self.interval = interval or DEFAULT_INTERVAL
        self.calendar = Calendar(parse_duration_ns(self.interval))
        self.mirror_url = settings.exchange_url
        self.client = create_client(self.exchange_id, self.symbol, self.mirror_url)
        self.timeframe = self._find_timeframe()

    @property
    def source(self) -> str:
        """The normalized `EXCHANGE:SYMBOL`."""
        return f"{self.exchange_id}:{self.symbol}"

    def with_symbol(self, symbol: str) -> Self:
        """Return another market of the same type, which shares this one's client, market list and rate limit."""
        market = copy.copy(self)
        market.symbol = symbol.strip().upper()
        return market

    def load_metadata(self) -> dict[str, Any]:
        """Return ccxt's market structure for the symbol. The client requests the market list only once."""
        markets = self._send_request(self.client.load_markets)
        if self.symbol not in markets:
            raise InputError(
                f"{self.exchange_id} has no market {self.symbol}. Write it as ETH/USDT or ETH/USDT:USDT.",
                code="unknown_market",
            )
        return markets[self.symbol]

    def iter_pages(self, options: ReadOptions, fetched_spans: Sequence[TimeSpan] = ()) -> Iterator[BarPage]:
        """Request closed bars in ascending time order, and yield each page.

        Parameters
        ----------
        options : ReadOptions
            `since` and `until` bound the download. Without `since`, it starts at the first of `fetched_spans`, or
            else `DEFAULT_BAR_COUNT` bars before its end.
        fetched_spans : sequence of TimeSpan
            Open times to skip, in ascending order. The last `REFETCHED_BAR_COUNT` bars are requested anyway.
        """
        self.load_metadata()
        # Read the clock before the first page, so that a bar downloaded while still open never counts as closed.
        cutoff_ns = min(time.time_ns(), self._fetch_server_time_ns())
        if options.until:
            cutoff_ns = min(cutoff_ns, pd.Timestamp(options.until).value)
        end_ns = int(self.calendar.advance(np.array([cutoff_ns]), -1)[0]) + MILLISECOND_NS
        start_ns = self._choose_start_ns(options, fetched_spans, end_ns)
        skipped_spans = list(fetched_spans)
        if skipped_spans:
            last_start_ns, last_end_ns = skipped_spans.pop()
            skipped_spans.append((last_start_ns, last_end_ns - REFETCHED_BAR_COUNT * self.calendar.step))

        cursor_ns = _skip_spans(start_ns, skipped_spans)
        while cursor_ns < end_ns:
            bars, next_cursor_ns = self._fetch_page(cursor_ns)
            is_closed = self.calendar.get_close_times(get_times_ns(bars)) <= cutoff_ns
            covered_until_ns = min(next_cursor_ns, end_ns)
            fraction_done = (covered_until_ns - start_ns) / (end_ns - start_ns)
            yield BarPage(bars[is_closed], (cursor_ns, covered_until_ns), fraction_done)
            cursor_ns = _skip_spans(next_cursor_ns, skipped_spans)

    def read_bars(self, options: ReadOptions, notes: list[Note]) -> pd.DataFrame:
        """Download the closed bars that `options` selects as one canonical frame, and append a note to `notes`."""
        frames = [page.bars for page in self.iter_pages(options) if len(page.bars)]
        if not frames:
            return pd.DataFrame({"timestamp": to_timestamps(np.empty(0, np.int64)), "close": np.empty(0)})
        bars = pd.concat(frames, ignore_index=True)
        first_time = format_timestamp(int(get_times_ns(bars)[0]))
        message = f"{self.exchange_id} returned {self.interval} bars from {first_time} on."
        notes.append(Note("exchange_history_start", len(bars), message))
        return bars

    def _find_timeframe(self) -> str:
        """Return the exchange's name for the interval."""
        if not self.client.has.get("fetchOHLCV"):
            raise InputError(
                f"ccxt cannot fetch bars from {self.exchange_id}. Use another exchange, or files.",
                code="unsupported_exchange",
            )
        timeframes = [name for name in self.client.timeframes or () if re.fullmatch(r"\d+[smhdwM]", name)]
        timeframe_by_step = {parse_duration_ns(name): name for name in timeframes}
        if self.calendar.step not in timeframe_by_step:
            raise InputError(
                f"{self.exchange_id} has no {self.interval} bars. It has: {', '.join(timeframes)}. "
                "Ingest shorter bars, and read them from the lake with --interval.",
                code="unsupported_interval",
            )
        return timeframe_by_step[self.calendar.step]

    def _fetch_server_time_ns(self) -> int:
        """Return the exchange's time, or the local time if the exchange has no such endpoint."""
        if not self.client.has.get("fetchTime"):
            return time.time_ns()
        return self._send_request(self.client.fetch_time) * MILLISECOND_NS

    def _choose_start_ns(self, options: ReadOptions, fetched_spans: Sequence[TimeSpan], end_ns: int) -> int:
        if options.since:
            return pd.Timestamp(options.since).value
        if fetched_spans:
            return fetched_spans[0][0]
        return max(end_ns - DEFAULT_BAR_COUNT * self.calendar.step, 0)

    def _fetch_page(self, cursor_ns: int) -> tuple[pd.DataFrame, int]:
        """Return the bars that open from `cursor_ns` on, closed or not, and the cursor of the next page."""
        page_limit = self.client.feature_value(self.symbol, "fetchOHLCV", "limit") or DEFAULT_PAGE_LIMIT
        # One below the limit, since some exchanges include both ends of the range.
        page_size = min(page_limit, MAX_PAGE_LIMIT) - 1
        request = partial(self.client.fetch_ohlcv, self.symbol, self.timeframe, cursor_ns // MILLISECOND_NS, page_size)
        bars = _convert_candles(self._send_request(request), cursor_ns)

        step_ns = self.calendar.step
        if len(bars):
            # Months differ in length, so advance by half a step: past the last bar's open, and before the next one's.
            advance_ns = step_ns // 2 if step_ns % MONTH_NS == 0 else step_ns
            return bars, int(get_times_ns(bars)[-1]) + advance_ns
        # An empty page may be a gap, so continue after the range that the exchange is known to have searched.
        if self.exchange_id.startswith(_FULL_RANGE_EXCHANGE_PREFIXES):
            return bars, cursor_ns + page_size * step_ns
        return bars, cursor_ns + min(page_size, DEFAULT_PAGE_LIMIT - 1) * step_ns

    def _send_request(self, request: Callable[[], Any]) -> Any:
        return call_with_retries(self.client, self.source, request)


def _skip_spans(cursor_ns: int, spans: Sequence[TimeSpan]) -> int:
    """Return the end of the span that contains `cursor_ns`, or `cursor_ns` itself if none does."""
    return max([cursor_ns, *(end_ns for start_ns, end_ns in spans if start_ns <= cursor_ns)])


def _convert_candles(candles: list[list[Any]], since_ns: int) -> pd.DataFrame:
    """Convert ccxt's OHLCV lists to a canonical frame, without duplicates, earlier bars and bars that lack a close."""
    values_by_open_time = {}
    for open_time_ms, *values in candles:
        close = values[_OHLCV_COLUMNS.index("close")]
        if open_time_ms * MILLISECOND_NS >= since_ns and close:
            values_by_open_time[open_time_ms] = values
    open_times_ms = sorted(values_by_open_time)
    rows = [values_by_open_time[open_time_ms] for open_time_ms in open_times_ms]
    matrix = np.array(rows, np.float64) if rows else np.empty((0, len(_OHLCV_COLUMNS)))
    columns = dict(zip(_OHLCV_COLUMNS + _ORDER_FLOW_COLUMNS, matrix.T, strict=False))
    return pd.DataFrame({"timestamp": to_timestamps(np.array(open_times_ms, np.int64) * MILLISECOND_NS), **columns})
