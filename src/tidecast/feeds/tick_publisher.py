"""Publishes the trades, quotes and completeness markers of live markets to Kafka, as one line of text each."""

import asyncio
import itertools
import logging
import math
from collections.abc import Sequence
from typing import Any

from tidecast.core.errors import ServiceUnavailableError
from tidecast.core.settings import Settings
from tidecast.feeds import connections
from tidecast.feeds.events import SECOND_MS, CompletenessMarker, Event, Quote, Trade
from tidecast.feeds.kafka import KafkaCluster
from tidecast.feeds.metrics import TICKS_PUBLISHED

DELIVERY_POLL_SECONDS = 0.05
FLUSH_TIMEOUT_SECONDS = 10
logger = logging.getLogger(__name__)

Tick = Trade | Quote | CompletenessMarker


def format_tick(tick: Tick, sequence_number: int) -> str:
    """Serialize a tick in the format of docs/feeds.md.

    Lines sort lexicographically by time and then by `sequence_number`, which is how the Flink job finds a bar's first
    and last trade.
    """
    if isinstance(tick, CompletenessMarker):
        last_millisecond = tick.time_ms + SECOND_MS - 1
        return f"{last_millisecond},{sequence_number:012},{tick.source},heard"
    prefix = f"{tick.time_ms},{sequence_number:012},{tick.source}"
    if isinstance(tick, Trade):
        return f"{prefix},{tick.side},{tick.price},{tick.quantity},{tick.trade_count}"
    if math.isnan(tick.bid_qty + tick.ask_qty):
        return f"{prefix},quote,{tick.bid},{tick.ask}"
    return f"{prefix},quote,{tick.bid},{tick.ask},{tick.bid_qty},{tick.ask_qty}"


def publish_ticks(
    settings: Settings, sources: Sequence[str], cluster: KafkaCluster, idle_timeout_seconds: float
) -> None:
    """Send the ticks of live markets to the topic `PREFIX.ticks`, until SIGINT or SIGTERM.

    Parameters
    ----------
    settings : Settings
        Supplies `exchange_url`.
    sources : sequence of str
        The markets, each as `EXCHANGE:SYMBOL`. This is also the key of a market's messages.
    cluster : KafkaCluster
        Where to publish.
    idle_timeout_seconds : float
        A connection without a message for this long is reopened.

    Raises
    ------
    ServiceUnavailableError
        If Kafka is unreachable at the start, or rejects a message.
    """
    markets = connections.open_markets(settings, sources, None)
    producer = cluster.create_producer()
    topic = cluster.format_name("ticks")
    sequence_numbers = itertools.count()

    def check_delivery(error: Any, _message: Any) -> None:
        if error:
            raise ServiceUnavailableError(
                f"Kafka rejected a message for {topic}: {error.str()}. Check the topic and its permissions.",
                code="kafka_delivery_failed",
            )

    def publish_event(event: Event) -> None:
        if isinstance(event, Tick):
            # A full queue raises and so ends the connection. The lost tick's second then gets no completeness marker.
            line = format_tick(event, next(sequence_numbers))
            producer.produce(topic, line, event.source, on_delivery=check_delivery)
            TICKS_PUBLISHED.inc()

    async def poll_deliveries() -> None:
        while True:
            producer.poll(0)
            await asyncio.sleep(DELIVERY_POLL_SECONDS)

    logger.info("Publishing the ticks of %d markets to %s.", len(markets), topic)
    connection_tasks = connections.create_connection_tasks(
        markets, publish_event, tick_mode=True, idle_timeout_seconds=idle_timeout_seconds
    )
    connections.run_until_stopped([poll_deliveries, *connection_tasks])
    undelivered_count = producer.flush(FLUSH_TIMEOUT_SECONDS)
    if undelivered_count:
        logger.warning("%d messages were not delivered. Their bars will be rejected as partial.", undelivered_count)
