"""Planning a training under a name, which keeps its policy and horizons unless the user changes them."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from tidecast.bundle.manifest import BaseManifest, Manifest
from tidecast.core.errors import CorruptArtifactError
from tidecast.data.sources import Source
from tidecast.promotion.deletion import reconcile_deletion
from tidecast.promotion.policy import change_policy
from tidecast.promotion.resolution import find_champion
from tidecast.promotion.state import load_model_state
from tidecast.spec import Spec
from tidecast.spec.policy import Policy, get_explicit_settings
from tidecast.storage.ledger.decisions import Decision, get_current_actor
from tidecast.storage.plugins import load_plugins
from tidecast.training.member_settings import pin_member_settings
from tidecast.workflows.planning import complete_spec, get_followed_source
from tidecast.workspace import Workspace


class TrainingPlan(BaseModel):
    """A training's complete spec, and which of its policy settings the user asked for.

    Attributes
    ----------
    policy_settings
        The values to apply to the name's policy, by dotted key.
    attempt_id
        The retraining attempt that this training belongs to, or 0.
    """

    model_config = ConfigDict(frozen=True)

    spec: Spec
    policy_settings: dict[str, Any]
    attempt_id: int = 0


def plan_training(
    workspace: Workspace, requested_spec: Spec, source: Source | None, attempt_id: int = 0
) -> TrainingPlan:
    """Complete `requested_spec` with the policy and horizons of its name, wherever it does not state them.

    Parameters
    ----------
    requested_spec
        The result of `tidecast.workflows.planning.merge_arguments`.
    attempt_id
        Marks a retraining. Its spec is a copy of a version's, so none of its settings counts as stated.
    """
    name = requested_spec.name
    reconcile_deletion(workspace, name)
    champion_manifest = _find_champion_manifest(workspace, name)
    policy = load_model_state(workspace, name).policy
    if not policy and champion_manifest:
        policy = Policy.from_spec(champion_manifest.spec)

    spec = requested_spec
    settings = {} if attempt_id else get_explicit_settings(spec)
    if settings.get("follow") == "" and get_followed_source(spec):
        del settings["follow"]  # A source that grows is always followed.
    if policy:
        spec = policy.with_settings(settings).apply_to(spec)
    if spec.target:
        spec = spec.with_overrides(follow="")
    elif isinstance(champion_manifest, Manifest):
        spec = _apply_champion_settings(workspace, spec, champion_manifest, is_retraining=bool(attempt_id))

    completed_spec = complete_spec(workspace, spec, source)
    if attempt_id:
        completed_spec = completed_spec.with_overrides(follow=spec.follow)
    elif completed_spec.follow != spec.follow:  # A name that follows nothing starts to follow a source that grows.
        settings["follow"] = completed_spec.follow
    return TrainingPlan(spec=completed_spec, policy_settings=settings, attempt_id=attempt_id)


def apply_planned_policy(workspace: Workspace, plan: TrainingPlan) -> Decision | None:
    """Change the name's policy as `plan` asks, and return the decision if anything changes."""
    return change_policy(workspace, plan.spec.name, plan.policy_settings, get_current_actor())


def _find_champion_manifest(workspace: Workspace, name: str) -> BaseManifest | None:
    champion = find_champion(workspace, name)
    try:
        return workspace.registry.fetch_description(champion) if champion else None
    except CorruptArtifactError:
        return None


def _apply_champion_settings(workspace: Workspace, spec: Spec, champion: Manifest, is_retraining: bool) -> Spec:
    if "horizons" not in spec.model_fields_set:
        spec = spec.with_overrides(horizons=champion.spec.horizons)
    if is_retraining and spec.recipe == champion.spec.recipe:
        # A retraining refits the champion's method, even if a release has changed a member's default since.
        pinned_spec = pin_member_settings(champion, load_plugins(workspace, champion.spec.plugins))
        spec = spec.with_overrides(members=pinned_spec.members, ranges=pinned_spec.ranges)
    return spec
