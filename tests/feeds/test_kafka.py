"""The tick publisher and the bar consumer as processes, on librdkafka's mock cluster."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from fake_live_exchange import FakeLiveExchange, read_recording
from servers import TIDECAST
from support import run_process, simulate_bars, wait_until

START_MS = 1_704_067_200_000
BARS = simulate_bars(10, interval="1m")
TIMEOUT_SECONDS = 60


class MockKafka:
    def __init__(self):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [broker] = self._producer.list_topics(timeout=TIMEOUT_SECONDS).brokers.values()
        self.servers = f"{broker.host}:{broker.port}"
        self._consumers = {}
        self._messages = {}

    def send_messages(self, topic, *values, key="k"):
        for value in values:
            self._producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value, key)
        assert self._producer.flush(TIMEOUT_SECONDS) == 0

    def read_messages(self, topic):
        """Return every message of `topic` that has arrived so far."""
        if topic not in self._consumers:
            consumer = Consumer({"bootstrap.servers": self.servers, "group.id": "reader", "fetch.wait.max.ms": 20})
            consumer.assign(self._list_partitions(topic))
            self._consumers[topic] = consumer
            self._messages[topic] = []
        self._messages[topic] += self._consumers[topic].consume(10_000, 0.05)
        return self._messages[topic]

    def count_committed(self, topic, group_id):
        consumer = Consumer({"bootstrap.servers": self.servers, "group.id": group_id})
        partitions = consumer.committed(self._list_partitions(topic), TIMEOUT_SECONDS)
        consumer.close()
        return sum(max(partition.offset, 0) for partition in partitions)

    def close(self):
        for consumer in self._consumers.values():
            consumer.close()

    def _list_partitions(self, topic):
        partition_ids = self._producer.list_topics(topic, timeout=TIMEOUT_SECONDS).topics[topic].partitions
        return [TopicPartition(topic, partition_id, 0) for partition_id in partition_ids]


@pytest.fixture
def kafka():
    cluster = MockKafka()
    yield cluster
    cluster.close()


def create_binance_trade(time_ms, market_id="ETHUSDT"):
    data = {"E": time_ms, "T": time_ms, "p": "10.5", "q": "2", "f": 7, "l": 9, "m": True}
    return {"stream": f"{market_id.lower()}@aggTrade", "data": data}


def create_bar_message(second, symbol="binance:ETH/USDT", **overrides):
    prices = dict.fromkeys(("open", "high", "low", "close"), 100.0 + second)
    message = {"symbol": symbol, "interval": "1s", "time": START_MS + 1000 * second, **prices, "volume": 1, "heard": 1}
    return message | overrides


def read_ticks(kafka):
    """Return the fields of each tick: time, sequence number, symbol, kind and values."""
    return [message.value().decode().split(",") for message in kafka.read_messages("tidecast.ticks")]


def test_feed_publishes_ticks_and_marks_only_fully_covered_seconds(kafka):
    quote = {"stream": "ethusdt@bookTicker", "data": {"E": START_MS + 1300, "b": "10", "a": "11", "B": "1", "A": "2"}}
    command = [TIDECAST, "feed", "binance:ETH/USDT", "--kafka", kafka.servers, "--silence", 600]
    with (
        FakeLiveExchange({"ETH/USDT": BARS}, closed_count=5) as exchange,
        run_process(*command, env=os.environ | exchange.environment) as process,
    ):
        exchange.wait_for_feed()
        exchange.send_messages(create_binance_trade(START_MS + 200), quote, create_binance_trade(START_MS + 3600))
        wait_until(lambda: len(read_ticks(kafka)) == 5)
        exchange.close_sockets()
        exchange.wait_for_feed(previous_connection_count=1)
        exchange.send_messages(create_binance_trade(START_MS + 6100), create_binance_trade(START_MS + 8600))
        wait_until(lambda: len(read_ticks(kafka)) == 8)
        process.kill()
    ticks = read_ticks(kafka)
    assert {message.key() for message in kafka.read_messages("tidecast.ticks")} == {b"binance:ETH/USDT"}
    assert [int(tick[1]) for tick in ticks] == list(range(8))
    assert ticks[0][3:] == ["sell", "10.5", "2.0", "3"]
    assert ticks[1][3:] == ["quote", "10.0", "11.0", "1.0", "2.0"]
    assert [(int(tick[0]) - START_MS) // 1000 for tick in ticks if tick[3] == "heard"] == [1, 2, 7]


@pytest.mark.slow
def test_recorded_spot_stream_is_published_with_exchange_timestamps(kafka, real_data):
    messages = read_recording(real_data / "feeds/binance_spot_ws.txt")
    first_trade_ms = 1_633_998_523_963
    sentinel_ms = 1_633_998_600_000
    command = [TIDECAST, "feed", "binance:NKN/USDT", "--kafka", kafka.servers]
    with (
        FakeLiveExchange({"NKN/USDT": BARS}, closed_count=5) as exchange,
        run_process(*command, env=os.environ | exchange.environment),
    ):
        exchange.wait_for_feed()
        exchange.send_messages(*messages, create_binance_trade(sentinel_ms, "NKNUSDT"))
        wait_until(lambda: any(tick[0] == str(sentinel_ms) for tick in read_ticks(kafka)))
    ticks = read_ticks(kafka)
    assert ticks[0][3:] == ["buy", "0.3528", "58.0", "1"]
    # Spot quotes have no timestamp, so those before the first trade are skipped.
    streams = [message["stream"] for message in messages]
    quote_times_ms = [int(tick[0]) for tick in ticks if tick[3] == "quote"]
    assert len(quote_times_ms) == streams[streams.index("nknusdt@aggTrade") :].count("nknusdt@bookTicker")
    assert first_trade_ms <= min(quote_times_ms) <= max(quote_times_ms) < sentinel_ms


@pytest.mark.slow
def test_consumer_commits_only_stored_bars_and_recovers_from_sigkill(kafka, workspace, tmp_path, home):
    lake = workspace.lake
    config_path = tmp_path / "client.properties"
    config_path.write_text("session.timeout.ms=3000\nheartbeat.interval.ms=500\n")
    command = [TIDECAST, "consume", "--kafka", kafka.servers, "--kafka-config", config_path, "--intervals", "1s"]
    symbols = [f"binance:C{index}/USDT" for index in range(4)]

    def send_bars(seconds):
        for symbol in symbols:
            kafka.send_messages(
                "tidecast.bars", *(create_bar_message(second, symbol) for second in seconds), key=symbol
            )

    def count_stored_rows():
        return sum(lake.get_manifest(name).row_count for name in lake.list_series())

    def count_committed():
        return kafka.count_committed("tidecast.bars", "tidecast.lake")

    # A failed write ends the process, and commits nothing.
    send_bars(range(100))
    (home / "lake").mkdir(parents=True)
    (home / "lake/series").write_text("not a directory")
    assert subprocess.run(command, timeout=120).returncode == 2
    assert count_committed() == 0
    (home / "lake/series").unlink()

    with run_process(*command) as process:
        wait_until(lambda: count_stored_rows() >= 400)
        send_bars(range(100, 400))
        wait_until(lambda: count_stored_rows() > 400)
        process.kill()
    assert count_committed() <= count_stored_rows()

    malformed_messages = [
        b"\xff",
        b"[1]",
        None,
        create_bar_message(500, close=-1),
        create_bar_message(500, time=START_MS + 1),
        create_bar_message(500, symbol="../x"),
        create_bar_message(500, low=None),
    ]
    partial_bars = [create_bar_message(500, heard=0), create_bar_message(500, heard=2)]
    unused_messages = [*malformed_messages, *partial_bars, create_bar_message(0, interval="5s", heard=5)]
    kafka.send_messages("tidecast.bars", *unused_messages)
    send_bars(range(350, 450))
    with run_process(*command) as process:
        wait_until(lambda: count_committed() == len(symbols) * 500 + len(unused_messages))
    assert process.returncode == 0
    assert lake.list_series() == [f"binance-c{index}-usdt-1s" for index in range(4)]
    for name in lake.list_series():
        np.testing.assert_array_equal(lake.read(name)["close"], 100.0 + np.arange(450))
        assert lake.get_manifest(name).revised == 0

    expected_reasons = ["malformed"] * len(malformed_messages) + ["partial"] * len(partial_bars)
    wait_until(lambda: len(kafka.read_messages("tidecast.dead")) >= len(expected_reasons))
    dead_letters = [json.loads(message.value()) for message in kafka.read_messages("tidecast.dead")]
    reason_by_origin = {dead_letter["from"]: dead_letter["reason"] for dead_letter in dead_letters}
    assert sorted(reason_by_origin.values()) == expected_reasons


def test_unknown_client_property_is_reported_without_its_value(kafka, run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    config_path = tmp_path / "client.properties"
    config_path.write_text("sasl.pasword=secret\n")
    status, _, stderr = run_cli("consume", "--kafka", kafka.servers, "--kafka-config", config_path)
    assert status == 2
    assert "sasl.pasword" in stderr
    assert "secret" not in stderr


def test_missing_client_library_is_reported_with_the_install_command(kafka, run_cli, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    status, _, stderr = run_cli("consume", "--kafka", kafka.servers)
    assert status == 2
    assert 'pip install ".[kafka]"' in stderr
