"""Binding an opened bundle to the installation that serves it."""

from copy import copy

from tidecast.bundle.forecaster import Forecaster
from tidecast.core.errors import ServiceUnavailableError
from tidecast.data.mirrors import build_lake_config, get_series_name, needs_mirror
from tidecast.promotion.state import ModelState


def bind_to_lake(forecaster: Forecaster, state: ModelState) -> Forecaster:
    """Return a copy of `forecaster` that follows the model's policy and reads only the lake.

    Its `manifest.spec` has the policy in `state` and the original exogenous sources. Its `spec` names their mirrors.
    """
    manifest = forecaster.manifest
    spec = state.apply_policy(manifest.spec)
    lake_configs = tuple(build_lake_config(config, manifest.calendar.interval) for config in spec.outside)
    bound_forecaster = copy(forecaster)
    bound_forecaster.manifest = manifest.model_copy(update={"spec": spec})
    bound_forecaster.spec = spec.model_copy(update={"outside": lake_configs})
    return bound_forecaster


def list_input_series(forecaster: Forecaster) -> list[str]:
    """Return the names of the lake series that a live forecast reads, the followed one first."""
    manifest = forecaster.manifest
    exogenous_names = [get_series_name(config, manifest.calendar.interval) for config in manifest.spec.outside]
    return [manifest.spec.follow.removeprefix("lake:"), *exogenous_names]


def require_mirrors(forecaster: Forecaster) -> None:
    """Raise `ServiceUnavailableError`, with the code `mirror_missing`, unless the lake has each of the mirrors."""
    manifest = forecaster.manifest
    for config in filter(needs_mirror, manifest.spec.outside):
        if not forecaster.storage.lake.find_manifest(get_series_name(config, manifest.calendar.interval)):
            raise ServiceUnavailableError(
                f"The exogenous series {config.name!r} has not been copied from {config.source} to the lake. "
                "The live step copies it: run `tidecast live --once` where that source can be read.",
                code="mirror_missing",
            )
