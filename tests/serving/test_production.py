"""Serving on real services: PostgreSQL, Valkey, Triton on S3, an MLflow server, and `tidecast` as a process."""

import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pytest
import servers
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families
from servers import DISCARD_OUTPUT, TIDECAST, find_free_ports, is_listening
from support import PRICE_COLUMNS, expect_error, run_process, to_request_body, train_model, wait_until

import tidecast
from tidecast.core.settings import Settings
from tidecast.promotion.alias_sync import FORCE_REASON_TAG
from tidecast.storage.ledger import Ledger, schema
from tidecast.workspace import Workspace

pytestmark = pytest.mark.service
FORECAST_PATH = "/v1/models/m/forecast"
STARTUP_TIMEOUT_SECONDS = 120


@pytest.fixture
def external_stores(monkeypatch):
    with servers.run_postgres() as ledger_url, servers.run_valkey() as online_store_url:
        monkeypatch.setenv("TIDECAST_LEDGER", ledger_url)
        monkeypatch.setenv("TIDECAST_ONLINE", online_store_url)
        yield


class LoadGenerator:
    """Three GET clients and one POST client. Each checks every response against the prices of its version."""

    def __init__(self, client, post_body, expected_prices_by_version):
        self.client = client
        self.post_body = post_body
        self.expected_prices_by_version = expected_prices_by_version
        self.response_counts = Counter()  # by version and backend
        self.stop_event = threading.Event()
        self.futures = []

    @contextmanager
    def run_clients(self):
        with ThreadPoolExecutor() as pool:
            self.futures = [pool.submit(self.send_requests, body) for body in (None, None, None, self.post_body)]
            try:
                yield
            finally:
                self.stop_event.set()
        self.raise_client_errors()

    def send_requests(self, body):
        while not self.stop_event.is_set():
            response = self.client.request("POST" if body else "GET", FORECAST_PATH, content=body)
            assert response.status_code == 200, response.text
            document = response.json()
            [row] = document["forecasts"]
            prices = [row[column] for column in PRICE_COLUMNS]
            np.testing.assert_allclose(prices, self.expected_prices_by_version[row["version"]], rtol=1e-7)
            self.response_counts[row["version"], document["backend"]] += 1

    def raise_client_errors(self):
        for future in self.futures:
            if future.done():
                future.result()

    def wait_for_counts(self, condition, timeout_seconds):
        def check_counts():
            self.raise_client_errors()
            return condition(self.response_counts.copy())

        wait_until(check_counts, timeout_seconds)

    def wait_for_responses(self, version_number, backend):
        """Wait for 300 more responses from this version and backend."""
        target_count = self.response_counts[version_number, backend] + 300
        self.wait_for_counts(lambda counts: counts[version_number, backend] > target_count, timeout_seconds=120)


def test_ten_thousand_requests_stay_correct_across_promotion_rollback_and_outages(
    external_stores, live_bars, append_bars, tmp_path, monkeypatch
):
    with ExitStack() as stack:
        mlflow_server, s3_server, triton_server = (stack.enter_context(ExitStack()) for _ in range(3))
        for variable, value in s3_server.enter_context(servers.run_seaweedfs()).items():
            monkeypatch.setenv(variable, value)
        monkeypatch.setenv("TIDECAST_LAKE", "s3://tidecast/lake")
        monkeypatch.setenv("TIDECAST_TRITON_REPOSITORY", "s3://tidecast/triton")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.enter_context(servers.run_mlflow_server(tmp_path)))
        train_model(live_bars[:1400], follow="m")
        train_model(live_bars[:1450], follow="m", members="ridge,xgboost", lookback=120, promotion="manual")
        append_bars()
        expected_prices = {
            number: tidecast.load(f"m@{number}").forecast(live_bars)[PRICE_COLUMNS].iloc[0].to_numpy()
            for number in (1, 2)
        }
        assert not np.allclose(expected_prices[1], expected_prices[2], rtol=1e-6)

        api_port, *triton_ports = find_free_ports(4)
        triton_address = triton_server.enter_context(servers.run_triton(triton_ports))
        log_file = stack.enter_context((tmp_path / "log").open("w"))
        serve_options = ["--port", api_port, "--triton", triton_address, "--workers", 2]
        stack.enter_context(run_process(TIDECAST, "serve", *serve_options, stderr=log_file))
        client = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{api_port}", timeout=STARTUP_TIMEOUT_SECONDS)
        )
        wait_until(lambda: is_listening(api_port), STARTUP_TIMEOUT_SECONDS)

        load = LoadGenerator(client, json.dumps(to_request_body(live_bars[-130:])), expected_prices)
        with load.run_clients():
            load.wait_for_responses(1, "triton")
            with Workspace.from_environment().registry.open_client() as mlflow_client:
                mlflow_client.set_model_version_tag("m", "2", FORCE_REASON_TAG, "A trial.")
                mlflow_client.set_registered_model_alias("m", "champion", "2")
            load.wait_for_responses(2, "triton")
            triton_server.close()
            load.wait_for_responses(2, "process")
            triton_server.enter_context(servers.run_triton(triton_ports))
            load.wait_for_responses(2, "triton")
            mlflow_server.close()
            subprocess.run([TIDECAST, "models", "rollback", "m"], check=True)
            load.wait_for_responses(1, "triton")
            s3_server.close()
            load.wait_for_responses(1, "triton")
            load.wait_for_counts(lambda counts: counts.total() >= 10_000, timeout_seconds=300)

        metrics = {family.name: family for family in text_string_to_metric_families(client.get("/metrics").text)}
        [fallback_sample] = metrics["tidecast_fallbacks"].samples
        assert fallback_sample.labels == {"model": "m"}
        # The metric counts computations, and the three GET clients can share one.
        assert fallback_sample.value >= load.response_counts[2, "process"] / 3 > 100

    log_text = (tmp_path / "log").read_text()
    assert log_text
    assert all("message" in json.loads(line) for line in log_text.splitlines())
    for secret in (servers.POSTGRES_PASSWORD, servers.SECRET_KEY, "a,b=c"):
        assert secret not in log_text


