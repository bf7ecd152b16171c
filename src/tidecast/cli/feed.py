"""The `feed` command, and the two steps that follow it on the Kafka route: `flink-sql` and `consume`."""

import logging
import time
from pathlib import Path
from typing import Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.core.errors import InputError, create_unknown_name_error

FLINK_INTERVALS = ("1s", "5s", "30s", "1m")
SECRET_FILE_MODE = 0o640
DEFAULT_FILE_MODE = 0o666

KafkaServersOption = Annotated[
    str,
    typer.Option(
        "--kafka", help="Kafka's bootstrap servers, separated by commas.", metavar="HOST:PORT", show_default=False
    ),
]
TopicPrefixOption = Annotated[
    str, typer.Option("--prefix", help="The topics are PREFIX.ticks, PREFIX.bars and PREFIX.dead.")
]
KafkaConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--kafka-config",
        help="A file of Kafka client properties, such as credentials, as key=value lines. By default none.",
    ),
]
MetricsPortOption = Annotated[
    int | None,
    typer.Option(
        "--metrics-port",
        help="Serve Prometheus metrics on this port. By default they are not served.",
        min=1,
        max=65535,
    ),
]
MetricsHostOption = Annotated[str, typer.Option("--host", help="The address that the metrics server binds to.")]


@register_command("Production", "feed")
def run_feed(
    sources: Annotated[
        list[str], typer.Argument(help="Markets: binance:ETH/USDT, or eth=binance:ETH/USDT.", metavar="[NAME=]SOURCE")
    ],
    name: Annotated[
        str | None, typer.Option(help="The series in the lake. By default the name that `ingest` uses.")
    ] = None,
    interval: Annotated[
        str | None,
        typer.Option(help="The bar interval, such as 1m or 4h, up to 1d. By default that of the named series, or 1h."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(help="Where a new series starts, such as 2024-01-31. By default 20,000 bars ago.", metavar="TIME"),
    ] = None,
    idle_timeout_seconds: Annotated[
        float, typer.Option("--silence", help="Reconnect after this many seconds without a message.", min=0.1)
    ] = 30,
    kafka_servers: Annotated[
        str | None,
        typer.Option(
            "--kafka",
            help="Publish ticks to these Kafka bootstrap servers. By default bars are written to the lake.",
            metavar="HOST:PORT",
        ),
    ] = None,
    topic_prefix: TopicPrefixOption = "tidecast",
    kafka_config_path: KafkaConfigOption = None,
    metrics_port: MetricsPortOption = None,
    metrics_host: MetricsHostOption = "127.0.0.1",
) -> None:
    """Follow exchanges live: write closed bars to the lake, or trades and quotes to Kafka."""
    from tidecast.spec.source import ReadOptions

    options = ReadOptions.parse({"interval": interval, "since": since})
    series_names = [source.rpartition("=")[0] or name for source in sources]
    markets = [source.rpartition("=")[2] for source in sources]
    if kafka_servers and (any(series_names) or interval or since):
        raise InputError(
            "With --kafka the feed publishes ticks, not bars. Omit series names, --interval and --since.",
            code="conflicting_options",
        )
    # Each bar is logged only when there is a single market.
    _configure_logging(logging.DEBUG if len(sources) == 1 else logging.INFO)
    _start_metrics_server(metrics_host, metrics_port)
    workspace = get_workspace()
    if kafka_servers:
        from tidecast.feeds.kafka import KafkaCluster
        from tidecast.feeds.tick_publisher import publish_ticks

        cluster = KafkaCluster.from_options(kafka_servers, topic_prefix, kafka_config_path)
        publish_ticks(workspace.settings, markets, cluster, idle_timeout_seconds)
    else:
        from tidecast.feeds.bar_writer import follow_markets

        follow_markets(workspace, markets, series_names, options, idle_timeout_seconds)


@register_command("Production", "flink-sql")
def print_flink_sql(
    kafka_servers: KafkaServersOption,
    topic_prefix: TopicPrefixOption = "tidecast",
    kafka_config_path: KafkaConfigOption = None,
    lateness_seconds: Annotated[
        float, typer.Option("--lateness", help="Seconds by which the watermark trails the newest tick.", min=1, max=600)
    ] = 2,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Write the script to this file. By default it is printed.")
    ] = None,
) -> None:
    """Print the Flink SQL job that aggregates the feed's ticks into bars."""
    from tidecast.core.atomic import replace_atomically
    from tidecast.feeds.flink_job import render_kafka_job
    from tidecast.feeds.kafka import KafkaCluster

    if kafka_config_path and not output_path:
        raise InputError(
            "The script would contain the secrets of --kafka-config, so it is not printed. Give --out.",
            code="missing_output_path",
        )
    if output_path:
        from tidecast.data.export import check_output_is_not_input

        check_output_is_not_input(output_path, kafka_config_path)
    cluster = KafkaCluster.from_options(kafka_servers, topic_prefix, kafka_config_path)
    script = render_kafka_job(cluster, lateness_seconds)
    if not output_path:
        print(script)
        return
    with replace_atomically(output_path) as temporary_path:
        temporary_path.touch(SECRET_FILE_MODE if kafka_config_path else DEFAULT_FILE_MODE)
        temporary_path.write_text(script + "\n")


@register_command("Production", "consume")
def run_consumer(
    kafka_servers: KafkaServersOption,
    topic_prefix: TopicPrefixOption = "tidecast",
    kafka_config_path: KafkaConfigOption = None,
    group_id: Annotated[str | None, typer.Option("--group", help="The consumer group. By default PREFIX.lake.")] = None,
    intervals: Annotated[
        str, typer.Option(help="The bar intervals to write, separated by commas: any of 1s, 5s, 30s and 1m.")
    ] = ",".join(FLINK_INTERVALS),
    allow_partial: Annotated[
        bool,
        typer.Option(
            "--allow-partial",
            help="Write bars that lack completeness markers, as from your own producer. By default they are rejected.",
        ),
    ] = False,
    metrics_port: MetricsPortOption = None,
    metrics_host: MetricsHostOption = "127.0.0.1",
) -> None:
    """Write the Flink job's bars from Kafka to the lake."""
    from tidecast.feeds.bar_consumer import consume_bars
    from tidecast.feeds.kafka import KafkaCluster

    requested_intervals = {interval.strip().lower() for interval in intervals.split(",")}
    unknown_intervals = requested_intervals - set(FLINK_INTERVALS)
    if unknown_intervals:
        raise create_unknown_name_error("interval", min(unknown_intervals), FLINK_INTERVALS)
    cluster = KafkaCluster.from_options(kafka_servers, topic_prefix, kafka_config_path)
    _configure_logging(logging.INFO)
    _start_metrics_server(metrics_host, metrics_port)
    group_id = group_id or cluster.format_name("lake")
    consume_bars(get_workspace().lake, cluster, group_id, requested_intervals, allow_partial)


def _configure_logging(level: int) -> None:
    """Log the records of `tidecast.feeds` to standard error, with UTC timestamps."""
    formatter = logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logger = logging.getLogger("tidecast.feeds")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(level)


def _start_metrics_server(host: str, port: int | None) -> None:
    if port:
        from prometheus_client import start_http_server

        start_http_server(port, host)
