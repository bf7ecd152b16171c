"""A workaround that keeps MLflow from importing Feast in Tidecast's own command-line process.

Feast registers an MLflow request header provider, which adds a header to Feast's own calls only. MLflow loads every
provider before its first HTTP request, and loading this one imports Feast and PyTorch, which takes seconds.

MLflow has no option to skip a provider, so the workaround patches an internal function. It is therefore off unless
the CLI enables it, and is limited to the major version of MLflow that it is tested with.
"""

import sys
from importlib import import_module

SUPPORTED_MLFLOW_MAJOR_VERSION = 3

_is_skip_enabled = False


def enable_feast_plugin_skip() -> None:
    """Enable the workaround for this process. Only an entry point that owns the process may call this."""
    global _is_skip_enabled
    _is_skip_enabled = True


def load_header_providers() -> None:
    """Load MLflow's request header providers except Feast's, if the workaround is enabled and applies."""
    if not _is_skip_enabled or "feast" in sys.modules:
        return
    import mlflow

    if not mlflow.__version__.startswith(f"{SUPPORTED_MLFLOW_MAJOR_VERSION}."):
        return
    from mlflow.utils import plugins

    get_entry_points = plugins.get_entry_points
    plugins.get_entry_points = lambda group: [entry for entry in get_entry_points(group) if entry.name != "feast"]
    try:
        import_module("mlflow.tracking.request_header.registry")
    finally:
        plugins.get_entry_points = get_entry_points
