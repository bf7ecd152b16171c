"""The routes, served in this process."""

import json
import math
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from support import PRICE_COLUMNS, expect_error, find_free_port, to_request_body, train_model, wait_until

import tidecast
from tidecast.api import schemas
from tidecast.api.app import create_app
from tidecast.api.request_parsing import parse_posted_bars
from tidecast.core.errors import InputError
from tidecast.monitoring.monitor import Monitor
from tidecast.serving.live_step import LiveStep
from tidecast.workspace import Workspace

FORECAST_PATH = "/v1/models/m/forecast"


def create_client():
    return TestClient(create_app(Workspace.from_environment()), base_url="http://localhost")


@contextmanager
def run_api():
    """Run the live step once, and yield a client of the API."""
    LiveStep.from_workspace(Workspace.from_environment()).run_once()
    with create_client() as client:
        yield client


def get_prices(response):
    assert response.status_code == 200, response.text
    schemas.Forecasts.model_validate(response.json())
    return pd.DataFrame(response.json()["forecasts"])[PRICE_COLUMNS]


def read_metric(client, metric_name):
    """Return the metric's value for the model `m`, and fail if it is not exported."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    [value] = [sample.value for sample in samples if sample.name == metric_name and sample.labels == {"model": "m"}]
    return value


def replace_in_bar_51(rows, **values):
    return {"bars": [*rows[:50], rows[50] | values, *rows[51:]]}


def test_get_post_and_library_forecasts_are_equal(trained_model, live_bars, append_bars, workspace):
    append_bars()
    forecaster = tidecast.load("m")
    expected = forecaster.forecast(live_bars)
    with run_api() as client:
        description = client.get("/v1/models/m").json()
        assert (description["version"], description["horizons"], description["interval"]) == (2, [1, 3], "1h")
        assert client.get("/v1/models").json() == [description]
        assert client.get(FORECAST_PATH).json()["forecasts"][0].keys() == set(expected)

        ledger_row_count = len(workspace.ledger.forecasts.read("m"))
        newest_bars = live_bars[-description["history_bars"] :]
        epoch_time_body = {"bars": json.loads(newest_bars.to_json(orient="records", double_precision=15))}
        bodies = [to_request_body(live_bars), to_request_body(newest_bars), epoch_time_body]
        responses = [client.get(FORECAST_PATH), *(client.post(FORECAST_PATH, json=body) for body in bodies)]
        for response in responses:
            np.testing.assert_allclose(get_prices(response), expected[PRICE_COLUMNS], rtol=1e-7)
            assert "notes" not in response.json()

        unclosed_bar = live_bars[-1:].assign(timestamp=live_bars["timestamp"][-1:] + pd.Timedelta("2h"))
        response = client.post(FORECAST_PATH, json=to_request_body(pd.concat([newest_bars, unclosed_bar])))
        np.testing.assert_allclose(get_prices(response), expected[PRICE_COLUMNS], rtol=1e-7)
        _, [note] = parse_posted_bars(response.request.content, forecaster, workspace.clock())
        assert (note.code, note.count) == ("unclosed_bars_dropped", 1)
        assert response.json()["notes"] == [note.message]

        assert len(workspace.ledger.forecasts.read("m")) == ledger_row_count
        assert read_metric(client, "tidecast_version_served") == 2
        docs_page = client.get("/docs")
        assert docs_page.status_code == 200
        assert "https://" not in docs_page.text


def test_paused_model_returns_503_with_the_reason_until_resumed(trained_model, live_bars, append_bars, run_cli):
    append_bars()
    with run_api() as client:
        run_cli("models", "pause", "m", "--reason", "Exchange outage.")
        wait_until(lambda: client.get(FORECAST_PATH).status_code == 503)
        response = client.post(FORECAST_PATH, json=to_request_body(live_bars))
        assert response.status_code == 503
        assert "Exchange outage." in response.json()["detail"]
        run_cli("models", "resume", "m")
        wait_until(lambda: client.get(FORECAST_PATH).status_code == 200)


def test_post_applies_the_live_adaptive_state(trained_model, live_bars, append_bars, workspace):
    append_bars()
    LiveStep(workspace).run_once()
    Monitor(workspace, "never").check_model("m")
    forecaster = tidecast.load("m")
    with run_api() as client:
        served_prices = get_prices(client.post(FORECAST_PATH, json=to_request_body(live_bars)))
    np.testing.assert_allclose(served_prices, forecaster.forecast(live_bars, adapt=True)[PRICE_COLUMNS], rtol=1e-7)
    assert not np.allclose(served_prices, forecaster.forecast(live_bars)[PRICE_COLUMNS], rtol=1e-6)


def test_invalid_body_returns_422_with_the_cause(trained_model, live_bars, workspace):
    rows = to_request_body(live_bars[-120:])["bars"]
    cases = [  # the body, the error code, and the values that the message must contain
        ({"bars": rows[:5]}, "too_few_bars", ["5"]),
        ({"bars": rows[::-1]}, "invalid_bars", []),
        ({"bars": rows + rows[-1:]}, "invalid_bars", ["121"]),
        (to_request_body(live_bars[::2]), "incompatible_interval", ["2h"]),
        (replace_in_bar_51(rows, close=math.nan), "non_finite_value", ["`close`", "bar 51"]),
        (replace_in_bar_51(rows, volume=math.inf), "non_finite_value", ["`volume`", "bar 51"]),
        (replace_in_bar_51(rows, close=None), "invalid_body", ["`null`", "$.bars[50].close"]),
        (replace_in_bar_51(rows, high="inf"), "non_finite_value", ["`high`", "bar 51"]),
        (replace_in_bar_51(rows, close=-1), "invalid_bars", ["close", "51"]),
        (replace_in_bar_51(rows, close=[1]), "invalid_body", ["$.bars[50].close"]),
        (replace_in_bar_51(rows, timestamp="soon"), "invalid_timestamp", ["bar 51"]),
        (replace_in_bar_51(rows, timestamp=None), "invalid_body", ["$.bars[50].timestamp"]),
        (to_request_body(live_bars[["timestamp", "close"]]), "missing_column", ["volume"]),
        ([], "invalid_body", ['"bars"']),
    ]
    forecaster = tidecast.load("m")
    with run_api() as client:
        for body, expected_code, expected_values in cases:
            content = json.dumps(body).encode()
            with expect_error(expected_code, InputError) as error_info:
                bars, _ = parse_posted_bars(content, forecaster, workspace.clock())
                forecaster.predict(bars, len(bars) - 1)
            response = client.post(FORECAST_PATH, content=content)
            assert (response.status_code, response.json()["detail"]) == (422, str(error_info.value))
            assert all(value in response.json()["detail"] for value in expected_values), response.text
        assert client.post(FORECAST_PATH, content=b"[" * 100_000).status_code == 422
        assert client.post(FORECAST_PATH, content=b" " * (9 << 20)).status_code == 413


def test_time_outside_the_supported_range_returns_422_in_every_spelling(trained_model, live_bars):
    rows = to_request_body(live_bars[-120:])["bars"]
    formats = [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%dT%H:%M:%S-05:00",
        "%Y-%m-%dT%H:%M:%S+14:00",
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.000000000Z",
        "%Y/%m/%d %H:%M",
        "%d %b %Y %H:%M EST",
        "%Y%m%d%H%M",
    ]
    # Nanoseconds overflow int64 in April 2262 and September 1677, and would wrap 2608 around to 2024.
    last_times = ["2262-04-11T23:00", "2262-04-12T20:00", "2250-01-01", "2608-08-01", "9999-12-31", "1677-09-26T01:00"]
    with run_api() as client:
        for last_time in map(datetime.fromisoformat, last_times):
            times = [last_time - timedelta(hours=age) for age in reversed(range(len(rows)))]
            seconds = [int(time.replace(tzinfo=UTC).timestamp()) for time in times]
            spellings = [[time.strftime(time_format) for time in times] for time_format in formats]
            spellings += [[count * 10**6 for count in seconds], [count * 1e9 for count in seconds]]
            spellings += [[str(count * 10**9) for count in seconds], [count * 10**9 for count in seconds]]
            spellings += [seconds, [count * 1000 for count in seconds]]
            for timestamps in spellings:
                all_replaced = [row | {"timestamp": time} for row, time in zip(rows, timestamps, strict=True)]
                for bars in (all_replaced, rows[:-1] + all_replaced[-1:]):
                    response = client.post(FORECAST_PATH, json={"bars": bars})
                    assert response.status_code == 422, (timestamps[-1], response.text)


def test_arbitrary_json_values_return_200_or_422(trained_model, live_bars):
    rows = to_request_body(live_bars[-120:])["bars"]
    scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
    with run_api() as client:

        @settings(max_examples=150, suppress_health_check=list(HealthCheck))
        @given(st.sampled_from(list(rows[0])), st.recursive(scalars, st.lists, max_leaves=3), st.booleans())
        def check_status_code(key, value, in_every_bar):
            if in_every_bar:
                body = {"bars": [row | {key: value} for row in rows]}
            else:
                body = replace_in_bar_51(rows, **{key: value})
            assert client.post(FORECAST_PATH, content=json.dumps(body)).status_code in (200, 422)

        check_status_code()


def test_unknown_model_returns_404_and_stale_inputs_return_503(trained_model):
    with run_api() as client:
        unknown_response = client.get("/v1/models/other")
        stale_response = client.get(FORECAST_PATH)
    assert unknown_response.status_code == 404
    assert unknown_response.json()["detail"].endswith(": m.")
    assert stale_response.status_code == 503
    assert "6 days" in stale_response.json()["detail"]


def test_model_without_followed_series_returns_409_for_get_and_serves_post(registry_home, live_bars, run_cli):
    train_model(live_bars)
    with run_api() as client:
        response = client.get(FORECAST_PATH)
        assert response.status_code == 409
        assert "--follow lake:m" in response.json()["detail"]
        assert len(get_prices(client.post(FORECAST_PATH, json=to_request_body(live_bars)))) == 1
    exit_status, _, stderr = run_cli("monitor", "m")
    assert exit_status == 2
    assert "--follow lake:m" in stderr


@pytest.mark.parametrize("command", ["serve", "dashboard"])
def test_non_loopback_host_without_token_is_refused(run_cli, command):
    exit_status, _, stderr = run_cli(command, "--host", "0.0.0.0", "--port", find_free_port())
    assert exit_status == 2
    assert "TIDECAST_TOKEN" in stderr


def test_foreign_host_header_without_token_returns_403(trained_model):
    with run_api() as client:
        assert client.get("/v1/models", headers={"Host": "rebound.example"}).status_code == 403


def test_configured_token_is_required_except_for_probes(trained_model, monkeypatch):
    token = "a-token-of-some-length"
    monkeypatch.setenv("TIDECAST_TOKEN", token)
    with run_api() as client:
        assert [client.get(path).status_code for path in ("/v1/models", "/metrics", "/readyz")] == [401, 401, 200]
        for sent_token, expected_status in ((token[:-1], 401), (token, 200)):
            response = client.get("/v1/models", headers={"Authorization": f"Bearer {sent_token}"})
            assert response.status_code == expected_status


def test_get_falls_back_in_process_when_mlflow_triton_and_lake_are_down(
    trained_model, append_bars, workspace, home, monkeypatch
):
    append_bars()
    LiveStep.from_workspace(workspace).run_once()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("TIDECAST_TRITON", f"127.0.0.1:{find_free_port()}")
    (home / "lake").rename(home / "moved-lake")
    with create_client() as client:
        initial_fallback_count = read_metric(client, "tidecast_fallbacks_total")
        document = client.get(FORECAST_PATH).json()
        assert read_metric(client, "tidecast_fallbacks_total") == initial_fallback_count + 1
    assert document["backend"] == "process"
    assert "Triton" in document["fallback"]
    assert len(document["forecasts"]) == 2
