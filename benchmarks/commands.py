"""Every command, Python call, stage, route and page, on simulated minute bars of three sizes, with peak memory.

With `--against COMMIT`, that commit's code runs each step right after this checkout's, and the ratio is shown.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import httpx
import pandas as pd
from browser import open_browser_page
from released_code import extract_commit
from servers import DISCARD_OUTPUT, find_free_ports, is_listening, run_mlflow_server
from support import run_process, shift_to_now, to_request_body, wait_until

import tidecast
from benchmarks.harness import TIDECAST, measure_command, print_table
from tidecast.core.settings import Settings

DEFAULT_SIZES = [3000, 30_000, 300_000]
REPEAT_COUNT = 3  # of a command that changes nothing; the fastest run counts
REQUEST_COUNT = 50
PAGE_TITLES = ["Forecast", "Drift", "Registry", "Overview"]
# Runs in a new process, so that it measures whichever code is on PYTHONPATH. Prints label -> seconds.
PYTHON_CALLS_SCRIPT = """import json, sys, time, timeit, itertools, tidecast
path = sys.argv[1]
bars, model = tidecast.read_bars(path), tidecast.load("m")
calls = {
    "`read_bars(file)`": lambda: tidecast.read_bars(path),
    "`load(name)`": lambda: tidecast.load("m"),
    "`forecast(bars)`": lambda: model.forecast(bars),
}
seconds = {label: min(timeit.repeat(call, number=1, repeat=20)) for label, call in calls.items()}
start_times = {}
tidecast.train(bars, "staged", progress=lambda step, _: start_times.setdefault(step, time.perf_counter()))
durations = [end - start for start, end in itertools.pairwise([*start_times.values(), time.perf_counter()])]
print(json.dumps(seconds | {f"Stage: {step.lower()}": duration for step, duration in zip(start_times, durations)}))"""


class Timing(NamedTuple):
    label: str
    seconds: float
    peak_bytes: int | None = None

    def __str__(self) -> str:
        duration = f"{self.seconds:.2f} s" if self.seconds >= 0.1 else f"{1000 * self.seconds:.1f} ms"
        return f"{duration}, {self.peak_bytes / 1e6:,.0f} MB" if self.peak_bytes else duration


@dataclass
class Installation:
    """A home directory, and the environment that selects it and the code to measure."""

    home: Path
    environment: dict[str, str]

    def time_command(self, label: str, *arguments: object, repeat_count: int = 1) -> Timing:
        exit_statuses = (0, 1) if label == "status" else (0,)  # `status` reports that the bars are stale.
        with patch.dict(os.environ, self.environment, clear=True):
            measurements = [
                measure_command(TIDECAST, *arguments, exit_statuses=exit_statuses) for _ in range(repeat_count)
            ]
        fastest = min(measurements, key=lambda measurement: measurement.wall_seconds)
        return Timing(f"`{label}`", fastest.wall_seconds, fastest.peak_bytes)

    def time_query(self, label: str, *arguments: object) -> Timing:
        return self.time_command(label, *arguments, repeat_count=REPEAT_COUNT)

    def run_command(self, *arguments: object) -> str:
        command = [TIDECAST, *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment, text=True, stderr=subprocess.DEVNULL)

    def describe_champion(self) -> dict:
        return json.loads(self.run_command("models", "show", "m", "--json"))

    def with_variables(self, **variables: str) -> "Installation":
        return Installation(self.home, self.environment | variables)


def time_installation(installation: Installation, bars: pd.DataFrame) -> Iterator[Timing]:
    """The model is trained on nine tenths of the bars, and the last tenth arrives afterwards."""
    home = installation.home
    time_command = installation.time_command
    time_query = installation.time_query
    bars_path = home / "bars.csv"
    output_path = home / "out.parquet"
    default_spec_path = home / "spec.yaml"
    small_spec_path = home / "small.yaml"
    bars.to_csv(bars_path, index=False)
    default_spec_path.write_text("monitoring: {drift_sigma: null}")  # A chance retraining would distort the timings.
    small_spec_path.write_text("{members: [ridge], ranges: garch}")
    split_time = bars["timestamp"][len(bars) * 9 // 10].isoformat()
    data_option = ["--data", bars_path]

    yield time_query("--help", "--help")
    yield time_command("ingest", "ingest", bars_path, "--name", "m", "--until", split_time)
    yield time_query("decompose", "decompose", bars_path, "--method", "wavelet", "--out", output_path)
    yield time_command("train", "train", "lake:m", "--name", "m", "--spec", default_spec_path)
    yield time_query("forecast DIRECTORY", "forecast", installation.describe_champion()["bundle"], *data_option)
    yield time_query("forecast NAME", "forecast", "m", *data_option)
    adapt_options = ["--since", split_time, "--adapt", "--out", output_path]
    yield time_query("forecast --adapt", "forecast", "m", *data_option, *adapt_options)
    yield time_query("explain", "explain", "m")
    yield time_query("models list", "models", "list")
    yield time_query("models show", "models", "show", "m")
    yield time_query("models history", "models", "history", "m")
    yield time_query("audit", "audit", bars_path)
    yield time_command("tune", "tune", bars_path, "--members", "ridge", "--trials", 3, "--out", home / "tuned.yaml")
    yield time_command("compare", "compare", bars_path, "--members", "ridge", "--seeds", 1)
    yield time_command("stress", "stress", bars_path, "--spec", small_spec_path)
    yield time_command("replay", "replay", "m", *data_option, "--since", split_time, "--policy", "never")

    installation.run_command("ingest", bars_path, "--name", "m")
    yield time_command("live --once", "live", "--once")
    yield time_command("monitor", "monitor", "m")
    yield time_query("status", "status")
    yield time_query("ledger verify", "ledger", "verify", "m")
    yield time_query("ledger export", "ledger", "export", "m", "--out", output_path)
    yield from time_python_calls(installation, bars_path)
    yield from time_routes(installation, bars)
    yield from time_pages(installation)
    yield time_command("retrain", "retrain", "m")
    yield time_forecast_through_mlflow_server(installation, bars_path, small_spec_path)


def time_python_calls(installation: Installation, bars_path: Path) -> list[Timing]:
    output = subprocess.check_output(
        [sys.executable, "-c", PYTHON_CALLS_SCRIPT, bars_path], env=installation.environment
    )
    return [Timing(label, seconds) for label, seconds in json.loads(output).items()]


def time_routes(installation: Installation, bars: pd.DataFrame) -> list[Timing]:
    # The API refuses stale bars, so the series is extended to the present with copies of its last bar.
    missing_times = pd.date_range(bars["timestamp"].iloc[-1], pd.Timestamp.now("UTC"), freq="1min")[:-1]
    newest_bars = bars.iloc[[-1] * len(missing_times)].assign(timestamp=missing_times)
    newest_bars.to_parquet(installation.home / "newest.parquet")
    installation.run_command("ingest", installation.home / "newest.parquet", "--name", "m", "--interval", "1m")
    request_body = json.dumps(to_request_body(bars.tail(installation.describe_champion()["history_bars"])))
    [port] = find_free_ports(1)
    with (
        run_process(TIDECAST, "serve", "--port", port, env=installation.environment, **DISCARD_OUTPUT),
        httpx.Client(base_url=f"http://127.0.0.1:{port}") as client,
    ):
        wait_until(lambda: is_listening(port), 300)
        return [
            time_request(client, "GET", "/v1/models/m"),
            time_request(client, "GET", "/v1/models/m/forecast"),
            time_request(client, "GET", "/metrics"),
            time_request(client, "POST", "/v1/models/m/forecast", request_body),
        ]


def time_request(client: httpx.Client, method: str, path: str, body: str | None = None) -> Timing:
    responses = [client.request(method, path, content=body).raise_for_status() for _ in range(REQUEST_COUNT)]
    durations = sorted(response.elapsed.total_seconds() for response in responses)
    return Timing(f"{method} `{path}`", durations[REQUEST_COUNT // 2])


def time_pages(installation: Installation) -> list[Timing]:
    """Time each page's first visit, from the click until Streamlit reports that the script has finished."""
    [port] = find_free_ports(1)
    timings = []
    with (
        run_process(TIDECAST, "dashboard", "--port", port, env=installation.environment, **DISCARD_OUTPUT),
        open_browser_page() as page,
    ):
        wait_until(lambda: is_listening(port))
        page.goto(f"http://127.0.0.1:{port}")
        page.get_by_text("live step").first.wait_for()
        for title in PAGE_TITLES:
            page.wait_for_selector('[data-test-script-state="notRunning"]')
            start_time = time.perf_counter()
            page.get_by_role("link", name=title).first.click()
            page.wait_for_selector('[data-test-script-state="running"]')
            page.wait_for_selector('[data-test-script-state="notRunning"]')
            timings.append(Timing(f"Page {title}", time.perf_counter() - start_time))
    return timings


