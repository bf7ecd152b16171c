"""The user's Kafka cluster: its topic names and clients."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from tidecast.core.errors import InputError, ServiceUnavailableError

CONNECT_TIMEOUT_SECONDS = 15
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class KafkaCluster:
    """How to reach a Kafka cluster. `properties` may hold credentials, so `repr` omits it."""

    bootstrap_servers: str
    topic_prefix: str = "tidecast"
    properties: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_options(cls, bootstrap_servers: str, topic_prefix: str, properties_path: Path | None) -> Self:
        """Validate the command-line options. `properties_path` holds client properties as `key=value` lines."""
        if not re.fullmatch(r"[\w.-]{1,200}", topic_prefix, re.ASCII):
            raise InputError(
                f"{topic_prefix!r} is not a valid topic prefix. Use letters, digits, dots and dashes.",
                code="invalid_topic_prefix",
            )
        properties = _read_properties(properties_path) if properties_path else {}
        return cls(bootstrap_servers, topic_prefix, properties)

    def format_name(self, name: str) -> str:
        """Return the full name of a topic or consumer group."""
        return f"{self.topic_prefix}.{name}"

    def create_producer(self) -> Any:
        """Return a connected `confluent_kafka.Producer`."""
        # Unlimited retries preserve the order, so a completeness marker can never follow a lost trade.
        return self._create_client("Producer", {"enable.idempotence": True, "message.timeout.ms": 0})

    def create_consumer(self, group_id: str) -> Any:
        """Return a connected `confluent_kafka.Consumer` that commits offsets only on request."""
        properties = {"group.id": group_id, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        return self._create_client("Consumer", properties)

    def _create_client(self, class_name: Literal["Producer", "Consumer"], required_properties: dict[str, Any]) -> Any:
        """Create a client and verify its connection. `required_properties` override the user's properties."""
        try:
            import confluent_kafka
        except ImportError:
            raise InputError(
                'Kafka requires an optional dependency. In Tidecast\'s directory, run: pip install ".[kafka]"',
                code="missing_dependency",
            ) from None

        def describe_failure(error: Exception) -> str:
            return f"Kafka at {self.bootstrap_servers}: {error.args[0].str()}. Check --kafka and --kafka-config."

        config = self.properties | {"bootstrap.servers": self.bootstrap_servers, "logger": logger} | required_properties
        try:
            client = getattr(confluent_kafka, class_name)(config)
        except confluent_kafka.KafkaException as error:
            raise InputError(describe_failure(error), code="invalid_kafka_config") from None
        try:
            client.list_topics(timeout=CONNECT_TIMEOUT_SECONDS)
        except confluent_kafka.KafkaException as error:
            raise ServiceUnavailableError(describe_failure(error), code="kafka_unavailable") from None
        return client


def _read_properties(path: Path) -> dict[str, str]:
    properties = {}
    for line_number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        key, separator, value = map(str.strip, line.partition("="))
        if not key or key.startswith("#"):
            continue
        if not separator:
            raise InputError(f"Line {line_number} of {path} is not of the form key=value.", code="invalid_kafka_config")
        properties[key] = value
    return properties
