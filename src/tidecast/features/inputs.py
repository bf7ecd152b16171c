"""The conversion of bars to model inputs, which training, backtests and serving share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.plugins import NO_PLUGINS, Plugins
from tidecast.core.time import DAY_NS
from tidecast.data.anomalies import CONTEXT_BARS, Anomalies, detect_anomalies
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.features import activity, price
from tidecast.features.calendar import compute_calendar_features
from tidecast.features.decompose import MODE_COLUMN_PREFIX
from tidecast.features.extra import EXOGENOUS_COLUMN_PREFIX, compute_extra_features
from tidecast.features.filters import get_sliding_windows
from tidecast.features.masking import InputFlags, create_masked_past, find_chunk_starts, find_linked_bars
from tidecast.features.modes import compute_mode_features
from tidecast.features.past import Feature, Past
from tidecast.features.volatility import compute_volatility_features
from tidecast.spec import Spec

MARKET_COLUMNS = (
    "open",
    "high",
    "low",
    "close",
    "volume",
    "taker_buy_volume",
    "trade_count",
    "bid_qty",
    "ask_qty",
    "spread",
)
CHUNK_ROWS = 1 << 14  # rows computed at once; the temporary arrays then fit in the CPU cache
MAX_BATCH_VALUES = 1 << 21
_ACTIVATIONS_PER_STEP = 64  # the allowance for a network's hidden state, when a batch is sized
_ALL_ROWS = slice(None)

INTRADAY_LOOKBACK_BARS = 680  # four weeks of hourly bars
DAILY_LOOKBACK_BARS = 200
MIN_LOOKBACK_BARS = 32

Batch = dict[str, np.ndarray]  # the inputs of the ONNX graph, by name


@dataclass(frozen=True)
class Inputs:
    """Model inputs, with one row for each bar from which a forecast can be made.

    Attributes
    ----------
    names
        The feature names, as `group.feature`.
    window
        The number of consecutive feature vectors that one forecast reads.
    features
        float32, shape (rows + window - 1, len(names)). NaN marks a missing value.
    returns
        Log returns, float32, shape (rows + lookback - 2,). Jumps and returns across long gaps are 0.
    scale
        The volatility per bar, shape (rows,).
    flags
        The flagged bars, or None if the inputs were not computed from bars.
    """

    names: tuple[str, ...]
    window: int
    features: np.ndarray
    returns: np.ndarray
    scale: np.ndarray
    flags: InputFlags | None = None

    def __len__(self) -> int:
        return len(self.scale)

    def __getitem__(self, rows: slice) -> "Inputs":
        start, end, _ = rows.indices(len(self))
        return_rows = slice(start, end + self._returns_per_row - 1)
        return replace(
            self,
            features=self.features[start : end + self.window - 1],
            returns=self.returns[return_rows],
            scale=self.scale[start:end],
            flags=self.flags[return_rows] if self.flags else None,
        )

    @property
    def _returns_per_row(self) -> int:
        return len(self.returns) - len(self) + 1

    @property
    def table(self) -> np.ndarray:
        """The latest feature vector of each row, shape (rows, len(names))."""
        return self.features[self.window - 1 :]

    @property
    def valid_returns(self) -> np.ndarray:
        """`returns` without the flagged ones, for fitting."""
        return self.flags.select_valid_returns(self.returns) if self.flags else self.returns

    def to_batch(self, rows: slice | np.ndarray = _ALL_ROWS) -> Batch:
        """Return `rows` as graph inputs. The windows of a slice are copied only to remove flagged returns.

        Returns
        -------
        Batch
            `features` of shape (rows, window, len(names)), `returns` of shape (rows, lookback - 1) and `scale` of
            shape (rows, 1), all float32.
        """
        return_windows = get_sliding_windows(self.returns, self._returns_per_row)[rows]
        return {
            "features": get_sliding_windows(self.features, self.window)[rows],
            "returns": self.flags.mask_return_windows(return_windows, rows) if self.flags else return_windows,
            "scale": self.scale[rows].astype(np.float32)[:, None],
        }

    def sample_batch(self, row_count: int) -> Batch:
        """Return a batch of `row_count` evenly spaced rows."""
        row_indices = np.linspace(0, len(self) - 1, row_count).round().astype(int)
        return self.to_batch(row_indices)

    def iter_batches(self) -> Iterator[Batch]:
        """Yield all rows in order, in batches whose windows expand to about `MAX_BATCH_VALUES` values when copied."""
        values_per_row = self.window * (len(self.names) + _ACTIVATIONS_PER_STEP) + self._returns_per_row - 1
        batch_rows = MAX_BATCH_VALUES // values_per_row + 1
        for start in range(0, len(self), batch_rows):
            yield self[start : start + batch_rows].to_batch()


@dataclass(frozen=True)
class Featurizer:
    """Computes the feature groups of a spec.

    Attributes
    ----------
    lookback
        The number of bars that a feature may read, including the current bar.
    window
        The number of consecutive feature vectors that one forecast reads.
    plugins
        Provides the feature groups that are not built in.
    masks_anomalies
        Whether flagged bars are removed from the inputs. It must be as the model was trained.
    """

    spec: Spec
    lookback: int
    window: int
    plugins: Plugins = NO_PLUGINS
    masks_anomalies: bool = True

    @property
    def history_bars(self) -> int:
        """The number of bars that one forecast requires."""
        return self.lookback + self.window - 1

    @property
    def context_bars(self) -> int:
        """The number of earlier bars from which the detector flags a bar."""
        return min(CONTEXT_BARS, self.lookback // 2)

    @cached_property
    def groups(self) -> dict[str, Feature]:
        """The function of each feature group, in the spec's order."""
        built_in: dict[str, Feature] = {
            "close": price.compute_close_features,
            "candle": price.compute_candle_features,
            "returns": price.compute_return_features,
            "indicators": price.compute_indicator_features,
            "volume": activity.compute_volume_features,
            "flow": activity.compute_flow_features,
            "volatility": compute_volatility_features,
            "calendar": compute_calendar_features,
            "extra": partial(compute_extra_features, spec=self.spec),
            "modes": partial(compute_mode_features, config=self.spec.decompose),
        }
        return {name: built_in.get(name) or self.plugins.find_feature(name, built_in) for name in self.spec.features}

    def select_columns(self, bars: Bars) -> list[str]:
        """Return the names of the columns of `bars` that features may read.

        Raises
        ------
        InputError
            With the code `missing_column`, if `bars` lacks one of the spec's `columns`.
        """
        missing_columns = [name for name in self.spec.columns if name not in bars.columns]
        if missing_columns:
            raise InputError(
                f"No numeric column {', '.join(missing_columns)} in the data. It has: {', '.join(bars.columns)}.",
                code="missing_column",
            )
        allowed_columns = {*MARKET_COLUMNS, *self.spec.columns}
        allowed_prefixes = (EXOGENOUS_COLUMN_PREFIX, MODE_COLUMN_PREFIX)
        return [name for name in bars.columns if name in allowed_columns or name.startswith(allowed_prefixes)]

    def restrict_bars(self, bars: Bars) -> Bars:
        """Return `bars` with only the columns that features may read."""
        return replace(bars, columns={name: bars.columns[name] for name in self.select_columns(bars)})

    def iter_chunks(self, bars: Bars) -> Iterator[Past]:
        """Yield the history of consecutive chunks of up to `CHUNK_ROWS` rows, from the first with a full lookback."""
        return self._iter_chunks(bars, detect_anomalies(bars, self.context_bars))

    def _iter_chunks(self, bars: Bars, anomalies: Anomalies) -> Iterator[Past]:
        bars = self.restrict_bars(bars)
        row_count = len(bars) - self.lookback + 1
        is_masked = self.masks_anomalies and anomalies.kinds.any()
        starts = set(range(0, row_count, CHUNK_ROWS))
        if is_masked:
            starts.update(row for row in find_chunk_starts(anomalies, self.lookback).tolist() if 0 < row < row_count)
        for start, end in pairwise([*sorted(starts), row_count]):
            chunk = slice(start, end + self.lookback - 1)
            if is_masked:
                yield create_masked_past(bars[chunk], anomalies[chunk], self.lookback, self.context_bars)
            else:
                yield Past(bars[chunk], self.lookback)

    def compute_flags(self, bars: Bars) -> InputFlags:
        """Compute the `flags` of `compute_inputs(bars)`."""
        return self._to_input_flags(detect_anomalies(bars, self.context_bars))

    def _to_input_flags(self, anomalies: Anomalies) -> InputFlags:
        return InputFlags(anomalies[self.window :], self.context_bars, self.masks_anomalies)

    def compute_inputs(self, bars: Bars) -> Inputs:
        """Compute one row for each of the last `len(bars) - history_bars + 1` bars. Infinite values become NaN."""
        row_count = len(bars) - self.lookback + 1
        scale = np.empty(row_count)
        start = 0
        anomalies = detect_anomalies(bars, self.context_bars)
        for past in self._iter_chunks(bars, anomalies):
            values = self.compute_features(past)
            if start == 0:  # The number of features is known only now.
                features = np.empty((row_count, len(values)), np.float32)
            block = stack_features(values, past.rows)
            block[np.isinf(block)] = np.nan
            features[start : start + past.rows] = block.T
            scale[start : start + past.rows] = past.scale
            start += past.rows
        returns = np.diff(np.log(bars.close[self.window - 1 :])).astype(np.float32)
        flags = self._to_input_flags(anomalies)
        if self.masks_anomalies and anomalies.kinds.any():
            returns[find_linked_bars(flags.anomalies)] = 0
        return Inputs(tuple(values), self.window, features, returns, scale[self.window - 1 :], flags)

    def compute_features(self, past: Past) -> dict[str, np.ndarray]:
        """Return the values of each feature, shape (past.rows,), by the name `group.feature`.

        Raises
        ------
        InputError
            With the code `feature_failed`, if a feature function raises.
        """
        features: dict[str, np.ndarray] = {}
        with np.errstate(all="ignore"):  # An undefined ratio becomes a missing value.
            for group, compute_group in self.groups.items():
                try:
                    for name, values in compute_group(past).items():
                        features[f"{group}.{name}"] = values[-past.rows :]
                except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
                    raise InputError(
                        f"The feature {group} failed: {error!r}. It can read the columns "
                        f"{', '.join(past.bars.columns)}; list any others under `columns` in the spec.",
                        code="feature_failed",
                    ) from error
        return features


def stack_features(features: dict[str, np.ndarray], row_count: int) -> np.ndarray:
    """Stack feature values as float32, shape (len(features), row_count). `features` may be empty."""
    return np.array(list(features.values()), np.float32).reshape(len(features), row_count)


def choose_lookback(spec: Spec, calendar: Calendar, first_fold_index: int) -> int:
    """Return the spec's lookback or the default for the bar interval, raised to cover any decomposition window.

    Parameters
    ----------
    first_fold_index
        The number of bars before the first fold. The default takes at most a third of them, so that the first fold
        keeps enough training rows.
    """
    interval_default = INTRADAY_LOOKBACK_BARS if calendar.step < DAY_NS else DAILY_LOOKBACK_BARS
    lookback = spec.lookback or min(interval_default, max(first_fold_index // 3, MIN_LOOKBACK_BARS))
    if spec.decompose:
        return max(lookback, spec.decompose.window + 1)
    return lookback
