"""Running the gate's checks on a registered version, and turning them into a decision."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tidecast.bundle.io import open_any_bundle, read_manifest
from tidecast.bundle.kinds import find_batch_kind
from tidecast.bundle.manifest import BaseManifest, Manifest
from tidecast.core.errors import CorruptArtifactError, InputError, ServiceUnavailableError, TidecastError
from tidecast.evaluation.check import Check
from tidecast.promotion import gate
from tidecast.promotion.champion_comparison import UNVERIFIED_ASSET_KEY, compare_with_champion
from tidecast.promotion.policy import PENDING_FOLLOW_KEY, find_pending_follow
from tidecast.promotion.state import ModelState
from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.spec.policy import Policy
from tidecast.storage.ledger.decisions import GATE_ACTOR, Decision
from tidecast.workspace import Workspace

UNVERIFIED_ASSET_REASON = "its bars are too far in time from the champion's to tell whether they are of the same asset"


@dataclass(frozen=True)
class Assessment:
    """The gate's verdict on `version`. It is valid for as long as `champion` remains the champion."""

    version: Version
    champion: Version | None
    verdict: gate.Verdict
    evidence: gate.Evidence | None  # None if the version's manifest is unreadable.
    champion_spec: Spec | None = None  # None without a champion, or if its manifest is damaged.

    def to_decision(self, state: ModelState, actor: str) -> Decision:
        """Create the decision to record. The promotion policy applies only if the actor is the gate itself."""
        if not self.evidence:
            return self._create_decision(self.verdict, actor, policy_record=None)
        spec = self.evidence.spec
        policy = state.policy or Policy.from_spec(self.champion_spec or spec)
        pending_follow = find_pending_follow(state, policy, self.version, spec, actor)
        service_changes = []
        if self.champion_spec and not spec.target:
            service_changes = gate.describe_service_changes(
                spec.horizons, self.champion_spec.horizons, policy.follow, pending_follow
            )

        verdict = self.verdict
        if actor == GATE_ACTOR:
            verdict = gate.apply_promotion_policy(
                verdict,
                self.version,
                policy,
                has_champion=self.champion is not None,
                is_suspended=state.is_promotion_suspended,
                review_reasons=[*self.evidence.review_reasons, *service_changes],
            )

        policy_record = None if state.policy else policy.to_record()
        if pending_follow is not None:
            key = "follow" if verdict.action == "promote" else PENDING_FOLLOW_KEY
            policy_record = policy.to_record() | {key: pending_follow}
        return self._create_decision(verdict, actor, policy_record)

    def _create_decision(self, verdict: gate.Verdict, actor: str, policy_record: dict[str, Any] | None) -> Decision:
        return Decision(
            name=self.version.name,
            action=verdict.action,
            version=self.version.number,
            run_id=self.version.run_id,
            previous=self.champion.number if self.champion else None,
            actor=actor,
            reason=verdict.reason,
            forced=verdict.forced,
            checks=[asdict(check) for check in self.evidence.checks] if self.evidence else [],
            policy=policy_record,
        )


def assess_version(
    workspace: Workspace, version: Version, champion: Version | None, force_reason: str | None, *, allow_fitting: bool
) -> Assessment:
    """Run the gate's checks on `version`, without recording anything.

    The comparison with the champion is the expensive check, so it is skipped if it cannot affect the verdict.

    Raises
    ------
    InputError
        With the code `already_champion`.
    FittingRequiredError
        If the comparison needs a fit and `allow_fitting` is false.
    ServiceUnavailableError
        If MLflow or the lake is unavailable, which is no verdict on the version.
    """
    if version == champion:
        raise InputError(
            f"Version {version.number} is already the champion of {version.name}.", code="already_champion"
        )
    # Download outside the `try`, so that a network error is not recorded as a `refuse` decision.
    bundle_directory = workspace.registry.fetch_bundle_directory(version)
    try:
        manifest = read_manifest(bundle_directory)
    except TidecastError as error:
        return Assessment(version, champion, gate.Verdict("refuse", str(error)), evidence=None)

    has_champion = champion is not None
    integrity_checks = list(manifest.checks)
    if not manifest.failed_checks:
        integrity_checks.append(_check_bundle(workspace, bundle_directory))
    skill_checks = _check_skill(manifest, has_champion)
    if champion and not force_reason and all(check.passed for check in integrity_checks + skill_checks):
        skill_checks.append(compare_with_champion(workspace, version, champion, allow_fitting))

    is_asset_unverified = any(UNVERIFIED_ASSET_KEY in check.numbers for check in skill_checks)
    review_reasons = (UNVERIFIED_ASSET_REASON,) if is_asset_unverified else ()
    evidence = gate.Evidence(manifest.spec, integrity_checks, skill_checks, review_reasons)
    verdict = gate.compute_verdict(evidence, has_champion, force_reason)
    return Assessment(version, champion, verdict, evidence, _find_spec(workspace, champion) if champion else None)


def _find_spec(workspace: Workspace, version: Version) -> Spec | None:
    """A champion with a damaged manifest must remain replaceable by force."""
    try:
        return workspace.registry.fetch_description(version).spec
    except (CorruptArtifactError, InputError):
        return None


def _check_bundle(workspace: Workspace, bundle_directory: Path) -> Check:
    try:
        open_any_bundle(workspace, bundle_directory)
    except ServiceUnavailableError:
        raise
    except TidecastError as error:
        return Check("bundle", False, str(error))
    return Check("bundle", True, "The saved bundle reproduces its stored reference outputs.")


def _check_skill(manifest: BaseManifest, has_champion: bool) -> list[Check]:
    batch_kind = find_batch_kind(manifest.spec)
    if batch_kind:
        return list(batch_kind.check_skill(manifest))
    if manifest.spec.is_baseline and not has_champion:
        return []  # The baseline is the fallback when no other version qualifies, so it needs no skill.
    assert isinstance(manifest, Manifest)
    return [gate.check_coverage(manifest.scores), gate.check_against_baseline(manifest.scores)]
