"""The positions of the Forecast page's slider."""

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tidecast.core.time import DAY_NS, HOUR_NS, MINUTE_NS
from tidecast.dashboard.time_slider import SliderScale


def test_weekend_position_ends_before_monday():
    thursday, friday, monday = (pd.Timestamp(f"2024-03-{day:02} 21:00").value for day in (7, 8, 11))
    scale = SliderScale.from_range(thursday, monday, DAY_NS)
    sunday = scale.get_selection(scale.first_ns + 3 * DAY_NS)
    assert friday < sunday.since_ns < sunday.until_ns < monday


@given(st.integers(-(10**7), 10**7), st.integers(0, 10**6), st.sampled_from([MINUTE_NS, HOUR_NS, DAY_NS, 7 * DAY_NS]))
def test_ends_of_the_scale_select_the_earliest_and_the_latest_forecast(start_minute, minute_count, bar_step_ns):
    earliest_ns = start_minute * MINUTE_NS
    latest_ns = earliest_ns + minute_count * MINUTE_NS
    scale = SliderScale.from_range(earliest_ns, latest_ns, bar_step_ns)

    assert (scale.last_ns - scale.first_ns) % scale.step_ns == 0
    for position_ns, as_of in ((scale.first_ns, earliest_ns), (scale.last_ns, latest_ns)):
        selection = scale.get_selection(position_ns)
        assert selection.since_ns <= as_of <= selection.until_ns
