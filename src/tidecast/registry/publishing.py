"""Logging a bundle to MLflow as a run, a pyfunc and a model version, and counting earlier versions."""

import shutil
import tempfile
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tidecast.bundle.forecast_rows import PRICE_COLUMNS, TIME_COLUMNS
from tidecast.bundle.io import VERSION_FILE, read_manifest, write_version_number
from tidecast.bundle.kinds import find_batch_kind
from tidecast.bundle.manifest import BaseManifest, Manifest
from tidecast.core.atomic import create_atomically
from tidecast.registry.registry import APPLIED_AT_TAG, BUNDLE_ARTIFACT_PATH, REGISTRY_TAG, Registry
from tidecast.registry.version import Version
from tidecast.spec import Spec

# The tags of a model version. A baseline has none.
RECIPE_TAG = "tidecast.recipe"
SEARCH_TAG = "tidecast.search"  # Identifies the hyperparameter search behind a tuned spec.
SEARCH_TRIALS_TAG = "tidecast.search_trials"  # The number of trials in that search.

BASELINE_DESCRIPTION = "baseline: a random walk with GARCH(1,1)-t prediction intervals"
MAX_PARAM_LENGTH = 6000  # MLflow's limit.
FORECAST_OUTPUT_TYPES = {
    **dict.fromkeys(TIME_COLUMNS, "datetime"),
    "horizon": "long",
    **dict.fromkeys(("last_close", *PRICE_COLUMNS), "double"),
    "version": "long",
    "in_sample": "boolean",
}


def count_candidates(registry: Registry, name: str, recipe: str) -> int:
    """Count the distinct recipes tried under `name`, including `recipe`, for the multiple-testing correction."""
    registered_recipes = {tags[RECIPE_TAG] for tags in _list_candidate_tags(registry, name)}
    return len(registered_recipes | {recipe})


def count_trials(registry: Registry, spec: Spec) -> int:
    """Count the trials by which a Sharpe ratio is deflated.

    Returns
    -------
    int
        The number of versions under the spec's name, including the one being trained and excluding earlier
        baselines, plus the trials of each hyperparameter search behind them.
    """
    version_tags = [*_list_candidate_tags(registry, spec.name), _build_version_tags(spec)]
    # The refits of a tuned spec share its search, which counts once.
    trials_by_search = {
        (tags[RECIPE_TAG], tags[SEARCH_TAG]): _read_search_trial_count(tags)
        for tags in version_tags
        if SEARCH_TAG in tags
    }
    return len(version_tags) + sum(trials_by_search.values())


def publish_bundle(registry: Registry, bundle_directory: Path, records_file: Path | None = None) -> Version:
    """Register a bundle as a new version, and point the `challenger` alias at it.

    Parameters
    ----------
    bundle_directory
        A bundle of any kind. Its spec names the model.
    records_file
        The out-of-fold predictions, which the gate later uses to compare versions.
    """
    manifest = read_manifest(bundle_directory)
    spec = manifest.spec
    with registry.open_client() as client:
        from mlflow.exceptions import MlflowException

        run_tags = {REGISTRY_TAG: registry.location_hash}
        run = client.create_run(registry.ensure_experiment(), tags=run_tags, run_name=spec.name).info
        _log_params_and_metrics(client, run.run_id, manifest)
        _log_artifacts(client, run.run_id, bundle_directory, manifest, records_file)
        client.set_terminated(run.run_id)

        # This fails if the model exists. After any other error, the next call fails too.
        with suppress(MlflowException):
            client.create_registered_model(spec.name, tags={APPLIED_AT_TAG: "0"})
        model_version = client.create_model_version(
            spec.name,
            f"{run.artifact_uri}/model",
            run.run_id,
            tags=_build_version_tags(spec),
            description=BASELINE_DESCRIPTION if spec.is_baseline else f"{spec.blend} of {', '.join(spec.outputs)}",
        )

        # The version number is known only now, so it is added to the bundle separately.
        version = Version(spec.name, int(model_version.version), run.run_id)
        cache_directory = registry.get_cache_directory(version)
        with create_atomically(cache_directory) as temporary_path:
            shutil.copytree(bundle_directory, temporary_path)
            write_version_number(temporary_path, version.number)
        client.log_artifact(run.run_id, str(cache_directory / VERSION_FILE), BUNDLE_ARTIFACT_PATH)
        client.set_registered_model_alias(spec.name, "challenger", model_version.version)
    return version


