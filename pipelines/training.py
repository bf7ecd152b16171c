"""The training pipeline: `kfp dsl compile --py pipelines/training.py --output pipelines/training.yaml`."""

import sys
from pathlib import Path

from kfp import dsl

# `kfp dsl compile` adds only this file's directory to `sys.path`.
sys.path.append(str(Path(__file__).resolve().parents[1]))
from components import stages
from components.pods import configure_task


@dsl.pipeline(name="tidecast-training")
def training(
    source: str = "",
    name: str = "",
    horizons: str = "",
    members: str = "",
    preset: str = "",
    spec: str = "",
    attempt: int = 0,
) -> dict:
    """Train, evaluate, register and promote a model, as `tidecast train` does.

    Args:
        source: The source of the bars, such as lake:eth or s3://bucket/bars.parquet.
        name: The model's name in the registry.
        horizons: The forecast horizons in bars, such as 1,24.
        members: The ensemble's members, such as ridge,xgboost,mlp.
        preset: A built-in spec that implements a paper, such as drw or taesn.
        spec: The text of a YAML spec. The other arguments override it.
        attempt: The retraining attempt that this run closes. Only the monitor sets it.
    """
    plan_task = stages.plan(
        source=source, name=name, horizons=horizons, members=members, preset=preset, spec=spec, attempt=attempt
    )
    planned_spec = configure_task(plan_task).outputs["Output"]
    policy = plan_task.outputs["policy"]
    bars = configure_task(stages.ingest(spec=planned_spec, attempt=attempt)).output
    validated_bars = configure_task(stages.validate(spec=planned_spec, policy=policy, bars=bars)).output
    decomposed_bars = configure_task(stages.decompose(spec=planned_spec, bars=validated_bars)).output
    dataset = configure_task(stages.features(spec=planned_spec, bars=decomposed_bars)).output

    member_names = configure_task(stages.learners(spec=planned_spec)).output
    with dsl.ParallelFor(member_names) as member_name:
        trained_member = configure_task(stages.train(data=dataset, member=member_name), use_gpu=True).output

    model = configure_task(stages.evaluate(data=dataset, members=dsl.Collected(trained_member))).output
    version = configure_task(stages.register(model=model)).output
    return configure_task(stages.promote(version=version, attempt=attempt)).outputs["Output"]
