"""The workaround that skips Feast's MLflow plugin. It patches MLflow, so each case runs in a new process."""

import subprocess
import sys
from importlib.metadata import version

import pytest

from tidecast.registry.feast_plugin import SUPPORTED_MLFLOW_MAJOR_VERSION

SCRIPT = """
import sys
from mlflow.utils import plugins
from tidecast.registry import feast_plugin

REGISTRY_MODULE = "mlflow.tracking.request_header.registry"
original_function = plugins.get_entry_points
assert "feast" in [entry.name for entry in original_function("mlflow.request_header_provider")]

feast_plugin.load_header_providers()
assert REGISTRY_MODULE not in sys.modules, "applied without being enabled"

feast_plugin.enable_feast_plugin_skip()
feast_plugin.load_header_providers()
assert sys.modules[REGISTRY_MODULE].resolve_request_headers()
assert "feast" not in sys.modules
assert plugins.get_entry_points is original_function
"""


def test_installed_mlflow_is_within_the_version_bound():
    assert version("mlflow").startswith(f"{SUPPORTED_MLFLOW_MAJOR_VERSION}.")


@pytest.mark.slow
def test_enabled_workaround_loads_headers_without_feast_and_restores_mlflow():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
