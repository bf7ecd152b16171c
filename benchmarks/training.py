"""`tidecast train` on 42,500 hourly bars, against one fit of three neuralforecast models; and on a million bars."""

import sys
import time

import pandas as pd

from benchmarks.harness import TIDECAST, get_market_directory, measure_command, print_table, use_temporary_home

HOURLY_BAR_COUNT = 42_500
QUIET_TRAINER_OPTIONS = {
    "enable_progress_bar": False,
    "logger": False,
    "enable_model_summary": False,
    "enable_checkpointing": False,
}


def to_neuralforecast_frame(bars: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"unique_id": "close", "ds": range(len(bars)), "y": bars["close"].to_numpy()})


def fit_peer_models(bars_path: str) -> None:
    """Fit neuralforecast's models, and print the CPU seconds of the fits, without the imports."""
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MQLoss
    from neuralforecast.models import LSTM, NHITS, TFT

    from tidecast.spec import QUANTILES

    common_options = {"h": 1, "input_size": 48, "max_steps": 600, "windows_batch_size": 256, **QUIET_TRAINER_OPTIONS}
    sizes_by_model = {NHITS: {}, LSTM: {"encoder_hidden_size": 64, "decoder_hidden_size": 64}, TFT: {"hidden_size": 32}}
    models = [
        model_class(loss=MQLoss(quantiles=list(QUANTILES)), **sizes, **common_options)
        for model_class, sizes in sizes_by_model.items()
    ]
    frame = to_neuralforecast_frame(pd.read_parquet(bars_path))
    start_time = time.process_time()
    NeuralForecast(models, freq=1).fit(frame)
    print(time.process_time() - start_time)


def compare_with_peer() -> None:
    with use_temporary_home() as home:
        bars_path = home / "bars.parquet"
        pd.read_parquet(get_market_directory() / "ethusdt_1h.parquet").tail(HOURLY_BAR_COUNT).to_parquet(bars_path)
        training = measure_command(TIDECAST, "train", bars_path, "--name", "eth")
        peer = measure_command(sys.executable, "-m", "benchmarks.training", bars_path)
    peer_cpu_seconds = float(peer.stdout.split()[-1])
    rows = [
        [
            "`tidecast train`: imports, five folds, final fit, registry, report",
            f"{training.cpu_seconds:.1f}",
            f"{training.wall_seconds:.1f}",
            "",
        ],
        [
            "neuralforecast NHITS, LSTM and TFT",
            f"{peer_cpu_seconds:.1f}",
            f"{peer.wall_seconds:.1f}",
            f"{peer_cpu_seconds / training.cpu_seconds:.1f}x",
        ],
    ]
    print_table(["", "CPU s", "Wall s", "CPU against Tidecast"], rows)


def measure_million_bars() -> None:
    bars_path = get_market_directory() / "xbtusd_bitmex_1m.parquet"
    with use_temporary_home():
        training = measure_command(TIDECAST, "train", bars_path, "--name", "xbt")
    print(f"A million minute bars: {training.wall_seconds:.0f} s, and {training.peak_bytes / 1e9:.2f} GB at the peak.")


def main() -> None:
    compare_with_peer()
    measure_million_bars()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        fit_peer_models(sys.argv[1])
    else:
        main()
