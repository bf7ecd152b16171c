"""The online updates of the adaptive state, compiled with numba.

Each `update_*` function returns a path, whose entry k is the value after the first k rows. A row with a NaN outcome
changes nothing. The arrays of running statistics are updated in place; `AdaptiveState` describes them.
"""

import numpy as np
from numba import njit

# The discounted sums remember about this many outcomes, or this many horizons if that is longer.
MEMORY_OUTCOMES = 10_000
MIN_MEMORY_HORIZONS = 100
# The fraction of the distance to their target that the blend weights move at each outcome.
WEIGHT_SMOOTHING = 0.02
MIN_DIVERSITY = 1e-6
EPSILON = 1e-300
# Times `level * (1 - level)`, the density of a logistic distribution at that quantile, per width of its 90% interval.
LOGISTIC_DENSITY = 5.9
# Times the horizon, the prior curvature that keeps the first Newton steps of `trust` small.
TRUST_PRIOR_CURVATURE = 4.0
# Times sqrt(horizon), the number of outcomes that the calibration's step size starts from and stops decaying at.
CALIBRATION_PRIOR_OUTCOMES = 1000
CALIBRATION_MEMORY_OUTCOMES = 6000


@njit(cache=True)
def update_weights(
    points: np.ndarray,
    actual: np.ndarray,
    horizon: int,
    window: float,
    accuracy_shares: np.ndarray,
    initial_weights: np.ndarray,
    moments: np.ndarray,
    gain_sums: np.ndarray,
    share_losses: np.ndarray,
) -> np.ndarray:
    """Update the blend weights by dynamic reweighting (DRW): `a * accuracy + (1 - a) * diversity`.

    `a` is the one of `accuracy_shares` with the lowest loss so far. `points` has shape (rows, members) and `actual`
    (rows,), both in units of `scale * sqrt(horizon)`. `moments` average over about `window` outcomes. The path has
    shape (rows + 1, members).
    """
    member_count = len(initial_weights)
    outcome_index = member_count  # the last row and column of `moments`
    path = np.empty((len(actual) + 1, member_count))
    accuracy = np.empty(member_count)
    diversity = np.empty(member_count)
    discount = 1 - 1 / max(MEMORY_OUTCOMES, window)
    for member in range(member_count):
        path[0, member] = initial_weights[member]
    for row in range(len(actual)):
        if np.isnan(actual[row]):
            for member in range(member_count):
                path[row + 1, member] = path[row, member]
            continue
        outcome = actual[row]
        _score_members(moments, gain_sums, horizon, accuracy, diversity)

        best_index = 0
        for index in range(len(accuracy_shares)):
            share = accuracy_shares[index]
            blended = 0.0
            for member in range(member_count):
                blended += (share * accuracy[member] + (1 - share) * diversity[member]) * points[row, member]
            share_losses[index] = discount * share_losses[index] + (outcome - blended) ** 2
            if share_losses[index] < share_losses[best_index]:
                best_index = index

        best_share = accuracy_shares[best_index]
        for member in range(member_count):
            target_weight = best_share * accuracy[member] + (1 - best_share) * diversity[member]
            path[row + 1, member] = path[row, member] + WEIGHT_SMOOTHING * (target_weight - path[row, member])
            gain = points[row, member] * outcome
            gain_sums[member, 0] = discount * gain_sums[member, 0] + gain
            gain_sums[member, 1] = discount**2 * gain_sums[member, 1] + gain**2
            moments[member, outcome_index] += (gain - moments[member, outcome_index]) / window
            for other in range(member_count):
                moments[member, other] += (points[row, member] * points[row, other] - moments[member, other]) / window
        moments[outcome_index, outcome_index] += (outcome**2 - moments[outcome_index, outcome_index]) / window
    return path


@njit(cache=True)
def _score_members(
    moments: np.ndarray, gain_sums: np.ndarray, horizon: int, accuracy: np.ndarray, diversity: np.ndarray
) -> None:
    """Fill `accuracy` and `diversity` with the members' scores, each normalized to a sum of 1.

    Accuracy is the correlation with the outcome. Diversity is 1 minus the mean absolute correlation with the other
    members. Pure noise is the most diverse, so a member scores only if its gain is over one standard error above zero.
    """
    member_count = len(accuracy)
    outcome_index = member_count
    total_accuracy = 0.0
    total_diversity = 0.0
    for member in range(member_count):
        accuracy[member] = 0.0
        diversity[member] = 0.0
        if gain_sums[member, 0] > np.sqrt(horizon * gain_sums[member, 1]):
            variance = moments[member, member]
            correlation_sum = 0.0
            for other in range(member_count):
                if other != member:
                    correlation_sum += abs(moments[member, other]) / np.sqrt(variance * moments[other, other] + EPSILON)
            covariance = max(moments[member, outcome_index], 0.0)
            accuracy[member] = covariance / np.sqrt(variance * moments[outcome_index, outcome_index] + EPSILON)
            diversity[member] = max(1 - correlation_sum / max(member_count - 1, 1), MIN_DIVERSITY)
        total_accuracy += accuracy[member]
        total_diversity += diversity[member]
    for member in range(member_count):
        diversity[member] = diversity[member] / total_diversity if total_diversity else 1 / member_count
        accuracy[member] = accuracy[member] / total_accuracy if total_accuracy else diversity[member]


