"""The promotion gate: pure functions from scores and loss arrays to checks, and from checks to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tidecast.evaluation.check import Check
from tidecast.evaluation.metrics import compute_pinball_loss
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.evaluation.significance import SIGNIFICANCE_LEVEL, compute_diebold_mariano_p_value
from tidecast.evaluation.verdicts import Score
from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.spec.policy import Policy

CHAMPION_CHECK = "champion"
NOMINAL_COVERAGE = 0.9
COVERAGE_TOLERANCE = 0.02  # The allowed deviation from the nominal coverage, beyond sampling error.
COVERAGE_Z_SCORE = 1.96  # Two-sided, at 95%.
MIN_COMPARISON_OUTCOMES = 100  # A comparison of two versions on fewer outcomes cannot detect a difference.
MIN_OUT_OF_FOLD_OUTCOMES = 50  # The fewest test rows that a training has.
# Two fits on nearly the same bars differ by their fold borders, which can be significant and yet immaterial.
OUT_OF_FOLD_LOSS_TOLERANCE = 1.01
MIN_HISTORY_FRACTION = 0.5  # A version with less of the champion's training history must be significantly better.


class PairedLosses(NamedTuple):
    """Two models' quantile losses on the same timestamps. Each has the shape (n_rows,)."""

    challenger: np.ndarray
    champion: np.ndarray

    @property
    def mean_ratio(self) -> float:
        """The challenger's mean loss divided by the champion's."""
        return self.challenger.mean() / self.champion.mean()


@dataclass(frozen=True)
class Evidence:
    """The checks of one version.

    Attributes
    ----------
    spec
        The version's spec.
    integrity_checks
        Causality, export and bundle. A version that fails one is never promoted.
    skill_checks
        Coverage, baseline and, last, the comparison with the champion. A forced promotion overrides these.
    review_reasons
        Why only a person may promote it although it passes, each as a clause.
    """

    spec: Spec
    integrity_checks: list[Check]
    skill_checks: list[Check]
    review_reasons: tuple[str, ...] = ()

    @property
    def checks(self) -> list[Check]:
        return self.integrity_checks + self.skill_checks


@dataclass(frozen=True)
class Verdict:
    action: Literal["promote", "refuse", "wait", "shadow"]
    reason: str
    forced: bool = False


def compute_verdict(evidence: Evidence, has_champion: bool, force_reason: str | None = None) -> Verdict:
    """Promote a version that passes every check, or that passes the integrity checks and has a `force_reason`."""
    if force_reason and all(check.passed for check in evidence.integrity_checks):
        return Verdict("promote", force_reason, forced=True)
    failure_details = [check.detail for check in evidence.checks if not check.passed]
    if failure_details:
        return Verdict("refuse", " ".join(failure_details))
    if has_champion:
        return Verdict("promote", evidence.checks[-1].detail)
    if evidence.spec.is_baseline:
        return Verdict(
            "promote",
            "It is the baseline, a random walk with GARCH(1,1)-t prediction intervals, and there was no champion.",
        )
    return Verdict("promote", "It passed every check, and there was no champion.")


def apply_promotion_policy(
    verdict: Verdict,
    version: Version,
    policy: Policy,
    *,
    has_champion: bool,
    is_suspended: bool,
    review_reasons: Sequence[str] = (),
) -> Verdict:
    """Defer an automatic promotion for any of `review_reasons`, after a rollback, or if `policy` says so."""
    if verdict.action != "promote":
        return verdict
    passed = f"Version {version.number} passed the gate"
    remedy = f"To promote it now, run `tidecast models promote {version.name} {version.number}`."
    if review_reasons:
        return Verdict("wait", f"{passed}, but {', and '.join(review_reasons)}. {remedy}", verdict.forced)
    if is_suspended:
        return Verdict("wait", f"{passed}, but a rollback has suspended automatic promotion. {remedy}", verdict.forced)
    if policy.promotion == "manual":
        return Verdict("wait", f"{passed}, and its policy is `promotion: manual`. {remedy}", verdict.forced)
    if policy.promotion == "shadow" and has_champion:
        condition = f"until it has {policy.min_outcomes:,} outcomes (`min_outcomes`)"
        return Verdict("shadow", f"{passed}, and runs in shadow mode {condition}. {remedy}", verdict.forced)
    return verdict


