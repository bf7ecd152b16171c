"""How a saved model responds to perturbations of held-out bars: permuted inputs, missing inputs and a price crash."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tidecast.bundle.forecaster import Forecaster
from tidecast.data.bars import Bars
from tidecast.evaluation.metrics import compute_pinball_loss, is_within_interval
from tidecast.features.inputs import Inputs
from tidecast.models.targets import compute_forward_returns

MAX_SCORED_ROWS = 3000
REPORTED_FEATURE_COUNT = 10
MISSING_FRACTION = 0.1

CRASH_COUNT = 20
CRASH_STANDARD_DEVIATIONS = 5
MAX_OBSERVED_BARS = 400  # After each crash.
RECOVERY_TOLERANCE = 0.1  # Of the prediction interval's width, relative to its width without the crash.


class _Scores(NamedTuple):
    pinball_loss: float
    rmse: float
    coverage: float


class PerturbationStudy:
    """Scores a forecaster at its shortest horizon, on the bars from `start_index` on, which it was not trained on."""

    def __init__(self, forecaster: Forecaster, bars: Bars, start_index: int) -> None:
        self._forecaster = forecaster
        self._bars = bars
        self._start_index = start_index
        self._rng = np.random.default_rng(0)
        end_index = start_index + MAX_SCORED_ROWS
        self._scored_bars = bars[start_index:end_index]
        self._inputs = forecaster.compute_inputs(bars[:end_index], start_index)
        self._actual = compute_forward_returns(bars[:end_index], forecaster.spec.horizons[:1], start_index)[:, 0]
        self._intact_scores = self._score_inputs(self._inputs)

    def measure_permutation_importance(self) -> pd.DataFrame:
        """Measure the relative loss when rows are permuted (Breiman, 2001): for each group, then the top features."""
        names = np.array(self._inputs.names)
        groups = np.array([name.split(".")[0] for name in names])
        by_group = pd.DataFrame(
            [self._score_permutation(f"all of {group}", groups == group) for group in dict.fromkeys(groups)]
        )
        by_feature = pd.DataFrame([self._score_permutation(name, names == name) for name in names.tolist()])
        ranked_groups = by_group.sort_values("pinball_vs_intact", ascending=False)
        top_features = by_feature.nlargest(REPORTED_FEATURE_COUNT, "pinball_vs_intact")
        return pd.concat([ranked_groups, top_features], ignore_index=True)

    def measure_missing_inputs(self) -> pd.DataFrame:
        """Measure the relative loss when a random `MISSING_FRACTION` of the feature values is NaN."""
        features = self._inputs.features
        can_be_missing = [not name.startswith("calendar.") for name in self._inputs.names]  # The time is always known.
        is_missing = (self._rng.random(features.shape) < MISSING_FRACTION) & can_be_missing
        return pd.DataFrame(
            [
                {"missing": 0.0, **self._compare_with_intact(features)},
                {"missing": MISSING_FRACTION, **self._compare_with_intact(np.where(is_missing, np.nan, features))},
            ]
        )

    def measure_crash_recovery(self) -> pd.DataFrame:
        """Insert a one-bar crash at several times, and count the bars until the prediction interval has recovered."""
        history_bar_count = self._forecaster.history_bars
        observed_bar_count = min(MAX_OBSERVED_BARS, (len(self._bars) - self._start_index) // 2)
        crash_indices = np.linspace(self._start_index, len(self._bars) - observed_bar_count, CRASH_COUNT).astype(int)
        width_ratios = np.empty((CRASH_COUNT, observed_bar_count))
        all_finite = True
        for row, crash_index in enumerate(crash_indices):
            original_bars = self._bars[crash_index - history_bar_count + 1 : crash_index + observed_bar_count]
            crashed_widths = self._compute_interval_widths(_insert_crash(original_bars, history_bar_count - 1))
            width_ratios[row] = crashed_widths / self._compute_interval_widths(original_bars)
            all_finite &= bool(np.isfinite(crashed_widths).all())

        is_unrecovered = np.abs(width_ratios - 1) > RECOVERY_TOLERANCE
        recovery_bar_counts = np.where(is_unrecovered, np.arange(1, observed_bar_count + 1), 0).max(axis=1)
        summary = {
            "crashes": CRASH_COUNT,
            "all_finite": all_finite,
            "widest_range_vs_calm": np.median(width_ratios.max(axis=1)),
            "median_recovery_bars": int(np.median(recovery_bar_counts)),
            "longest_recovery_bars": recovery_bar_counts.max(),
            "bars_watched": observed_bar_count,
        }
        return pd.DataFrame([summary])

    def _compute_interval_widths(self, bars: Bars) -> np.ndarray:
        """Compute the width of the outermost prediction interval at every bar that has a full history."""
        quantiles = self._forecaster.predict(bars, self._forecaster.history_bars - 1).horizons[0].quantiles
        return quantiles[:, -1] - quantiles[:, 0]

    def _score_permutation(self, label: str, column_mask: np.ndarray) -> dict[str, object]:
        features = self._inputs.features.copy()
        features[:, column_mask] = self._rng.permutation(features[:, column_mask])
        return {"shuffled": label, **self._compare_with_intact(features)}

    def _compare_with_intact(self, features: np.ndarray) -> dict[str, float]:
        scores = self._score_inputs(replace(self._inputs, features=features))
        return {
            "pinball_vs_intact": scores.pinball_loss / self._intact_scores.pinball_loss,
            "rmse_vs_intact": scores.rmse / self._intact_scores.rmse,
            "coverage_90": scores.coverage,
        }

    def _score_inputs(self, inputs: Inputs) -> _Scores:
        forecast = self._forecaster.predict_from_inputs(self._scored_bars, inputs).horizons[0]
        outcomes = forecast.with_outcomes(self._scored_bars, self._actual).select_labeled()
        return _Scores(
            pinball_loss=compute_pinball_loss(outcomes.actual, outcomes.quantiles).mean(),
            rmse=np.sqrt(np.mean((outcomes.actual - outcomes.point) ** 2)),
            coverage=is_within_interval(outcomes.actual, outcomes.quantiles).mean(),
        )


def _insert_crash(bars: Bars, crash_index: int) -> Bars:
    """Scale the prices down from the bar at `crash_index` on. The returns of later bars are unchanged."""
    return_deviation = np.nanstd(compute_forward_returns(bars[: crash_index + 1], (1,)))
    price_factor = np.exp(-CRASH_STANDARD_DEVIATIONS * return_deviation)
    # The crash bar's open and high precede the fall.
    first_scaled_index = {"open": crash_index + 1, "high": crash_index + 1, "low": crash_index, "close": crash_index}
    bar_indices = np.arange(len(bars))
    columns = {
        name: values * np.where(bar_indices >= first_scaled_index.get(name, len(bars)), price_factor, 1)
        for name, values in bars.columns.items()
    }
    return replace(bars, columns=columns)
