"""The tuning pipeline: `kfp dsl compile --py pipelines/tuning.py --output pipelines/tuning.yaml`."""

import sys
from pathlib import Path

from kfp import dsl

# `kfp dsl compile` adds only this file's directory to `sys.path`.
sys.path.append(str(Path(__file__).resolve().parents[1]))
from components import stages
from components.pods import configure_task


@dsl.pipeline(name="tidecast-tuning")
def tuning(
    source: str = "",
    name: str = "",
    horizons: str = "",
    members: str = "",
    preset: str = "",
    spec: str = "",
    space: str = "",
    sampler: str = "tpe",
    metric: str = "rmse",
    trials: int = 30,
    workers: int = 4,
) -> str:
    """Search for better hyperparameters, as `tidecast tune` does. The result is a spec for the training pipeline.

    Args:
        source: The source of the bars, such as lake:eth or s3://bucket/bars.parquet.
        name: The model's name.
        horizons: The forecast horizons in bars, such as 1,24.
        members: The ensemble's members, such as ridge,xgboost,mlp.
        preset: A built-in spec that implements a paper, such as drw or ade_tft.
        spec: The text of a YAML spec to start from.
        space: The text of a YAML file of the settings to try, by member.
        sampler: tpe, grid or ade.
        metric: rmse or mape.
        trials: The total number of trials.
        workers: The number of pods that run trials of the shared study.
    """
    plan_task = stages.plan_search(
        source=source, name=name, horizons=horizons, members=members, preset=preset, spec=spec
    )
    planned_spec = configure_task(plan_task).output
    bars = configure_task(stages.ingest(spec=planned_spec, attempt=0)).output
    search_arguments = {"bars": bars, "sampler": sampler, "metric": metric, "space": space, "trials": trials}

    worker_specs = configure_task(stages.open_study(spec=planned_spec, workers=workers)).output
    with dsl.ParallelFor(worker_specs) as worker_spec:
        worker_task = configure_task(stages.search(spec=worker_spec, **search_arguments), use_gpu=True)

    # The study is complete after the workers, so this task only reads its result.
    best_task = configure_task(stages.search(spec=planned_spec, **search_arguments))
    return best_task.after(worker_task).set_display_name("best").outputs["Output"]
