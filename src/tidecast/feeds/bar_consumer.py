"""Writes the Flink job's bars from Kafka to the lake.

Delivery is at least once: offsets are committed after the write, and the write is idempotent.
"""

import logging
import signal
import threading
import time
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from tidecast.core.errors import InputError, ServiceUnavailableError, TidecastError
from tidecast.core.time import DAY_NS, SECOND_NS, parse_duration_ns
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.data.ingest import derive_series_name
from tidecast.feeds.kafka import KafkaCluster
from tidecast.feeds.metrics import BARS_ADDED, NEWEST_CLOSE_SECONDS, REJECTED_MESSAGES
from tidecast.spec.source import ReadOptions
from tidecast.storage.frames import to_timestamps
from tidecast.storage.lake import Lake
from tidecast.storage.manifest import Origin

MILLISECOND_NS = 10**6
MAX_BATCH_SIZE = 10_000
POLL_TIMEOUT_SECONDS = 0.2
FLUSH_TIMEOUT_SECONDS = 60
MAX_DEAD_LETTER_BYTES = 10_000
MAX_CAUSE_LENGTH = 500
MAX_LOGGED_CAUSE_LENGTH = 200
logger = logging.getLogger(__name__)


class BarMessage(msgspec.Struct):
    """A message of the topic `PREFIX.bars`."""

    symbol: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9]", max_length=90)]
    interval: Literal["1s", "5s", "30s", "1m"]
    open_time_ms: Annotated[int, msgspec.Meta(ge=10**12, lt=4 * 10**12)] = msgspec.field(name="time")
    open: float
    high: float
    low: float
    close: float
    volume: float
    trade_count: float | None = None
    taker_buy_volume: float | None = None
    spread: float | None = None
    bid_qty: float | None = None
    ask_qty: float | None = None
    marker_count: int = msgspec.field(default=0, name="heard")  # completeness markers: one per second is expected


_METADATA_FIELDS = ("symbol", "interval", "open_time_ms", "marker_count")
VALUE_COLUMNS = tuple(name for name in BarMessage.__struct_fields__ if name not in _METADATA_FIELDS)
_BAR_DECODER = msgspec.json.Decoder(BarMessage)


class RejectedMessage(NamedTuple):
    """A Kafka message that goes to the dead-letter topic."""

    reason: Literal["malformed", "partial"]
    cause: str
    message: Any


class _PartialBarError(Exception):
    """A bar does not have exactly one completeness marker per second, so it may lack or repeat trades."""


def consume_bars(
    lake: Lake, cluster: KafkaCluster, group_id: str, intervals: Collection[str], allow_partial: bool
) -> None:
    """Write the bars of the topic `PREFIX.bars` to the lake, until SIGINT or SIGTERM.

    Parameters
    ----------
    lake : Lake
        Gets one series per symbol and interval.
    cluster : KafkaCluster
        Where to consume. Invalid bars go to its topic `PREFIX.dead`.
    group_id : str
        The consumer group.
    intervals : collection of str
        The bar intervals to write. Other bars are skipped.
    allow_partial : bool
        Whether to write bars that lack completeness markers.

    Raises
    ------
    TidecastError
        If a write fails. The offsets of that batch are not committed.
    """
    stop_requested = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_requested.set())
    consumer = cluster.create_consumer(group_id)
    producer = cluster.create_producer()
    bars_topic = cluster.format_name("bars")
    consumer.subscribe([bars_topic])
    logger.info("Writing %s to the lake at %s.", bars_topic, lake.uri)
    try:
        while not stop_requested.is_set():
            messages = _poll_batch(consumer)
            if messages:
                rejected_messages = store_bars(lake, messages, intervals, allow_partial)
                _publish_dead_letters(producer, cluster.format_name("dead"), rejected_messages)
                _commit_offsets(consumer)
    finally:
        consumer.close()


def _poll_batch(consumer: Any) -> list[Any]:
    """Wait for one message, and return it with those already buffered. Error events are logged or raised."""
    events = consumer.consume(1, POLL_TIMEOUT_SECONDS)
    if events:
        events += consumer.consume(MAX_BATCH_SIZE, 0)
    messages = []
    for event in events:
        error = event.error()
        if not error:
            messages.append(event)
        elif error.fatal():
            raise ServiceUnavailableError(f"Kafka failed: {error.str()}.", code="kafka_unavailable")
        else:
            logger.warning("Kafka: %s", error.str())
    return messages


