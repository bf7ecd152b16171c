"""A training dataset: the inputs, labels and folds that are computed from one series of bars."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.plugins import NO_PLUGINS, Plugins
from tidecast.data.bars import Bars
from tidecast.features.inputs import Featurizer, Inputs, choose_lookback
from tidecast.models.member import Member, Training
from tidecast.models.members import create_member
from tidecast.models.targets import compute_forward_returns
from tidecast.spec import Spec
from tidecast.storage.context import Storage
from tidecast.storage.plugins import load_plugins
from tidecast.training.folds import MIN_LABELED_ROWS, Fold, find_fold_starts, split_folds
from tidecast.training.selection import find_outlier_rows, select_features

OUTLIER_WEIGHT = 0.25

_SPEC_FILE = "spec.yaml"
_METADATA_FILE = "dataset.json"
_ARRAY_NAMES = ("features", "returns", "scale")  # Fields of `Inputs`, each saved as NAME.npy.


def compute_row_weights(spec: Spec, row_count: int, outlier_rows: Iterable[int] = ()) -> np.ndarray:
    """Compute sample weights that decay exponentially with a row's age, and are reduced for outliers.

    Parameters
    ----------
    spec
        `spec.weighting.half_life` is the half-life as a fraction of `row_count`, or None for no decay.
    outlier_rows
        The indices of the rows whose weight is multiplied by `OUTLIER_WEIGHT`.

    Returns
    -------
    numpy.ndarray
        Shape (row_count,), with mean 1.
    """
    weights = 0.5 ** (np.linspace(1, 0, row_count) / (spec.weighting.half_life or np.inf))
    weights[list(outlier_rows)] *= OUTLIER_WEIGHT
    return weights / weights.mean()


def create_featurizer(spec: Spec, bars: Bars, plugins: Plugins = NO_PLUGINS) -> Featurizer:
    """Create the featurizer whose lookback fits `bars` and whose window is the longest that a learner reads.

    Raises
    ------
    InputError
        With the code `insufficient_data`, if too few bars precede the first fold.
    """
    first_fold_start = find_fold_starts(spec, bars.as_of)[0]
    window = max(create_member(spec, name, plugins).window for name in spec.learners)
    featurizer = Featurizer(spec, choose_lookback(spec, bars.calendar, first_fold_start), window, plugins)
    if first_fold_start < featurizer.history_bars + MIN_LABELED_ROWS:
        raise InputError(
            f"Too little data: a forecast reads {featurizer.history_bars:,} bars, and only {first_fold_start:,} "
            "precede the first fold. Give more bars, shorten `lookback` or the members' window, or raise "
            "`folds.start`.",
            code="insufficient_data",
        )
    return featurizer


@dataclass(frozen=True)
class Dataset:
    """The rows that members train on. Row 0 belongs to the first bar that has `featurizer.history_bars` of history.

    Attributes
    ----------
    folds
        The walk-forward folds, and then the final fit, which has no test rows.
    plugins
        The spec's plugin files.
    """

    featurizer: Featurizer
    bars: Bars
    inputs: Inputs
    folds: list[Fold]
    plugins: Plugins = NO_PLUGINS

    @classmethod
    def build(cls, spec: Spec, bars: Bars, plugins: Plugins = NO_PLUGINS) -> Self:
        """Compute the features, split the folds, and select each fold's features and outliers on its training rows.

        Parameters
        ----------
        bars
            With the spec's exogenous series already joined.

        Raises
        ------
        InputError
            If there is too little data for the spec's folds, or no feature varies.
        """
        featurizer = create_featurizer(spec, bars, plugins)
        dataset = cls(featurizer, bars, featurizer.compute_inputs(bars), [], plugins)
        warmup_bar_count = featurizer.history_bars - 1
        start_rows = [bar_index - warmup_bar_count for bar_index in find_fold_starts(spec, bars.as_of)]
        for fold in split_folds(spec, start_rows, dataset.actual):
            dataset.folds.append(dataset._select_features_and_outliers(fold))
        return dataset

    @classmethod
    def load(cls, storage: Storage, bars: Bars, directory: Path) -> Self:
        """Load what `save` wrote for the same `bars`. The arrays are memory-mapped, and plugins come from the lake."""
        spec = Spec.load(directory / _SPEC_FILE)
        metadata = json.loads((directory / _METADATA_FILE).read_bytes())
        arrays = {name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="c")) for name in _ARRAY_NAMES}
        plugins = load_plugins(storage, spec.plugins)
        featurizer = Featurizer(spec, metadata["lookback"], metadata["window"], plugins)
        inputs = Inputs(tuple(metadata["names"]), metadata["window"], **arrays, flags=featurizer.compute_flags(bars))
        return cls(featurizer, bars, inputs, [Fold(**fields) for fields in metadata["folds"]], plugins)

    def save(self, directory: Path) -> None:
        """Write the spec, the inputs and the folds, but not the bars, into an existing directory."""
        for name in _ARRAY_NAMES:
            np.save(directory / f"{name}.npy", getattr(self.inputs, name))
        self.spec.save(directory / _SPEC_FILE)
        metadata = {
            "lookback": self.featurizer.lookback,
            "window": self.inputs.window,
            "names": self.inputs.names,
            "folds": [asdict(fold) for fold in self.folds],
        }
        (directory / _METADATA_FILE).write_text(json.dumps(metadata))

    @property
    def spec(self) -> Spec:
        return self.featurizer.spec

    @property
    def row_bars(self) -> Bars:
        """The newest bar of each row."""
        return self.bars[self.featurizer.history_bars - 1 :]

    @property
    def test_folds(self) -> list[Fold]:
        """The folds that have test rows: all but the final fit."""
        return self.folds[:-1]

    @property
    def test_rows(self) -> slice:
        """The test rows of all folds."""
        return slice(self.folds[0].test_start, len(self.inputs))

    @cached_property
    def actual(self) -> np.ndarray:
        """Shape (rows, horizons). The log return that followed each row, NaN where unknown or flagged."""
        return compute_forward_returns(self.bars, self.spec.horizons, self.featurizer.history_bars - 1)

    def create_member(self, name: str) -> Member:
        """Create one of the spec's learners with its settings."""
        return create_member(self.spec, name, self.plugins)

    def get_training_data(self, fold: Fold) -> Training:
        """Return a fold's training rows, with log returns divided by `scale * sqrt(horizon)` as the targets."""
        spec = self.spec
        inputs = self.inputs[fold.train_rows]
        targets = self.actual[fold.train_rows] / (inputs.scale[:, None] * np.sqrt(spec.horizons))
        return Training(
            inputs=inputs,
            targets=targets.astype(np.float32),
            horizons=spec.horizons,
            weights=compute_row_weights(spec, len(inputs), fold.outliers),
            selected=np.array(fold.selected, int),
            products=spec.selection.products,
            seed=spec.seed,
        )

    def _select_features_and_outliers(self, fold: Fold) -> Fold:
        selected_columns = select_features(self.get_training_data(fold), self.spec.selection)
        fold = replace(fold, selected=tuple(selected_columns.tolist()))
        outlier_rows = find_outlier_rows(self.get_training_data(fold), self.spec.weighting.outliers)
        return replace(fold, outliers=tuple(outlier_rows.tolist()))
