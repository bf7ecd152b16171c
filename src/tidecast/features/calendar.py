"""The feature group `calendar`."""

import numpy as np
import pandas as pd

from tidecast.core.time import DAY_NS, HOUR_NS, MINUTE_NS, WEEK_NS
from tidecast.features.past import Past

# The most active hours follow this zone's daylight saving time.
INTRADAY_TIME_ZONE = "America/New_York"
_EPOCH_WEEKDAY = 3  # The Unix epoch was a Thursday, and Monday is 0.


def compute_calendar_features(past: Past) -> dict[str, np.ndarray]:
    """The minute, hour and weekday at which the next bar opens, omitting those that the bar interval makes constant."""
    calendar = past.bars.calendar
    time_ns = calendar.advance(past.lag(past.bars.time), 1)
    if calendar.step < DAY_NS:
        utc_times = pd.DatetimeIndex(time_ns.view("M8[ns]"), tz="UTC")
        time_ns = utc_times.tz_convert(INTRADAY_TIME_ZONE).tz_localize(None).asi8

    features = {}
    if calendar.step < HOUR_NS:
        features["minute"] = time_ns % HOUR_NS // MINUTE_NS
    if calendar.step < DAY_NS:
        features["hour"] = time_ns % DAY_NS // HOUR_NS
    if calendar.step < WEEK_NS:
        features["weekday"] = (time_ns // DAY_NS + _EPOCH_WEEKDAY) % 7
    return features
