"""The default spec against neuralforecast, statsforecast and Chronos-2, on the last 15% of each dataset.

Arguments name datasets. The peers' forecasts do not depend on Tidecast, so they are cached in the temporary directory.
"""

import hashlib
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import tidecast
from benchmarks.accuracy import DATASETS, HOURLY_DATASETS, TRAINING_FRACTION
from benchmarks.harness import get_market_directory, print_table, use_temporary_home
from benchmarks.rivals import forecast_with_chronos, forecast_with_neuralforecast, forecast_with_statsforecast
from tidecast.core.atomic import replace_atomically
from tidecast.core.time import DAY_NS
from tidecast.data.bars import Bars
from tidecast.evaluation.metrics import compute_pinball_loss
from tidecast.evaluation.significance import SIGNIFICANCE_LEVEL, compute_confidence_set_p_values
from tidecast.models.targets import compute_forward_returns

CACHE_DIRECTORY = Path(tempfile.gettempdir(), "tidecast-peers")
# The number of test rows for each kind of peer. They are drawn at random, and a smaller draw is a subset of a larger.
NETWORK_ROW_COUNT = 6000
STATISTICAL_ROW_COUNT = 1000
CHRONOS_ROW_COUNT = 400
CHRONOS_LONG_HORIZON_ROW_COUNT = 200
PEER_LABELS = ["NHITS, prices", "NHITS, returns", "LSTM, returns", "TFT, returns", "AutoARIMA", "AutoETS", "Chronos-2"]


class Peer(NamedTuple):
    forecast: Callable[[np.ndarray, int, np.ndarray, int], np.ndarray]
    row_count: int


class PeerForecast(NamedTuple):
    row_indices: np.ndarray
    quantiles: np.ndarray


def select_peers(dataset_name: str, horizon: int) -> dict[str, Peer]:
    """Return the peers by label. The slow LSTM and TFT run only on some datasets and horizons."""
    is_hourly = dataset_name in HOURLY_DATASETS
    return_networks = ["NHITS"]
    if horizon == 1 or is_hourly:
        return_networks.append("LSTM")
    if horizon == 1 and is_hourly:
        return_networks.append("TFT")

    peers = {"NHITS, prices": Peer(partial(forecast_with_neuralforecast, "NHITS", on_returns=False), NETWORK_ROW_COUNT)}
    for model_name in return_networks:
        forecast = partial(forecast_with_neuralforecast, model_name, on_returns=True)
        peers[f"{model_name}, returns"] = Peer(forecast, NETWORK_ROW_COUNT)
    for model_name in ("AutoARIMA", "AutoETS"):
        peers[model_name] = Peer(partial(forecast_with_statsforecast, model_name), STATISTICAL_ROW_COUNT)
    chronos_row_count = CHRONOS_ROW_COUNT if horizon == 1 else CHRONOS_LONG_HORIZON_ROW_COUNT
    peers["Chronos-2"] = Peer(forecast_with_chronos, chronos_row_count)
    return peers


def load_peer_forecasts(dataset_name: str, bars: Bars, training_count: int, horizon: int) -> dict[str, PeerForecast]:
    """Return each peer's forecasts by label, computing those that are not in the cache."""
    start_index = training_count - 1
    test_returns = compute_forward_returns(bars, (horizon,))[start_index:, 0]
    labeled_rows = start_index + np.flatnonzero(~np.isnan(test_returns))
    shuffled_rows = np.random.default_rng(0).permutation(labeled_rows)
    forecasts = {}
    for label, peer in select_peers(dataset_name, horizon).items():
        row_indices = np.sort(shuffled_rows[: peer.row_count])
        description = f"{bars.compute_digest()} {label} {horizon} {len(row_indices)}"
        cache_path = CACHE_DIRECTORY / f"{hashlib.sha256(description.encode()).hexdigest()[:20]}.npy"
        if not cache_path.exists():
            print(f"{dataset_name}, horizon {horizon}: {label}", file=sys.stderr)
            with replace_atomically(cache_path) as temporary_path:
                np.save(temporary_path, peer.forecast(bars.close, training_count, row_indices, horizon))
        forecasts[label] = PeerForecast(row_indices, np.load(cache_path))
    return forecasts


def is_in_confidence_set(losses: dict[str, pd.Series], horizon: int) -> bool:
    """Return whether the model confidence set, on the rows that all models forecast, contains Tidecast."""
    common_losses = pd.DataFrame(losses).dropna()
    # The rows are a random subset, so proportionally fewer of them have overlapping outcomes.
    overlap = int(np.ceil(horizon * len(common_losses) / len(losses["Tidecast"])))
    p_values = compute_confidence_set_p_values(common_losses.to_numpy(), overlap)
    return p_values[list(losses).index("Tidecast")] >= SIGNIFICANCE_LEVEL


def generate_rows(dataset_name: str) -> Iterator[list[object]]:
    """Yield, for each horizon, each peer's pinball loss divided by Tidecast's on that peer's rows."""
    source = dataset_name if ":" in dataset_name else get_market_directory() / f"{dataset_name}.parquet"
    frame = tidecast.read_bars(source)
    bars = Bars.from_frame(frame)
    model_name = re.sub(r"\W", "-", dataset_name)
    horizons = (1, 7) if bars.calendar.step == DAY_NS else (1, 24)
    training_count = int(TRAINING_FRACTION * len(bars))
    tidecast.train(frame[:training_count], model_name, horizons=horizons)
    test_rows = np.arange(training_count - 1, len(bars))
    forecasts = tidecast.load(model_name).predict(bars, training_count - 1, adapt=True).horizons

    for horizon, forecast, actual in zip(horizons, forecasts, compute_forward_returns(bars, horizons).T, strict=True):
        tidecast_losses = pd.Series(compute_pinball_loss(actual[test_rows], forecast.quantiles), test_rows)
        losses = {"Tidecast": tidecast_losses}
        ratios = dict.fromkeys(PEER_LABELS, "")
        for label, (row_indices, quantiles) in load_peer_forecasts(dataset_name, bars, training_count, horizon).items():
            losses[label] = pd.Series(compute_pinball_loss(actual[row_indices], quantiles), row_indices)
            ratios[label] = f"{losses[label].mean() / tidecast_losses[row_indices].mean():.3f}"
        yield [dataset_name, horizon, *ratios.values(), "yes" if is_in_confidence_set(losses, horizon) else "no"]


def main() -> None:
    with use_temporary_home():
        rows = (row for dataset_name in sys.argv[1:] or DATASETS for row in generate_rows(dataset_name))
        print_table(["Set", "Horizon", *PEER_LABELS, "In the confidence set"], rows)


if __name__ == "__main__":
    main()
