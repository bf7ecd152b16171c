"""The adaptive state, which turns the members' outputs into a forecast by blending, shrinkage and calibration."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tidecast.core.time import DAY_NS
from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.evaluation.backtest import find_masked_rows
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.features.inputs import Inputs
from tidecast.models.training_range import find_out_of_range_rows
from tidecast.spec import QUANTILES, Spec

# The candidates for `a` in the blend weights `a * accuracy + (1 - a) * diversity`.
ACCURACY_SHARES = (1.0, 0.75, 0.5)
INITIAL_TRUST = 0.6
# Accuracy is measured over at least this many outcomes: a correlation near 0.03 is not detectable in fewer.
MIN_ACCURACY_WINDOW = 2000
# A floor on the width of the 90% interval that scales the calibration offsets, in units of `scale * sqrt(horizon)`.
MIN_INTERVAL_WIDTH = 0.1
# The blend weights and the shrinkage learn from values clipped to these magnitudes, in the same units.
MAX_SCALED_OUTCOME = 5.0
MAX_SCALED_POINT = 3.0
BASELINE_LEARNER = "garch"  # Every spec has this learner, whose quantiles are the baseline.


@dataclass(frozen=True)
class ModelOutputs:
    """The outputs of a bundle's ONNX graph, in units of `scale * sqrt(horizon)`.

    Attributes
    ----------
    points
        Shape (rows, members, horizons). The point forecast of each member, then of each learned blend.
    ranges
        Shape (rows, horizons, 7). The quantiles of the range model.
    baseline
        Shape (rows, horizons, 7). The quantiles of GARCH.
    """

    points: np.ndarray
    ranges: np.ndarray
    baseline: np.ndarray

    def with_point(self, point: np.ndarray) -> Self:
        """Return a copy with `point`, of shape (rows, horizons), appended to `points`."""
        return replace(self, points=np.concatenate([self.points, point[:, None]], axis=1))


@dataclass(frozen=True)
class AdaptiveState:
    """One horizon's state. Forecasts apply the first four fields and the last two; the others update them.

    The field names are stored, in `manifest.json`, the ledger and the online store.

    Attributes
    ----------
    weights
        The blend weight of each member. They sum to 1.
    shrinkage
        The factor in [0, 1] that multiplies the blended point forecast.
    trust
        The weight in [0, 1] of the range model's quantiles. GARCH's have the rest.
    offsets
        The calibration offset of each quantile, in widths of the 90% interval.
    recent
        Shape (members + 1, members + 1). Moving second moments of the members' outputs and, last, the outcome.
    record
        Shape (members, 2). Each member's discounted sum of `output * outcome`, and of its square.
    share_losses
        The discounted squared error of the blend at each of `ACCURACY_SHARES`.
    slope_sums
        The discounted sums of `forecast * outcome`, `forecast ** 2` and `(forecast * outcome) ** 2`.
    curvature
        The discounted second derivative of the pinball loss with respect to `trust`.
    outcomes
        The number of outcomes learned from.
    baseline_offsets
        The same as `offsets`, for the baseline. A stored state may lack them: its baseline is then not recalibrated,
        and it keeps the update rules that its statistics were accumulated under (see `is_robust`).
    extreme_return
        The limit of the training range (see `training_range`), or None for no limit.
    """

    weights: list[float]
    shrinkage: float
    trust: float
    offsets: list[float]
    recent: list[list[float]]
    record: list[list[float]]
    share_losses: list[float]
    slope_sums: list[float]
    curvature: float
    outcomes: int
    baseline_offsets: list[float] | None = None
    extreme_return: float | None = None

    @property
    def is_robust(self) -> bool:
        """Whether `slope_sums` are in units of the volatility, and the updates clip the members' outputs."""
        return self.baseline_offsets is not None

    @classmethod
    def create_initial(cls, member_count: int) -> Self:
        """Create the state before any outcome: equal weights, and a point forecast of no change."""
        return cls(
            weights=[1 / member_count] * member_count,
            shrinkage=0.0,
            trust=INITIAL_TRUST,
            offsets=[0.0] * len(QUANTILES),
            recent=np.zeros((member_count + 1, member_count + 1)).tolist(),
            record=np.zeros((member_count, 2)).tolist(),
            share_losses=[0.0] * len(ACCURACY_SHARES),
            slope_sums=[0.0, 0.0, 0.0],
            curvature=0.0,
            outcomes=0,
            baseline_offsets=[0.0] * len(QUANTILES),
        )


