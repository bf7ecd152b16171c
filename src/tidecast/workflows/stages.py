"""The training stages, in order.

Each stage reads the output directories of earlier stages and fills its own, so it runs unchanged in one process or
in a pipeline's pod.
"""

import json
import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from tidecast.bundle.drift_reference import DriftReference
from tidecast.bundle.manifest import DataSummary
from tidecast.core.errors import InputError
from tidecast.core.notes import Note, get_messages
from tidecast.core.time import format_timestamp
from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.data.mirrors import update_mirrors
from tidecast.data.snapshots import save_snapshot
from tidecast.data.sources import Source, read_bars, resolve_source
from tidecast.evaluation.outcomes import OUT_OF_FOLD_FILE, save_outcomes
from tidecast.features.extra import EXOGENOUS_COLUMN_PREFIX
from tidecast.promotion.asset_identity import find_series_conflict
from tidecast.registry.publishing import count_candidates, count_trials, publish_bundle
from tidecast.registry.version import Version
from tidecast.spec import Spec
from tidecast.storage.manifest import Origin
from tidecast.storage.plugins import load_plugins
from tidecast.training import dispatch
from tidecast.training.assembly import assemble_bundle
from tidecast.training.dataset import Dataset
from tidecast.training.folds import find_fold_starts
from tidecast.training.trained_member import TrainedMember
from tidecast.workflows.training_history import find_champion_calendar, prepend_champion_history
from tidecast.workspace import Workspace

BARS_FILE = "bars.parquet"
DATA_SUMMARY_FILE = "data.json"
VERSION_FILE = "version.json"
BUNDLE_DIRECTORY = "bundle"


def ingest_bars(
    workspace: Workspace,
    spec: Spec,
    output_directory: Path,
    source: Source | Bars | None = None,
    is_retraining: bool = False,
) -> None:
    """Read the bars from `source` (default: the spec's), and join the exogenous series.

    `spec.reading` is not applied to a `source` of `Bars`, which are converted already and have their calendar.
    A retraining also keeps the champion's calendar, and its training bars that precede the source's.
    """
    if spec.target:
        raise InputError(
            "A spec with a `target` cannot run as a pipeline. Train it with `tidecast train`.", code="batch_only"
        )
    read_notes: tuple[Note, ...] = ()
    if isinstance(source, Bars):
        bars = source
    else:
        calendar = find_champion_calendar(workspace, spec.name) if is_retraining else None
        read_result = read_bars(workspace, resolve_source(source, spec.source), spec.reading, calendar)
        bars = read_result.to_bars()
        read_notes = read_result.notes
    history_notes: list[Note] = []
    if is_retraining:
        bars, history_notes = prepend_champion_history(workspace, spec.name, bars)
    bars = join_exogenous_series(workspace, bars, spec.outside)
    first_as_of, last_as_of = bars.as_of[[0, -1]]
    data_summary = DataSummary(
        hash=bars.compute_digest(),
        bars=len(bars),
        first=format_timestamp(first_as_of),
        last=format_timestamp(last_as_of),
        notes=get_messages([*read_notes, *history_notes]),
        quirks={},
    )
    _write_bars(bars, data_summary, output_directory)


def validate_bars(workspace: Workspace, spec: Spec, ingested_directory: Path, output_directory: Path) -> None:
    """Reject invalid or too few bars, count their quirks, and store a snapshot in the lake."""
    from tidecast.data import validation  # Imports Great Expectations, which takes seconds.

    bars = _read_stage_bars(ingested_directory)
    quirks = validation.validate_bars(bars)
    find_fold_starts(spec, bars.as_of)  # Raises if there are too few bars for the folds.
    _prepare_followed_series(workspace, spec, bars)
    save_snapshot(workspace.lake, bars)
    update_mirrors(workspace, spec.outside, bars.calendar.interval, first_time_ns=int(bars.time[0]))
    data_summary = read_data_summary(ingested_directory).model_copy(update={"quirks": quirks})
    _write_bars(bars, data_summary, output_directory)


def prepare_followed_series(workspace: Workspace, spec: Spec, ingested_directory: Path) -> None:
    """Do only the part of `validate_bars` that a change of `follow` needs, for bars that are known to be valid."""
    _prepare_followed_series(workspace, spec, _read_stage_bars(ingested_directory))