@njit(cache=True)
def update_shrinkage(
    blended: np.ndarray, actual: np.ndarray, horizon: int, initial_shrinkage: float, sums: np.ndarray
) -> np.ndarray:
    """Update the regression slope of `actual` on `blended`, both of shape (rows,) in one unit, clipped to [0, 1].

    The slope is shrunk as by James and Stein (1961): one within a standard error of zero becomes zero. The path has
    shape (rows + 1,).
    """
    path = np.empty(len(actual) + 1)
    slope = initial_shrinkage
    path[0] = slope
    discount = 1 - 1 / max(MEMORY_OUTCOMES, MIN_MEMORY_HORIZONS * horizon)
    for row in range(len(actual)):
        if not np.isnan(actual[row]):
            gain = blended[row] * actual[row]
            sums[0] = discount * sums[0] + gain
            sums[1] = discount * sums[1] + blended[row] ** 2
            sums[2] = discount**2 * sums[2] + gain**2
            slope = (sums[0] - horizon * sums[2] / sums[0]) / sums[1] if sums[0] > 0 else 0.0
            slope = min(max(slope, 0.0), 1.0)
        path[row + 1] = slope
    return path


@njit(cache=True)
def update_trust(
    errors: np.ndarray,
    differences: np.ndarray,
    horizon: int,
    levels: np.ndarray,
    initial_trust: float,
    curvature: float,
) -> tuple[np.ndarray, float]:
    """Update the weight `w` in [0, 1] that minimizes the pinball loss of `garch + w * (model - garch)`.

    It takes online Newton steps. `errors` is `actual - garch` and `differences` is `model - garch`, both of shape
    (rows, levels) in widths of GARCH's 90% interval. Returns the path, of shape (rows + 1,), and the new curvature.
    """
    path = np.empty(len(errors) + 1)
    trust = initial_trust
    path[0] = trust
    discount = 1 - 1 / max(MEMORY_OUTCOMES, MIN_MEMORY_HORIZONS * horizon)
    for row in range(len(errors)):
        if not np.isnan(errors[row, 0]):
            negative_gradient = 0.0
            curvature = discount * curvature
            for index in range(len(levels)):
                level = levels[index]
                clipped_difference = min(max(differences[row, index], -1.0), 1.0)
                is_below = errors[row, index] < trust * differences[row, index]
                negative_gradient += clipped_difference * (level - is_below)
                curvature += LOGISTIC_DENSITY * level * (1 - level) * clipped_difference**2
            newton_step = negative_gradient / (curvature + TRUST_PRIOR_CURVATURE * horizon)
            trust = min(max(trust + newton_step, 0.0), 1.0)
        path[row + 1] = trust
    return path, curvature


@njit(cache=True)
def update_offsets(
    errors: np.ndarray, horizon: int, levels: np.ndarray, initial_offsets: np.ndarray, outcome_counts: np.ndarray
) -> np.ndarray:
    """Update the running quantiles of the errors, by stochastic approximation (Robbins and Monro, 1951).

    `errors` is `actual - quantiles`, of shape (rows, levels) in widths of the 90% interval. `outcome_counts` is the
    number of outcomes up to and including each row. The path has shape (rows + 1, levels).
    """
    path = np.empty((len(errors) + 1, len(levels)))
    for index in range(len(levels)):
        path[0, index] = initial_offsets[index]
    prior_count = CALIBRATION_PRIOR_OUTCOMES * np.sqrt(horizon)
    max_count = CALIBRATION_MEMORY_OUTCOMES * np.sqrt(horizon)
    for row in range(len(errors)):
        rate = 0.0
        if not np.isnan(errors[row, 0]):
            rate = 1 / min(outcome_counts[row] + prior_count, max_count)
        for index in range(len(levels)):
            level = levels[index]
            step_size = rate / (LOGISTIC_DENSITY * level * (1 - level))
            is_below = errors[row, index] < path[row, index]
            path[row + 1, index] = path[row, index] + step_size * (level - is_below)
    return path
