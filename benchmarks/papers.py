"""Each paper's main table under our causal protocol, and the scores that decomposing the whole series would give.

Every model is fitted on the first 85% of the bars and scored on the rest. Errors are in prices, as in the papers.
Arguments name papers.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

import tidecast
from benchmarks.harness import get_market_directory, print_table, use_temporary_home
from tidecast import Spec
from tidecast.data.bars import Bars
from tidecast.evaluation.metrics import compute_pearson
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.features.decompose import compute_rolling_modes
from tidecast.features.filters import get_sliding_windows
from tidecast.spec import DecompositionConfig
from tidecast.training.walk_forward_cache import WalkForwardCache
from tidecast.workspace import Workspace

LAG_COUNT = 24
TRAINING_FRACTION = 0.85
TEST_FRACTION = 0.15
MULTI_HORIZON_MODELS = ("stack", "hs_transtcn")  # The others are reported one bar ahead only.


class Study(NamedTuple):
    paper: str
    dataset_name: str
    bar_count: int  # the number of newest bars to use
    specs: dict[str, Spec]  # the models of the paper's table, by label


def split_by_member(spec: Spec) -> dict[str, Spec]:
    """Return a single-member spec for each member of `spec`."""
    return {member.name: spec.with_overrides(members=[member], blend="mean") for member in spec.members}


def list_studies() -> list[Study]:
    taesn = Spec.from_preset("taesn")
    taesn_specs = split_by_member(taesn) | {"attention": taesn.with_overrides(blend="attention"), "stack": taesn}
    close_only = Spec(features=["close"], blend="mean")
    decomposition_specs = {
        "lstm": close_only.with_overrides(members={"lstm": {"lookback": LAG_COUNT, "max_steps": 1600}}),
        "arima_garch": close_only.with_overrides(members="arima_garch"),
        **{name: Spec.from_preset(name) for name in ("wavelet_lstm", "vmd_lstm", "emd_lstm")},
    }
    drw = Spec.from_preset("drw")
    return [
        Study("TAESN", "eth_usd_1d", 10_000, taesn_specs),
        Study("ADE-TFT", "btc_usd_1d", 10_000, {"tft": Spec.from_preset("ade_tft")}),
        Study("Decomposition", "ethusdt_1h", 12_000, decomposition_specs),
        Study("HS-TransTCN", "aapl_1d", 3000, {"hs_transtcn": Spec.from_preset("hs_transtcn")}),
        Study("DRW", "filusdt_perp_1m", 86_400, split_by_member(drw) | {"drw": drw}),
    ]


def compute_test_outcomes(cache: WalkForwardCache, spec: Spec) -> dict[int, ForecastOutcomes]:
    """Return each horizon's labeled forecasts on the last `TEST_FRACTION` of the bars."""
    # A learned blend needs an earlier fold to train on, which is not scored.
    fold_count = 2 if spec.has_learned_blend else 1
    folds = {"count": fold_count, "start": 1 - TEST_FRACTION * fold_count}
    result = cache.evaluate_spec(spec.with_overrides(ranges="garch", folds=folds))
    test_outcomes = {}
    for horizon, outcomes in result.records.items():
        start_index = len(outcomes.as_of) // 2 if spec.has_learned_blend else 0
        test_outcomes[horizon] = outcomes[start_index:].select_labeled()
    return test_outcomes


def compute_price_rmse(outcomes: ForecastOutcomes, predicted_returns: np.ndarray | float) -> float:
    errors = outcomes.last_close * (np.exp(outcomes.actual) - np.exp(predicted_returns))
    return np.sqrt(np.mean(errors**2))


def generate_study_rows(workspace: Workspace, study: Study) -> Iterator[list[object]]:
    bars = Bars.from_frame(tidecast.read_bars(get_market_directory() / f"{study.dataset_name}.parquet"))
    cache = WalkForwardCache(workspace, bars[-study.bar_count :])
    for label, spec in study.specs.items():
        for horizon, outcomes in compute_test_outcomes(cache, spec).items():
            if horizon != 1 and label not in MULTI_HORIZON_MODELS:
                continue
            # Except for DRW's blend, a model is scored as in its paper: without shrinkage toward no change.
            point = outcomes.point if spec.blend == "drw" else outcomes.members[:, -1]
            model_rmse = compute_price_rmse(outcomes, point)
            random_walk_rmse = compute_price_rmse(outcomes, 0)
            yield [
                study.paper,
                study.dataset_name,
                label,
                horizon,
                f"{model_rmse:.4g}",
                f"{random_walk_rmse:.4g}",
                f"{model_rmse / random_walk_rmse:.3f}",
                f"{compute_pearson(outcomes.actual, point):.3f}",
            ]


def decompose_whole_series(close: np.ndarray, method: str) -> np.ndarray:
    """Return modes of shape (modes, bars) in which each bar depends on later bars: a deliberate look-ahead."""
    import pywt
    from PyEMD import EMD
    from vmdpy import VMD

    with warnings.catch_warnings(action="ignore"):
        if method == "wavelet":
            return np.array(pywt.mra(close, "db4", level=4, transform="dwt"))
        if method == "emd":
            return EMD()(close, max_imf=5)
        return VMD(close, alpha=2000, tau=0, K=5, DC=0, init=1, tol=1e-7)[0]


def compute_ridge_rmse_ratio(close: np.ndarray, modes: np.ndarray) -> float:
    """Return the RMSE, relative to the random walk's, of a ridge model of the next change on the modes' changes."""
    windows = get_sliding_windows(np.diff(modes).T, LAG_COUNT)[:-1]
    features = windows.reshape(len(windows), -1)
    changes = np.diff(close)[-len(features) :]
    training_count = int(TRAINING_FRACTION * len(features))
    model = Ridge(0.01 * training_count * changes[:training_count].var())
    model.fit(features[:training_count], changes[:training_count])
    errors = changes[training_count:] - model.predict(features[training_count:])
    return float(np.sqrt(np.mean(errors**2) / np.mean(changes[training_count:] ** 2)))


def generate_leakage_rows() -> Iterator[list[str]]:
    eth_close = tidecast.read_bars(get_market_directory() / "ethusdt_1h.parquet")["close"].to_numpy()[-8000:].copy()
    random_walk = 3000 + 15 * np.random.default_rng(0).standard_normal(len(eth_close)).cumsum()
    series = (eth_close, random_walk)
    for method in ("wavelet", "vmd", "emd"):
        config = DecompositionConfig(method=method)
        leaky_ratios = [compute_ridge_rmse_ratio(close, decompose_whole_series(close, method)) for close in series]
        causal_ratios = [compute_ridge_rmse_ratio(close, compute_rolling_modes(close, config)) for close in series]
        yield [method, *(f"{ratio:.2f}" for ratio in leaky_ratios + causal_ratios)]


def main() -> None:
    requested_papers = sys.argv[1:]
    studies = [study for study in list_studies() if not requested_papers or study.paper in requested_papers]
    with use_temporary_home():
        workspace = Workspace.from_environment()
        leakage_header = ["Method", "Whole series, ETH", "Whole series, noise", "Trailing, ETH", "Trailing, noise"]
        print_table(leakage_header, generate_leakage_rows())
        print()
        study_header = ["Paper", "Set", "Model", "Horizon", "RMSE", "Random walk", "Ratio", "Pearson"]
        print_table(study_header, (row for study in studies for row in generate_study_rows(workspace, study)))


if __name__ == "__main__":
    main()
