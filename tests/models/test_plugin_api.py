from pathlib import Path

from tidecast import Spec
from tidecast.core.plugins import PluginFile, Plugins
from tidecast.training.contract import check_member

PLUGIN_PATH = Path(__file__).with_name("plugin_members.py")
PLUGIN_FILE = PluginFile(str(PLUGIN_PATH), PLUGIN_PATH.read_bytes())


def find_failed_checks(name, settings):
    checks = check_member(name, Spec.parse({"members": {name: settings}}), Plugins((PLUGIN_FILE,)))
    return [check for check in checks if not check.passed]


def test_member_subclass_with_its_own_graph_passes_the_contract():
    assert find_failed_checks("least_squares", {}) == []


def test_network_subclass_passes_the_contract_and_has_its_hooks_called():
    settings = {"features": ["close"], "lookback": 2, "max_steps": 100, "rate": 0.02}
    assert find_failed_checks("linear_network", settings) == []
    assert {"scaler", "targets", "objective"} == PLUGIN_FILE.import_module().CALLED_HOOKS
