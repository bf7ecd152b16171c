"""Resolving a user's reference to a model version. Nothing here writes to the ledger or to MLflow.

A machine can share an MLflow server without sharing the ledger that its `champion` alias mirrors. The functions
that call MLflow therefore use the alias where this ledger does not have the latest decision.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from tidecast.bundle.manifest import MANIFEST_FILE
from tidecast.core.errors import InputError
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.registry.client import RegistryUnavailableError
from tidecast.registry.version import Version
from tidecast.workspace import Workspace

if TYPE_CHECKING:
    from tidecast.registry.registry import ModelEntry

MAX_PATH_PROBE_LENGTH = 200  # A longer name makes `Path.exists` raise ENAMETOOLONG.


def locate_bundle(workspace: Workspace, model: str | Path) -> Path:
    """Return the local directory of a bundle, which is downloaded if necessary.

    Parameters
    ----------
    model
        The path of a bundle, or a reference that `resolve_version` accepts.
    """
    if isinstance(model, Path) or is_bundle_path(model):
        return Path(model).expanduser()
    return workspace.registry.fetch_bundle_directory(resolve_version(workspace, model))


def is_bundle_path(model: str) -> bool:
    """Return whether `model` is the path of a bundle, and not a reference to a registered version."""
    return "/" in model or Path(model[:MAX_PATH_PROBE_LENGTH], MANIFEST_FILE).exists()


def resolve_version(workspace: Workspace, reference: str) -> Version:
    """Resolve `NAME` (its champion), `NAME@alias`, `NAME@3` or `NAME@v3`.

    While MLflow is unavailable, the champion and version numbers are resolved from the ledger.

    Raises
    ------
    InputError
        With the code `unknown_model` or `unknown_version`.
    RegistryUnavailableError
        If MLflow is unavailable and the ledger cannot resolve the reference.
    """
    name, _, label = reference.partition("@")
    label = label.lower() or "champion"
    if label == "champion" and _has_private_registry(workspace):
        # Skipping MLflow saves the seconds that its import takes.
        champion = load_model_state(workspace, name).champion
        if champion and workspace.registry.is_in_embedded_database(champion):
            return champion
    try:
        return _resolve_in_registry(workspace, name, label)
    except RegistryUnavailableError:
        version = _find_in_ledger(load_model_state(workspace, name), label)
        if not version:
            raise
        return version


def require_champion(workspace: Workspace, name: str) -> Version:
    """Return `ModelState.champion` without calling MLflow, or else resolve `name`, which raises if it has none."""
    return load_model_state(workspace, name).champion or resolve_version(workspace, name)


def find_champion(workspace: Workspace, name: str) -> Version | None:
    """Return the version that a newly trained one competes with: the `champion` of `get_aliases`, if any."""
    champion_number = get_aliases(workspace, name).get("champion")
    return workspace.registry.get_version(name, champion_number) if champion_number else None


def get_aliases(workspace: Workspace, name: str) -> dict[str, int]:
    """Return a model's version numbers by alias. An unknown model has none.

    `champion` is that of the `ModelState`, even if MLflow's alias lags behind it or was moved by hand: such a move
    is only a request, which has to pass the gate.
    """
    model = workspace.registry.find_model(name)
    return _merge_aliases(workspace, name, model) if model else {}


def is_alias_outdated(workspace: Workspace, state: ModelState, model: "ModelEntry") -> bool:
    """Return whether the ledger has a change of champion that MLflow's alias does not mirror yet."""
    decision = state.champion_decision
    if not decision or decision.at <= model.applied_at:
        return False
    # Compare run IDs: a ledger that was used with another MLflow has different versions with the same numbers.
    return any(entry.version.run_id == decision.run_id for entry in workspace.registry.list_versions(state.name))


def _merge_aliases(workspace: Workspace, name: str, model: "ModelEntry") -> dict[str, int]:
    state = load_model_state(workspace, name)
    decision = state.champion_decision
    if decision and (decision.at == model.applied_at or is_alias_outdated(workspace, state, model)):
        return model.aliases | {"champion": decision.version}
    return model.aliases


def _has_private_registry(workspace: Workspace) -> bool:
    """Return whether the registry and the ledger are both embedded, so that the alias mirrors no other ledger."""
    settings = workspace.settings
    return not (settings.mlflow_tracking_uri or settings.ledger) and workspace.registry.is_initialized()


def _resolve_in_registry(workspace: Workspace, name: str, label: str) -> Version:
    registry = workspace.registry
    aliases = _merge_aliases(workspace, name, registry.require_model(name))
    version_number = _parse_version_number(label)
    if version_number is None and label in aliases:
        return registry.get_version(name, aliases[label])
    versions = {entry.version.number: entry.version for entry in registry.list_versions(name)}
    if version_number is not None and version_number in versions:
        return versions[version_number]

    choices = ", ".join([*aliases, *map(str, versions)])
    message = f"{name} has no version or alias {label!r}. Choose from: {choices}."
    if label == "champion":
        message += f" `tidecast models history {name}` shows why no version was promoted."
    raise InputError(message, code="unknown_version")


def _find_in_ledger(state: ModelState, label: str) -> Version | None:
    if label == "champion":
        return state.champion
    version_number = _parse_version_number(label)
    matches = (decision for decision in reversed(state.current_decisions) if decision.version == version_number)
    return next(map(Version.from_record, matches), None)


def _parse_version_number(label: str) -> int | None:
    digits = label.removeprefix("v")
    return int(digits) if digits.isdecimal() else None
