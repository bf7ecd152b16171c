"""Renders bars.sql, the Flink SQL job that aggregates ticks into bars."""

from collections.abc import Mapping
from importlib.resources import files

import jinja2

from tidecast.feeds.kafka import KafkaCluster

FlinkOptions = Mapping[str, str]

JOB_SETTINGS = {
    "pipeline.name": "tidecast-bars",
    "pipeline.object-reuse": "true",
    "table.local-time-zone": "UTC",
    "table.exec.source.idle-timeout": "5 s",  # A partition without symbols must not hold the watermark back.
    "table.optimizer.reuse-optimize-block-with-digest-enabled": "true",
    "execution.checkpointing.interval": "10 s",
}


def render_kafka_job(cluster: KafkaCluster, lateness_seconds: float) -> str:
    """Render the job as a script for Flink's SQL client, with the cluster's topics as its tables.

    Parameters
    ----------
    cluster : KafkaCluster
        Its properties, credentials included, are written into the script.
    lateness_seconds : float
        How far the watermark trails the newest tick.
    """
    ticks_table = _build_connector_options(cluster, "ticks") | {
        "format": "raw",
        "scan.startup.mode": "group-offsets",
        "properties.group.id": cluster.format_name("flink"),
        "properties.auto.offset.reset": "earliest",
    }
    bars_table = _build_connector_options(cluster, "bars") | {
        "key.format": "raw",
        "key.fields": "symbol",
        "value.format": "json",
    }
    dead_letters_table = _build_connector_options(cluster, "dead") | {"format": "json"}
    return render_job(ticks_table, bars_table, dead_letters_table, lateness_seconds)


def render_job(
    ticks_table: FlinkOptions,
    bars_table: FlinkOptions,
    dead_letters_table: FlinkOptions,
    lateness_seconds: float,
    settings: FlinkOptions = JOB_SETTINGS,
) -> str:
    """Render the job with the given connector options for each of its three tables."""
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["sql_assignments"] = _format_assignments
    template = environment.from_string(files(__package__).joinpath("bars.sql").read_text())
    return template.render(
        ticks_table=ticks_table,
        bars_table=bars_table,
        dead_letters_table=dead_letters_table,
        lateness_seconds=lateness_seconds,
        settings=settings,
    )


def _build_connector_options(cluster: KafkaCluster, topic_name: str) -> dict[str, str]:
    client_properties = cluster.properties | {"bootstrap.servers": cluster.bootstrap_servers}
    options = {"connector": "kafka", "topic": cluster.format_name(topic_name)}
    return options | {f"properties.{key}": value for key, value in client_properties.items()}


def _format_assignments(options: FlinkOptions) -> list[str]:
    return [f"{_quote_literal(key)} = {_quote_literal(value)}" for key, value in options.items()]


def _quote_literal(text: str) -> str:
    escaped = text.replace("'", "''")
    return f"'{escaped}'"
