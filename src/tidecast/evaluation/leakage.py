"""Look-ahead detection: features that are not causal, and columns that leak the target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bars import Bars
from tidecast.features.decompose import MODE_COLUMN_PREFIX
from tidecast.features.inputs import Featurizer, Inputs
from tidecast.spec import BUILT_IN_FEATURE_GROUPS

CUT_COUNT = 24  # random rows at which the features are recomputed
CUT_MARGIN_ROWS = 48  # rows recomputed on each side of a cut
PERTURBATION_LOG_SIGMA = 2

MAX_CORRELATION_BARS = 50_000  # the most recent bars on which a column is correlated with future values
MIN_CORRELATION_ROWS = 100
LEAD_STEPS = (1, 2, 3, 5, 10, 24)
# Rank correlations that no causal input reaches.
DIRECTION_LIMIT = 0.4  # with a future return
MAGNITUDE_LIMIT = 0.85  # with the absolute value of a future return
COPY_LIMIT = 0.98  # with the next change of a market column
# The direction limit is raised to this many standard errors, and to this margin above the returns' autocorrelation.
CHANCE_LIMIT_SIGMAS = 5
AUTOCORRELATION_MARGIN = 0.1


@dataclass(frozen=True)
class Leak:
    """A feature or column that fails a look-ahead check.

    Attributes
    ----------
    kind
        `future`: it changes with later bars. `history`: it reads more bars than declared. `random`: it is not
        deterministic. `giveaway`: it correlates implausibly with future values.
    detail
        A clause that completes a sentence starting with `name`.
    """

    name: str
    kind: str
    detail: str


class _FutureTarget(NamedTuple):
    description: str
    ranks: np.ndarray
    correlation_limit: float


def find_leaks(featurizer: Featurizer, bars: Bars, inputs: Inputs, columns: list[str]) -> list[Leak]:
    """Check all features for causality, and check plugin features and `columns` for target leakage.

    Parameters
    ----------
    inputs
        The result of `featurizer.compute_inputs(bars)`.
    columns
        Names of columns of `bars`.
    """
    noncausal_features = find_noncausal_features(featurizer, bars, inputs)
    reported_names = {leak.name for leak in noncausal_features}
    recent_bars = bars[-min(len(inputs), MAX_CORRELATION_BARS) :]

    # A plugin may read future values from another source, which recomputing it from altered bars cannot reveal.
    candidates = {}
    for name, values in zip(inputs.names, inputs.table.T, strict=True):
        is_plugin_feature = name.split(".")[0] not in BUILT_IN_FEATURE_GROUPS
        if is_plugin_feature and name not in reported_names:
            candidates[name] = values[-len(recent_bars) :]
    candidates |= {name: recent_bars.columns[name] for name in columns}
    return noncausal_features + find_target_leakage(recent_bars, candidates, featurizer.spec.horizons)


def find_noncausal_features(featurizer: Featurizer, bars: Bars, inputs: Inputs) -> list[Leak]:
    """Recompute the features at sampled rows, with truncated and with perturbed bars, and report each that changes.

    `inputs` is the result of `featurizer.compute_inputs(bars)`. A feature is reported once, for its first failure.
    """
    # Drop precomputed modes, so that the decomposition is checked too.
    columns = featurizer.restrict_bars(bars).columns
    bars = replace(bars, columns={name: columns[name] for name in columns if not name.startswith(MODE_COLUMN_PREFIX)})
    details = {
        "random": "gives different values each time it is computed",
        "future": "changes with later bars",
        "history": f"depends on more than the declared {featurizer.history_bars} bars",
    }
    leaks: dict[str, Leak] = {}
    for cut_index, row in enumerate(_choose_cut_rows(bars[featurizer.history_bars - 1 :])):
        for kind, values, expected in _recompute_at_row(featurizer, bars, inputs, row, repeat=cut_index == 0):
            is_unchanged = np.isclose(values, expected, rtol=1e-5, atol=1e-6, equal_nan=True).all(axis=0)
            for name in np.array(inputs.names)[~is_unchanged].tolist():
                leaks.setdefault(name, Leak(name, kind, details[kind]))
    return list(leaks.values())


def _choose_cut_rows(bars: Bars) -> list[int]:
    """Choose random rows, which align with no seasonal cycle, and rows that are incomplete or flagged.

    A missing value exposes a backward fill, and a flagged bar exposes a repair that reads later bars.
    """
    generator = np.random.default_rng(0)
    random_rows = generator.integers(len(bars), size=CUT_COUNT)
    has_missing_value = np.any([np.isnan(values) for values in bars.columns.values()], axis=0)
    incomplete_rows = generator.permutation(np.flatnonzero(has_missing_value))[: CUT_COUNT // 2]
    flagged_rows = generator.permutation(np.flatnonzero(detect_anomalies(bars).is_flagged))[: CUT_COUNT // 6]
    return random_rows.tolist() + incomplete_rows.tolist() + flagged_rows.tolist()


def _recompute_at_row(
    featurizer: Featurizer, bars: Bars, inputs: Inputs, row: int, repeat: bool
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield pairs of feature matrices that must be equal, each after the kind of leak that a difference shows."""

    def compute_features(selected_bars: Bars) -> np.ndarray:
        return featurizer.compute_inputs(selected_bars).features

    start = max(row - CUT_MARGIN_ROWS, 0)
    end = row + featurizer.history_bars
    up_to_cut = compute_features(bars[start:end])
    if repeat:
        yield "random", up_to_cut, compute_features(bars[start:end])

    extended_bars = bars[start : end + CUT_MARGIN_ROWS]
    yield "future", up_to_cut, compute_features(extended_bars)[: len(up_to_cut)]

    # The detector would flag the perturbed bars, and masking them would hide them from a feature that reads ahead.
    unmasked_featurizer = replace(featurizer, masks_anomalies=False)
    perturbed = unmasked_featurizer.compute_inputs(_perturb_bars(extended_bars, end - start)).features
    has_flags = detect_anomalies(bars[start:end], featurizer.context_bars).kinds.any()
    unperturbed = unmasked_featurizer.compute_inputs(bars[start:end]).features if has_flags else up_to_cut
    yield "future", unperturbed, perturbed[: len(unperturbed)]

    from_minimal_history = compute_features(bars[row:end])
    yield "history", from_minimal_history, up_to_cut[-len(from_minimal_history) :]
    yield "history", from_minimal_history, inputs[row : row + 1].features


