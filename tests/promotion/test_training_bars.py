"""Joining a champion's training history to newer bars."""

import numpy as np
import pytest
from support import simulate_bars

from tidecast.data.bar_checks import PRICE_COLUMNS
from tidecast.data.bars import Bars
from tidecast.promotion.training_bars import prepend_older_bars


def test_history_is_rescaled_to_split_adjusted_prices_despite_a_bad_tick():
    frame = simulate_bars(300)
    adjusted_frame = frame.assign(**{name: frame[name] / 10 for name in PRICE_COLUMNS})
    frame.loc[100, "close"] *= 100
    adjusted_bars = Bars.from_frame(adjusted_frame)

    joined_bars = prepend_older_bars(adjusted_bars[100:], Bars.from_frame(frame[:200]))
    for name, expected_values in adjusted_bars.columns.items():
        np.testing.assert_allclose(joined_bars.columns[name], expected_values, rtol=1e-12)


@pytest.mark.parametrize("history_count", [100, 200])
def test_unadjusted_history_is_unchanged_with_or_without_shared_bars(history_count):
    bars = Bars.from_frame(simulate_bars(300))
    assert prepend_older_bars(bars[100:], bars[:history_count]).compute_digest() == bars.compute_digest()
