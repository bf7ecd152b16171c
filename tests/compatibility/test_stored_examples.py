"""The examples of each stored format in `tests/stored` still open."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from support import expect_error

import tidecast


def test_stored_ledger_opens_with_every_table(home, workspace):
    home.mkdir()
    with closing(sqlite3.connect(home / "ledger.db")) as database:
        database.executescript(Path("tests/stored/ledger.sql").read_text())
    ledger = workspace.ledger

    assert [decision.action for decision in ledger.decisions.list_for_model("stored")] == ["promote"]
    forecasts = ledger.forecasts.read("stored", include_members=True)
    assert len(forecasts) == 3
    assert forecasts["actual"].count() == 2
    assert ledger.adaptive_states.find_latest("stored", 1).horizons[0]["weights"] == [1]
    assert ledger.rule_results.get_latest_by_rule("stored")["feed"].status == "ok"
    assert [attempt.state for attempt in ledger.attempts.list_for_model("stored")] == ["open"]


def test_bundle_of_a_newer_format_is_refused(tmp_path):
    manifest_path = shutil.copytree("tests/stored/bundle", tmp_path / "bundle") / "manifest.json"
    manifest_path.write_text(manifest_path.read_text().replace('"format": 1', '"format": 99'))
    with expect_error("unsupported_bundle_format"):
        tidecast.load(manifest_path.parent)
