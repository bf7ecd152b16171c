"""Out-of-fold scores by fold and over time, which show whether a verdict depends on one period."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tidecast.core.time import parse_timestamp_ns
from tidecast.evaluation.metrics import AccuracyMetrics, compute_accuracy, is_within_interval
from tidecast.evaluation.outcomes import ForecastOutcomes

COVERAGE_WINDOW_DIVISOR = 10  # A rolling window holds a tenth of the outcomes.
MIN_COVERAGE_WINDOW = 100  # With fewer outcomes, the standard error of a 90% coverage exceeds 3 percentage points.


@dataclass(frozen=True)
class FoldScore:
    """The accuracy of the model and of the baseline on the labeled rows of one fold. Times are in nanoseconds."""

    number: int  # from 1
    first_as_of: int
    last_as_of: int
    outcome_count: int
    model: AccuracyMetrics
    baseline: AccuracyMetrics

    @property
    def rmse_ratio(self) -> float | None:
        """The RMSE divided by the random walk's, or None if the price was constant."""
        return self.model.rmse / self.baseline.rmse if self.baseline.rmse else None

    @property
    def pinball_ratio(self) -> float | None:
        """The quantile loss divided by the baseline's, or None if that is 0."""
        return self.model.pinball / self.baseline.pinball if self.baseline.pinball else None


@dataclass(frozen=True)
class RollingCoverage:
    """The coverage of the 90% prediction intervals over the `window` outcomes that end at each `as_of`."""

    window: int
    as_of: np.ndarray
    model: np.ndarray
    baseline: np.ndarray


def count_directional_forecasts(metrics: AccuracyMetrics) -> int:
    """Return the denominator of `metrics.hit_rate`: the rows in which the forecast and the return are both nonzero."""
    return sum(map(sum, metrics.confusion))


def score_folds(outcomes: ForecastOutcomes, fold_starts: Sequence[str]) -> list[FoldScore]:
    """Score each fold that has a labeled row. `fold_starts` holds each fold's first `as_of`, in ISO 8601."""
    labeled = outcomes.select_labeled()
    start_times = [parse_timestamp_ns(start) for start in fold_starts]
    fold_numbers = np.searchsorted(start_times, labeled.as_of, side="right")
    return [_score_fold(int(number), labeled[fold_numbers == number]) for number in np.unique(fold_numbers)]


def compute_rolling_coverage(outcomes: ForecastOutcomes) -> RollingCoverage | None:
    """Return the rolling coverage of the labeled rows, or None if they do not fill two windows."""
    labeled = outcomes.select_labeled()
    outcome_count = len(labeled.actual)
    window = max(outcome_count // COVERAGE_WINDOW_DIVISOR, MIN_COVERAGE_WINDOW)
    if outcome_count < 2 * window:
        return None
    return RollingCoverage(
        window=window,
        as_of=labeled.as_of[window - 1 :],
        model=_compute_rolling_mean(is_within_interval(labeled.actual, labeled.quantiles), window),
        baseline=_compute_rolling_mean(is_within_interval(labeled.actual, labeled.baseline), window),
    )


def _score_fold(number: int, rows: ForecastOutcomes) -> FoldScore:
    return FoldScore(
        number=number,
        first_as_of=int(rows.as_of[0]),
        last_as_of=int(rows.as_of[-1]),
        outcome_count=len(rows.actual),
        model=compute_accuracy(rows.actual, rows.point, rows.quantiles, rows.last_close),
        baseline=compute_accuracy(rows.actual, np.zeros_like(rows.actual), rows.baseline, rows.last_close),
    )


def _compute_rolling_mean(values: np.ndarray, window: int) -> np.ndarray:
    totals = np.cumsum(np.append(0, values))
    return (totals[window:] - totals[:-window]) / window
