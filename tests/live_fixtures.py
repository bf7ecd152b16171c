"""Fixtures for a model that follows a series, shared by the tests of serving, the API and monitoring."""

import shutil
from contextlib import ExitStack

import pytest
from support import shift_to_now, simulate_bars, train_model

from tidecast.core.settings import Settings
from tidecast.core.time import HOUR_NS, SECOND_NS
from tidecast.workspace import Workspace

FORECAST_PATH = "/v1/models/m/forecast"


@pytest.fixture(scope="session")
def live_bars():
    """1,500 hourly bars, of which the last is the newest that has closed."""
    return shift_to_now(simulate_bars(signal=0.3))


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory, empty_mlflow_database, live_bars):
    directory = tmp_path_factory.mktemp("trained")
    shutil.copy(empty_mlflow_database, directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIDECAST_HOME", str(directory))
        for bar_count in (1300, 1350):
            assert train_model(live_bars[:bar_count], follow="m", horizons=[1, 3]).promoted
        Workspace.from_environment().lake.append("m", live_bars[:1350], "1h")
    return directory


@pytest.fixture
def trained_model(home, trained_home):
    """The model `m`, which follows `lake:m`. Version 1 saw 1,300 of `live_bars`; version 2, the champion, 1,350."""
    shutil.copytree(trained_home, home)


@pytest.fixture
def append_bars(live_bars):
    """A function that appends the first `count` of `bars` to `lake:m`, in the environment's lake."""

    def append_to_series(count=1500, bars=live_bars):
        return Workspace.from_environment().lake.append("m", bars[:count], "1h")

    return append_to_series


class Installation:
    """A live step and an API on one workspace, whose clock shows `now_ns`."""

    def __init__(self, now_ns, exit_stack):
        from fastapi.testclient import TestClient

        from tidecast.api.app import create_app

        self.now_ns = now_ns
        self.workspace = Workspace(Settings(), lambda: self.now_ns)
        app = create_app(self.workspace)
        self.model_cache = app.state.model_cache
        self.restart_live_step()
        self.client = exit_stack.enter_context(TestClient(app, base_url="http://localhost"))

    def restart_live_step(self):
        from tidecast.serving.live_step import LiveStep

        self.live_step = LiveStep.from_workspace(self.workspace)
        self.run_live_step()

    def run_live_step(self):
        self.live_step.run_once()
        self.model_cache.refresh_all()

    def get_forecast(self):
        response = self.client.get(FORECAST_PATH)
        assert response.status_code == 200, response.text
        return response.json()

    def get_note_codes(self):
        """Return the codes of the notes that the live step has stored for the served version."""
        version_number = self.model_cache.models["m"].version.number
        inputs = self.client.app.state.online_store.read_inputs("m", version_number)
        return [note.code for note in inputs.notes]


@pytest.fixture
def start_installation(live_bars):
    """A function that starts an `Installation`, one second after the first `bar_count` of `live_bars` have closed."""
    with ExitStack() as exit_stack:

        def start_at_bar(bar_count=1500):
            return Installation(live_bars["timestamp"][bar_count - 1].value + HOUR_NS + SECOND_NS, exit_stack)

        yield start_at_bar
