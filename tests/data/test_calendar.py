import numpy as np
import pandas as pd
import pytest

from tidecast import read_bars
from tidecast.core.time import DAY_NS
from tidecast.data.bars import Bars
from tidecast.data.calendar.inference import infer_calendar


def test_weekday_market_advances_from_friday_to_monday():
    bars = Bars.from_frame(read_bars("sample:nasdaq"))
    assert len(bars) == 5031
    assert bars.calendar.interval == "1d"
    friday = np.array([pd.Timestamp("2018-12-21").value])
    assert bars.calendar.advance(friday, 1) == friday + 3 * DAY_NS


@pytest.mark.parametrize("frequency", ["MS", "ME"])
def test_monthly_bars_close_after_one_calendar_month(frequency):
    time = pd.date_range("2023-01-01", periods=30, freq=frequency).asi8
    calendar = infer_calendar(time)
    assert calendar.interval == "1mo"
    np.testing.assert_array_equal(calendar.get_close_times(time[:-1]), time[1:])
