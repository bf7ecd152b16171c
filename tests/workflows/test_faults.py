"""Training and ingestion with a full disk, with concurrent commands, and with column names that look like code."""

import json
import subprocess
import sys

import pytest
from servers import TIDECAST
from support import QUICK_SPEC, simulate_bars, train_model

import tidecast
from tidecast.monitoring.drift_report import list_drift_reports

pytestmark = pytest.mark.slow
BARS = simulate_bars(signal=0.3)
SOURCE = "sim:bars=1500,signal=0.3"
SIZE_LIMITED_CLI_SCRIPT = """
import resource, sys
from tidecast.cli import main

max_file_bytes = int(sys.argv.pop(1))
resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
main()
"""


def run_with_file_size_limit(max_file_bytes, *arguments):
    """Run a command whose writes beyond `max_file_bytes` of a file fail, as they would on a full disk."""
    command = [sys.executable, "-c", SIZE_LIMITED_CLI_SCRIPT, str(max_file_bytes), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def train_arguments(registry_home, tmp_path):
    spec_path = tmp_path / "spec.yaml"
    tidecast.Spec(**QUICK_SPEC, name="m").save(spec_path)
    return "train", "--spec", str(spec_path), "--json"


@pytest.mark.parametrize("max_file_bytes", [20_000, 150_000, 600_000])
def test_training_on_a_full_disk_exits_with_2_and_keeps_the_champion(train_arguments, max_file_bytes):
    train_model(BARS[:1400])
    expected_forecasts = tidecast.load("m").forecast(BARS)
    process = run_with_file_size_limit(max_file_bytes, *train_arguments, SOURCE)
    assert process.returncode == 2, process.stderr
    assert "Traceback" not in process.stderr
    assert tidecast.load("m").forecast(BARS).equals(expected_forecasts)
    assert train_model(BARS).promoted


def test_ingestion_on_a_full_disk_exits_with_2_and_keeps_the_series(workspace, run_cli):
    workspace.lake.append("m", BARS[:500], "1h")
    arguments = ("ingest", SOURCE, "--name", "m")
    assert run_with_file_size_limit(20_000, *arguments).returncode == 2
    assert workspace.lake.read("m").equals(BARS[:500])
    assert run_cli(*arguments)[0] == 0
    assert len(workspace.lake.read("m")) == 1500


def test_concurrent_trainings_give_two_versions_and_one_champion(workspace, train_arguments):
    processes = [
        subprocess.Popen([TIDECAST, *train_arguments, f"sim:bars={bar_count},signal=0.3"], stdout=subprocess.PIPE)
        for bar_count in (1400, 1500)
    ]
    older, newer = (json.loads(process.communicate()[0]) for process in processes)
    assert {older["version"], newer["version"]} == {1, 2}
    assert tidecast.load("m").version == newer["version"]
    assert workspace.ledger.decisions.count_by_model() == {"m": 2}


@pytest.mark.usefixtures("registry_home")
def test_column_name_is_escaped_in_reports_and_csv_exports(workspace, run_cli, tmp_path):
    column_name = "=1+1</script><img src=x>'; --/$x$"
    bars = BARS.assign(**{column_name: BARS["volume"].rolling(3).mean()})
    result = train_model(bars, columns=[column_name], features=["close", "extra"], members="xgboost", follow="m")
    assert "<img src=x>" not in result.report.read_text()

    assert run_cli("monitor", "m", "--report")[0] == 0
    assert b"<img src=x>" not in workspace.lake.store.get(list_drift_reports(workspace, "m")[0].key)

    output_path = tmp_path / "out.csv"
    assert run_cli("ingest", "lake:m", "--out", output_path)[0] == 0
    assert ",=" not in output_path.read_text().replace('"', "")
