"""The adaptive state and the outcomes that the monitor records."""

import numpy as np
import pandas as pd
from monitoring.live_loop import check_at_time, forecast_at_time, get_close_times
from support import PRICE_COLUMNS

import tidecast
from tidecast.data.sources import read_bars
from tidecast.monitoring.monitor import Monitor
from tidecast.serving.adaptive_states import resolve_adaptive_states
from tidecast.serving.live_step import LiveStep
from tidecast.storage.ledger.forecasts import RecentForecastReader

PRICE_TOLERANCE = 1e-7  # relative


def test_live_state_and_prices_equal_those_of_an_adaptive_backtest(workspace, trained_model, live_bars, append_bars):
    append_bars(1380)
    ledger = workspace.ledger
    now_ns = 0
    live_step = LiveStep(workspace, simulated_clock=lambda: now_ns)
    monitor = Monitor(workspace, "never", simulated_clock=lambda: now_ns)
    for now_ns in get_close_times(live_bars)[1349:1380].tolist():
        live_step.run_once()
        monitor.check_model("m")
        assert (ledger.adaptive_states.find_latest("m", 2) or ledger.forecasts.find_latest("m")).as_of == now_ns

    forecaster = tidecast.load("m")
    bars = forecaster.validate_bars(read_bars(workspace, live_bars[:1380]))
    backtest = forecaster.predict(bars, 1349, adapt=True)
    stored_states = ledger.adaptive_states.find_latest("m", 2).horizons
    outcome_counts = [forecast.state.outcomes for forecast in backtest.horizons]
    assert [state["outcomes"] for state in stored_states] == outcome_counts
    # Only horizon 1 is exact. At a longer one, a live update scores its pending forecasts with the current offsets.
    np.testing.assert_allclose(stored_states[0]["offsets"], backtest.horizons[0].state.offsets, atol=1e-7)

    # The live step forecasts a bar before the monitor has seen it, so it applies the state as of the previous bar.
    previous_stored_state = ledger.adaptive_states.find_latest("m", 2, known_by=now_ns - 1)
    previous_states = resolve_adaptive_states(forecaster, previous_stored_state)
    previous_states[0] = forecaster.predict(bars[:-1], 1349, adapt=True).horizons[0].state
    expected_prices = pd.DataFrame(forecaster.to_columns(forecaster.predict(bars, 1379, previous_states)))
    live_prices = ledger.forecasts.read("m")[PRICE_COLUMNS][-2:].to_numpy()
    np.testing.assert_allclose(live_prices, expected_prices[PRICE_COLUMNS], rtol=PRICE_TOLERANCE)

    # The comparison above can fail: a live step that ignored the state would be far outside the tolerance.
    unadapted_prices = forecaster.forecast(live_bars[:1380])[PRICE_COLUMNS].to_numpy()
    assert np.abs(live_prices / unadapted_prices - 1).max() > 100 * PRICE_TOLERANCE


def test_cached_window_of_forecasts_equals_an_uncached_read(workspace, trained_model, live_bars, append_bars):
    append_bars()
    forecasts = workspace.ledger.forecasts
    close_times = get_close_times(live_bars).tolist()
    reader = RecentForecastReader(forecasts, "m")
    for index in (1352, 1353, 1380, 1380, 1390, 1460):
        since_ns = close_times[index - 30]
        until_ns = close_times[index]
        forecast_at_time(workspace, until_ns)
        check_at_time(workspace, until_ns, "never")
        rows = reader.read_window(since_ns, until_ns, forecasts.get_last_scored_time("m", 3) or 0)
        pd.testing.assert_frame_equal(rows, forecasts.read("m", since_ns, until_ns, role="champion"))
    assert len(rows) == 62
    assert rows["actual"].count() == 58
