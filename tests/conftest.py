import os
import shutil
from pathlib import Path

import hypothesis
import pytest

from tidecast.core.settings import Settings
from tidecast.workspace import Workspace

pytest_plugins = ["live_fixtures"]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # The test workers already use every core.
# No test may reach the services of the developer's own installation. The unpacked Triton server is shared.
for variable in set(Settings.list_variable_names()) - {"TIDECAST_TRITON_DIR"}:
    os.environ.pop(variable, None)

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDECAST_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def workspace(home):
    """The workspace on this test's home. A test that sets other variables builds its own afterwards."""
    return Workspace.from_environment()


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("TIDECAST_TEST_DATA")
    if not directory:
        pytest.skip("set TIDECAST_TEST_DATA to the directory of real market data")
    return Path(directory)


@pytest.fixture(scope="session")
def empty_mlflow_database(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mlflow")
    with Workspace(Settings.for_directory(directory)).registry.open_client():
        return directory / "mlflow.db"


@pytest.fixture
def registry_home(home, empty_mlflow_database):
    """A home whose MLflow tables already exist, which saves each test two seconds."""
    home.mkdir(exist_ok=True)
    shutil.copy(empty_mlflow_database, home)
    return home


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Run a command in this process, and return its exit status, standard output and standard error."""
    from tidecast.cli import main

    def run_command(*arguments):
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["tidecast", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        return exit_info.value.code, output.out, output.err

    return run_command
