"""SIGKILL at any stage of a training leaves the champion serving, and a rerun succeeds."""

import multiprocessing
import os
import signal
import tempfile
from pathlib import Path
from pkgutil import resolve_name

import pytest
from support import simulate_bars, train_model

import tidecast

pytestmark = pytest.mark.slow
BARS = simulate_bars(signal=0.3)
# The process is killed as soon as one of these functions returns.
KILL_POINTS = [
    "tidecast.workflows.stages.ingest_bars",
    "tidecast.workflows.stages.validate_bars",
    "tidecast.workflows.stages.decompose_bars",
    "tidecast.workflows.stages.build_features",
    "tidecast.workflows.stages.train_member",
    "tidecast.workflows.stages.evaluate_members",
    "mlflow.MlflowClient.create_run",
    "mlflow.MlflowClient.log_artifacts",
    "mlflow.MlflowClient.create_model_version",
    "tidecast.workflows.stages.register_bundle",
    "tidecast.promotion.assessment.compare_with_champion",
]
PRELOADED_MODULES = ["tidecast.workflows.pipeline", "tidecast.data.validation", "torch._dynamo", "mlflow"]


def train_until_killed(kill_point, home):
    """Runs in the child process."""
    os.environ["TIDECAST_HOME"] = home
    tempfile.tempdir = str(Path(home).parent)  # A killed process cannot delete its temporary files.
    owner_name, _, function_name = kill_point.rpartition(".")
    owner = resolve_name(owner_name)
    original_function = getattr(owner, function_name)

    def call_and_kill(*arguments, **keyword_arguments):
        original_function(*arguments, **keyword_arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, function_name, call_and_kill)
    train_model(BARS)


def run_killed_training(kill_point, home):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    # The child cannot import this module by the name that pytest gave it, so it runs the file.
    script = f"import runpy; runpy.run_path({__file__!r})['train_until_killed']({kill_point!r}, {str(home)!r})"
    process = context.Process(target=exec, args=(script,))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL, kill_point


def test_kill_at_any_stage_leaves_the_champion_serving(registry_home):
    train_model(BARS[:1450])
    expected_forecasts = tidecast.load("m").forecast(BARS)
    for kill_point in KILL_POINTS:
        run_killed_training(kill_point, registry_home)
        assert tidecast.load("m").forecast(BARS).equals(expected_forecasts), kill_point
    assert train_model(BARS).promoted


def test_promotion_that_reached_the_ledger_is_completed_by_a_rerun(workspace, registry_home):
    train_model(BARS[:1450])
    run_killed_training("tidecast.storage.ledger.decisions.DecisionRepository.record", registry_home)
    assert tidecast.load("m").version == 2
    assert workspace.registry.get_champion_aliases() == {"m": 1}

    assert train_model(BARS).report.exists()
    assert workspace.registry.get_champion_aliases() == {"m": 2}


@pytest.mark.parametrize("kill_point", ["alembic.op.create_table", "alembic.op.add_column"])
def test_training_succeeds_after_a_kill_during_database_creation(home, kill_point):
    run_killed_training(kill_point, home)
    assert train_model(BARS).promoted
