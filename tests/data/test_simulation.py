import numpy as np
import pandas as pd
import pytest

from tidecast import read_bars
from tidecast.core.time import HOUR_NS
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar


def simulate_regime_break(seed):
    return Bars.from_frame(read_bars(f"sim:bars=6000,seed={seed},signal=0.3,break_at=3000,break_signal=0"))


def test_seed_determines_the_bars():
    digest = simulate_regime_break(seed=3).compute_digest()
    assert simulate_regime_break(seed=3).compute_digest() == digest
    assert simulate_regime_break(seed=4).compute_digest() != digest


def test_each_regime_has_its_configured_autocorrelation_and_volatility():
    bars = simulate_regime_break(seed=3)
    assert bars.calendar == Calendar(HOUR_NS)
    returns_before, returns_after = (pd.Series(np.diff(np.log(closes))) for closes in np.split(bars.close, 2))
    assert returns_before.autocorr() == pytest.approx(0.3, abs=0.07)
    assert returns_after.autocorr() == pytest.approx(0, abs=0.07)
    assert returns_after.std() > 2 * returns_before.std()
