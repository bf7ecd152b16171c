from dataclasses import replace

import numpy as np
import pytest
from support import simulate_bars

from tidecast.data.bars import Bars
from tidecast.features.decompose import MODE_COLUMN_PREFIX, attach_modes, emd
from tidecast.spec import DecompositionConfig
from tidecast.training.decomposition_cache import attach_cached_modes

CONFIG = DecompositionConfig(method="emd", window=64, modes=3)
BARS = Bars.from_frame(simulate_bars(1000))


def get_modes(bars):
    return np.array([values for name, values in bars.columns.items() if name.startswith(MODE_COLUMN_PREFIX)])


@pytest.fixture
def count_cache_misses(workspace, monkeypatch):
    """Decompose bars through the cache, check the result, and return the number of windows that were computed."""
    compute_endpoints = emd.compute_endpoints
    window_counts = []

    def record_call(close, window, mode_count):
        window_counts.append(len(close) - window + 1)
        return compute_endpoints(close, window, mode_count)

    def count_misses(bars, config=CONFIG):
        expected = get_modes(attach_modes(bars, config))
        window_counts.clear()
        np.testing.assert_array_equal(get_modes(attach_cached_modes(workspace.lake, bars, config)), expected)
        return sum(window_counts)

    monkeypatch.setattr(emd, "compute_endpoints", record_call)
    return count_misses


def test_only_new_windows_are_computed(count_cache_misses):
    assert count_cache_misses(BARS[:900]) == 900 - 63
    assert count_cache_misses(BARS[:900]) == 0
    assert count_cache_misses(BARS) == 100
    assert count_cache_misses(BARS[300:800]) == 0


def test_revised_bar_invalidates_only_the_windows_that_contain_it(count_cache_misses):
    count_cache_misses(BARS)
    close = BARS.close.copy()
    close[500] *= 1.001
    assert count_cache_misses(replace(BARS, columns={"close": close})) == 64


def test_different_configs_share_no_entries(count_cache_misses):
    count_cache_misses(BARS)
    assert count_cache_misses(BARS, CONFIG.model_copy(update={"modes": 2})) == 1000 - 63


def test_corrupt_part_is_recomputed_and_rewritten(count_cache_misses, home):
    count_cache_misses(BARS)
    [part_path] = home.glob("lake/modes/*/*.parquet")
    part_path.write_bytes(b"truncated")
    assert count_cache_misses(BARS) == 1000 - 63
    assert count_cache_misses(BARS) == 0
