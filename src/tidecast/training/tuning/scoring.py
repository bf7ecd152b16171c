"""Scoring a trial on inner walk-forward folds, within the bars that precede the spec's first fold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.plugins import Plugins
from tidecast.data.bars import Bars
from tidecast.evaluation.metrics import compute_pinball_loss
from tidecast.models.members import create_member
from tidecast.spec import Spec
from tidecast.storage.context import Storage
from tidecast.storage.plugins import load_plugins
from tidecast.training.dataset import Dataset
from tidecast.training.decomposition_cache import attach_cached_modes
from tidecast.training.ensemble import BASELINE_LEARNER
from tidecast.training.fitting import attribute_errors_to_member, predict_in_batches, predict_out_of_fold
from tidecast.training.folds import find_fold_starts
from tidecast.training.tuning.space import SearchSpace, decode_parameters, list_grid_values, with_member_settings

METRICS = ("rmse", "mape")
INNER_FOLD_COUNT = 3
INNER_FOLD_START = 0.7  # As a fraction of the bars that tuning uses.


@dataclass(frozen=True)
class TrialScorer:
    """Scores a learner's settings by its loss relative to the baseline's.

    Attributes
    ----------
    spec
        The spec that is being tuned.
    dataset
        The bars before that spec's first fold, split into the inner folds.
    metric
        One of `METRICS`. It applies to point forecasts; quantiles are scored by the pinball loss.
    """

    spec: Spec
    dataset: Dataset
    metric: str

    @classmethod
    def build(cls, storage: Storage, spec: Spec, bars: Bars, spaces: Mapping[str, SearchSpace], metric: str) -> Self:
        """Build the inner dataset. Later bars are removed first, so no feature, label or fit can depend on them.

        Raises
        ------
        InputError
            If a value in `spaces` is invalid for its setting, or too few bars precede the first fold.
        """
        tuning_bars = bars[: find_fold_starts(spec, bars.as_of)[0]]
        plugins = load_plugins(storage, spec.plugins)
        inner_folds = {"count": INNER_FOLD_COUNT, "start": INNER_FOLD_START, "window": spec.folds.window}
        inner_spec = spec.with_overrides(folds=inner_folds, tuning=None)
        # Every trial is scored on the same rows, so they must have the history for the longest window in the space.
        for name, space in spaces.items():
            inner_spec = _with_longest_window(inner_spec, name, space, plugins)
        try:
            if spec.decompose:
                tuning_bars = attach_cached_modes(storage.lake, tuning_bars, spec.decompose)
            dataset = Dataset.build(inner_spec, tuning_bars, plugins)
        except InputError as error:
            raise error.with_prefix(f"Tuning uses only the {len(tuning_bars):,} bars before the first fold. ") from None
        return cls(spec, dataset, metric)

    def iter_loss_ratios(self, name: str, settings: Mapping[str, Any]) -> Iterator[float]:
        """Fit the learner `name` on each inner fold, and after each yield its loss ratio on all test rows so far."""
        member = create_member(with_member_settings(self.spec, name, settings), name, self.dataset.plugins)
        fold_outputs = []
        for fold in self.dataset.test_folds:
            with attribute_errors_to_member(name):
                fitted = member.fit(self.dataset.get_training_data(fold))
                fold_outputs.append(predict_in_batches(fitted, self.dataset.inputs[fold.test_rows]))
            yield self._compute_loss_ratio(name, np.concatenate(fold_outputs))

    @cached_property
    def _baseline_outputs(self) -> np.ndarray:
        return predict_out_of_fold(self.dataset, BASELINE_LEARNER)

    def _compute_loss_ratio(self, name: str, outputs: np.ndarray) -> float:
        """Average over the horizons: point loss over the random walk's, and pinball loss over GARCH's."""
        start_row = self.dataset.test_rows.start
        rows = slice(start_row, start_row + len(outputs))
        is_member = any(config.name == name for config in self.spec.members)
        ratios = []
        for horizon_index, horizon in enumerate(self.spec.horizons):
            labels = self.dataset.actual[rows, horizon_index]
            labeled_rows = np.flatnonzero(~np.isnan(labels))
            actual = labels[labeled_rows]
            if not actual.any():
                continue
            return_scale = self.dataset.inputs.scale[rows][labeled_rows] * horizon**0.5
            horizon_outputs = outputs[labeled_rows, horizon_index]
            if is_member:
                points = horizon_outputs[:, 0] if horizon_outputs.ndim == 2 else horizon_outputs
                point_loss = self._compute_point_loss(actual - points * return_scale)
                ratios.append(point_loss / self._compute_point_loss(actual))
            if name == self.spec.ranges.name:
                baseline_outputs = self._baseline_outputs[labeled_rows, horizon_index]
                quantile_loss = _compute_quantile_loss(actual, horizon_outputs, return_scale)
                ratios.append(quantile_loss / _compute_quantile_loss(actual, baseline_outputs, return_scale))
        return float(np.mean(ratios)) if ratios else 1.0

    def _compute_point_loss(self, log_return_errors: np.ndarray) -> float:
        """Compute the MAPE of the price, or the RMSE of the log return."""
        if self.metric == "mape":
            return np.abs(np.expm1(-log_return_errors)).mean()
        return np.sqrt(np.mean(log_return_errors**2))


def _compute_quantile_loss(actual: np.ndarray, outputs: np.ndarray, return_scale: np.ndarray) -> float:
    """Compute the mean pinball loss of outputs that hold a point and then the quantiles, in target units."""
    return compute_pinball_loss(actual, outputs[:, 1:] * return_scale[:, None]).mean()


def _with_longest_window(spec: Spec, name: str, space: SearchSpace, plugins: Plugins) -> Spec:
    """Return `spec` with the one grid value that most lengthens the window of `name`. This also validates each one."""
    candidates = [spec]
    for key, distribution in space.items():
        for value in list_grid_values(distribution):
            candidates.append(with_member_settings(spec, name, decode_parameters({key: value})))
    return max(candidates, key=lambda candidate: create_member(candidate, name, plugins).window)