def _commit_offsets(consumer: Any) -> None:
    from confluent_kafka import KafkaException

    try:
        consumer.commit(asynchronous=False)
    except KafkaException as error:
        # Usually a group rebalance. The partition's next owner repeats the write.
        logger.warning("The offsets were not committed: %s", error.args[0].str())


def store_bars(
    lake: Lake, messages: Sequence[Any], intervals: Collection[str], allow_partial: bool
) -> list[RejectedMessage]:
    """Write the valid bars among Kafka `messages` with one append per series, and return the invalid messages."""
    rows_by_series: dict[tuple[str, str], dict[int, np.ndarray]] = {}
    rejected_messages = []
    for message in messages:
        try:
            bar = _BAR_DECODER.decode(message.value() or b"")
            if bar.interval in intervals:
                values = _extract_valid_values(bar, allow_partial)
                rows_by_series.setdefault((bar.symbol, bar.interval), {})[bar.open_time_ms * MILLISECOND_NS] = values
        except _PartialBarError as error:
            rejected_messages.append(RejectedMessage("partial", str(error), message))
        except (msgspec.DecodeError, UnicodeError, RecursionError, TidecastError) as error:
            rejected_messages.append(RejectedMessage("malformed", str(error), message))
    for (symbol, interval), rows in rows_by_series.items():
        _append_rows(lake, symbol, interval, rows)
    return rejected_messages


def _extract_valid_values(bar: BarMessage, allow_partial: bool) -> np.ndarray:
    """Validate `bar`, and return its `VALUE_COLUMNS`, with NaN for those it lacks."""
    open_time_ns = bar.open_time_ms * MILLISECOND_NS
    step_ns = parse_duration_ns(bar.interval)
    if open_time_ns % step_ns or open_time_ns > time.time_ns() + DAY_NS:
        raise InputError(
            f"{bar.open_time_ms} is not the open time of a past {bar.interval} bar.", code="invalid_open_time"
        )
    values = np.array([getattr(bar, name) for name in VALUE_COLUMNS], np.float64)
    columns = dict(zip(VALUE_COLUMNS, values[:, None], strict=True))
    check_bars(Bars(np.array([open_time_ns]), columns, Calendar(step_ns)))
    second_count = step_ns // SECOND_NS
    if bar.marker_count != second_count and not allow_partial:
        raise _PartialBarError(f"The bar has {bar.marker_count} completeness markers for its {second_count} seconds.")
    return values


def _append_rows(lake: Lake, symbol: str, interval: str, rows_by_open_time: dict[int, np.ndarray]) -> None:
    name = derive_series_name(symbol, ReadOptions(interval=interval)).lower()
    open_times_ns = sorted(rows_by_open_time)
    frame = pd.DataFrame([rows_by_open_time[open_time_ns] for open_time_ns in open_times_ns], columns=VALUE_COLUMNS)
    frame.insert(0, "timestamp", to_timestamps(np.array(open_times_ns)))
    result = lake.append(name, frame, interval, origin=Origin(f"kafka {symbol}"))
    BARS_ADDED.labels(name, "kafka").inc(result.added)
    NEWEST_CLOSE_SECONDS.labels(name).set((open_times_ns[-1] + parse_duration_ns(interval)) / SECOND_NS)


def _publish_dead_letters(producer: Any, topic: str, rejected_messages: Sequence[RejectedMessage]) -> None:
    """Send `rejected_messages` to `topic`, and wait until Kafka has acknowledged them all."""
    if not rejected_messages:
        return
    delivery_errors = []
    for reason, cause, message in rejected_messages:
        dead_letter = {
            "reason": reason,
            "message": (message.value() or b"")[:MAX_DEAD_LETTER_BYTES].decode(errors="replace"),
            "cause": cause[:MAX_CAUSE_LENGTH],
            "from": f"{message.topic()}[{message.partition()}]@{message.offset()}",
        }
        producer.produce(
            topic, msgspec.json.encode(dead_letter), on_delivery=lambda error, _: delivery_errors.append(error)
        )
        REJECTED_MESSAGES.labels(reason).inc()
    undelivered_count = producer.flush(FLUSH_TIMEOUT_SECONDS)
    if undelivered_count or any(delivery_errors):
        raise ServiceUnavailableError(
            f"Kafka did not accept a message for {topic}. Check the topic and its permissions.",
            code="kafka_delivery_failed",
        )
    first_cause = rejected_messages[0].cause[:MAX_LOGGED_CAUSE_LENGTH]
    logger.warning("Sent %d messages to %s. The first cause: %s", len(rejected_messages), topic, first_cause)
