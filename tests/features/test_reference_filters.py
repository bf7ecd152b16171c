"""The finite filters of the features against their usual recursive definitions, and across history lengths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import simulate_bars

from tidecast import Spec
from tidecast.data.bars import Bars
from tidecast.features import inputs as inputs_module
from tidecast.features.inputs import Featurizer

BAR_COUNT = 900
BARS = simulate_bars(BAR_COUNT)


def test_indicators_match_their_textbook_definitions():
    lookback = 200
    inputs = Featurizer(Spec(), lookback, 1).compute_inputs(Bars.from_frame(BARS))
    log_close = np.log(BARS.close)
    returns = log_close.diff()
    bollinger_window = log_close.rolling(20)
    volume_window = BARS.volume.rolling(60)
    macd = log_close.ewm(span=12).mean() - log_close.ewm(span=26).mean()
    scale = np.append(np.ones(lookback - 1), inputs.scale)
    expected = {
        "indicators.rsi": returns.ewm(alpha=1 / 14).mean() / returns.abs().ewm(alpha=1 / 14).mean(),
        "indicators.macd": macd / scale,
        "indicators.macd_histogram": (macd - macd.ewm(span=9).mean()) / scale,
        "indicators.bollinger": (log_close - bollinger_window.mean()) / bollinger_window.std(ddof=0),
        "indicators.average_30": (log_close - log_close.rolling(30).mean()) / scale,
        "returns.lag_5": returns.shift(5) / scale,
        "returns.deviation_10": returns.rolling(10).std(ddof=0) / scale,
        "volume.z_score": (BARS.volume - volume_window.mean()) / volume_window.std(ddof=0),
        "flow.trade": 2 * BARS.taker_buy_volume / BARS.volume - 1,
    }
    for name, expected_values in expected.items():
        values = inputs.table[:, inputs.names.index(name)]
        np.testing.assert_allclose(values, expected_values[lookback - 1 :], atol=2e-3, err_msg=name)


def create_irregular_bars(generator):
    """Return bars with a run of constant prices, and with missing or zero values at random rows."""
    frame = BARS.assign(bid_qty=BARS.volume, ask_qty=1000.0, spread=0.1)
    frame.loc[500 : 500 + generator.integers(200), "open":"close"] = 100.0
    frame.loc[generator.integers(BAR_COUNT, size=60), "high"] = np.nan
    for name in ("volume", "taker_buy_volume", "bid_qty"):
        frame.loc[generator.integers(BAR_COUNT, size=60), name] = generator.choice([np.nan, 0])
    return Bars.from_frame(frame)


@given(
    seed=st.integers(0, 999),
    lookback=st.integers(32, 400),
    window=st.integers(1, 5),
    chunk_rows=st.integers(50, BAR_COUNT),
)
def test_features_of_irregular_bars_do_not_depend_on_earlier_history(seed, lookback, window, chunk_rows):
    generator = np.random.default_rng(seed)
    bars = create_irregular_bars(generator)
    featurizer = Featurizer(Spec(), lookback, window)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inputs_module, "CHUNK_ROWS", chunk_rows)
        full_inputs = featurizer.compute_inputs(bars)
    for row in generator.integers(len(full_inputs), size=5):
        minimal_batch = featurizer.compute_inputs(bars[row : row + featurizer.history_bars]).to_batch()
        for name, expected in full_inputs[row : row + 1].to_batch().items():
            np.testing.assert_allclose(minimal_batch[name], expected, rtol=1e-5, atol=1e-6)
