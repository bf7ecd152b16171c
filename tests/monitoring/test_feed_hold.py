"""A broken feed suspends adaptation and retraining while it affects the inputs, and is never learned or scored."""

import numpy as np
import pandas as pd
import pytest
from monitoring.live_loop import check_at_time, forecast_at_time, get_close_times
from support import simulate_bars

import tidecast
from tidecast.core.time import HOUR_NS
from tidecast.monitoring.live_metrics import backtest_forecasts
from tidecast.spec.costs import TradingCosts

OHLC_COLUMNS = ["open", "high", "low", "close"]


def run_live_loop(workspace, now_ns, policy):
    forecast_at_time(workspace, now_ns)
    return {result.rule: result for result in check_at_time(workspace, now_ns, policy)}


@pytest.mark.parametrize("anomaly", ["frozen", "volume", "jump"])
def test_broken_feed_blocks_retraining_and_adaptation_until_corrected(
    workspace, trained_model, live_bars, append_bars, anomaly
):
    broken_bars = live_bars.copy()
    if anomaly == "frozen":
        broken_bars.loc[1400:, OHLC_COLUMNS] = live_bars["close"][1399]
    elif anomaly == "jump":
        broken_bars.loc[1400:, OHLC_COLUMNS] *= 1000
    else:
        broken_bars.loc[1400:, ["volume", "taker_buy_volume"]] *= 1000
    append_bars(bars=broken_bars)
    now_ns = get_close_times(live_bars)[-1]

    results = run_live_loop(workspace, now_ns, "drw")
    assert results["feed"].status == "fired"
    assert [name for name, value in results["feed"].numbers.items() if value > 1] == [anomaly]
    assert (results["drift"].status, results["drift"].numbers["is_alarm_active"]) == ("waiting", False)
    assert workspace.ledger.attempts.list_for_model("m") == []
    assert workspace.ledger.adaptive_states.find_latest("m", 2) is None

    append_bars()
    assert run_live_loop(workspace, now_ns, "never")["feed"].status == "ok"
    assert workspace.ledger.adaptive_states.find_latest("m", 2).as_of == now_ns


def test_hold_ends_after_an_uncorrected_tick_which_is_neither_scored_nor_learned(
    workspace, trained_model, live_bars, append_bars
):
    bars = simulate_bars(1540, signal=0.3)
    bars["timestamp"] = pd.date_range(live_bars["timestamp"][0], periods=len(bars), freq="1h")
    bars.loc[:1499, live_bars.columns] = live_bars
    later_rows = bars.index >= 1500
    bars.loc[later_rows, OHLC_COLUMNS] *= live_bars["close"][1499] / bars["open"][1500]
    bars.loc[1360, OHLC_COLUMNS] *= 0.01
    append_bars(len(bars), bars)
    close_times = get_close_times(bars)

    statuses = [run_live_loop(workspace, close_times[index], "never")["feed"].status for index in (1528, 1529)]
    assert statuses == ["fired", "ok"]
    rows = workspace.ledger.forecasts.read("m", until=int(close_times[1528]), horizon=1)
    assert rows["as_of"][rows["actual"].isna()].tolist() == close_times[1359:1362].tolist()
    learned_count = workspace.ledger.adaptive_states.find_latest("m", 2).horizons[0]["outcomes"]
    assert learned_count - tidecast.load("m").manifest.states[0].outcomes == rows["actual"].count()


@pytest.mark.parametrize("tick_index", [20, 39])
def test_strategy_earns_nothing_from_a_bad_tick(tick_index):
    closes = 100 * np.exp(np.arange(40) * 1.234567e-5)
    closes[tick_index] *= 100
    actual = np.append(closes[1:], np.nan)
    actual[tick_index - 1 : tick_index + 2] = np.nan
    as_of = np.arange(40) * HOUR_NS
    columns = {"as_of": as_of, "target_time": as_of + HOUR_NS, "last_close": closes, "point": closes * 1.05}
    backtest = backtest_forecasts(pd.DataFrame(columns | {"actual": actual, "late": False}), TradingCosts())
    assert backtest.round_trips == 1
    assert abs(backtest.net_return) < 0.01
