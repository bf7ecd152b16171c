"""The gate's pure functions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tidecast.bundle.manifest import Manifest
from tidecast.evaluation.check import Check
from tidecast.promotion import gate
from tidecast.promotion.gate import Evidence, PairedLosses, Verdict
from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.spec.policy import Policy


@pytest.fixture
def score():
    [stored_score] = Manifest.read(Path("tests/stored/bundle")).scores
    return replace(stored_score, coverage_error=0.005, range_worse_p=0.03)


@pytest.mark.parametrize(("coverage", "passed"), [(0.87, False), (0.871, True), (0.929, True), (0.93, False)])
def test_coverage_passes_within_two_points_plus_sampling_error(score, coverage, passed):
    assert gate.check_coverage([replace(score, coverage_90=coverage)]).passed == passed


@pytest.mark.parametrize(("horizon_count", "passed"), [(1, False), (2, True)])
def test_baseline_check_divides_the_significance_level_among_horizons(score, horizon_count, passed):
    assert gate.check_against_baseline([score] * horizon_count).passed == passed


def test_refit_fails_only_if_significantly_worse_at_some_horizon():
    challenger_loss, champion_loss = np.random.default_rng(0).exponential(size=(2, 2000))
    equal_losses = PairedLosses(challenger_loss, champion_loss)
    assert gate.check_refit({1: equal_losses}).passed

    check = gate.check_refit({1: equal_losses, 5: PairedLosses(challenger_loss * 1.3, champion_loss)})
    assert not check.passed
    assert check.numbers["horizon"] == 5


def test_changed_spec_weights_horizons_equally_whatever_their_loss_scale():
    small_losses = PairedLosses(np.full(10, 1.2), np.full(10, 1.0))
    large_losses = PairedLosses(np.full(10, 90.0), np.full(10, 100.0))
    check = gate.check_changed_spec({1: small_losses, 24: large_losses})
    assert not check.passed
    assert check.numbers["ratio"] == pytest.approx(1.05)


@pytest.mark.parametrize(
    ("has_integrity", "has_skill", "force_reason", "action", "forced"),
    [
        (True, True, None, "promote", False),
        (True, False, None, "refuse", False),
        (False, True, None, "refuse", False),
        (True, False, "a drill", "promote", True),
        (False, True, "a drill", "refuse", False),
    ],
)
def test_force_overrides_skill_checks_but_not_integrity_checks(has_integrity, has_skill, force_reason, action, forced):
    evidence = Evidence(Spec(), [Check("export", has_integrity, "")], [Check("coverage", has_skill, "")])
    verdict = gate.compute_verdict(evidence, has_champion=True, force_reason=force_reason)
    assert (verdict.action, verdict.forced) == (action, forced)


@pytest.mark.parametrize(
    ("policy", "has_champion", "is_suspended", "action"),
    [
        ("auto", True, False, "promote"),
        ("auto", True, True, "wait"),
        ("manual", False, False, "wait"),
        ("shadow", False, False, "promote"),
        ("shadow", True, False, "shadow"),
        ("shadow", True, True, "wait"),
    ],
)
def test_policy_defers_a_promotion_and_leaves_a_refusal_unchanged(policy, has_champion, is_suspended, action):
    def apply_policy(verdict):
        return gate.apply_promotion_policy(
            verdict,
            Version("m", 2, "run"),
            Policy.from_spec(Spec(promotion=policy)),
            has_champion=has_champion,
            is_suspended=is_suspended,
        )

    assert apply_policy(Verdict("promote", "")).action == action
    assert apply_policy(Verdict("refuse", "")) == Verdict("refuse", "")