def decompose_bars(workspace: Workspace, spec: Spec, validated_directory: Path, output_directory: Path) -> None:
    """Add the mode columns of the spec's decomposition, if it has one."""
    shutil.copytree(validated_directory, output_directory, dirs_exist_ok=True)
    if spec.decompose:
        from tidecast.training.decomposition_cache import attach_cached_modes

        bars = attach_cached_modes(workspace.lake, _read_stage_bars(validated_directory), spec.decompose)
        _write_bars(bars, read_data_summary(validated_directory), output_directory)


def build_features(workspace: Workspace, spec: Spec, decomposed_directory: Path, output_directory: Path) -> None:
    """Compute the features and the folds, and save them as a `Dataset`."""
    shutil.copytree(decomposed_directory, output_directory, dirs_exist_ok=True)
    plugins = load_plugins(workspace, spec.plugins)
    Dataset.build(spec, _read_stage_bars(decomposed_directory), plugins).save(output_directory)


def train_member(
    workspace: Workspace,
    features_directory: Path,
    member_name: str,
    output_directory: Path,
    after_fit: Callable[[], None] = lambda: None,
) -> None:
    """Fit one member on each fold and then on all rows, calling `after_fit` after each fit."""
    dataset = _load_dataset(workspace, features_directory)
    trained_member = dispatch.train_member(workspace, dataset, member_name, after_fit)
    output_directory.mkdir(parents=True, exist_ok=True)
    trained_member.save(output_directory)


def evaluate_members(
    workspace: Workspace, features_directory: Path, member_directories: list[Path], output_directory: Path
) -> None:
    """Blend and score the trained members, and write the bundle and its out-of-fold forecasts."""
    dataset = _load_dataset(workspace, features_directory)
    spec = dataset.spec
    bundle_directory = output_directory / BUNDLE_DIRECTORY
    outcomes = assemble_bundle(
        dataset,
        [TrainedMember.load(directory) for directory in member_directories],
        read_data_summary(features_directory),
        bundle_directory,
        candidate_count=count_candidates(workspace.registry, spec.name, spec.recipe),
        trial_count=count_trials(workspace.registry, spec),
    )
    save_outcomes(spec, outcomes, output_directory)
    DriftReference.from_bars(dataset.featurizer, dataset.bars).save(bundle_directory)


def register_bundle(workspace: Workspace, evaluated_directory: Path, output_directory: Path) -> None:
    """Register the bundle as a new version."""
    version = publish_bundle(
        workspace.registry, evaluated_directory / BUNDLE_DIRECTORY, evaluated_directory / OUT_OF_FOLD_FILE
    )
    write_registered_version(version, output_directory)


def write_registered_version(version: Version, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / VERSION_FILE).write_text(json.dumps(asdict(version)))


def read_registered_version(registered_directory: Path) -> Version:
    return Version(**json.loads((registered_directory / VERSION_FILE).read_bytes()))


def read_data_summary(stage_directory: Path) -> DataSummary:
    return DataSummary.model_validate_json((stage_directory / DATA_SUMMARY_FILE).read_bytes())


def drop_exogenous_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the bars as they were before the exogenous series were joined."""
    return frame[[column for column in frame.columns if not column.startswith(EXOGENOUS_COLUMN_PREFIX)]]


def _prepare_followed_series(workspace: Workspace, spec: Spec, bars: Bars) -> None:
    """Create the followed series from the training bars, or check that the existing one agrees with them."""
    if not spec.follow:
        return
    series_name = spec.follow.removeprefix("lake:")
    if not workspace.lake.find_manifest(series_name):
        workspace.lake.append(
            series_name,
            drop_exogenous_columns(bars.to_frame()),
            bars.calendar.interval,
            calendar=bars.calendar.to_dict(),
            origin=Origin(source=f"training data of {spec.name}"),
        )
        return
    conflict = find_series_conflict(workspace.lake, spec.follow, bars)
    if conflict:
        raise conflict


def _load_dataset(workspace: Workspace, features_directory: Path) -> Dataset:
    return Dataset.load(workspace, _read_stage_bars(features_directory), features_directory)


def _read_stage_bars(stage_directory: Path) -> Bars:
    return Bars.read(stage_directory / BARS_FILE)


def _write_bars(bars: Bars, data_summary: DataSummary, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    bars.write(output_directory / BARS_FILE)
    (output_directory / DATA_SUMMARY_FILE).write_text(data_summary.model_dump_json(), encoding="utf-8")
