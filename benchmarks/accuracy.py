"""The default recipe, one bar ahead: train on the first 85% of each dataset, and forecast the rest with `adapt`.

The baseline is computed here with `arch`, independently of Tidecast's own GARCH member.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from arch import arch_model

import tidecast
from benchmarks.harness import get_market_directory, print_table, use_temporary_home
from tidecast.spec import QUANTILE_NAMES, QUANTILES

HOURLY_DATASETS = ["btcusdt_1h", "ethusdt_1h"]
DATASETS = [
    "btc_usd_1d",
    "eth_usd_1d",
    "aapl_1d",
    "sample:nasdaq",
    *HOURLY_DATASETS,
    "btcusdt_5m",
    "filusdt_perp_1m",
    "nearusdt_perp_1m",
    "xbtusd_bitmex_1m",
]
TRAINING_FRACTION = 0.85
GARCH_STARTING_ALPHA_BETA = ((0.03, 0.96), (0.1, 0.85), (0.25, 0.7))


class Accuracy(NamedTuple):
    pinball_ratio: float  # to GARCH's
    rmse_ratio: float  # to the random walk's
    coverage_90: float


def compute_garch_quantiles(returns: np.ndarray, training_count: int) -> np.ndarray:
    """Return each return's quantiles under a GARCH(1,1)-t fitted on the first `training_count`, best of four starts."""
    unit = returns[:training_count].std()
    model = arch_model(returns[:training_count] / unit, mean="Zero", dist="t")
    starting_values = [None]
    starting_values += [np.array([1 - alpha - beta, alpha, beta, 4]) for alpha, beta in GARCH_STARTING_ALPHA_BETA]
    with warnings.catch_warnings(action="ignore"):
        fits = [model.fit(disp="off", starting_values=values, show_warning=False) for values in starting_values]
    parameters = max(fits, key=lambda fit: fit.loglikelihood).params
    volatility = arch_model(returns / unit, mean="Zero", dist="t").fix(parameters).conditional_volatility * unit
    return np.outer(volatility, model.distribution.ppf(np.array(QUANTILES), [parameters["nu"]]))


def compute_mean_pinball_loss(actual: np.ndarray, quantiles: np.ndarray) -> float:
    errors = actual[:, None] - quantiles
    return np.maximum(errors * QUANTILES, errors * (np.array(QUANTILES) - 1)).mean()


def measure_accuracy(bars: pd.DataFrame, model_name: str) -> Accuracy:
    split_index = int(TRAINING_FRACTION * len(bars))
    result = tidecast.train(bars[:split_index], model_name)
    forecasts = tidecast.load(model_name).forecast(bars, since=result.manifest.data.last, adapt=True)[:-1]
    returns = np.diff(np.log(bars["close"].to_numpy()))
    actual = returns[split_index - 1 :]
    baseline = compute_garch_quantiles(returns, split_index - 1)[split_index - 1 :]
    log_returns = np.log(forecasts[["point", *QUANTILE_NAMES]].to_numpy() / forecasts[["last_close"]].to_numpy())
    point = log_returns[:, 0]
    quantiles = log_returns[:, 1:]
    return Accuracy(
        pinball_ratio=compute_mean_pinball_loss(actual, quantiles) / compute_mean_pinball_loss(actual, baseline),
        rmse_ratio=np.sqrt(np.mean((actual - point) ** 2) / np.mean(actual**2)),
        coverage_90=np.mean((quantiles[:, 0] <= actual) & (actual <= quantiles[:, -1])),
    )


def main() -> None:
    pinball_ratios = {}

    def iter_rows() -> Iterator[list[str]]:
        for name in sys.argv[1:] or DATASETS:
            bars = tidecast.read_bars(name if ":" in name else get_market_directory() / f"{name}.parquet")
            accuracy = measure_accuracy(bars, name.replace(":", "-"))
            pinball_ratios[name] = accuracy.pinball_ratio
            yield [
                name,
                f"{len(bars):,}",
                f"{accuracy.pinball_ratio:.4f}",
                f"{accuracy.rmse_ratio:.4f}",
                f"{accuracy.coverage_90:.1%}",
            ]

    with use_temporary_home():
        print_table(["Set", "Bars", "Quantile loss / GARCH", "RMSE / random walk", "90% interval covers"], iter_rows())
    if pinball_ratios.keys() >= set(HOURLY_DATASETS):
        geometric_mean = np.exp(np.log([pinball_ratios[name] for name in HOURLY_DATASETS]).mean())
        print(f"\nGeometric mean over hourly crypto: {geometric_mean:.4f}")


if __name__ == "__main__":
    main()