@dataclass(frozen=True)
class HorizonForecast:
    """One horizon's forecasts, as log returns.

    Attributes
    ----------
    point
        Shape (rows,).
    quantiles, baseline
        Shape (rows, 7). The quantiles of the model and of GARCH, both calibrated.
    members
        Shape (rows, members). Each member's point forecast, before blending and shrinkage.
    state
        The state after the last known outcome.
    is_out_of_range
        Shape (rows,). Where the inputs are far outside the training range, so that the forecast is the baseline's.
    """

    point: np.ndarray
    quantiles: np.ndarray
    baseline: np.ndarray
    members: np.ndarray
    state: AdaptiveState
    is_out_of_range: np.ndarray

    def with_outcomes(self, bars: Bars, actual: np.ndarray) -> ForecastOutcomes:
        """Pair each forecast with the bar that it was made at and its realized log return in `actual`.

        The forecasts belong to the newest of `bars`. Any earlier bars are context for the anomaly detector.
        """
        rows = slice(len(bars) - len(actual), None)
        is_masked = find_masked_rows(detect_anomalies(bars)[rows])
        forecasts = (self.point, self.quantiles, self.baseline, self.members)
        return ForecastOutcomes(bars.as_of[rows], bars.close[rows], actual, *forecasts, is_masked)


def compute_forecasts(
    spec: Spec,
    calendar: Calendar,
    states: list[AdaptiveState],
    outputs: ModelOutputs,
    inputs: Inputs,
    actual: np.ndarray | None = None,
    is_out_of_range: np.ndarray | None = None,
) -> list[HorizonForecast]:
    """Turn the graph's outputs for consecutive rows into forecasts.

    Parameters
    ----------
    spec, calendar
        The model's spec, and the calendar of its bars.
    states
        Each horizon's state before the first row.
    outputs, inputs
        The graph's outputs for the rows, and the inputs that they were computed from.
    actual
        Shape (rows, horizons). Realized log returns, NaN where unknown. If given, the state adapts: each row uses the
        outcomes known at its time, and no others. If None, `states` apply unchanged to every row.
    is_out_of_range
        Shape (rows,). The rows at which the baseline replaces the model, and only the baseline adapts. By default,
        those outside the training range of `states`.

    Returns
    -------
    list of HorizonForecast
        One for each horizon.
    """
    if is_out_of_range is None:
        is_out_of_range = find_out_of_range_rows(inputs, states[0].extreme_return)
    forecasts = []
    for column, state in enumerate(states):
        horizon = spec.horizons[column]
        if actual is None:
            parameters = _FixedParameters(state)
        else:
            parameters = _OnlineParameters(state, actual[:, column], is_out_of_range, horizon)
        unit = inputs.scale[:, None] * horizon**0.5
        member_points = outputs.points[:, :, column].astype(np.float64)
        blended = _blend_points(spec, calendar, parameters, member_points, unit)
        point = parameters.resolve_shrinkage(blended, unit) * blended

        garch_quantiles = outputs.baseline[:, column] * unit
        baseline = _calibrate_baseline(parameters, garch_quantiles, unit)
        if state.is_robust and spec.ranges.name == BASELINE_LEARNER:
            quantiles = baseline + point
        else:
            model_quantiles = np.sort(outputs.ranges[:, column], axis=1) * unit
            quantiles = _combine_quantiles(parameters, point, model_quantiles, garch_quantiles, unit)

        if is_out_of_range.any():
            point[is_out_of_range] = 0
            quantiles[is_out_of_range] = baseline[is_out_of_range]
        members = member_points * unit
        final_state = parameters.finish()
        forecasts.append(HorizonForecast(point[:, 0], quantiles, baseline, members, final_state, is_out_of_range))
    return forecasts


