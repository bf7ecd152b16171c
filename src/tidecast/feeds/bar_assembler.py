"""Assembly of one market's events into closed bars and backfill requests. This module does no I/O."""

from collections import deque
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import pandas as pd

from tidecast.data.aggregate import aggregate_ticks
from tidecast.data.exchange import MILLISECOND_NS
from tidecast.feeds.events import (
    SECOND_MS,
    BookDepth,
    ClosedBar,
    CompletenessMarker,
    ConnectionOpened,
    Event,
    Quote,
    Trade,
)
from tidecast.feeds.metrics import REJECTED_MESSAGES
from tidecast.storage.frames import to_timestamps
from tidecast.storage.manifest import TimeSpan

BOOK_HISTORY_BARS = 8

BookEvent = TypeVar("BookEvent", Quote, BookDepth)


class BackfillRequest(NamedTuple):
    """A request to fetch bars from the exchange's REST API."""

    span: TimeSpan | None = None  # None: from the newest stored bars until now


WriteJob = ClosedBar | BackfillRequest


class _BookHistory(Generic[BookEvent]):
    """The last order book event of each recent bar. A bar's close is reported after the next bar has begun."""

    def __init__(self, step_ms: int) -> None:
        self._step_ms = step_ms
        self._events: deque[BookEvent] = deque(maxlen=BOOK_HISTORY_BARS)

    def record_event(self, event: BookEvent) -> None:
        if self._events and self._events[-1].time_ms // self._step_ms == event.time_ms // self._step_ms:
            self._events.pop()
        self._events.append(event)

    def find_last_before(self, time_ms: int) -> BookEvent | None:
        return next((event for event in reversed(self._events) if event.time_ms < time_ms), None)


class BarAssembler:
    """Turns the events of the market `source` into bars of `step_ns`, and passes each resulting job to `submit`."""

    def __init__(self, source: str, step_ns: int, submit: Callable[[WriteJob], None]) -> None:
        self._source = source
        self._step_ns = step_ns
        self._step_ms = step_ns // MILLISECOND_NS
        self._submit = submit
        self._reset_state()

    def _reset_state(self) -> None:
        self._quotes: _BookHistory[Quote] = _BookHistory(self._step_ms)
        self._depths: _BookHistory[BookDepth] = _BookHistory(self._step_ms)
        self._pending_trades: list[Trade] = []
        self._complete_range_ms = range(0)  # No trade within this range was missed.

    def handle_event(self, event: Event) -> None:
        match event:
            case Quote():
                self._quotes.record_event(event)
            case BookDepth():
                self._depths.record_event(event)
            case Trade():
                self._pending_trades.append(event)
            case ClosedBar():
                self._submit_bar(event)
            case CompletenessMarker():
                self._extend_complete_range(event)
            case ConnectionOpened():
                self._reset_state()
                self._submit(BackfillRequest())

    def _submit_bar(self, bar: ClosedBar) -> None:
        """Submit `bar` with the state of the order book just before its close."""
        close_time_ms = bar.time_ms + self._step_ms
        values = dict(bar.values)
        quote = self._quotes.find_last_before(close_time_ms)
        if quote is not None:
            values |= {"spread": quote.ask - quote.bid, "bid_qty": quote.bid_qty, "ask_qty": quote.ask_qty}
        depth = self._depths.find_last_before(close_time_ms)
        if depth is not None:
            values |= {"bid_depth": depth.bid_depth, "ask_depth": depth.ask_depth}
        self._submit(bar._replace(values=values))

    def _extend_complete_range(self, marker: CompletenessMarker) -> None:
        start_ms = self._complete_range_ms.start if self._complete_range_ms else marker.time_ms
        end_ms = marker.time_ms + SECOND_MS
        self._complete_range_ms = range(start_ms, end_ms)
        if end_ms % self._step_ms == 0:
            self._close_bar(end_ms - self._step_ms, end_ms)

    def _close_bar(self, open_time_ms: int, close_time_ms: int) -> None:
        """Aggregate the bar's trades. If some may be missing, request the exchange's candle instead."""
        trades = pd.DataFrame(self._pending_trades, columns=Trade._fields).sort_values("time_ms", kind="stable")
        self._pending_trades = [trade for trade in self._pending_trades if trade.time_ms >= close_time_ms]
        times_ms = trades["time_ms"]

        late_times_ms = times_ms[times_ms.between(self._complete_range_ms.start, open_time_ms - 1)]
        if len(late_times_ms):
            REJECTED_MESSAGES.labels("late").inc(len(late_times_ms))
            refetch_start_ns = int(late_times_ms.min()) * MILLISECOND_NS - self._step_ns
            self._submit(BackfillRequest((refetch_start_ns, open_time_ms * MILLISECOND_NS)))

        bar_trades = trades[times_ms.between(open_time_ms, close_time_ms - 1)]
        if open_time_ms not in self._complete_range_ms or not len(bar_trades):
            self._submit(BackfillRequest())
            return
        ticks = bar_trades.assign(timestamp=to_timestamps(bar_trades["time_ms"].to_numpy() * MILLISECOND_NS))
        values = aggregate_ticks(ticks, self._step_ns, []).iloc[0, 1:].to_dict()
        self._submit_bar(ClosedBar(self._source, open_time_ms, values))