def describe_service_changes(
    horizons: Sequence[int], served_horizons: Sequence[int], follow: str, pending_follow: str | None
) -> list[str]:
    """Return a clause for each served thing that a promotion would remove: horizons, or the followed series."""
    changes = []
    dropped_horizons = [str(horizon) for horizon in served_horizons if horizon not in horizons]
    if dropped_horizons:
        changes.append(f"promoting it stops the forecasts at horizon {', '.join(dropped_horizons)}")
    if follow and pending_follow is not None:
        changes.append(f"promoting it ends the live forecasts of {follow}")
    return changes


def check_coverage(scores: list[Score]) -> Check:
    """Check that the 90% prediction interval's coverage is within tolerance at every horizon."""
    worst = max(scores, key=lambda score: _compute_coverage_deviation(score) - _compute_coverage_limit(score))
    limit = _compute_coverage_limit(worst)
    detail = (
        f"Its 90% prediction interval covered {worst.coverage_90:.1%} of outcomes at horizon {worst.horizon}; "
        f"the tolerance is {100 * limit:.1f} percentage points."
    )
    numbers = {"horizon": worst.horizon, "coverage": worst.coverage_90, "limit": limit}
    return Check("coverage", _compute_coverage_deviation(worst) <= limit, detail, numbers)


def check_against_baseline(scores: list[Score]) -> Check:
    """Check that the quantile loss is significantly worse than GARCH's at no horizon (Bonferroni-corrected)."""
    worst = min(scores, key=lambda score: score.range_worse_p)
    level = SIGNIFICANCE_LEVEL / len(scores)
    passed = worst.range_worse_p >= level
    detail = (
        f"Its quantile loss at horizon {worst.horizon} is {worst.pinball_ratio:.4f} of the GARCH baseline's, "
        f"which is {_describe_test_result(passed, worst.range_worse_p)}."
    )
    numbers = {"horizon": worst.horizon, "ratio": worst.pinball_ratio, "p": worst.range_worse_p, "level": level}
    return Check("baseline", passed, detail, numbers)


def check_changed_spec(losses_by_horizon: dict[int, PairedLosses]) -> Check:
    """Check that a new recipe has a lower loss than the champion's. Every horizon has the same weight."""
    ratio = float(np.mean([losses.mean_ratio for losses in losses_by_horizon.values()]))
    detail = f"On identical folds its quantile loss is {ratio:.4f} of the champion spec's, and must be below 1."
    return Check(CHAMPION_CHECK, ratio < 1, detail, {"ratio": ratio, "limit": 1.0})


def check_refit(losses_by_horizon: dict[int, PairedLosses]) -> Check:
    """Check that the champion's recipe, refitted on newer data, is significantly worse at no horizon.

    Uses a one-sided Diebold-Mariano (1995) test at each horizon, with a Bonferroni correction.
    """
    p_value, worst_horizon = min(
        (compute_diebold_mariano_p_value(losses.champion, losses.challenger, horizon), horizon)
        for horizon, losses in losses_by_horizon.items()
    )
    worst_losses = losses_by_horizon[worst_horizon]
    ratio = float(worst_losses.mean_ratio)
    level = SIGNIFICANCE_LEVEL / len(losses_by_horizon)
    passed = p_value >= level
    detail = (
        f"A refit up to the midpoint of the new bars has {ratio:.4f} of the champion's quantile loss on the "
        f"remaining {len(worst_losses.challenger):,}, which is {_describe_test_result(passed, p_value)}."
    )
    numbers = {"horizon": worst_horizon, "ratio": ratio, "p": p_value, "level": level}
    return Check(CHAMPION_CHECK, passed, detail, numbers)


