"""The events of an exchange connection. `source` is `EXCHANGE:SYMBOL`, and `time_ms` is Unix time in milliseconds."""

from collections.abc import Callable
from typing import Literal, NamedTuple

SECOND_MS = 1000
DEPTH_LEVELS = 10
ALLOWED_LATENESS_MS = 500  # how long a trade may arrive after other messages with the same timestamp


class ConnectionOpened(NamedTuple):
    """A new connection. All messages since the previous connection ended were missed."""

    source: str


class ClosedBar(NamedTuple):
    source: str
    time_ms: int  # the bar's open time
    values: dict[str, float]  # by column name


class Trade(NamedTuple):
    source: str
    time_ms: int
    side: Literal["buy", "sell", "trade"]  # the taker's side, or "trade" if it is unknown
    price: float
    quantity: float
    trade_count: int = 1  # above 1 if the exchange aggregated several trades at one price


class Quote(NamedTuple):
    """The best bid and ask. A quantity is NaN if the exchange does not report it."""

    source: str
    time_ms: int
    bid: float
    ask: float
    bid_qty: float
    ask_qty: float


class BookDepth(NamedTuple):
    """The total quantity at the best `DEPTH_LEVELS` prices of each side of the order book."""

    source: str
    time_ms: int
    bid_depth: float
    ask_depth: float


class CompletenessMarker(NamedTuple):
    """Asserts that every trade of the second that starts at `time_ms` has been emitted."""

    source: str
    time_ms: int


Event = ConnectionOpened | ClosedBar | Trade | Quote | BookDepth | CompletenessMarker
EventHandler = Callable[[Event], None]


class CompletenessTracker:
    """Emits a `CompletenessMarker` for each whole second that one connection has covered.

    A bar that lacks the marker of any of its seconds may be missing trades.
    """

    def __init__(self, emit: EventHandler) -> None:
        self._emit = emit
        self._next_second_by_source: dict[str, int] = {}
        self._watermark_second = 0

    def has_sources(self) -> bool:
        return bool(self._next_second_by_source)

    def track_source(self, source: str, time_ms: int) -> None:
        """Start tracking `source` at the first whole second after `time_ms`, unless it is already tracked."""
        self._next_second_by_source.setdefault(source, time_ms // SECOND_MS + 1)

    def advance_watermark(self, time_ms: int) -> None:
        """Emit the markers of the seconds that ended at least `ALLOWED_LATENESS_MS` before `time_ms`."""
        watermark_second = (time_ms - ALLOWED_LATENESS_MS) // SECOND_MS
        if watermark_second <= self._watermark_second:
            return
        self._watermark_second = watermark_second
        for source, next_second in self._next_second_by_source.items():
            for second in range(next_second, watermark_second):
                self._emit(CompletenessMarker(source, second * SECOND_MS))
            self._next_second_by_source[source] = max(next_second, watermark_second)
