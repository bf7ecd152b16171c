"""The CPU time of rolling decomposition against reference libraries called once per window, and how it scales.

The optional argument is the number of bars in the longest series. The default is one million.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pywt
from PyEMD import EMD
from vmdpy import VMD

from benchmarks.harness import get_market_directory, print_table, use_temporary_home
from tidecast import read_bars
from tidecast.core.settings import Settings
from tidecast.data.bars import Bars
from tidecast.features.decompose import compute_rolling_modes, emd, vmd
from tidecast.spec import DecompositionConfig
from tidecast.storage.context import Storage
from tidecast.training.decomposition_cache import attach_cached_modes

WINDOW = 512
MODE_COUNT = 5
MAX_REAL_BARS = 20_000
PEER_WINDOW_STRIDE = 200  # The peers are too slow to time on every window.


class Peer(NamedTuple):
    name: str
    target_speedup: int
    decompose_window: Callable[[np.ndarray], np.ndarray]


PEERS = {
    "emd": Peer("PyEMD", 100, lambda close: EMD(FIXE=emd.SIFTING_ITERATIONS).emd(close, max_imf=MODE_COUNT)),
    "vmd": Peer("vmdpy", 40, lambda close: VMD(close, vmd.ALPHA, 0, MODE_COUNT, 0, 1, vmd.TOLERANCE)[0]),
    "wavelet": Peer(
        "`pywt.mra`", 30, partial(pywt.mra, wavelet="db4", level=MODE_COUNT, transform="dwt", mode="symmetric")
    ),
}


def measure_cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time


def compare_with_peers(close: np.ndarray) -> Iterator[list[str]]:
    window_count = len(close) - WINDOW + 1
    sampled_windows = [close[start : start + WINDOW] for start in range(0, window_count, PEER_WINDOW_STRIDE)]
    for method, peer in PEERS.items():
        config = DecompositionConfig(method=method)
        compute_rolling_modes(close[:WINDOW], config)  # Compile before timing.
        seconds = measure_cpu_seconds(compute_rolling_modes, close, config) / window_count
        peer_seconds = np.mean(
            [measure_cpu_seconds(peer.decompose_window, window.copy()) for window in sampled_windows]
        )
        yield [
            method,
            f"{seconds * 1e6:,.2f}",
            peer.name,
            f"{peer_seconds * 1e6:,.0f}",
            f"{peer_seconds / seconds:,.0f}x",
            f"{peer.target_speedup}x",
        ]


def measure_scaling(max_bar_count: int) -> Iterator[list[str]]:
    bars = Bars.from_frame(read_bars(f"sim:bars={max_bar_count},interval=1m,volatility=0.001"))
    for method in PEERS:
        for bar_count in (max_bar_count // 10, max_bar_count):
            with use_temporary_home() as home:
                lake = Storage(Settings.for_directory(home)).lake
                decompose = partial(attach_cached_modes, lake, bars[:bar_count], DecompositionConfig(method=method))
                tracemalloc.start()
                cold_seconds = measure_cpu_seconds(decompose)
                _, peak_bytes = tracemalloc.get_traced_memory()
                tracemalloc.stop()
                cached_seconds = measure_cpu_seconds(decompose)
            seconds_per_window = cold_seconds / (bar_count - WINDOW + 1)
            yield [
                method,
                f"{bar_count:,}",
                f"{cold_seconds:.2f}",
                f"{seconds_per_window * 1e6:.2f}",
                f"{peak_bytes / bar_count:.0f}",
                f"{cached_seconds:.2f}",
            ]


def main(max_bar_count: int = 1_000_000) -> None:
    close = pd.read_parquet(get_market_directory() / "ethusdt_1h.parquet")["close"].to_numpy()
    print_table(
        ["Method", "CPU µs a window", "Peer", "Its CPU µs", "Ratio", "Target"],
        compare_with_peers(close[-min(max_bar_count, MAX_REAL_BARS) :]),
    )
    print()
    print_table(
        ["Method", "Bars", "CPU s", "CPU µs a window", "Peak bytes a bar", "CPU s of a second run"],
        measure_scaling(max_bar_count),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
