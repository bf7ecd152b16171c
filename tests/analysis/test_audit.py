"""The audit reports each kind of look-ahead, and has no false positives."""

import json

import numpy as np
import pandas as pd
import pytest
from support import simulate_bars, train_model

from tidecast import Spec
from tidecast.analysis.audit import audit_spec

BARS = simulate_bars(3000)
CLOSE = BARS["close"]
NEXT_RETURN = CLOSE.pct_change().shift(-1)

# Each case is a feature's expression and the expected kind of leak.
LEAKING_FEATURES = {
    "next return": ("returns.shift(-1)", "future"),
    "centered mean": ("close.rolling(9, center=True).mean() / close", "future"),
    "z-score over the whole series": ("(returns - returns.mean()) / returns.std()", "future"),
    "maximum of the whole series": ("close / close.max()", "future"),
    "zero-phase filter": ("scipy.signal.filtfilt([0.5, 0.5], 1, close) / close", "future"),
    "last close of the day": ("close.groupby(past.bars.time // 86_400e9).transform('last') / close", "future"),
    "backfill of a rare gap": ("pd.Series(past.bars.columns['volume']).bfill()", "future"),
    "next return in one hour of the day": ("returns.shift(-1).where(past.bars.time % 86_400e9 == 0, 0)", "future"),
    "cumulative sum": ("returns.cumsum()", "history"),
    "unbounded recursive filter": ("close.ewm(span=500).mean() / close", "history"),
    "unseeded noise": ("returns + np.random.normal(size=len(close))", "random"),
    "lookup table of next returns": ("NEXT_RETURNS.reindex(past.bars.time)", "giveaway"),
}
PLUGIN_TEMPLATE = """
import numpy as np
import pandas as pd
import scipy.signal

import tidecast

NEXT_RETURNS = tidecast.read_bars("sim:bars=3000").set_index("timestamp")["close"].pct_change().shift(-1)
NEXT_RETURNS.index = NEXT_RETURNS.index.asi8


def compute_features(past):
    close = pd.Series(past.bars.close)
    returns = pd.Series(past.returns)
    return {{"leaking": np.asarray({expression}), "causal": (close / close.shift(5)).to_numpy()}}


FEATURES = {{"custom": compute_features}}
"""
LEAKING_COLUMNS = {
    "next close": CLOSE.shift(-1),
    "close a day later": CLOSE.shift(-24),
    "next direction": (CLOSE.shift(-1) > CLOSE).astype(float),
    "next return with noise": NEXT_RETURN + np.random.default_rng(0).normal(0, 0.005, len(BARS)),
    "absolute next return": NEXT_RETURN.abs(),
    "next volume": BARS["volume"].shift(-1),
    "centered mean": CLOSE.rolling(21, center=True).mean(),
}


@pytest.mark.parametrize(("expression", "expected_kind"), LEAKING_FEATURES.values(), ids=LEAKING_FEATURES)
def test_leaking_feature_is_reported_with_its_kind(workspace, tmp_path, expression, expected_kind):
    plugin_path = tmp_path / "custom.py"
    plugin_path.write_text(PLUGIN_TEMPLATE.format(expression=expression))
    bars = BARS.assign(volume=BARS["volume"].where(BARS.index != 1777))
    spec = Spec(features=["close", "custom"], plugins=[str(plugin_path)], lookback=100)
    leaks = audit_spec(workspace, spec, bars).leaks
    assert [(leak.name, leak.kind) for leak in leaks] == [("custom.leaking", expected_kind)]


@pytest.mark.parametrize("column", LEAKING_COLUMNS.values(), ids=LEAKING_COLUMNS)
def test_column_that_leaks_the_target_is_reported_and_causal_columns_are_not(workspace, column):
    bars = BARS.assign(hint=column, average=CLOSE.rolling(20).mean(), lagged=CLOSE.shift(1))
    assert [leak.name for leak in audit_spec(workspace, Spec(features=["close"]), bars).leaks] == ["hint"]


@pytest.mark.parametrize(("delay", "expected_names"), [("0", ["outside.daily.value"]), ("1d", [])])
def test_exogenous_series_is_reported_if_its_delay_is_too_short(workspace, tmp_path, delay, expected_names):
    series_path = tmp_path / "daily.csv"
    BARS.set_index("timestamp")["close"].resample("1D").last().rename("value").to_csv(series_path)
    spec = Spec(outside=[{"name": "daily", "source": str(series_path), "delay": delay}])
    assert [leak.name for leak in audit_spec(workspace, spec, BARS).leaks] == expected_names


@pytest.mark.parametrize("preset", ["drw", "taesn", "ade_tft", "hs_transtcn", "wavelet_lstm", "vmd_lstm", "emd_lstm"])
def test_preset_has_no_leaks(run_cli, preset):
    exit_status, stdout, _ = run_cli("audit", "sim:bars=1400,signal=0.5", "--preset", preset, "--json")
    assert exit_status == 0
    assert json.loads(stdout)["leaks"] == []


@pytest.mark.slow
def test_real_markets_have_no_leaks(workspace, real_data):
    paths = [path for path in (real_data / "market").glob("*.parquet") if "close" in pd.read_parquet(path)]
    assert len(paths) > 8
    leaks_by_file = {}
    for path in paths:
        frame = pd.read_parquet(path)
        symbol = frame["symbol"].iloc[0] if "symbol" in frame else None
        spec = Spec(horizons=[1, 24], reading={"symbol": symbol})
        leaks_by_file[path.name] = audit_spec(workspace, spec, path).leaks
    assert leaks_by_file == {path.name: [] for path in paths}


@pytest.mark.slow
def test_leaking_column_gives_exit_status_1_and_fails_the_causality_check(registry_home, run_cli, tmp_path):
    bars = BARS.assign(hint=LEAKING_COLUMNS["next direction"])
    bars.to_csv(tmp_path / "bars.csv", index=False)
    exit_status, stdout, _ = run_cli("audit", tmp_path / "bars.csv")
    assert exit_status == 1
    assert stdout.startswith("hint ")

    result = train_model(bars, columns=["hint"])
    assert not result.promoted
    assert [check.name for check in result.manifest.failed_checks] == ["causality"]
    assert "hint" in result.reason
