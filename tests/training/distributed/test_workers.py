"""Checkpoints, and real workers under torchrun, compared with an uninterrupted fit in one process."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import expect_error, simulate_bars, wait_until

from tidecast import Spec
from tidecast.core.plugins import NO_PLUGINS
from tidecast.core.settings import Settings
from tidecast.data.bars import Bars
from tidecast.models import worker_group
from tidecast.storage.context import Storage
from tidecast.storage.object_store import LocalStore
from tidecast.storage.plugins import load_plugins, pin_plugin
from tidecast.training.dataset import Dataset
from tidecast.training.dispatch import train_member
from tidecast.training.distributed.backends import run_local_workers
from tidecast.training.fitting import MemberError, predict_out_of_fold

BARS = Bars.from_frame(simulate_bars(3000, signal=0.3))
PLUGIN_PATH = Path(__file__).with_name("instrumented_member.py")
LAUNCH_LOGGER = "tidecast.training.distributed.launch"


class SimulatedKill(BaseException):
    pass


class CountingStore(LocalStore):
    """Counts its writes, and raises `SimulatedKill` after write number `kill_after_write`."""

    def __init__(self, root, kill_after_write=None):
        super().__init__(root)
        self.kill_after_write = kill_after_write
        self.write_count = 0

    def put(self, key, data):
        super().put(key, data)
        self.write_count += 1
        if self.write_count == self.kill_after_write:
            raise SimulatedKill


def build_dataset(member_name, settings, worker_count=1, plugin_references=(), plugins=NO_PLUGINS):
    spec = Spec(
        members=[{member_name: settings}],
        ranges="garch",
        folds={"count": 2},
        lookback=100,
        workers=worker_count,
        plugins=plugin_references,
    )
    return Dataset.build(spec, BARS, plugins)


def compute_mean_squared_error(dataset, outputs):
    targets = dataset.actual[dataset.test_rows] / dataset.inputs.scale[dataset.test_rows, None]
    return np.nanmean((outputs - targets) ** 2)


def predict_with_checkpoints(store, dataset, member_name):
    with worker_group.use_worker_group(worker_group.WorkerGroup(checkpoint_store=store)):
        return predict_out_of_fold(dataset, member_name)


def count_restarts(caplog):
    return sum(record.name == LAUNCH_LOGGER for record in caplog.records)


@pytest.mark.parametrize(
    ("member_name", "settings", "kill_after_write"),
    [
        ("mlp", {"epochs": 4, "batch_norm": True}, 2),
        ("mlp", {"epochs": 4}, 5),
        ("mlp", {"epochs": 30, "patience": 2}, 2),
        ("xgboost", {"trees": 30, "patience": 3}, 1),
    ],
)
def test_interrupted_fit_resumes_from_its_checkpoint_to_identical_outputs(
    tmp_path, monkeypatch, member_name, settings, kill_after_write
):
    monkeypatch.setattr(worker_group, "CHECKPOINT_INTERVAL_SECONDS", 0)
    dataset = build_dataset(member_name, settings)
    expected = predict_out_of_fold(dataset, member_name)
    uninterrupted_store = CountingStore(tmp_path / "uninterrupted")
    np.testing.assert_array_equal(predict_with_checkpoints(uninterrupted_store, dataset, member_name), expected)

    with pytest.raises(SimulatedKill):
        predict_with_checkpoints(CountingStore(tmp_path / "interrupted", kill_after_write), dataset, member_name)
    resumed_store = CountingStore(tmp_path / "interrupted")
    np.testing.assert_array_equal(predict_with_checkpoints(resumed_store, dataset, member_name), expected)
    assert resumed_store.write_count == uninterrupted_store.write_count - kill_after_write


def test_member_without_a_distributed_backend_ignores_the_worker_count(workspace, monkeypatch):
    monkeypatch.setattr(f"{LAUNCH_LOGGER}.fit_member_on_workers", lambda *_: pytest.fail("workers were launched"))
    expected = train_member(workspace, build_dataset("ridge", {}), "ridge")
    trained = train_member(workspace, build_dataset("ridge", {}, worker_count=200), "ridge")
    np.testing.assert_array_equal(trained.out_of_fold, expected.out_of_fold)


def test_pod_workers_require_a_lake_on_s3(tmp_path):
    storage = Storage(Settings.for_directory(tmp_path).with_overrides(job_template="job.yaml"))
    with expect_error("lake_not_shared"):
        train_member(storage, build_dataset("mlp", {}, worker_count=2), "mlp")


@pytest.mark.slow
def test_workers_use_the_launchers_settings_survive_a_kill_and_match_one_process(tmp_path, caplog):
    # The plugin is only in this lake, which is not the one that the environment names.
    storage = Storage(Settings.for_directory(tmp_path / "launcher"))
    references = [pin_plugin(storage, str(PLUGIN_PATH))]
    plugins = load_plugins(storage, references)
    settings = {"dropout": [], "batch": 101, "patience": 3}
    expected = train_member(storage, build_dataset("instrumented", settings, 1, references, plugins), "instrumented")
    dataset = build_dataset("instrumented", settings | {"kill_at_fit": 3}, 2, references, plugins)
    trained = train_member(storage, dataset, "instrumented")

    assert count_restarts(caplog) == 1
    np.testing.assert_allclose(trained.out_of_fold, expected.out_of_fold, atol=1e-3)
    np.testing.assert_allclose(trained.export.parity_outputs, expected.export.parity_outputs, atol=1e-3)
    rank_0_log, rank_1_log = (json.loads(storage.lake.store.get(f"fit-logs/rank-{rank}")) for rank in (0, 1))
    # After the restart, the two finished fits are restored without a step.
    assert [entry["step_count"] > 0 for entry in rank_1_log] == [True, True, False, False, True]
    assert [entry["weight_hash"] for entry in rank_0_log] == [entry["weight_hash"] for entry in rank_1_log]
    assert not list(Path(storage.lake.uri, "checkpoints").iterdir())


@pytest.mark.slow
def test_xgboost_on_two_workers_has_the_error_of_one_process(workspace):
    settings = {"trees": 60, "patience": 10, "subsample": 1, "column_sample": 1}
    dataset = build_dataset("xgboost", settings)
    expected = train_member(workspace, dataset, "xgboost").out_of_fold
    outputs = train_member(workspace, build_dataset("xgboost", settings, worker_count=2), "xgboost").out_of_fold
    assert np.corrcoef(expected.T, outputs.T)[0, 1] > 0.95
    expected_error = compute_mean_squared_error(dataset, expected)
    assert compute_mean_squared_error(dataset, outputs) == pytest.approx(expected_error, rel=0.01)


@pytest.mark.slow
def test_deterministic_worker_error_keeps_its_code_and_is_not_retried(workspace, caplog):
    with expect_error("batch_too_small", MemberError) as error:
        train_member(workspace, build_dataset("mlp", {"batch": 3}, worker_count=2), "mlp")
    assert "mlp" in str(error.value)
    assert count_restarts(caplog) == 0


@pytest.mark.slow
def test_every_built_in_network_has_identical_weights_on_both_workers(workspace):
    script_path = Path(__file__).with_name("every_network_worker.py")
    with run_local_workers(workspace.settings, 2, [str(script_path)]) as get_termination_reason:
        assert wait_until(get_termination_reason, timeout_seconds=300) == "torchrun ended with status 0."