def check_out_of_fold_refit(losses_by_horizon: dict[int, PairedLosses]) -> Check:
    """Check that at no horizon a refit's loss is higher than the champion's both significantly and by over 1%."""
    level = SIGNIFICANCE_LEVEL / len(losses_by_horizon)
    checks = []
    for horizon, losses in losses_by_horizon.items():
        p_value = compute_diebold_mariano_p_value(losses.champion, losses.challenger, horizon)
        ratio = float(losses.mean_ratio)
        detail = (
            f"Out of fold, on {len(losses.challenger):,} shared outcomes at horizon {horizon}, it has {ratio:.4f} of "
            f"the champion's quantile loss (p = {p_value:.2g}). A refit fails if it is significantly worse and above "
            f"{OUT_OF_FOLD_LOSS_TOLERANCE}."
        )
        numbers = {"horizon": horizon, "ratio": ratio, "p": p_value, "level": level, "outcomes": len(losses.challenger)}
        checks.append(Check(CHAMPION_CHECK, p_value >= level or ratio <= OUT_OF_FOLD_LOSS_TOLERANCE, detail, numbers))
    return max(checks, key=lambda check: (not check.passed, check.numbers["ratio"]))


def check_short_history(losses_by_horizon: dict[int, PairedLosses], bar_count: int, champion_bar_count: int) -> Check:
    """Check that a version with much less history is significantly better at one horizon, and worse at none.

    Its few outcomes could not show it to be significantly worse, so the burden of proof is reversed.
    """
    p_value, horizon = min(
        (compute_diebold_mariano_p_value(losses.challenger, losses.champion, horizon), horizon)
        for horizon, losses in losses_by_horizon.items()
    )
    level = SIGNIFICANCE_LEVEL / len(losses_by_horizon)
    ratio = max(float(losses.mean_ratio) for losses in losses_by_horizon.values())
    outcome_count = len(losses_by_horizon[horizon].challenger)
    detail = (
        f"It was trained on {bar_count:,} bars and the champion on {champion_bar_count:,}, so it must be significantly "
        f"better out of fold. On {outcome_count:,} shared outcomes it has {ratio:.4f} of the champion's quantile loss "
        f"(p = {p_value:.2g})."
    )
    numbers = {"horizon": horizon, "ratio": ratio, "p": p_value, "level": level, "outcomes": outcome_count}
    return Check(CHAMPION_CHECK, p_value < level and ratio < 1, detail, numbers)


def compute_paired_losses(
    challenger: dict[int, ForecastOutcomes], champion: dict[int, ForecastOutcomes], since: int | None = None
) -> dict[int, PairedLosses]:
    """Compute both models' quantile losses on the labeled timestamps that they share.

    Parameters
    ----------
    challenger, champion
        Forecasts and their outcomes, by horizon.
    since
        The earliest `as_of` to include, in UTC nanoseconds.

    Returns
    -------
    dict
        The losses at each horizon that has at least one shared row.
    """
    losses_by_horizon = {}
    for horizon in challenger.keys() & champion.keys():
        challenger_outcomes = challenger[horizon].select_labeled()
        champion_outcomes = champion[horizon].select_labeled()
        shared_times, challenger_rows, champion_rows = np.intersect1d(
            challenger_outcomes.as_of, champion_outcomes.as_of, return_indices=True
        )
        if since is not None:
            is_included = shared_times >= since
            challenger_rows = challenger_rows[is_included]
            champion_rows = champion_rows[is_included]
        if len(challenger_rows):
            actual = challenger_outcomes.actual[challenger_rows]
            losses_by_horizon[horizon] = PairedLosses(
                compute_pinball_loss(actual, challenger_outcomes.quantiles[challenger_rows]),
                compute_pinball_loss(actual, champion_outcomes.quantiles[champion_rows]),
            )
    return losses_by_horizon


def _compute_coverage_deviation(score: Score) -> float:
    return abs(score.coverage_90 - NOMINAL_COVERAGE)


def _compute_coverage_limit(score: Score) -> float:
    return COVERAGE_TOLERANCE + COVERAGE_Z_SCORE * score.coverage_error


def _describe_test_result(passed: bool, p_value: float) -> str:
    conclusion = "not significantly worse" if passed else "significantly worse"
    return f"{conclusion} (p = {p_value:.2g})"