def _list_candidate_tags(registry: Registry, name: str) -> list[dict[str, str]]:
    return [entry.tags for entry in registry.list_versions(name) if RECIPE_TAG in entry.tags]


def _build_version_tags(spec: Spec) -> dict[str, str]:
    if spec.is_baseline:
        return {}
    tags = {RECIPE_TAG: spec.recipe}
    if spec.tuning:
        # This text is an identifier that is compared with stored tags, so its format must not change.
        tags[SEARCH_TAG] = f"{spec.tuning.trials} trials to {spec.tuning.until.isoformat()}"
        tags[SEARCH_TRIALS_TAG] = str(spec.tuning.trials)
    return tags


def _read_search_trial_count(tags: Mapping[str, str]) -> int:
    if SEARCH_TRIALS_TAG in tags:
        return int(tags[SEARCH_TRIALS_TAG])
    # Stored versions without that tag have the count only as the first field of the search's identifier.
    return int(tags[SEARCH_TAG].split()[0])


def _log_params_and_metrics(client: Any, run_id: str, manifest: BaseManifest) -> None:
    from mlflow.entities import Metric, Param

    spec = manifest.spec
    param_values: Mapping[str, object] = {
        **spec.model_dump(mode="json", include={"source", "horizons", "members", "ranges", "blend", "seed"}),
        "recipe": spec.recipe,
        "interval": manifest.calendar.interval if isinstance(manifest, Manifest) else "",
        "data_hash": manifest.data.hash,
        "train_end": manifest.data.last,
        "tuning_trials": spec.tuning.trials if spec.tuning else 0,
    }
    params = [Param(key, str(value)[:MAX_PARAM_LENGTH]) for key, value in param_values.items()]
    timestamp_ms = int(time.time() * 1000)
    metrics = [
        Metric(f"h{verdict['horizon']}/{key}", float(value), timestamp_ms, step=0)
        for verdict in manifest.get_verdicts()
        for key, value in verdict.items()
        if key != "horizon"
    ]
    client.log_batch(run_id, metrics, params)


def _log_artifacts(
    client: Any, run_id: str, bundle_directory: Path, manifest: BaseManifest, records_file: Path | None
) -> None:
    with tempfile.TemporaryDirectory() as staging_directory:
        _save_pyfunc(Path(staging_directory, "model"), bundle_directory, manifest)
        manifest.spec.save(Path(staging_directory, "spec.yaml"))
        if records_file:
            shutil.copy(records_file, staging_directory)
        client.log_artifacts(run_id, staging_directory)


def _save_pyfunc(output_directory: Path, bundle_directory: Path, manifest: BaseManifest) -> None:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    batch_kind = find_batch_kind(manifest.spec)
    output_types = batch_kind.output_types if batch_kind else FORECAST_OUTPUT_TYPES
    # There is no input schema: MLflow would enforce its column types, while the reader accepts many forms of bars.
    signature = ModelSignature(
        outputs=Schema([ColSpec(column_type, column_name) for column_name, column_type in output_types.items()]),
        params=ParamSchema([ParamSpec("since", "string", ""), ParamSpec("adapt", "boolean", False)]),
    )
    # Tidecast itself is excluded, so that MLflow never installs an unrelated package of that name.
    requirements = [
        f"{library}=={library_version.partition('+')[0]}"
        for library, library_version in manifest.libraries.items()
        if library != "tidecast"
    ]
    with warnings.catch_warnings(action="ignore"):  # MLflow warns that there is no input example.
        pyfunc.save_model(
            output_directory,
            "tidecast.registry.pyfunc",
            bundle_directory,
            signature=signature,
            pip_requirements=requirements,
        )