def time_forecast_through_mlflow_server(installation: Installation, bars_path: Path, spec_path: Path) -> Timing:
    home = installation.home
    with run_mlflow_server(home) as server_url:
        trainer = installation.with_variables(MLFLOW_TRACKING_URI=server_url, TIDECAST_HOME=str(home / "trainer"))
        trainer.run_command("train", bars_path, "--name", "m", "--spec", spec_path)
        client = trainer.with_variables(TIDECAST_HOME=str(home / "client"))  # This home has no cached bundle.
        return client.time_command("forecast NAME, from an MLflow server", "forecast", "m", "--data", bars_path)


def create_installation(stack: ExitStack, commit: str | None = None) -> Installation:
    """Create a temporary home that runs this checkout's code, or that of `commit`."""
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    installation = Installation(home, Settings.for_directory(home).to_environment())
    if commit is None:
        return installation
    source_directory = extract_commit(commit, home / "code")
    compileall.compile_dir(source_directory, quiet=1)
    return installation.with_variables(PYTHONPATH=str(source_directory))


def iter_rows(bar_count: int, commit: str | None) -> Iterator[list[object]]:
    bars = shift_to_now(tidecast.read_bars(f"sim:bars={bar_count},interval=1m"))
    with ExitStack() as stack:
        timings = time_installation(create_installation(stack), bars)
        if commit is None:
            yield from ([timing.label, timing] for timing in timings)
            return
        reference_timings = time_installation(create_installation(stack, commit), bars)
        for timing, reference in zip(timings, reference_timings, strict=True):
            yield [timing.label, timing, reference, f"{timing.seconds / reference.seconds:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=DEFAULT_SIZES, help="numbers of bars")
    parser.add_argument("--against", metavar="COMMIT", help="a commit to compare with")
    arguments = parser.parse_args()
    compared_columns = [arguments.against, "Ratio"] if arguments.against else []
    for bar_count in arguments.sizes:
        print_table(
            [f"{bar_count:,} bars", "This checkout", *compared_columns], iter_rows(bar_count, arguments.against)
        )
        print()


if __name__ == "__main__":
    main()
