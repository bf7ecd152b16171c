"""Registered models, their versions, aliases and bundles."""

import hashlib
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from tidecast.bundle.io import read_manifest, write_version_number
from tidecast.bundle.manifest import BaseManifest, Manifest
from tidecast.core.atomic import create_atomically
from tidecast.core.errors import InputError, TidecastError
from tidecast.registry import client as mlflow_client
from tidecast.registry.version import Version
from tidecast.spec import MODEL_NAME_PATTERN
from tidecast.storage.context import Storage

BUNDLE_ARTIFACT_PATH = "model/data/bundle"  # Relative to a run's artifact root.
# A registered model's tag: the time of the ledger decision that its `champion` alias mirrors.
# Its presence also marks the model as Tidecast's.
APPLIED_AT_TAG = "tidecast.applied"
# A registered model's tag: the keys that the Helm chart's values last stated for it, separated by commas.
CHART_KEYS_TAG = "tidecast.chart_keys"
# A run's tag: `Registry.location_hash` of the registry that its version was created in.
REGISTRY_TAG = "tidecast.registry"


@dataclass(frozen=True)
class ModelEntry:
    """MLflow's record of a registered model."""

    aliases: dict[str, int]  # Version numbers, by alias.
    applied_at: int  # The value of `APPLIED_AT_TAG`, in UTC nanoseconds; 0 before the first promotion.
    chart_keys: tuple[str, ...] = ()  # The value of `CHART_KEYS_TAG`.


@dataclass(frozen=True)
class VersionEntry:
    """MLflow's record of a model version."""

    version: Version
    description: str
    tags: dict[str, str]


