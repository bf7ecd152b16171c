"""The result of a training."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tidecast.bundle.manifest import BaseManifest
from tidecast.promotion.champion_comparison import UNCHANGED_REASON
from tidecast.registry.version import Version
from tidecast.storage.ledger.decisions import Decision
from tidecast.workspace import Workspace


@dataclass(frozen=True)
class TrainingResult:
    """A trained version, and the gate's decision on it.

    Attributes
    ----------
    name, version
        The model's name and the version's number. If nothing had to be trained, this is the champion.
    promoted
        Whether this training made the version the champion.
    reason
        The gate's explanation.
    champion
        The number of the version that is the champion now, if any.
    report
        The path of the HTML training report.
    manifest
        The version's spec, training data summary, scores and checks.
    """

    name: str
    version: int
    promoted: bool
    reason: str
    champion: int | None
    report: Path
    manifest: BaseManifest

    @property
    def horizons(self) -> list[dict[str, float | bool]]:
        """The out-of-fold verdicts and main scores of each horizon."""
        return self.manifest.get_verdicts()

    def as_json(self) -> dict[str, Any]:
        """Return what `tidecast train --json` prints."""
        return {
            "name": self.name,
            "version": self.version,
            "promoted": self.promoted,
            "reason": self.reason,
            "champion": self.champion,
            "horizons": self.horizons,
            "report": str(self.report),
            "data": self.manifest.data.model_dump(),
        }

    def __repr__(self) -> str:
        return f"TrainingResult({self.name} version {self.version}, promoted={self.promoted}: {self.reason})"


def create_result(version: Version, decision: Decision, report_path: Path, manifest: BaseManifest) -> TrainingResult:
    """Create the result of a training whose version received `decision`."""
    promoted = decision.action == "promote"
    champion_number = version.number if promoted else decision.previous
    return TrainingResult(
        version.name, version.number, promoted, decision.reason, champion_number, report_path, manifest
    )


def create_unchanged_result(workspace: Workspace, champion: Version) -> TrainingResult:
    """Create the result of a training that was skipped because `champion` has the same spec and data."""
    return TrainingResult(
        name=champion.name,
        version=champion.number,
        promoted=False,
        reason=UNCHANGED_REASON,
        champion=champion.number,
        report=get_report_path(workspace, champion),
        manifest=workspace.registry.fetch_description(champion),
    )


def add_policy_change(result: TrainingResult, policy_decision: Decision | None) -> TrainingResult:
    """Return `result` with a reason that also reports the change of policy, if there was one."""
    if not policy_decision:
        return result
    reason = result.reason
    if reason == UNCHANGED_REASON:
        reason = "The champion has the same spec and data, so nothing was trained."
    return replace(result, reason=f"{reason} {policy_decision.reason}")


def get_report_path(workspace: Workspace, version: Version) -> Path:
    """Return the path of a version's training report. The file may not exist."""
    return workspace.settings.home / "reports" / f"{version.name}-{version.number}-{version.run_id[:8]}.html"
