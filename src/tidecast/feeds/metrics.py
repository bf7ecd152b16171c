"""The Prometheus metrics of the feed and the Kafka consumer."""

from prometheus_client import Counter, Gauge

BARS_ADDED = Counter("tidecast_feed_bars", "Bars added to the lake.", ["series", "via"])
NEWEST_CLOSE_SECONDS = Gauge(
    "tidecast_feed_newest_close_seconds", "The close time of the newest bar written.", ["series"]
)
RECONNECTS = Counter("tidecast_feed_reconnects", "Connections that were lost, refused or timed out.", ["exchange"])
REJECTED_MESSAGES = Counter("tidecast_feed_rejected", "Messages that were not used.", ["reason"])
WRITE_FAILURES = Counter("tidecast_feed_failures", "Backfills and writes that failed and will be retried.", ["series"])
TICKS_PUBLISHED = Counter("tidecast_feed_ticks", "Messages passed to the Kafka producer.")
