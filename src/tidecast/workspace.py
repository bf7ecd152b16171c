"""The workspace: every store of one installation."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

from tidecast.core.settings import Settings
from tidecast.storage.context import Storage

if TYPE_CHECKING:
    from tidecast.registry.registry import Registry


class Workspace(Storage):
    """The settings, clock, lake, ledger and model registry of one installation.

    Each entry point builds one and passes it down. A replay builds a second, in a temporary directory.
    """

    @classmethod
    def from_environment(cls) -> Self:
        """Create the workspace that the environment variables describe."""
        return cls(Settings())

    @cached_property
    def registry(self) -> "Registry":
        """The MLflow model registry."""
        from tidecast.registry.registry import Registry

        return Registry(self)
