"""Members and features from outside the package: Python files that a spec names, and installed entry points."""

import hashlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any, Literal

from tidecast.core.errors import InputError, create_unknown_name_error


@dataclass(frozen=True)
class PluginFile:
    """The source code of one plugin file. `label` is its path or content hash, for messages and tracebacks."""

    label: str
    code: bytes = field(repr=False)

    @property
    def digest(self) -> str:
        """The SHA-256 hash of the code, in hexadecimal."""
        return hashlib.sha256(self.code).hexdigest()

    def import_module(self) -> ModuleType:
        """Execute the code as a module, once per process.

        Raises
        ------
        InputError
            With the code `plugin_failed`, if the code raises.
        """
        module_name = f"tidecast_plugin_{self.digest[:16]}"
        if module_name not in sys.modules:
            module = ModuleType(module_name)
            sys.modules[module_name] = module
            try:
                exec(compile(self.code, self.label, "exec"), vars(module))
            except Exception as error:
                del sys.modules[module_name]
                raise InputError(f"The plugin {self.label} failed to load: {error!r}", code="plugin_failed") from error
        return sys.modules[module_name]


@dataclass(frozen=True)
class Plugins:
    """The plugin files of one spec. They are executed only when a name that is not built in is looked up.

    A file defines a dict named `MEMBERS` or `FEATURES`. Files take precedence over entry points, and later files over
    earlier ones.
    """

    files: tuple[PluginFile, ...] = ()

    def find_member(self, name: str, built_in_names: Iterable[str]) -> Any:
        """Return the `Member` subclass called `name`. `built_in_names` are listed in the error if there is none."""
        return self._find_definition("member", name, built_in_names)

    def find_feature(self, name: str, built_in_names: Iterable[str]) -> Any:
        """Return the feature function called `name`. `built_in_names` are listed in the error if there is none."""
        return self._find_definition("feature", name, built_in_names)

    def _find_definition(self, kind: Literal["member", "feature"], name: str, built_in_names: Iterable[str]) -> Any:
        definitions: dict[str, Any] = {}
        for file in self.files:
            definitions |= getattr(file.import_module(), f"{kind.upper()}S", {})
        if name in definitions:
            return definitions[name]
        installed = entry_points(group=f"tidecast.{kind}s")
        if name in installed.names:
            return installed[name].load()
        raise create_unknown_name_error(kind, name, [*built_in_names, *definitions, *installed.names])


NO_PLUGINS = Plugins()
# In a spec's `plugins`, this prefix marks the content hash of a file that is stored in the lake.
PINNED_PREFIX = "sha256:"
