"""Forecasts in process and over HTTP, against a neuralforecast LSTM alone and behind `mlflow models serve`.

Source the scripts in .ci first, for Triton, Valkey and PostgreSQL. The clients share the machine with the servers.
"""

import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from servers import DISCARD_OUTPUT, find_free_ports, run_postgres, run_triton, run_valkey
from support import run_process, shift_to_now, to_request_body, wait_until

import tidecast
from benchmarks.harness import TIDECAST, get_market_directory, print_table, use_temporary_home
from benchmarks.training import QUIET_TRAINER_OPTIONS, to_neuralforecast_frame

DURATION_SECONDS = 5
WARM_UP_CALL_COUNT = 3
CLIENT_COUNTS = (1, 16)
PEER_LOOKBACK_BARS = 48
FORECAST_PATH = "/v1/models/eth/forecast"
PEER_MODEL_SOURCE = """import logging, threading, mlflow, neuralforecast
LOCK = threading.Lock()  # NeuralForecast.predict is not thread-safe.
class Peer(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        logging.disable(logging.WARNING)
        self.forecaster = neuralforecast.NeuralForecast.load(context.artifacts["lstm"])
    def predict(self, context, model_input, params=None):
        with LOCK:
            return self.forecaster.predict(model_input)
mlflow.models.set_model(Peer())"""

Client = Callable[[], object]  # Each call makes one request.


class LoadResult(NamedTuple):
    label: str
    client_count: int
    p50_ms: float
    p99_ms: float
    calls_per_second: float


def time_calls(client: Client) -> list[float]:
    """Call `client` repeatedly for `DURATION_SECONDS`, and return each call's latency in seconds."""
    timestamps = [time.perf_counter()]
    while timestamps[-1] < timestamps[0] + DURATION_SECONDS:
        client()
        timestamps.append(time.perf_counter())
    return np.diff(timestamps).tolist()


def measure_load(label: str, clients: list[Client]) -> LoadResult:
    """Run each client in its own thread, after a warm-up."""
    for _ in range(WARM_UP_CALL_COUNT):
        for client in clients:
            client()
    with ThreadPoolExecutor(len(clients)) as pool:
        latencies = np.concatenate(list(pool.map(time_calls, clients)))
    p50_ms, p99_ms = 1000 * np.quantile(latencies, [0.5, 0.99])
    return LoadResult(label, len(clients), p50_ms, p99_ms, len(latencies) / DURATION_SECONDS)


def measure_http_load(
    label: str, port: int, path: str, body: bytes | None = None, expected_text: bytes = b""
) -> Iterator[LoadResult]:
    """Wait until the server's response contains `expected_text`, and measure it at each of `CLIENT_COUNTS`."""

    def send_request(connection: HTTPConnection) -> bytes:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        response_body = response.read()
        if response.status != 200 or expected_text not in response_body:
            raise OSError(response_body)
        return response_body

    def create_client() -> Client:
        return partial(send_request, HTTPConnection("127.0.0.1", port))

    wait_until(lambda: send_request(HTTPConnection("127.0.0.1", port)), timeout_seconds=120)
    for client_count in CLIENT_COUNTS:
        yield measure_load(label, [create_client() for _ in range(client_count)])


def measure_tidecast(bars: pd.DataFrame) -> Iterator[LoadResult]:
    tidecast.train(bars, "eth", follow="eth")
    forecaster = tidecast.load("eth")
    newest_bars = bars.tail(forecaster.history_bars).reset_index(drop=True)
    yield measure_load("`forecast(bars)`", [partial(forecaster.forecast, newest_bars)])

    [port] = find_free_ports(1)
    body = json.dumps(to_request_body(newest_bars[["timestamp", *forecaster.manifest.columns]])).encode()
    serve_command = [TIDECAST, "serve", "--port", port]
    with run_process(*serve_command, **DISCARD_OUTPUT):
        yield from measure_http_load("POST to `tidecast serve`", port, FORECAST_PATH, body)
        yield from measure_http_load("GET, in process", port, FORECAST_PATH)
    with run_triton() as address, run_process(*serve_command, "--triton", address, **DISCARD_OUTPUT):
        yield from measure_http_load("GET through Triton", port, FORECAST_PATH, expected_text=b'"backend":"triton"')


def measure_peer(bars: pd.DataFrame, directory: Path) -> Iterator[LoadResult]:
    import mlflow
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MQLoss
    from neuralforecast.models import LSTM

    logging.disable(logging.WARNING)
    lstm = LSTM(
        h=1,
        loss=MQLoss(level=[50, 80, 90]),
        encoder_hidden_size=64,
        decoder_hidden_size=64,
        input_size=PEER_LOOKBACK_BARS,
        max_steps=5,
        **QUIET_TRAINER_OPTIONS,
    )
    forecaster = NeuralForecast([lstm], freq=1)
    training_frame = to_neuralforecast_frame(bars.tail(2000))
    forecaster.fit(training_frame)
    newest_rows = training_frame.tail(PEER_LOOKBACK_BARS)
    yield measure_load("neuralforecast `predict`", [partial(forecaster.predict, newest_rows)])

    weights_path = str(directory / "lstm")
    source_path = directory / "peer.py"
    model_directory = directory / "peer"
    forecaster.save(weights_path, save_dataset=False)
    source_path.write_text(PEER_MODEL_SOURCE)
    mlflow.pyfunc.save_model(
        model_directory, python_model=str(source_path), artifacts={"lstm": weights_path}, pip_requirements=[]
    )
    [port] = find_free_ports(1)
    options = ["-m", model_directory, "-p", port, "--env-manager", "local"]
    body = json.dumps({"dataframe_records": newest_rows.to_dict("records")}).encode()
    with run_process(sys.executable, "-m", "mlflow", "models", "serve", *options, **DISCARD_OUTPUT):
        yield from measure_http_load("POST to `mlflow models serve`", port, "/invocations", body)


def main() -> None:
    bars = shift_to_now(tidecast.read_bars(get_market_directory() / "ethusdt_1h.parquet").tail(20_000))
    with use_temporary_home() as home, ExitStack() as stack:
        os.environ["TIDECAST_LEDGER"] = stack.enter_context(run_postgres())
        os.environ["TIDECAST_ONLINE"] = stack.enter_context(run_valkey())
        results = list(measure_tidecast(bars))
        if "--no-peer" not in sys.argv:
            results += measure_peer(bars, home)
    rows = [
        [label, client_count, f"{p50_ms:.2f}", f"{p99_ms:.1f}", f"{calls_per_second:,.0f}"]
        for label, client_count, p50_ms, p99_ms, calls_per_second in results
    ]
    print_table(["", "Clients", "p50 ms", "p99 ms", "Per second"], rows)


if __name__ == "__main__":
    main()
