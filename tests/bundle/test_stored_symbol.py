"""A symbol in a stored spec is ignored for a single series that states none."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import expect_error, simulate_bars

from tidecast.bundle.io import SAMPLE_FILE, open_any_bundle
from tidecast.core.errors import InputError
from tidecast.data.exogenous import read_exogenous_series
from tidecast.spec.source import ExogenousSeriesConfig, ReadOptions

BARS = simulate_bars(50)[["timestamp", "close"]]


def read_exogenous_frame(workspace, source):
    config = ExogenousSeriesConfig(name="btc", source=str(source), delay="1h", reading=ReadOptions(symbol="BTC"))
    return read_exogenous_series(workspace, config, config.reading).frame


def test_exogenous_symbol_is_ignored_for_a_single_series(workspace, tmp_path):
    BARS.to_csv(tmp_path / "bars.csv", index=False)
    workspace.lake.append("series", BARS, "1h")
    for source in (tmp_path / "bars.csv", "lake:series"):
        assert list(read_exogenous_frame(workspace, source)["close"]) == pytest.approx(list(BARS["close"]))


@pytest.mark.parametrize("column", ["symbol", "listing"])
def test_exogenous_symbol_is_refused_for_several_other_symbols(workspace, tmp_path, column):
    pd.concat([BARS.assign(**{column: "ETH"}), BARS.assign(**{column: "SOL"}, close=1.0)]).to_csv(
        tmp_path / "bars.csv", index=False
    )
    with pytest.raises(InputError, match=r"ETH|--symbol"):
        read_exogenous_frame(workspace, tmp_path / "bars.csv")


def test_forecast_ignores_the_stored_symbol_but_not_a_given_one(workspace, tmp_path):
    path = tmp_path / "bars.csv"
    bundle_directory = shutil.copytree(Path(__file__).parents[1] / "stored/bundle", tmp_path / "bundle")
    manifest = json.loads((bundle_directory / "manifest.json").read_text())
    manifest["spec"] |= {"source": str(path), "reading": {"symbol": "BTC"}}
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest))
    bars = pd.read_parquet(bundle_directory / SAMPLE_FILE)
    bars.to_csv(path, index=False)
    forecaster = open_any_bundle(workspace, bundle_directory)
    assert forecaster.forecast(path)["last_close"].iloc[0] == pytest.approx(bars["close"].iloc[-1])
    with expect_error("unknown_symbol", InputError):
        forecaster.forecast(path, symbol="BTC")
