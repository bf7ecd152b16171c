"""The models that the Helm chart's values list: their scheduled ingestion, and their first training."""

import time
from pathlib import Path

from tidecast.core.errors import TidecastError
from tidecast.data.ingest import IngestResult, ingest_to_lake
from tidecast.data.mirrors import update_mirrors
from tidecast.data.sources import describe_source, get_scheme
from tidecast.spec import Spec
from tidecast.spec.policy import get_explicit_settings
from tidecast.workflows.planning import get_followed_source
from tidecast.workspace import Workspace

SERIES_POLL_SECONDS = 15


def load_chart_spec(file: Path) -> Spec:
    """Load a listed model's spec. Every such model is live: by default it follows a series with its own name."""
    spec = Spec.load(file)
    return spec.with_overrides(follow=get_followed_source(spec) or spec.name)


def ingest_chart_source(workspace: Workspace, spec: Spec) -> IngestResult | None:
    """Append the spec's source to the series that it follows. Return None if the source is in the lake already.

    The lake's copies of its exogenous series are updated first, so that a new bar finds its inputs.

    Raises
    ------
    TidecastError
        The error of an exogenous source is raised only after every other series has been updated.
    """
    mirror_errors = _update_exogenous_mirrors(workspace, spec)
    result = None
    if get_scheme(spec.source) != "lake":
        result = ingest_to_lake(workspace, spec.source, spec.reading, spec.follow.removeprefix("lake:"))
    if mirror_errors:
        raise mirror_errors[0]
    return result


def train_chart_model(workspace: Workspace, spec: Spec) -> str:
    """Train a listed model, and return a summary of the result.

    Nothing is trained if the champion has this spec, even on older data: retraining is the monitor's job. The policy
    settings in the values apply in either case, and one that was removed from them returns to its default.
    """
    # Imported here, so that the scheduled ingestion does not load the training libraries.
    from tidecast.promotion.policy import load_policy
    from tidecast.promotion.resolution import find_champion
    from tidecast.workflows.pipeline import train_model
    from tidecast.workflows.training_plan import apply_planned_policy, plan_training

    stated_keys = {*get_explicit_settings(spec), *spec.model_fields_set & {"horizons"}}
    model = workspace.registry.find_model(spec.name)
    spec = _add_default_values(spec, set(model.chart_keys) - stated_keys if model else set())
    plan = plan_training(workspace, spec, source=None)
    champion = find_champion(workspace, spec.name)
    sentences = []
    if champion and plan.spec.is_same_job(workspace.registry.fetch_manifest(champion).spec):
        if not workspace.lake.find_manifest(spec.follow.removeprefix("lake:")):
            ingest_chart_source(workspace, spec)
        policy_decision = apply_planned_policy(workspace, plan)
        sentences = [policy_decision.reason] if policy_decision else []
        policy = load_policy(workspace, spec.name)
        if policy and policy.follow == plan.spec.follow:
            workspace.registry.set_chart_keys(spec.name, stated_keys)
            outcome = "nothing was trained" if policy_decision else "nothing to do"
            return " ".join([f"Version {champion.number} of {spec.name} has this spec: {outcome}.", *sentences])

    ingest_chart_source(workspace, spec)
    for source in (spec.source, *(series.source for series in spec.outside)):
        if get_scheme(source) == "lake":
            _wait_for_series(workspace, source)
    training_source = None if get_scheme(spec.source) == "lake" else spec.follow
    result = train_model(workspace, training_source, spec=spec)
    workspace.registry.set_chart_keys(spec.name, stated_keys)
    outcome = "promoted" if result.promoted else "not promoted"
    return " ".join([f"{result.name} version {result.version}: {outcome}. {result.reason}", *sentences])


def _update_exogenous_mirrors(workspace: Workspace, spec: Spec) -> list[TidecastError]:
    """Update the existing mirrors of `spec.outside` independently, and return the errors of those that fail."""
    series = workspace.lake.find_manifest(spec.follow.removeprefix("lake:"))
    interval = spec.reading.interval or (series.interval if series else None)
    if not series or not interval:
        return []
    errors = []
    for config in spec.outside:
        try:
            update_mirrors(workspace, [config.model_copy(update={"source": describe_source(config.source)})], interval)
        except TidecastError as error:
            errors.append(error)
    return errors


def _add_default_values(spec: Spec, keys: set[str]) -> Spec:
    """Return `spec` with the default value of each dotted key stated, as if the user had written it."""
    monitoring_keys = {key.removeprefix("monitoring.") for key in keys if key.startswith("monitoring.")}
    monitoring = spec.monitoring.model_dump(include=monitoring_keys | spec.monitoring.model_fields_set)
    top_level_values = {key: getattr(spec, key) for key in keys if "." not in key}
    return spec.with_overrides(monitoring=monitoring, **top_level_values)


def _wait_for_series(workspace: Workspace, source: str) -> None:
    while not workspace.lake.find_manifest(source.removeprefix("lake:")):
        print(f"Waiting for {source}, which a feed or an entry under `series` must create.", flush=True)
        time.sleep(SERIES_POLL_SECONDS)
