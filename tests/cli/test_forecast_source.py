"""`forecast NAME` reads the followed series, and says when its forecast has expired."""

import json

import pandas as pd


def run_forecast(run_cli, *options):
    status, output, error = run_cli("forecast", "m", "--json", *options)
    assert status == 0, error
    return json.loads(output), error


def test_default_source_is_the_followed_series(trained_model, append_bars, live_bars, run_cli):
    append_bars()
    newest_as_of = live_bars["timestamp"].iloc[-1] + pd.Timedelta(hours=1)
    document, _ = run_forecast(run_cli)
    assert pd.Timestamp(document["forecasts"][0]["as_of"]) == newest_as_of
    assert document["forecasts"][0]["last_close"] == live_bars["close"].iloc[-1]
    # The shared bars end at the hour in which they were simulated, which may since have passed.
    has_expired = pd.Timestamp.now("UTC") >= newest_as_of + pd.Timedelta(hours=1)
    assert ("notes" in document) == has_expired


def test_expired_forecast_has_a_note_unless_a_past_time_was_requested(trained_model, run_cli):
    document, error = run_forecast(run_cli)
    [note] = document["notes"]
    assert document["forecasts"][0]["as_of"] in note
    assert "lake:m" in note
    assert note in error

    document, _ = run_forecast(run_cli, "--since", document["forecasts"][0]["as_of"])
    assert "notes" not in document
