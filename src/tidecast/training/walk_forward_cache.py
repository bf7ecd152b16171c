"""Walk-forward evaluation of many specs on the same bars, in which a learner that specs share is fitted once."""

import time
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.spec import Spec
from tidecast.storage.context import Storage
from tidecast.storage.plugins import load_plugins
from tidecast.training.dataset import Dataset
from tidecast.training.ensemble import combine_members
from tidecast.training.fitting import predict_out_of_fold

# These spec keys do not affect the outputs of a learner whose own settings are given.
_KEYS_NOT_AFFECTING_A_FIT = {"name", "members", "ranges", "blend"}


class WalkForwardResult(NamedTuple):
    """A spec's out-of-fold forecasts by horizon, and the time that its features and fits take without the cache."""

    records: dict[int, ForecastOutcomes]
    fit_seconds: float


class _CachedFit(NamedTuple):
    out_of_fold: np.ndarray
    seconds: float


class WalkForwardCache:
    """Evaluates specs on one series of `bars`, which has no exogenous series joined yet."""

    def __init__(self, storage: Storage, bars: Bars) -> None:
        self._storage = storage
        self._bars = bars
        self._prepared_bars: dict[Hashable, Bars] = {}
        self._fits: dict[Hashable, _CachedFit] = {}

    def evaluate_spec(self, spec: Spec) -> WalkForwardResult:
        """Compute the out-of-fold forecasts of `spec`, fitting only the learners that no earlier call has fitted."""
        bars = self.prepare_bars(spec)
        plugins = load_plugins(self._storage, spec.plugins)
        start_time = time.perf_counter()
        dataset = Dataset.build(spec, bars, plugins)
        feature_seconds = time.perf_counter() - start_time

        fits = {name: self._get_or_fit_learner(dataset, name) for name in spec.learners}
        ensemble = combine_members(dataset, {name: fit.out_of_fold for name, fit in fits.items()})
        records = dict(zip(spec.horizons, ensemble.records, strict=True))
        return WalkForwardResult(records, feature_seconds + sum(fit.seconds for fit in fits.values()))

    def prepare_bars(self, spec: Spec) -> Bars:
        """Return the bars with the spec's exogenous series and decomposition modes as columns."""
        key = (spec.outside, spec.decompose)
        if key not in self._prepared_bars:
            bars = join_exogenous_series(self._storage, self._bars, spec.outside)
            if spec.decompose:
                from tidecast.training.decomposition_cache import attach_cached_modes

                bars = attach_cached_modes(self._storage.lake, bars, spec.decompose)
            self._prepared_bars[key] = bars
        return self._prepared_bars[key]

    def _get_or_fit_learner(self, dataset: Dataset, name: str) -> _CachedFit:
        key = (
            dataset.spec.model_dump_json(exclude=_KEYS_NOT_AFFECTING_A_FIT),
            dataset.featurizer.window,
            dataset.spec.learners[name].model_dump_json(),
        )
        if key not in self._fits:
            start_time = time.perf_counter()
            out_of_fold = predict_out_of_fold(dataset, name)
            self._fits[key] = _CachedFit(out_of_fold, time.perf_counter() - start_time)
        return self._fits[key]
