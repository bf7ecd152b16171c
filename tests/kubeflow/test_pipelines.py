"""The pipelines, compiled, and run by kfp's local runner."""

import os
import sys
from pathlib import Path

import pytest
import yaml
from kfp import local
from kfp.compiler import Compiler
from support import QUICK_SPEC, simulate_bars, train_model

import tidecast
from pipelines.training import training
from pipelines.tuning import tuning


@pytest.fixture
def local_runner(registry_home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    local.init(
        local.SubprocessRunner(use_venv=False),
        pipeline_root=str(tmp_path / "runs"),
        workspace_root=str(tmp_path / "workspace"),
    )


@pytest.mark.parametrize(("name", "pipeline"), [("training", training), ("tuning", tuning)])
def test_compiled_pipeline_is_current_and_its_tasks_retry_without_caching(tmp_path, name, pipeline):
    output_path = tmp_path / "pipeline.yaml"
    Compiler().compile(pipeline, str(output_path))
    committed_text = Path(f"pipelines/{name}.yaml").read_text()
    assert output_path.read_text() == committed_text, "run pipelines/compile.sh"

    pipeline_spec, _ = yaml.load_all(committed_text, yaml.CSafeLoader)
    components = [pipeline_spec["root"], *pipeline_spec["components"].values()]
    dags = [component["dag"] for component in components if "dag" in component]
    pod_tasks = [task for dag in dags for key, task in dag["tasks"].items() if not key.startswith("for-loop")]
    assert len(pod_tasks) == len(pipeline_spec["deploymentSpec"]["executors"])
    for task in pod_tasks:
        assert not task["cachingOptions"]
        assert task["retryPolicy"]["maxRetryCount"] == 2


@pytest.mark.slow
@pytest.mark.usefixtures("local_runner")
def test_training_pipeline_gives_the_same_forecasts_as_local_training(workspace):
    source = "sim:bars=1500,signal=0.3"
    attempt = workspace.ledger.attempts.open_attempt(
        "kfp", "drift", "", cutoff=0, spec={}, launcher="kubeflow", at=workspace.clock()
    )
    run = training(source=source, name="kfp", horizons="1,4", spec=yaml.safe_dump(QUICK_SPEC), attempt=attempt.id)
    assert run.output["promoted"]
    assert workspace.registry.get_champion_aliases() == {"kfp": 1}
    closed_attempt = workspace.ledger.attempts.get(attempt.id)
    assert (closed_attempt.state, closed_attempt.version) == ("promoted", 1)

    train_model(source, "local", horizons=[1, 4])
    bars = simulate_bars(signal=0.3)
    expected_forecasts = tidecast.load("local").forecast(bars, since="2020-02-01")
    assert tidecast.load("kfp").forecast(bars, since="2020-02-01").equals(expected_forecasts)


@pytest.mark.slow
@pytest.mark.usefixtures("local_runner")
def test_tuning_pipeline_workers_share_one_study():
    source = "sim:bars=3000,signal=0.3"
    space = "ridge: {alpha: [1, 10, 100, 1000]}"
    run = tuning(source=source, spec=yaml.safe_dump(QUICK_SPEC), space=space, sampler="grid", trials=4, workers=2)
    tuned_spec = tidecast.Spec.from_yaml(run.output)
    assert (tuned_spec.tuning.trials, tuned_spec.source) == (4, source)
