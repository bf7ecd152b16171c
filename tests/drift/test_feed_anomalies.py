import numpy as np
import pytest
from support import simulate_bars

from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bars import Bars
from tidecast.drift.feed_anomalies import FeedLimits, find_feed_defects

WINDOW = 168
OHLC_COLUMNS = ["open", "high", "low", "close"]
DEFAULT_LIMITS = FeedLimits(frozen=4, volume=30)


@pytest.fixture(scope="module")
def clean_frame():
    return simulate_bars(2000)


def apply_corruption(clean_frame, corruption):
    frame = clean_frame.copy()
    if corruption == "frozen":
        frame.loc[1000:1299, OHLC_COLUMNS] = frame["close"][999]
    elif corruption == "jump":
        frame.loc[1000, OHLC_COLUMNS] *= 0.01
    else:
        frame.loc[1000:, "volume"] *= 1000
    return frame


def fit_limits(frame):
    bars = Bars.from_frame(frame)
    return FeedLimits.fit(bars, detect_anomalies(bars), WINDOW)


def find_defects(frame, limits=DEFAULT_LIMITS):
    bars = Bars.from_frame(frame)
    return find_feed_defects(bars, detect_anomalies(bars), limits, WINDOW)


@pytest.mark.parametrize(("corruption", "expected_size"), [("frozen", 300), ("jump", 100), ("volume", 1000)])
def test_corruption_is_a_defect_of_its_own_kind_only(clean_frame, corruption, expected_size):
    defects = find_defects(apply_corruption(clean_frame, corruption))
    assert [kind for kind, sizes in vars(defects).items() if sizes.any()] == [corruption]
    assert expected_size / 2 < getattr(defects, corruption).max() < expected_size * 3
    assert np.argmax(defects.is_defective) == pytest.approx(1000, abs=7)
    assert not defects.is_defective[1300:].any()


@pytest.mark.parametrize("corruption", ["frozen", "jump", "volume"])
def test_one_incident_in_training_raises_no_limit(clean_frame, corruption):
    assert fit_limits(apply_corruption(clean_frame, corruption)) == fit_limits(clean_frame) == DEFAULT_LIMITS


def test_limits_that_a_bad_training_bar_raised_in_a_stored_reference_hide_no_defect(clean_frame):
    limits = FeedLimits.model_validate({"frozen": 600, "jump": 10_130, "volume": 30})
    assert find_defects(apply_corruption(clean_frame, "jump"), limits).jump.any()
    assert find_defects(apply_corruption(clean_frame, "frozen"), limits).frozen.any()


def test_filler_weekends_that_recur_in_training_are_no_defect(clean_frame):
    frame = clean_frame.copy()
    for start in range(100, len(frame), WINDOW):
        frame.loc[start : start + 47, OHLC_COLUMNS] = frame["close"][start - 1]
        frame.loc[start : start + 47, "volume"] = 0
    assert find_defects(frame).frozen.any()
    assert not find_defects(frame, fit_limits(frame)).is_defective.any()


def test_crash_that_trades_through_its_range_on_high_volume_is_no_defect(clean_frame):
    frame = clean_frame.copy()
    for row in range(1000, 1014):
        frame.loc[row:, OHLC_COLUMNS] *= 0.85
        frame.loc[row, ["open", "high"]] = frame["close"][row - 1]
        frame.loc[row, "volume"] *= 80
    assert not find_defects(frame).is_defective.any()


def test_bars_until_clear_count_from_the_newest_defect(clean_frame):
    defects = find_defects(apply_corruption(clean_frame, "jump")[:1012])  # The return out of the tick is bar 1001.
    assert [defects.count_bars_until_clear(bar_count) for bar_count in (10, 11, 100)] == [0, 1, 90]
