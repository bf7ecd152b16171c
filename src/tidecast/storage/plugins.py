"""Plugin files in the lake, stored under the hash of their content."""

from collections.abc import Iterable
from pathlib import Path

from tidecast.core.errors import CorruptArtifactError
from tidecast.core.plugins import PINNED_PREFIX, PluginFile, Plugins
from tidecast.storage.context import Storage


def pin_plugin(storage: Storage, reference: str) -> str:
    """Copy a plugin file to the lake, so that editing or moving the original cannot change a trained model.

    Parameters
    ----------
    reference
        A path, or a `sha256:` reference, which is returned unchanged.

    Returns
    -------
    str
        The `sha256:` reference of the stored copy.
    """
    if reference.startswith(PINNED_PREFIX):
        return reference
    file = _read_plugin(storage, reference)
    file.import_module()
    return store_plugin(storage, file)


def store_plugin(storage: Storage, file: PluginFile) -> str:
    """Write a plugin's code to the lake without executing it, and return its `sha256:` reference."""
    storage.lake.store.put(_get_plugin_key(file.digest), file.code)
    return PINNED_PREFIX + file.digest


def load_plugins(storage: Storage, references: Iterable[str]) -> Plugins:
    """Read the code of a spec's `plugins`, each of which is a path or a `sha256:` reference.

    Raises
    ------
    CorruptArtifactError
        With the code `plugin_missing`, if the lake has no file with a referenced hash.
    """
    return Plugins(tuple(_read_plugin(storage, reference) for reference in references))


def _read_plugin(storage: Storage, reference: str) -> PluginFile:
    if not reference.startswith(PINNED_PREFIX):
        return PluginFile(reference, Path(reference).read_bytes())
    expected_digest = reference.removeprefix(PINNED_PREFIX)
    key = _get_plugin_key(expected_digest)
    file = PluginFile(reference, storage.lake.store.get(key) or b"")
    if file.digest != expected_digest:
        raise CorruptArtifactError(
            f"This model needs the plugin {storage.lake.uri}/{key}. Copy it from the lake that it was trained with.",
            code="plugin_missing",
        )
    return file


def _get_plugin_key(digest: str) -> str:
    return f"plugins/{digest}.py"