def _blend_points(
    spec: Spec, calendar: Calendar, parameters: "_FixedParameters", member_points: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """Return the blended log return before shrinkage, of shape (rows, 1)."""
    if spec.has_learned_blend:
        # The graph has already blended the members; the result is its last output.
        return member_points[:, -1:] * unit
    if spec.blend == "drw":
        weights = parameters.resolve_weights(member_points, unit, bars_per_day=DAY_NS // calendar.step)
    else:
        weights = np.array(parameters.state.weights)
    return (weights * member_points).sum(axis=1, keepdims=True) * unit


def _combine_quantiles(
    parameters: "_FixedParameters",
    point: np.ndarray,
    model_quantiles: np.ndarray,
    baseline: np.ndarray,
    unit: np.ndarray,
) -> np.ndarray:
    """Center both sets of quantiles on `point`, average them by `trust`, and add the calibration offsets."""
    # Moving the range model halfway to the point forecast scored better than either center alone.
    model_quantiles += (point - model_quantiles.mean(axis=1, keepdims=True)) / 2
    garch_quantiles = baseline + point
    difference = model_quantiles - garch_quantiles
    quantiles = garch_quantiles + parameters.resolve_trust(garch_quantiles, difference, unit) * difference
    width = _compute_interval_width(quantiles, unit)
    return np.sort(quantiles + parameters.resolve_offsets(quantiles, width) * width, axis=1)


def _calibrate_baseline(parameters: "_FixedParameters", garch_quantiles: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Add the baseline's own calibration offsets, so that a model gains nothing over it by calibration alone."""
    if parameters.state.baseline_offsets is None:
        return garch_quantiles
    width = _compute_interval_width(garch_quantiles, unit)
    return np.sort(garch_quantiles + parameters.resolve_baseline_offsets(garch_quantiles, width) * width, axis=1)


def _compute_interval_width(quantiles: np.ndarray, unit: np.ndarray) -> np.ndarray:
    return np.maximum(quantiles[:, -1:] - quantiles[:, :1], MIN_INTERVAL_WIDTH * unit)


def _clip_points(scaled_points: np.ndarray) -> np.ndarray:
    return np.clip(scaled_points, -MAX_SCALED_POINT, MAX_SCALED_POINT)


class _FixedParameters:
    """Gives every row the parameters of one state."""

    def __init__(self, state: AdaptiveState) -> None:
        self.state = state

    def resolve_weights(self, member_points: np.ndarray, unit: np.ndarray, bars_per_day: int) -> np.ndarray:
        return np.array(self.state.weights)

    def resolve_shrinkage(self, blended: np.ndarray, unit: np.ndarray) -> np.ndarray:
        return np.array(self.state.shrinkage)

    def resolve_trust(self, garch_quantiles: np.ndarray, difference: np.ndarray, unit: np.ndarray) -> np.ndarray:
        return np.array(self.state.trust)

    def resolve_offsets(self, quantiles: np.ndarray, width: np.ndarray) -> np.ndarray:
        return np.array(self.state.offsets)

    def resolve_baseline_offsets(self, quantiles: np.ndarray, width: np.ndarray) -> np.ndarray:
        return np.array(self.state.baseline_offsets)

    def finish(self) -> AdaptiveState:
        return self.state


class _OnlineParameters(_FixedParameters):
    """Gives each row the parameters learned from the rows at least one horizon older, whose outcomes are known.

    Each `resolve_` method is called at most once, and advances its own fields of `state` past the last outcome.
    """

    def __init__(self, state: AdaptiveState, actual: np.ndarray, is_out_of_range: np.ndarray, horizon: int) -> None:
        # numba is slow to import, and a forecast without adaptation does not need it.
        from tidecast.models import adaptive_updates

        super().__init__(state)
        self._updates = adaptive_updates
        self._baseline_actual = actual
        self._actual = np.where(is_out_of_range, np.nan, actual)
        self._horizon = horizon
        self._known_row_counts = np.maximum(np.arange(len(actual)) - horizon + 1, 0)

    def resolve_weights(self, member_points: np.ndarray, unit: np.ndarray, bars_per_day: int) -> np.ndarray:
        moments = np.array(self.state.recent)
        gain_sums = np.array(self.state.record)
        share_losses = np.array(self.state.share_losses)
        window = float(max(bars_per_day, MIN_ACCURACY_WINDOW, self._updates.MIN_MEMORY_HORIZONS * self._horizon))
        path = self._updates.update_weights(
            _clip_points(member_points) if self.state.is_robust else member_points,
            self._scale_outcomes(unit),
            self._horizon,
            window,
            np.array(ACCURACY_SHARES),
            np.array(self.state.weights),
            moments,
            gain_sums,
            share_losses,
        )
        self._update_state(weights=path[-1], recent=moments, record=gain_sums, share_losses=share_losses)
        return path[self._known_row_counts]

    def resolve_shrinkage(self, blended: np.ndarray, unit: np.ndarray) -> np.ndarray:
        actual = self._actual
        if self.state.is_robust:
            blended = _clip_points(blended / unit)
            actual = self._scale_outcomes(unit)
        sums = np.array(self.state.slope_sums)
        path = self._updates.update_shrinkage(blended[:, 0], actual, self._horizon, self.state.shrinkage, sums)
        self._update_state(shrinkage=path[-1], slope_sums=sums)
        return path[self._known_row_counts, None]

    def resolve_trust(self, garch_quantiles: np.ndarray, difference: np.ndarray, unit: np.ndarray) -> np.ndarray:
        width = np.maximum(garch_quantiles[:, -1:] - garch_quantiles[:, :1], unit)
        errors = (self._actual[:, None] - garch_quantiles) / width
        path, curvature = self._updates.update_trust(
            errors, difference / width, self._horizon, np.array(QUANTILES), self.state.trust, self.state.curvature
        )
        self._update_state(trust=path[-1], curvature=np.float64(curvature))
        return path[self._known_row_counts, None]

    def resolve_offsets(self, quantiles: np.ndarray, width: np.ndarray) -> np.ndarray:
        path = self._compute_offset_path((self._actual[:, None] - quantiles) / width, self.state.offsets)
        self._update_state(offsets=path[-1])
        return path[self._known_row_counts]

    def resolve_baseline_offsets(self, quantiles: np.ndarray, width: np.ndarray) -> np.ndarray:
        errors = (self._baseline_actual[:, None] - quantiles) / width
        path = self._compute_offset_path(errors, self.state.baseline_offsets)
        self._update_state(baseline_offsets=path[-1])
        return path[self._known_row_counts]

    def finish(self) -> AdaptiveState:
        self._update_state(outcomes=self.state.outcomes + np.sum(~np.isnan(self._baseline_actual)))
        return self.state

    def _compute_offset_path(self, errors: np.ndarray, initial_offsets: list[float] | None) -> np.ndarray:
        has_outcome = ~np.isnan(self._baseline_actual)
        outcome_counts = self.state.outcomes + np.cumsum(has_outcome)
        return self._updates.update_offsets(
            errors, self._horizon, np.array(QUANTILES), np.array(initial_offsets), outcome_counts
        )

    def _scale_outcomes(self, unit: np.ndarray) -> np.ndarray:
        return np.clip(self._actual / unit[:, 0], -MAX_SCALED_OUTCOME, MAX_SCALED_OUTCOME)

    def _update_state(self, **fields: np.ndarray | np.generic) -> None:
        self.state = replace(self.state, **{name: value.tolist() for name, value in fields.items()})
