"""Training windows per CPU second, against neuralforecast with the same inputs, sizes, batch size and step count.

Each is timed over a whole `fit`, after a short warm-up fit. An optional argument sets the step count, 300 by default.
"""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any, NamedTuple

import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MSE, MQLoss
from neuralforecast.models import LSTM, TCN, TFT
from torch import nn

from benchmarks.harness import print_table
from benchmarks.training import QUIET_TRAINER_OPTIONS
from tidecast import Spec, read_bars
from tidecast.core.allocator import enable_memory_retention
from tidecast.data.bars import Bars
from tidecast.models.members import create_member
from tidecast.spec import QUANTILES
from tidecast.training.dataset import Dataset

BAR_COUNT = 42_500
LOOKBACK = 48
WIDTH = 64
DILATIONS = [1, 2, 4, 8]
FEATURES = ["close", "candle", "volume"]
BATCH_SIZES = (32, 256)
WARMUP_STEPS = 2


class Case(NamedTuple):
    target_speedup: int
    settings: dict[str, Any]
    peer_type: Any
    peer_settings: dict[str, Any]


class FitMeasurement(NamedTuple):
    cpu_seconds: float
    parameter_count: int


CASES = {
    "lstm": Case(
        target_speedup=3,
        settings={"layers": [WIDTH, WIDTH], "dropout": 0},
        peer_type=LSTM,
        peer_settings={"encoder_n_layers": 2, "encoder_hidden_size": WIDTH, "decoder_layers": 1, "loss": MSE()},
    ),
    "tcn": Case(
        target_speedup=2,
        settings={"filters": WIDTH, "kernel": 3, "dilations": DILATIONS, "dense": WIDTH, "dropout": 0},
        peer_type=TCN,
        peer_settings={
            "encoder_hidden_size": WIDTH,
            "kernel_size": 3,
            "dilations": DILATIONS,
            "decoder_hidden_size": WIDTH,
            "loss": MSE(),
        },
    ),
    "tft": Case(
        target_speedup=2,
        settings={"width": 32, "heads": 4, "dropout": 0.1},
        peer_type=TFT,
        peer_settings={"hidden_size": 32, "n_head": 4, "dropout": 0.1, "loss": MQLoss(quantiles=list(QUANTILES))},
    ),
}


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def fit_tidecast(dataset: Dataset, name: str, batch_size: int, step_count: int) -> FitMeasurement:
    enable_memory_retention()  # as `tidecast train` does
    schedule = {"batch": batch_size, "max_steps": step_count, "epochs": step_count, "patience": None}
    settings = CASES[name].settings | {"lookback": LOOKBACK} | schedule
    member = create_member(dataset.spec.with_overrides(members={name: settings}), name)
    training_data = dataset.get_training_data(dataset.folds[-1])
    start_time = time.process_time()
    fitted = member.fit(training_data)
    return FitMeasurement(time.process_time() - start_time, count_parameters(fitted.module))


def fit_peer(dataset: Dataset, name: str, batch_size: int, step_count: int) -> FitMeasurement:
    target_name, *exogenous_names = dataset.inputs.names
    frame = pd.DataFrame(dataset.inputs.table, columns=dataset.inputs.names).rename(columns={target_name: "y"})
    frame = frame.assign(unique_id="close", ds=range(len(frame)))
    case = CASES[name]
    model = case.peer_type(
        h=1,
        input_size=LOOKBACK,
        hist_exog_list=exogenous_names,
        windows_batch_size=batch_size,
        max_steps=step_count,
        **case.peer_settings,
        **QUIET_TRAINER_OPTIONS,
    )
    start_time = time.process_time()
    NeuralForecast([model], freq=1).fit(frame)
    return FitMeasurement(time.process_time() - start_time, count_parameters(model))


def measure_fit(fit: Callable[..., FitMeasurement], name: str, batch_size: int, step_count: int) -> FitMeasurement:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    spec = Spec.parse({"features": FEATURES, "members": {"lstm": {"lookback": LOOKBACK}}})
    dataset = Dataset.build(spec, Bars.from_frame(read_bars(f"sim:bars={BAR_COUNT}")))
    fit(dataset, name, batch_size, WARMUP_STEPS)
    return fit(dataset, name, batch_size, step_count)


def generate_rows(step_count: int) -> Iterator[list[object]]:
    # Each fit gets a new process, so that Tidecast's allocator settings do not affect the peer.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, batch_size in product(CASES, BATCH_SIZES):
            measurement = pool.submit(measure_fit, fit_tidecast, name, batch_size, step_count).result()
            peer_measurement = pool.submit(measure_fit, fit_peer, name, batch_size, step_count).result()
            window_count = step_count * batch_size
            yield [
                name,
                batch_size,
                f"{measurement.parameter_count:,}",
                f"{peer_measurement.parameter_count:,}",
                f"{window_count / measurement.cpu_seconds:,.0f}",
                f"{window_count / peer_measurement.cpu_seconds:,.0f}",
                f"{peer_measurement.cpu_seconds / measurement.cpu_seconds:.1f}x",
                f"{CASES[name].target_speedup}x",
            ]


def main(step_count: int = 300) -> None:
    header = ["Member", "Batch", "Parameters", "Peer's", "Windows per CPU s", "Peer's", "Ratio", "Target"]
    print_table(header, generate_rows(step_count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
