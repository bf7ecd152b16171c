import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tidecast import read_bars


@pytest.fixture
def run_command(run_cli, tmp_path, monkeypatch):
    """Run a command line in `tmp_path` and check its exit status. Return its JSON, or else all of its output."""
    monkeypatch.chdir(tmp_path)

    def run(command_line, expected_status=0):
        status, stdout, stderr = run_cli(*command_line.split())
        assert status == expected_status, stderr
        return json.loads(stdout) if "--json" in command_line else stdout + stderr

    return run


def test_ingest_reports_notes_quirks_and_changed_rows(run_command, tmp_path):
    path = tmp_path / "BTC-USD.csv"
    path.write_text("Date;Price\n16.01.2024;3,5\n14.01.2024;2,5\n13.01.2024;1,5\n12.01.2024;null\n")
    output = run_command("ingest BTC-USD.csv")
    for substring in ("day first", "comma", "1 (row 5)", "gaps: 1", "lake:btc-usd: 3 added"):
        assert substring in output

    path.write_text("date,close\n2024-01-16,4.5\n")
    report = run_command("ingest BTC-USD.csv --json")
    assert (report["interval"], report["added"], report["revised"]) == ("1d", 0, 1)
    assert [(series["name"], series["rows"]) for series in run_command("lake list --json")] == [("btc-usd", 3)]
    assert "4.5" in run_command("lake show lake:btc-usd")


def test_invalid_bars_leave_the_lake_and_the_output_file_unchanged(run_command, tmp_path):
    (tmp_path / "invalid.csv").write_text("date,close\n2024-01-01,1\n2024-01-02,-2\n")
    (tmp_path / "out.csv").write_text("previous content")
    output = run_command("ingest invalid.csv --name a --out out.csv", expected_status=2)
    assert "close" in output
    assert "row 2" in output
    assert run_command("lake list --json") == []
    assert (tmp_path / "out.csv").read_text() == "previous content"


@pytest.mark.parametrize("filename", ["bars.parquet", "bars.csv"])
def test_output_file_round_trips_exactly_and_skips_the_lake(run_command, filename):
    run_command(f"ingest sim:bars=50 --out {filename}")
    assert_frame_equal(read_bars(filename), read_bars("sim:bars=50"), check_exact=True)
    assert run_command("lake list --json") == []


def test_csv_output_escapes_formulas(run_command, tmp_path):
    (tmp_path / "news.csv").write_text("date,title\n2024-01-01,=SUM(A1)\n2024-01-02,Calm\n")
    run_command("ingest news.csv --out copy.csv")
    assert list(pd.read_csv("copy.csv")["text"]) == ["'=SUM(A1)", "Calm"]


@pytest.mark.slow
def test_ingested_exogenous_series_is_used_in_training_and_forecasting(run_command, tmp_path):
    # The indicator correlates with the next bar's return, so it has predictive value only with a delay of one bar.
    bars = read_bars("sim:bars=1500")
    next_returns = np.log(bars["close"]).diff().shift(-1).fillna(0)
    noise = np.random.default_rng(0).normal(size=len(bars))
    indicator = pd.DataFrame({"timestamp": bars["timestamp"], "score": next_returns / next_returns.std() + noise})
    indicator.to_csv("indicator.csv", index=False)
    run_command("ingest indicator.csv")
    reports = {}
    for name, delay in (("timely", "1h"), ("delayed", "2h")):
        series = f"{{name: indicator, source: 'lake:indicator', delay: {delay}}}"
        (tmp_path / f"{name}.yaml").write_text(f"members: [ridge]\nfolds: {{count: 2}}\noutside: [{series}]")
        reports[name] = run_command(f"train sim:bars=1500 --name {name} --spec {name}.yaml --json")
    assert reports["timely"]["horizons"][0]["point_skill"] is True
    assert reports["delayed"]["horizons"][0]["point_skill"] is False

    run_command(f"lake recover {reports['timely']['data']['hash']} --out snapshot.parquet")
    expected_snapshot = bars.assign(**{"outside.indicator.score": indicator["score"]})
    assert_frame_equal(pd.read_parquet("snapshot.parquet"), expected_snapshot)

    predicted_changes = []
    for score in (-3.0, 3.0):
        indicator[-1:].assign(score=score).to_csv("indicator.csv", index=False)
        run_command("ingest indicator.csv")
        output = run_command(f"forecast timely@{reports['timely']['version']} --data sim:bars=1500 --json")
        (forecast,) = output["forecasts"]
        predicted_changes.append(forecast["point"] - forecast["last_close"])
    assert predicted_changes[0] < 0 < predicted_changes[1]


@pytest.mark.slow
def test_real_user_files_are_ingested_without_options(run_command, real_data, tmp_path):
    (tmp_path / "saved").symlink_to(real_data / "as_saved")
    expected_by_filename = json.loads((tmp_path / "saved/expected.json").read_text())
    assert len(expected_by_filename) >= 17
    for filename, expected in expected_by_filename.items():
        report = run_command(f"ingest saved/{filename} --json")
        assert report["added"] == expected["rows"], filename
        assert report["first"] == expected["first_timestamp"], filename
        assert report["last"] == expected["last_timestamp"], filename
        closes = read_bars(f"lake:{report['name']}")["close"]
        assert list(closes.iloc[[0, -1]]) == [expected["first_close"], expected["last_close"]], filename


def test_another_asset_is_refused_then_replaces_and_is_undone(run_command, tmp_path):
    for seed, symbol in enumerate(["eth", "btc"]):
        run_command(f"ingest sim:bars=100,seed={seed} --out {symbol}/1h.csv")
    run_command("ingest eth/1h.csv")
    assert "--replace" in run_command("ingest btc/1h.csv --name 1h --out copy.csv", expected_status=2)
    assert not (tmp_path / "copy.csv").exists()
    assert run_command("ingest btc/1h.csv --replace --json")["revised"] == 100
    assert run_command("lake restore 1h --revision 1 --json")["revision"] == 3
    assert_frame_equal(read_bars("lake:1h"), read_bars("eth/1h.csv"), check_exact=True)
    history = run_command("lake history 1h --json")
    assert [(write["action"], write["source"], write["added"], write["revised"]) for write in history] == [
        ("append", str(tmp_path / "eth/1h.csv"), 100, 0),
        ("replace", str(tmp_path / "btc/1h.csv"), 0, 100),
        ("restore", "revision 1", 0, 100),
    ]
    assert history[0]["time"] in run_command("lake history lake:1h")
