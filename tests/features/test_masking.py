"""Inputs from corrupted bars: close to the clean ones, causal, and independent of the length of the history."""

from dataclasses import replace

import numpy as np
import pytest
from corruptions import fill_weekends, freeze_prices, insert_gap, scale_prices

from tidecast.core.plugins import NO_PLUGINS
from tidecast.data.bars import Bars
from tidecast.data.simulation import SimulationConfig, simulate_market
from tidecast.evaluation.leakage import find_noncausal_features
from tidecast.features.decompose import attach_modes
from tidecast.features.inputs import Featurizer
from tidecast.spec import Spec

FRAME = simulate_market(SimulationConfig(bars=1800))
FEATURIZER = Featurizer(Spec(name="m"), lookback=680, window=1)


def corrupt_in_every_way(frame):
    frame = freeze_prices(fill_weekends(frame), 800, 1100)
    frame = scale_prices(frame, 0.01, 700, 701)
    frame = scale_prices(frame, 100, 725, 726, ["high"])
    frame = scale_prices(frame, 0.5, 1200)
    return Bars.from_frame(insert_gap(frame, 660, "7D"))


def compute_inputs(frame, featurizer=FEATURIZER):
    return featurizer.compute_inputs(Bars.from_frame(frame))


@pytest.mark.parametrize(
    "frame",
    [
        scale_prices(FRAME, 100, 1000, 1001),
        scale_prices(FRAME, 0.5, 1000),
        scale_prices(FRAME, 100, 1000, 1001, ["high"]),
        insert_gap(scale_prices(FRAME, 1.7, 1000), 1000, "196D"),
    ],
    ids=["tick", "split", "high", "gap"],
)
def test_one_flagged_bar_barely_changes_the_inputs(frame):
    inputs = compute_inputs(frame)
    clean = compute_inputs(FRAME)
    np.testing.assert_allclose(inputs.scale, clean.scale, rtol=0.08)
    assert np.abs(inputs.returns).max() == pytest.approx(np.abs(clean.returns).max())
    assert np.nanmax(np.abs(inputs.table)) <= 1.1 * np.abs(clean.table).max()


@pytest.mark.parametrize("frame", [freeze_prices(FRAME, 800, 1100), fill_weekends(FRAME)], ids=["frozen", "weekends"])
def test_stale_bars_do_not_lower_the_volatility(frame):
    inputs = compute_inputs(frame)
    clean = compute_inputs(FRAME)
    assert inputs.scale.min() > 0.8 * clean.scale.min()
    assert np.mean(inputs.scale) == pytest.approx(np.mean(clean.scale), rel=0.1)
    assert np.isin(inputs.valid_returns, clean.returns).all()
    assert inputs.to_batch()["returns"][:, -200:].all()


def test_clean_bars_give_the_same_inputs_with_and_without_masking():
    unmasked = compute_inputs(FRAME, replace(FEATURIZER, masks_anomalies=False))
    for name, values in compute_inputs(FRAME).to_batch().items():
        np.testing.assert_array_equal(values, unmasked.to_batch()[name])


@pytest.mark.parametrize(("lookback", "window"), [(680, 1), (100, 3), (32, 1)])
def test_minimal_history_gives_the_same_batch_and_notes(lookback, window):
    featurizer = Featurizer(Spec(name="m"), lookback, window)
    bars = corrupt_in_every_way(FRAME)
    inputs = featurizer.compute_inputs(bars)
    batch = inputs.to_batch()
    row_notes = inputs.flags.list_row_notes(len(inputs))
    # Rows for which a corruption is among the newest bars, among the oldest, or at the edge of the detector's context.
    positions = [*range(6), featurizer.context_bars - 1, featurizer.context_bars, lookback - 1, lookback - 2]
    rows = {index - position for index in (660, 700, 725, 900, 1100) for position in positions}
    for row in sorted(rows & set(range(len(inputs)))):
        single_row = featurizer.compute_inputs(bars[row : row + featurizer.history_bars])
        assert single_row.flags.summarize_notes() == row_notes[row]
        for name, values in single_row.to_batch().items():
            np.testing.assert_allclose(values[0], batch[name][row], rtol=1e-5, atol=1e-6, err_msg=f"{name} at {row}")


def test_attached_modes_are_not_used_across_a_link():
    spec = Spec(name="m", decompose={"method": "wavelet", "window": 64})
    featurizer = Featurizer(spec, lookback=100, window=1)
    bars = Bars.from_frame(scale_prices(FRAME[:400], 100, 200, 201))
    attached = featurizer.compute_inputs(attach_modes(bars, spec.decompose))
    assert any(name.startswith("modes.") for name in attached.names)
    np.testing.assert_allclose(attached.features, featurizer.compute_inputs(bars).features, rtol=1e-5, atol=1e-6)


class FeaturePlugins:
    def find_feature(self, name, built_in):
        return {
            "level": lambda past: {"close": past.lag(past.bars.close), "oldest": past.lag(past.bars.close, 99)},
            "future": lambda past: {"maximum": np.full(past.rows, past.bars.close.max() > 1000)},
        }[name]


@pytest.mark.parametrize(
    ("features", "plugins", "expected"),
    [
        (Spec(name="m").features, NO_PLUGINS, []),
        (("level",), FeaturePlugins(), []),
        (("future",), FeaturePlugins(), ["future.maximum"]),
    ],
    ids=["built-in", "price level", "look-ahead"],
)
def test_causality_audit_on_corrupted_bars(features, plugins, expected):
    spec = Spec(name="m").model_copy(update={"features": features})
    featurizer = Featurizer(spec, 100, 1, plugins)
    bars = corrupt_in_every_way(FRAME)[600:1300]
    leaks = find_noncausal_features(featurizer, bars, featurizer.compute_inputs(bars))
    assert [leak.name for leak in leaks] == expected
