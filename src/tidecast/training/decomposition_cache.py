"""A cache of decomposition results in the lake, keyed by the content of each window.

A part is an immutable Parquet file with the results of consecutive windows. Its name holds the hashes of a few of these
windows, so one listing shows which parts overlap a series, even after it was extended, truncated or revised.
"""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from tidecast.core.errors import TidecastError
from tidecast.data.bars import Bars
from tidecast.features.decompose import attach_modes, compute_rolling_modes
from tidecast.spec import DecompositionConfig
from tidecast.storage.lake import Lake

CACHE_VERSION = 1  # Increment this when the results of a method change.
MAX_PART_ROWS = 8192
HASHES_PER_PART_NAME = 9


def attach_cached_modes(lake: Lake, bars: Bars, config: DecompositionConfig) -> Bars:
    """Return what `attach_modes` returns, decomposing and caching only the windows that are not in `lake` yet."""
    if config.method == "wavelet":  # Computing wavelet modes is faster than reading them.
        return attach_modes(bars, config)
    return attach_modes(bars, config, partial(_compute_with_cache, lake))


def _compute_with_cache(lake: Lake, close: np.ndarray, config: DecompositionConfig) -> np.ndarray:
    prefix = f"modes/{CACHE_VERSION}-{config.method}-{config.window}-{config.modes}"
    window_hashes = _hash_windows(close, config.window)
    # Identical windows, as in a period of constant price, share one column of `modes`.
    column_indices, unique_hashes = pd.factorize(window_hashes)
    hash_index = pd.Index(unique_hashes)
    modes = np.full((config.modes + 1, len(hash_index)), np.nan)

    for part in _read_overlapping_parts(lake, prefix, hash_index):
        part_columns = hash_index.get_indexer(part.pop("hash"))
        is_requested = part_columns >= 0
        modes[:, part_columns[is_requested]] = part.to_numpy()[is_requested].T

    for start, end in _iter_missing_ranges(np.isnan(modes[0, column_indices])):
        computed = compute_rolling_modes(close[start : end + config.window - 1], config)
        modes[:, column_indices[start:end]] = computed
        name_hashes = window_hashes[np.linspace(start, end - 1, HASHES_PER_PART_NAME).astype(int)]
        part = pd.DataFrame(computed.T).rename(columns=str).assign(hash=window_hashes[start:end])
        lake.write_frame(f"{prefix}/{name_hashes.astype('>u8').tobytes().hex()}.parquet", part)
    return modes[:, column_indices]


def _hash_windows(close: np.ndarray, window: int) -> np.ndarray:
    """A 64-bit hash of each window: the hashes of its values times fixed odd multipliers, summed modulo 2**64."""
    multipliers = np.frombuffer(hashlib.shake_128(b"window").digest(8 * window), "<u8") | np.uint64(1)
    return np.correlate(pd.util.hash_array(close), multipliers)


def _read_overlapping_parts(lake: Lake, prefix: str, hash_index: pd.Index) -> Iterator[pd.DataFrame]:
    for key in lake.store.list_sizes(prefix):
        name_hashes = np.frombuffer(bytes.fromhex(PurePosixPath(key).stem), ">u8").astype(np.uint64)
        if not (hash_index.get_indexer(name_hashes) >= 0).any():
            continue
        try:
            part = lake.read_frame(key)
        except TidecastError:  # An unreadable part is a cache miss: its windows are recomputed and written again.
            continue
        if part is not None:
            yield part


def _iter_missing_ranges(is_missing: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the half-open index range of each run of True values, split into at most `MAX_PART_ROWS` rows."""
    run_bounds = np.flatnonzero(np.diff(is_missing, prepend=False, append=False)).reshape(-1, 2)
    for run_start, run_end in run_bounds:
        for start in range(run_start, run_end, MAX_PART_ROWS):
            yield start, min(start + MAX_PART_ROWS, run_end)
