"""Idempotent forms of the stages that write to the registry or to a study. Kubeflow can run a task more than once."""

import shutil
from dataclasses import replace
from pathlib import Path

import yaml

from tidecast.bundle.manifest import Manifest
from tidecast.data.bars import Bars
from tidecast.promotion.resolution import find_champion, get_aliases
from tidecast.spec import Spec
from tidecast.workflows import stages
from tidecast.workflows.pipeline import reuse_champion, run_gate
from tidecast.workflows.result import TrainingResult
from tidecast.workspace import Workspace


def register_bundle_once(workspace: Workspace, evaluated_directory: Path, output_directory: Path) -> None:
    """Register the bundle, unless an earlier run of this task has already made it the challenger."""
    manifest = Manifest.read(evaluated_directory / stages.BUNDLE_DIRECTORY)
    challenger_number = get_aliases(workspace, manifest.spec.name).get("challenger")
    if challenger_number:
        challenger = workspace.registry.get_version(manifest.spec.name, challenger_number)
        # Compare the JSON, in which NaN scores are equal.
        if workspace.registry.fetch_manifest(challenger).model_dump_json() == manifest.model_dump_json():
            stages.write_registered_version(challenger, output_directory)
            return
    stages.register_bundle(workspace, evaluated_directory, output_directory)


def promote_version_once(
    workspace: Workspace, registered_directory: Path, report_path: Path, attempt_id: int
) -> TrainingResult:
    """Put the registered version through the gate, unless an earlier run of this task has already promoted it.

    Parameters
    ----------
    report_path
        Receives a copy of the training report.
    attempt_id
        The retraining attempt to close with the result, or 0 if this run is not a retraining.
    """
    version = stages.read_registered_version(registered_directory)
    if find_champion(workspace, version.name) == version:
        reason = f"Version {version.number} is already the champion."
        result = replace(reuse_champion(workspace, version), promoted=True, reason=reason)
    else:
        result = run_gate(workspace, version, attempt_id=attempt_id)
    shutil.copy(result.report, report_path)
    if attempt_id:
        workspace.ledger.attempts.record_result(attempt_id, result.version, result.promoted, result.reason)
    return result


def run_search(
    workspace: Workspace,
    spec: Spec,
    ingested_directory: Path,
    *,
    sampler: str,
    metric: str,
    space_yaml: str,
    trial_limit: int,
) -> tuple[str, dict[str, float]]:
    """Run trials until the shared study has `trial_limit` of them. Several workers can do so at the same time.

    Returns
    -------
    spec_yaml : str
        The best spec.
    metrics : dict
        Each member's trial count, untuned loss and best loss, under keys such as "ridge best".
    """
    from tidecast.workflows.tuning import tune_spec

    # The study's name includes the hash of the bars, so every worker must read the same ingested copy.
    bars = Bars.read(ingested_directory / stages.BARS_FILE)
    result = tune_spec(
        workspace, spec, bars, sampler=sampler, metric=metric, space=yaml.safe_load(space_yaml), trial_limit=trial_limit
    )
    metrics: dict[str, float] = {}
    for summary in result.summaries:
        values = {"trials": summary.trials, "untuned": summary.untuned, "best": summary.best}
        metrics |= {f"{summary.member} {key}": value for key, value in values.items() if value is not None}
    return result.spec.to_yaml(), metrics
