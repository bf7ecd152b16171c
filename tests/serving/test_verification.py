"""Exporting the ledger's forecasts, and recomputing them."""

import json

import numpy as np
import pandas as pd
from support import perturb_from_row

from tidecast.monitoring.monitor import Monitor
from tidecast.serving.live_step import LiveStep


def test_exported_forecasts_verify_until_their_bars_are_revised(
    trained_model, live_bars, append_bars, workspace, run_cli, tmp_path
):
    for bar_count in (1400, 1450, 1500):
        append_bars(bar_count)
        LiveStep(workspace).run_once()
        Monitor(workspace, "never").check_model("m")

    assert run_cli("ledger", "export", "m", "--out", tmp_path / "forecasts.csv")[0] == 0
    rows = pd.read_csv(tmp_path / "forecasts.csv").query("horizon == 1")
    np.testing.assert_allclose(rows["actual"][:-1], live_bars["close"][1350:])
    assert rows["state_id"].nunique() == 2
    assert "member_ridge" in rows

    exit_status, stdout, _ = run_cli("ledger", "verify", "m", "--json")
    result = json.loads(stdout)
    assert (exit_status, result["rows"], result["differing"]) == (0, 302, 0)

    append_bars(bars=perturb_from_row(live_bars, 1490))
    exit_status, stdout, _ = run_cli("ledger", "verify", "m", "--json")
    result = json.loads(stdout)
    assert (exit_status, result["differing"], len(result["examples"])) == (1, 20, 20)
