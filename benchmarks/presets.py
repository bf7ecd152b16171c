"""Each preset through `tidecast train` on ten years of daily BTC, against the default spec. Arguments name presets."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness import TIDECAST, get_market_directory, measure_command, print_table, use_temporary_home

PRESETS = ["taesn", "ade_tft", "wavelet_lstm", "vmd_lstm", "emd_lstm", "hs_transtcn", "drw"]
DAY_COUNT = 3653
TIME_LIMIT_SECONDS = 300


def generate_rows(bars_path: Path, presets: list[str]) -> Iterator[list[object]]:
    default_cpu_seconds = 0.0
    for preset in ["default", *presets]:
        options = [] if preset == "default" else ["--preset", preset]
        with use_temporary_home():
            measurement = measure_command(TIDECAST, "train", bars_path, "--name", preset, "--json", *options)
        if preset == "default":
            default_cpu_seconds = measurement.cpu_seconds
        result = json.loads(measurement.stdout)
        scores = result["horizons"][0]
        yield [
            f"`{preset}`",
            f"{measurement.cpu_seconds:.0f}",
            f"{measurement.cpu_seconds / default_cpu_seconds:.1f}x",
            f"{measurement.wall_seconds:.0f}",
            f"{measurement.wall_seconds / TIME_LIMIT_SECONDS:.0%}",
            *(f"{scores[key]:.3f}" for key in ("rmse_ratio", "pinball_ratio", "coverage_90")),
            "yes" if result["promoted"] else "no",
        ]


def main() -> None:
    with use_temporary_home() as home:
        bars_path = home / "bars.parquet"
        pd.read_parquet(get_market_directory() / "btc_usd_1d.parquet").tail(DAY_COUNT).to_parquet(bars_path)
        time_columns = ["CPU s", "Against the default", "Wall s", "Of 5 minutes"]
        score_columns = ["RMSE / random walk", "Pinball / GARCH", "90% interval coverage", "Promoted"]
        print_table(["Preset", *time_columns, *score_columns], generate_rows(bars_path, sys.argv[1:] or PRESETS))


if __name__ == "__main__":
    main()