def _perturb_bars(bars: Bars, start: int) -> Bars:
    """Multiply the bars from index `start` on by random factors, far above and below 1."""
    factors = np.ones(len(bars))
    factors[start:] = np.exp(np.random.default_rng(start).normal(0, PERTURBATION_LOG_SIGMA, len(bars) - start))
    return replace(bars, columns={name: values * factors for name, values in bars.columns.items()})


def find_target_leakage(
    bars: Bars, columns: Mapping[str, np.ndarray], horizons: tuple[int, ...], direction_limit: float = DIRECTION_LIMIT
) -> list[Leak]:
    """Report the columns whose rank correlation with future values exceeds what a causal input can reach.

    Parameters
    ----------
    columns
        The values to check by name, each of shape (len(bars),).
    horizons
        Lead times in bars, which are checked in addition to `LEAD_STEPS`.
    direction_limit
        The lowest limit on the absolute rank correlation with a future return.
    """
    if not columns:
        return []
    log_close = pd.Series(np.log(bars.close))
    targets = _build_future_targets(bars, log_close, horizons, direction_limit)

    leaks = []
    for name, values in columns.items():
        transform_ranks = [_standardize_ranks(series) for series in _iter_transforms(pd.Series(values), log_close)]
        violations = []
        for target in targets:
            correlation = max(_compute_rank_correlation(ranks, target.ranks) for ranks in transform_ranks)
            if correlation > target.correlation_limit:
                violations.append((correlation, target.description))
        if violations:
            correlation, description = max(violations)
            leaks.append(Leak(name, "giveaway", f"leaks {description} (rank correlation {correlation:.2f})"))
    return leaks


def _build_future_targets(
    bars: Bars, log_close: pd.Series, horizons: tuple[int, ...], direction_limit: float
) -> list[_FutureTarget]:
    past_return_ranks = _standardize_ranks(log_close.diff())
    steps = [step for step in sorted({*LEAD_STEPS, *horizons}) if step < len(bars) // 10]
    targets = []
    for step in steps:
        future_returns = log_close.shift(-step) - log_close
        return_ranks = _standardize_ranks(future_returns)
        magnitude_ranks = _standardize_ranks(future_returns.abs())
        # Persistent series correlate by chance, and more so the fewer non-overlapping returns there are.
        chance_limit = CHANCE_LIMIT_SIGMAS * (step / len(bars)) ** 0.5
        autocorrelation = _compute_rank_correlation(past_return_ranks, return_ranks)
        limit = max(direction_limit, chance_limit, autocorrelation + AUTOCORRELATION_MARGIN)
        targets.append(_FutureTarget(f"the return {step} ahead", return_ranks, limit))
        targets.append(
            _FutureTarget(f"the size of the return {step} ahead", magnitude_ranks, max(MAGNITUDE_LIMIT, limit))
        )
    for name in ("high", "low", "volume", "trade_count"):
        if name in bars.columns:
            next_changes = pd.Series(bars.columns[name]).diff().shift(-1)
            targets.append(_FutureTarget(f"the next bar's {name}", _standardize_ranks(next_changes), COPY_LIMIT))
    return targets


def _iter_transforms(values: pd.Series, log_close: pd.Series) -> Iterator[pd.Series]:
    """The forms in which a model could use a column: its level, its change, and its log ratio to the close."""
    yield values
    yield values.diff()
    if (values.dropna() > 0).all():
        yield np.log(values) - log_close


def _standardize_ranks(values: pd.Series) -> np.ndarray:
    """Ranks with mean 0 and variance 1. A missing value becomes 0."""
    ranks = values.rank()
    return ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy()


def _compute_rank_correlation(left_ranks: np.ndarray, right_ranks: np.ndarray) -> float:
    """The absolute correlation of standardized ranks where both are present, or 0 if there are too few such rows."""
    row_count = np.count_nonzero(left_ranks * right_ranks)
    if row_count < MIN_CORRELATION_ROWS:
        return 0.0
    return float(abs(left_ranks @ right_ranks) / row_count)
