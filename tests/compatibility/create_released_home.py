"""Fill `TIDECAST_HOME` through the public interface of the released code, and record what that code answers.

The test beside this file runs it with the released source on `PYTHONPATH`. The first argument is the released
checkout. The inputs and the recorded answers are written to the working directory.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tidecast

QUICK_SPEC = {"ranges": {"volatility": {"max_steps": 60}}, "folds": {"count": 2}, "lookback": 100}
FORECAST_SINCE = "2020-02-20"


def run_command(*arguments):
    return subprocess.check_output([sys.executable, "-m", "tidecast", *arguments], text=True)


def create_followed_model(bars):
    """Two versions with an exogenous series, 100 bars of live forecasts, and the monitor's state."""
    index = pd.DataFrame({"timestamp": bars["timestamp"], "level": np.sin(np.arange(len(bars)) / 50)})
    index.to_parquet("index.parquet")
    run_command("ingest", "index.parquet", "--name", "index")
    settings = QUICK_SPEC | {
        "members": ["ridge", "xgboost"],
        "horizons": [1, 3],
        "follow": "followed",
        "outside": [{"name": "index", "source": "lake:index", "delay": "1h"}],
        "monitoring": {"drift_sigma": None, "min_sharpe": None},
    }
    for bar_count in (1250, 1300):
        assert tidecast.train(bars[:bar_count], "followed", **settings).promoted
    bars[:1400].to_parquet("live.parquet")
    run_command("ingest", "live.parquet", "--name", "followed")
    run_command("live", "--once")
    run_command("monitor", "followed")
    run_command("ledger", "export", "followed", "--out", "ledger.parquet")


def create_wide_table_model():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(6000, 12))).add_prefix("x")
    table["label"] = 0.5 * table["x0"] - 0.3 * table["x1"] + generator.normal(size=len(table))
    table.to_parquet("table.parquet")
    assert tidecast.train(table[:5000], "wide", target="label", purge=1, members=["ridge"]).promoted


def main(checkout):
    bars = tidecast.read_bars("sim:bars=1700,signal=0.3")
    bars.to_parquet("bars.parquet")
    create_followed_model(bars)
    plugin_spec = checkout / "examples/own_model.yaml"
    assert tidecast.train(bars[:1300], "plugin", plugin_spec, follow="plugin", **QUICK_SPEC).promoted
    create_wide_table_model()

    for model in ("followed@1", "followed", "plugin"):
        forecasts = tidecast.load(model).forecast(bars, since=FORECAST_SINCE, adapt=True)
        forecasts.to_parquet(f"{model}.forecasts.parquet")
    tidecast.load("wide").forecast("table.parquet").to_parquet("wide.forecasts.parquet")
    Path("history.json").write_text(run_command("models", "history", "followed", "--json"))
    Path("models.json").write_text(run_command("models", "list", "--json"))
    Path("module.json").write_text(json.dumps(tidecast.__file__))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
