"""The pipelines' components.

KFP copies each function's body into a pod, so each function imports what it uses and builds its own workspace.
A function's name is the name of its task, and its parameters name the task's inputs and outputs.
"""

from kfp import dsl
from kfp.dsl import Artifact, Dataset, Input, Metrics, Model, Output

from components.pods import CONTAINER

stage = dsl.component(base_image=CONTAINER["image"], install_kfp_package=False)


@stage
def plan(
    source: str,
    name: str,
    horizons: str,
    members: str,
    preset: str,
    spec: str,
    attempt: int,
    policy: dsl.OutputPath(str),  # type: ignore[valid-type]
) -> str:
    import json
    from pathlib import Path

    from tidecast.spec import Spec
    from tidecast.workflows.planning import merge_arguments
    from tidecast.workflows.training_plan import plan_training
    from tidecast.workspace import Workspace

    # An empty string is a pipeline parameter that was not given.
    base_spec = Spec.from_yaml(spec) if spec else None
    overrides = {"horizons": horizons or None, "members": members or None}
    requested_spec = merge_arguments(source or None, name or None, base_spec, preset, overrides)
    training_plan = plan_training(Workspace.from_environment(), requested_spec, source or None, attempt)
    # The whole spec cannot tell which of its policy settings the user stated.
    Path(policy).write_text(json.dumps(training_plan.policy_settings))
    return training_plan.spec.model_dump_json()


@stage
def plan_search(source: str, name: str, horizons: str, members: str, preset: str, spec: str) -> str:
    from tidecast.spec import Spec
    from tidecast.workflows.planning import plan_spec
    from tidecast.workspace import Workspace

    # An empty string is a pipeline parameter that was not given.
    base_spec = Spec.from_yaml(spec) if spec else None
    overrides = {"horizons": horizons or None, "members": members or None}
    workspace = Workspace.from_environment()
    planned_spec = plan_spec(workspace, source or None, name or None, base_spec, preset, overrides)
    return planned_spec.model_dump_json(exclude_unset=True)  # The tuned spec must state no policy of its own.


@stage
def learners(spec: str) -> list[str]:
    from tidecast.spec import Spec

    return list(Spec.model_validate_json(spec).learners)


@stage
def ingest(spec: str, attempt: int, out: Output[Dataset]):
    from pathlib import Path

    from tidecast.spec import Spec
    from tidecast.workflows import stages
    from tidecast.workspace import Workspace

    workspace = Workspace.from_environment()
    stages.ingest_bars(workspace, Spec.model_validate_json(spec), Path(out.path), is_retraining=bool(attempt))


@stage
def validate(spec: str, policy: str, bars: Input[Dataset], out: Output[Dataset]):
    import json
    from pathlib import Path

    from tidecast.spec import Spec
    from tidecast.workflows import stages
    from tidecast.workflows.training_plan import TrainingPlan, apply_planned_policy
    from tidecast.workspace import Workspace

    workspace = Workspace.from_environment()
    training_plan = TrainingPlan(spec=Spec.model_validate_json(spec), policy_settings=json.loads(policy))
    stages.validate_bars(workspace, training_plan.spec, Path(bars.path), Path(out.path))
    policy_decision = apply_planned_policy(workspace, training_plan)
    if policy_decision:
        print(policy_decision.reason)


@stage
def decompose(spec: str, bars: Input[Dataset], out: Output[Dataset]):
    from pathlib import Path

    from tidecast.spec import Spec
    from tidecast.workflows import stages
    from tidecast.workspace import Workspace

    workspace = Workspace.from_environment()
    stages.decompose_bars(workspace, Spec.model_validate_json(spec), Path(bars.path), Path(out.path))


@stage
def features(spec: str, bars: Input[Dataset], out: Output[Dataset]):
    from pathlib import Path

    from tidecast.spec import Spec
    from tidecast.workflows import stages
    from tidecast.workspace import Workspace

    workspace = Workspace.from_environment()
    stages.build_features(workspace, Spec.model_validate_json(spec), Path(bars.path), Path(out.path))


@stage
def train(data: Input[Dataset], member: str, out: Output[Model]):
    from pathlib import Path

    from tidecast.core.allocator import enable_memory_retention
    from tidecast.workflows import stages
    from tidecast.workspace import Workspace

    enable_memory_retention()
    stages.train_member(Workspace.from_environment(), Path(data.path), member, Path(out.path))


@stage
def evaluate(data: Input[Dataset], members: Input[list[Model]], out: Output[Model]):
    from pathlib import Path

    from tidecast.workflows import stages
    from tidecast.workspace import Workspace

    member_directories = [Path(member.path) for member in members]
    stages.evaluate_members(Workspace.from_environment(), Path(data.path), member_directories, Path(out.path))


@stage
def register(model: Input[Model], out: Output[Artifact]):
    from pathlib import Path

    from tidecast.workflows.retryable_tasks import register_bundle_once
    from tidecast.workspace import Workspace

    register_bundle_once(Workspace.from_environment(), Path(model.path), Path(out.path))


@stage
def promote(version: Input[Artifact], attempt: int, report: Output[dsl.HTML], scores: Output[Metrics]) -> dict:
    from pathlib import Path

    from tidecast.core.allocator import enable_memory_retention
    from tidecast.workflows.retryable_tasks import promote_version_once
    from tidecast.workspace import Workspace

    enable_memory_retention()
    workspace = Workspace.from_environment()
    result = promote_version_once(workspace, Path(version.path), Path(report.path), attempt)
    for verdict in result.horizons:
        for key, value in verdict.items():
            if key != "horizon":
                scores.log_metric(f"h{verdict['horizon']} {key}", float(value))
    return result.as_json()


@stage
def open_study(spec: str, workers: int) -> list[str]:
    from tidecast.core.settings import Settings
    from tidecast.training.tuning.study_storage import open_study_storage

    # Create Optuna's tables here, because workers that start together would race to create them.
    with open_study_storage(Settings()):
        return [spec] * workers


@stage
def search(
    spec: str, bars: Input[Dataset], sampler: str, metric: str, space: str, trials: int, losses: Output[Metrics]
) -> str:
    from pathlib import Path

    from tidecast.core.allocator import enable_memory_retention
    from tidecast.spec import Spec
    from tidecast.workflows.retryable_tasks import run_search
    from tidecast.workspace import Workspace

    enable_memory_retention()
    best_spec_yaml, metrics = run_search(
        Workspace.from_environment(),
        Spec.model_validate_json(spec),
        Path(bars.path),
        sampler=sampler,
        metric=metric,
        space_yaml=space,
        trial_limit=trials,
    )
    for name, value in metrics.items():
        losses.log_metric(name, value)
    return best_spec_yaml