def test_killed_live_steps_lose_and_duplicate_no_row(external_stores, registry_home, live_bars, append_bars):
    train_model(live_bars[:1300], follow="m", horizons=[1, 3])
    forecasts = Workspace.from_environment().ledger.forecasts
    generator = random.Random(0)

    def wait_for_row_count(minimum):
        wait_until(lambda: len(forecasts.read("m")) > minimum, STARTUP_TIMEOUT_SECONDS)

    bars_per_round = 39
    for first_bar_count in range(1301, 1301 + 4 * bars_per_round, bars_per_round):
        with ExitStack() as stack:
            processes = [stack.enter_context(run_process(TIDECAST, "live", **DISCARD_OUTPUT)) for _ in range(2)]
            for bar_count in range(first_bar_count, first_bar_count + bars_per_round):
                append_bars(bar_count)
                if bar_count % 13 == 0:
                    wait_for_row_count(2 * (bar_count - 1302))
                time.sleep(generator.uniform(0, 0.05))
            for process in processes:
                process.kill()
    append_bars()
    subprocess.run([TIDECAST, "live", "--once"], check=True)

    expected = tidecast.load("m").forecast(live_bars, since=live_bars["timestamp"][1300])
    assert forecasts.read("m")["as_of"].tolist() == expected["as_of"].array.asi8.tolist()
    assert subprocess.run([TIDECAST, "ledger", "verify", "m"]).returncode == 0
    monitor_process = subprocess.run([TIDECAST, "monitor", "m", "--json"], capture_output=True, check=True)
    assert forecasts.read("m", horizon=1)["actual"].count() == 200
    assert "drift" in {finding["rule"] for finding in json.loads(monitor_process.stdout)["findings"]}


def test_migrations_build_the_schema_on_postgresql_and_reject_a_newer_one(external_stores):
    from alembic.autogenerate import compare_metadata
    from alembic.migration import MigrationContext

    settings = Settings()
    with Workspace(settings).ledger.begin_transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        connection.execute(sa.text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'"))
    # A process checks the revision once per URL, so the same database is opened under another spelling.
    reopened_ledger = Ledger(settings.ledger.replace("postgresql://", "postgresql+psycopg://"))
    with expect_error("ledger_too_new"):
        reopened_ledger.decisions.count_by_model()


def test_cluster_wait_creates_a_missing_database_and_bucket(external_stores, run_cli, monkeypatch):
    server_url = Settings().ledger.removesuffix("/postgres")
    monkeypatch.setenv("TIDECAST_LEDGER", f"{server_url}/new_database")
    monkeypatch.setenv("TIDECAST_LAKE", "s3://new-bucket/lake")
    with servers.run_seaweedfs() as s3_environment:
        for variable, value in s3_environment.items():
            monkeypatch.setenv(variable, value)
        assert run_cli("cluster", "wait", "databases", "bucket", "valkey", "repository", "--seconds", 10)[0] == 0
        workspace = Workspace.from_environment()
        assert workspace.ledger.decisions.count_by_model() == {}
        assert workspace.lake.list_series() == []


def test_example_client_prints_the_served_forecast(trained_model, append_bars):
    append_bars()
    [port] = find_free_ports(1)
    with run_process(TIDECAST, "serve", "--port", port, **DISCARD_OUTPUT):
        wait_until(lambda: is_listening(port), STARTUP_TIMEOUT_SECONDS)
        command = [sys.executable, "serving/client.py", "m", f"http://127.0.0.1:{port}"]
        assert "version 2" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