class Registry:
    """The MLflow registry of one installation, with a local cache of its bundles.

    The ledger, not the registry, determines a model's champion: see `tidecast.promotion.state.ModelState`.
    MLflow is imported only when it is called. Any such call can raise `RegistryUnavailableError`.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._settings = storage.settings

    # Connection

    @property
    def tracking_uri(self) -> str:
        return mlflow_client.get_tracking_uri(self._settings)

    @property
    def location_hash(self) -> str:
        """Identifies `MLFLOW_REGISTRY_URI`, which can put the models on another server than their runs."""
        return hashlib.sha256((self._settings.mlflow_registry_uri or "").encode()).hexdigest()[:16]

    def is_initialized(self) -> bool:
        """Return whether an external MLflow is configured, or the embedded database exists."""
        return mlflow_client.is_initialized(self._settings)

    def open_client(self) -> AbstractContextManager[Any]:
        """Open an `MlflowClient`. The first call creates the embedded database, if that is used."""
        return mlflow_client.open_client(self._settings)

    def ensure_experiment(self) -> str:
        """Return the ID of the experiment that holds Tidecast's runs, which is created if it does not exist."""
        return mlflow_client.ensure_experiment(self._settings)

    # Models and aliases

    def list_model_names(self) -> list[str]:
        return sorted(self.get_champion_aliases())

    def get_champion_aliases(self) -> dict[str, int]:
        """Return the version that each model's `champion` alias points at, whoever moved it, or 0 if it is unset."""
        if not self.is_initialized():
            return {}
        with self.open_client() as client:
            models = _fetch_all_pages(client.search_registered_models)
        return {model.name: int(model.aliases.get("champion", 0)) for model in models if APPLIED_AT_TAG in model.tags}

    def find_model(self, name: str) -> ModelEntry | None:
        """Return the registered model `name`, if it exists.

        Raises
        ------
        InputError
            With the code `foreign_model`, if another tool registered a model with this name.
        """
        # The pattern also keeps quotes out of MLflow's filter strings.
        if not self.is_initialized() or not re.fullmatch(MODEL_NAME_PATTERN, name):
            return None
        with self.open_client() as client:
            matches = client.search_registered_models(f"name = '{name}'")
            if not matches:
                return None
            if APPLIED_AT_TAG not in matches[0].tags:
                raise InputError(
                    f"MLflow's model {name!r} was not registered by Tidecast. Use another name.", code="foreign_model"
                )
            model = client.get_registered_model(name)
        aliases = {alias: int(number) for alias, number in model.aliases.items()}
        chart_keys = tuple(filter(None, model.tags.get(CHART_KEYS_TAG, "").split(",")))
        return ModelEntry(aliases, int(model.tags[APPLIED_AT_TAG]), chart_keys)

    def require_model(self, name: str) -> ModelEntry:
        """Return the registered model `name`, or raise an `InputError` with the code `unknown_model`."""
        model = self.find_model(name)
        if model:
            return model
        model_names = self.list_model_names()
        remedy = f"Choose from: {', '.join(model_names)}." if model_names else "Train one with `tidecast train`."
        location = "" if self._settings.mlflow_tracking_uri else f" under {self._settings.home}"
        raise InputError(f"No model is named {name!r}{location}. {remedy}", code="unknown_model")

    def set_champion_alias(self, name: str, version_number: int | None, decided_at: int) -> None:
        """Point the `champion` alias at a version, or delete it, to mirror the decision made at `decided_at`."""
        with self.open_client() as client:
            if version_number:
                client.set_registered_model_alias(name, "champion", str(version_number))
            else:
                client.delete_registered_model_alias(name, "champion")
            client.set_registered_model_tag(name, APPLIED_AT_TAG, str(decided_at))

    def set_chart_keys(self, name: str, keys: Iterable[str]) -> None:
        """Record which keys the Helm chart's values state for a model, so that a later removal is detected."""
        with self.open_client() as client:
            client.set_registered_model_tag(name, CHART_KEYS_TAG, ",".join(sorted(keys)))

    # Versions

    def list_versions(self, name: str) -> list[VersionEntry]:
        """Return a model's versions, oldest first. An unknown model has none."""
        if not self.find_model(name):
            return []
        with self.open_client() as client:
            model_versions = _fetch_all_pages(client.search_model_versions, filter_string=f"name = '{name}'")
        entries = [
            VersionEntry(Version(name, int(item.version), item.run_id), item.description, item.tags)
            for item in model_versions
        ]
        return sorted(entries, key=lambda entry: entry.version.number)

    def get_version(self, name: str, number: int) -> Version:
        with self.open_client() as client:
            return Version(name, number, client.get_model_version(name, str(number)).run_id)

    def is_version_deleted(self, version: Version) -> bool:
        """Return whether `version` was registered here and has been deleted, alone or with its model.

        Deleting a model leaves its runs. An MLflow without the run is therefore another one, and deleted nothing.
        """
        if not self.is_initialized():
            return False
        with self.open_client() as client:
            model_version = _find_resource(client.get_model_version, version.name, str(version.number))
            if model_version and model_version.run_id == version.run_id:
                return False
            run = _find_resource(client.get_run, version.run_id)
        return run is not None and run.data.tags.get(REGISTRY_TAG, self.location_hash) == self.location_hash

    def is_in_embedded_database(self, version: Version) -> bool:
        """Return whether the embedded database lists `version`, without importing MLflow."""
        return mlflow_client.is_in_embedded_database(self._settings, version.name, version.run_id)

    # Bundles and other artifacts

    def get_cache_directory(self, version: Version) -> Path:
        """Return the directory in which a version's bundle is cached. It may not exist yet."""
        return self._settings.home / "bundles" / version.run_id

    def fetch_bundle_directory(self, version: Version) -> Path:
        """Return a version's cached bundle, after downloading it from the lake or from MLflow if necessary."""
        bundle_directory = self.get_cache_directory(version)
        if bundle_directory.exists():
            return bundle_directory
        with create_atomically(bundle_directory) as temporary_path:
            archive = self._read_archive(version)
            if archive:
                ZipFile(BytesIO(archive)).extractall(temporary_path)
            else:
                self.download_artifact(version, BUNDLE_ARTIFACT_PATH, temporary_path.parent).rename(temporary_path)
            write_version_number(temporary_path, version.number)
        return bundle_directory

    def fetch_manifest(self, version: Version) -> Manifest:
        """Return the manifest of a forecaster of bars, or raise `BatchOnlyModelError` for a batch model."""
        return Manifest.read(self.fetch_bundle_directory(version))

    def fetch_description(self, version: Version) -> BaseManifest:
        """Return the manifest of a version of any kind."""
        return read_manifest(self.fetch_bundle_directory(version))

    def archive_bundle(self, version: Version) -> None:
        """Copy a version's bundle to the lake, so that any machine can fetch it while MLflow is unavailable."""
        if self._read_archive(version):
            return
        buffer = BytesIO()
        with ZipFile(buffer, "w") as archive:
            for file in self.fetch_bundle_directory(version).iterdir():
                archive.write(file, file.name)
        self._storage.lake.store.put(_get_archive_key(version), buffer.getvalue())

    def download_artifact(self, version: Version, artifact_path: str, output_directory: Path) -> Path:
        """Download a file or directory of a version's run into `output_directory`, and return its path."""
        with self.open_client() as client:
            return Path(client.download_artifacts(version.run_id, artifact_path, str(output_directory)))

    def has_artifact(self, version: Version, file_name: str) -> bool:
        """Return whether the top directory of a version's artifacts holds `file_name`."""
        with self.open_client() as client:
            return any(artifact.path == file_name for artifact in client.list_artifacts(version.run_id))

    def upload_artifact(self, version: Version, file: Path) -> None:
        """Add `file` to the artifacts of a version's run."""
        with self.open_client() as client:
            client.log_artifact(version.run_id, str(file))

    def _read_archive(self, version: Version) -> bytes | None:
        """Return the lake's copy of a bundle, or None if it is missing, damaged or unreachable."""
        try:
            archive = self._storage.lake.store.get(_get_archive_key(version))
        except TidecastError:  # MLflow may be available while the lake is not.
            return None
        return archive if archive and is_zipfile(BytesIO(archive)) else None


def _get_archive_key(version: Version) -> str:
    return f"bundles/{version.run_id}.zip"


def _find_resource(get_resource: Callable[..., Any], *keys: str) -> Any:
    """Return what `get_resource` returns, or None if MLflow answers that it does not exist."""
    from mlflow.exceptions import MlflowException

    try:
        return get_resource(*keys)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _fetch_all_pages(search: Callable[..., Any], **query: str) -> list[Any]:
    page = search(**query)
    items = list(page)
    while page.token:
        page = search(**query, page_token=page.token)
        items.extend(page)
    return items
