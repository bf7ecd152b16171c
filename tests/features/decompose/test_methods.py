"""Each decomposition method against its reference library, and the properties that all methods share."""

import subprocess
import sys

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from PyEMD import EMD
from vmdpy import VMD

from tidecast.features.decompose import compute_rolling_modes, emd, vmd
from tidecast.spec import DecompositionConfig

METHODS = ["wavelet", "vmd", "emd"]


def simulate_random_walk(bar_count, seed=0):
    return 2000 + 10 * np.random.default_rng(seed).standard_t(4, bar_count).cumsum()


def decompose_single_window(close, method, mode_count=5):
    """Return the last value of each mode and of the residual."""
    return compute_rolling_modes(close, DecompositionConfig(method=method, window=len(close), modes=mode_count))[:, 0]


@pytest.mark.parametrize("window", [255, 256, 512])
def test_wavelet_matches_pywavelets(window):
    close = simulate_random_walk(window)
    expected = np.array(pywt.mra(close, "db4", 5, transform="dwt", mode="symmetric"))[::-1, -1]
    np.testing.assert_allclose(decompose_single_window(close, "wavelet"), expected, atol=1e-9)


@pytest.mark.parametrize(("window", "mode_count", "seed"), [(512, 5, 0), (512, 5, 1), (130, 3, 2), (64, 1, 3)])
def test_vmd_matches_vmdpy(window, mode_count, seed):
    close = simulate_random_walk(window, seed)
    expected = VMD(close, vmd.ALPHA, 0, mode_count, 0, 1, vmd.TOLERANCE)[0][:, -1]
    np.testing.assert_allclose(decompose_single_window(close, "vmd", mode_count)[:-1], expected, atol=0.005)


@pytest.mark.parametrize("plateau_period", [None, 8])
@pytest.mark.parametrize("window", [301, 512])
def test_emd_matches_pyemd_on_random_walks(window, plateau_period):
    for seed in range(15):
        close = simulate_random_walk(window, seed)
        if plateau_period:
            # The plateaus are three bars wide: PyEMD rounds the middle of an even width to the even index.
            close = np.repeat(close, np.where(np.arange(window) % plateau_period == 5, 3, 1))
        expected = EMD(FIXE=emd.SIFTING_ITERATIONS).emd(close, max_imf=3)[:3, -1]
        np.testing.assert_allclose(decompose_single_window(close, "emd", 3)[:-1], expected, atol=1e-7)


@pytest.mark.parametrize("slow_period", [90, 340])  # With 340, the slow wave has only three extrema in a window.
def test_emd_recovers_two_sine_waves_and_matches_pyemd(slow_period):
    time = np.arange(850)
    fast_wave = np.sin(2 * np.pi * time / 12.3)
    slow_wave = 2 * np.sin(2 * np.pi * time / slow_period)
    close = 100 + fast_wave + slow_wave
    modes = compute_rolling_modes(close, DecompositionConfig(method="emd", modes=2))
    # The limits are loose because boundary effects are largest at a window's last value.
    assert np.corrcoef(modes[0], fast_wave[511:])[0, 1] > 0.8
    assert np.corrcoef(modes[1], slow_wave[511:])[0, 1] > 0.6
    for start in range(0, 339, 29):
        expected = EMD(FIXE=emd.SIFTING_ITERATIONS).emd(close[start : start + 512], max_imf=2)[:, -1]
        np.testing.assert_allclose(modes[:, start], expected, atol=1e-6)


def test_vmd_uses_the_last_bar_of_an_odd_window():
    close = simulate_random_walk(257)
    close_with_jump = np.append(close[:-1], close[-1] + 100)
    change = decompose_single_window(close_with_jump, "vmd") - decompose_single_window(close, "vmd")
    assert 10 < change[:-1].sum() < 110


@pytest.mark.parametrize("method", METHODS)
def test_each_row_depends_only_on_its_window(method):
    close = simulate_random_walk(1500)
    modes = compute_rolling_modes(close, DecompositionConfig(method=method, window=101))
    for start in (0, 647, 648, 1399):  # A block boundary lies between 647 and 648.
        expected = decompose_single_window(close[start : start + 101], method)
        np.testing.assert_allclose(modes[:, start], expected, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_modes_scale_with_the_unit_of_price(method):
    close = simulate_random_walk(256)
    rescaled_modes = decompose_single_window(close * 1e-9, method) * 1e9
    np.testing.assert_allclose(rescaled_modes, decompose_single_window(close, method), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_constant_window_has_one_nonzero_component(method):
    modes = decompose_single_window(np.full(65, 7.3), method)
    np.testing.assert_allclose(np.sort(modes), [0, 0, 0, 0, 0, 7.3], atol=1e-9)


def test_emd_assigns_a_monotonic_window_to_the_residual():
    assert decompose_single_window(np.arange(1.0, 65) ** 2, "emd").tolist() == [0, 0, 0, 0, 0, 64**2]


@pytest.mark.parametrize("method", METHODS)
@given(
    segments=st.lists(st.tuples(st.integers(-2, 2), st.integers(1, 9)), min_size=20, max_size=60),
    window=st.integers(16, 20),
    mode_count=st.integers(1, 12),
)
def test_piecewise_linear_prices_give_bounded_modes_that_sum_to_the_close(method, segments, window, mode_count):
    slopes, lengths = zip(*segments, strict=True)
    close = 2000.0 + np.cumsum(np.repeat(slopes, lengths))
    modes = compute_rolling_modes(close, DecompositionConfig(method=method, window=window, modes=mode_count))
    assert modes.shape == (mode_count + 1, len(close) - window + 1)
    assert np.abs(modes).max() < 2 * close.max()
    np.testing.assert_allclose(modes.sum(axis=0), close[window - 1 :])


def test_wavelet_method_does_not_import_numba():
    script = """
import sys, numpy
from tidecast.features.modes import DecompositionConfig, compute_rolling_modes
compute_rolling_modes(numpy.ones(20), DecompositionConfig(method="wavelet", window=16))
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
