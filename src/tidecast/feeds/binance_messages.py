"""Schemas of Binance's websocket messages. Each field names its JSON key."""

import msgspec

from tidecast.feeds.events import BookDepth, ClosedBar, Event, Quote, Trade

PriceLevels = list[tuple[float, float]]  # (price, quantity), best price first


class Envelope(msgspec.Struct):
    """A message of a combined stream. `data` is decoded once the stream's type is known."""

    stream: str = ""
    data: msgspec.Raw = msgspec.Raw()


class Message(msgspec.Struct, kw_only=True):
    """The base schema. Used by itself, it decodes only the event time, which makes any stream a heartbeat."""

    event_time_ms: int = msgspec.field(default=0, name="E")  # absent from the order book messages of spot markets

    def to_event(self, source: str, time_ms: int, is_inverse: bool) -> Event | None:
        """Convert the message, if it carries an event. `time_ms` is the exchange's time when it arrived."""
        return None


class Kline(msgspec.Struct):
    open_time_ms: int = msgspec.field(name="t")
    open: float = msgspec.field(name="o")
    high: float = msgspec.field(name="h")
    low: float = msgspec.field(name="l")
    close: float = msgspec.field(name="c")
    volume: float = msgspec.field(name="v")
    quote_volume: float = msgspec.field(name="q")
    trade_count: float = msgspec.field(name="n")
    taker_buy_volume: float = msgspec.field(name="V")
    taker_buy_quote_volume: float = msgspec.field(name="Q")
    is_closed: bool = msgspec.field(name="x")


class KlineMessage(Message):
    kline: Kline = msgspec.field(name="k")

    def to_event(self, source: str, time_ms: int, is_inverse: bool) -> ClosedBar | None:
        kline = self.kline
        if not kline.is_closed:
            return None
        # An inverse contract is sized in the quote currency, so its base and quote fields are swapped.
        values = {
            "open": kline.open,
            "high": kline.high,
            "low": kline.low,
            "close": kline.close,
            "volume": kline.quote_volume if is_inverse else kline.volume,
            "quote_volume": kline.volume if is_inverse else kline.quote_volume,
            "trade_count": kline.trade_count,
            "taker_buy_volume": kline.taker_buy_quote_volume if is_inverse else kline.taker_buy_volume,
        }
        return ClosedBar(source, kline.open_time_ms, values)


class AggregateTradeMessage(Message):
    trade_time_ms: int = msgspec.field(name="T")
    price: float = msgspec.field(name="p")
    quantity: float = msgspec.field(name="q")
    first_trade_id: int = msgspec.field(name="f")
    last_trade_id: int = msgspec.field(name="l")
    is_buyer_maker: bool = msgspec.field(name="m")

    def to_event(self, source: str, time_ms: int, is_inverse: bool) -> Trade:
        trade_count = self.last_trade_id - self.first_trade_id + 1
        return Trade(
            source, self.trade_time_ms, "sell" if self.is_buyer_maker else "buy", self.price, self.quantity, trade_count
        )


class BookTickerMessage(Message):
    bid: float = msgspec.field(name="b")
    ask: float = msgspec.field(name="a")
    bid_qty: float = msgspec.field(name="B")
    ask_qty: float = msgspec.field(name="A")

    def to_event(self, source: str, time_ms: int, is_inverse: bool) -> Quote:
        return Quote(source, time_ms, self.bid, self.ask, self.bid_qty, self.ask_qty)


class DepthMessage(Message):
    spot_bids: PriceLevels = msgspec.field(default_factory=list, name="bids")
    spot_asks: PriceLevels = msgspec.field(default_factory=list, name="asks")
    futures_bids: PriceLevels = msgspec.field(default_factory=list, name="b")
    futures_asks: PriceLevels = msgspec.field(default_factory=list, name="a")

    def to_event(self, source: str, time_ms: int, is_inverse: bool) -> BookDepth:
        bid_depth = sum(quantity for _, quantity in self.spot_bids or self.futures_bids)
        ask_depth = sum(quantity for _, quantity in self.spot_asks or self.futures_asks)
        return BookDepth(source, time_ms, bid_depth, ask_depth)
