"""Building a complete spec from a user's arguments."""

from pathlib import Path
from typing import Any

from tidecast.core.errors import InputError
from tidecast.data.ingest import derive_series_name
from tidecast.data.readers.column_names import normalize_column_name
from tidecast.data.sources import Source, describe_source, get_scheme, is_exchange
from tidecast.models.members import create_member
from tidecast.spec import ReadOptions, Spec
from tidecast.storage.plugins import load_plugins, pin_plugin
from tidecast.workspace import Workspace


def plan_spec(
    workspace: Workspace,
    source: Source | None,
    name: str | None,
    spec: Spec | str | Path | None,
    preset: str | None,
    overrides: dict[str, Any],
) -> Spec:
    """Build the complete spec of a training, pin its plugins in the lake, and validate its members.

    Parameters
    ----------
    source, name
        If given, they replace the spec's own.
    spec, preset
        The spec to start from, or the path of its YAML file; or else the name of a preset. At most one is given.
    overrides
        Spec keys and read options. A value of None is ignored.
    """
    return complete_spec(workspace, merge_arguments(source, name, spec, preset, overrides), source)


def merge_arguments(
    source: Source | None,
    name: str | None,
    spec: Spec | str | Path | None,
    preset: str | None,
    overrides: dict[str, Any],
) -> Spec:
    """Combine the arguments of `plan_spec`. The result's `model_fields_set` has the keys that the user gave."""
    spec_overrides = {key: value for key, value in (overrides | {"name": name}).items() if value is not None}
    read_overrides = {key: spec_overrides.pop(key) for key in ReadOptions.model_fields if key in spec_overrides}
    if source is not None:
        spec_overrides["source"] = describe_source(source)
    merged = _load_base_spec(spec, preset).with_overrides(**spec_overrides)
    return merged.with_overrides(reading=dict(merged.reading) | read_overrides)


def complete_spec(workspace: Workspace, spec: Spec, source: Source | None) -> Spec:
    """Resolve the paths and defaults in the result of `merge_arguments`, pin its plugins, and validate its members."""
    planned = spec.with_overrides(
        outside=[dict(series) | {"source": describe_source(series.source)} for series in spec.outside],
        columns=[normalize_column_name(column) for column in spec.columns],
        plugins=[pin_plugin(workspace, reference) for reference in spec.plugins],
    )

    # Without any source, the model is trained on the series that it follows.
    if source is None and not planned.source:
        planned = planned.with_overrides(source=planned.follow)
    followed_source = get_followed_source(planned)
    if followed_source:
        planned = planned.with_overrides(follow=followed_source)

    # Creating each member validates its name and settings before any data is read.
    plugins = load_plugins(workspace, planned.plugins)
    for member_name in planned.learners:
        create_member(planned, member_name, plugins)
    return planned


def get_followed_source(spec: Spec) -> str:
    """Return the lake series that `spec` forecasts live, or "" if none. A source that grows is followed by default."""
    if spec.follow:
        return spec.follow
    scheme = get_scheme(spec.source)
    if scheme == "lake":
        return spec.source
    if scheme == "yahoo" or is_exchange(spec.source):
        return derive_series_name(spec.source, spec.reading)
    return ""


def _load_base_spec(spec: Spec | str | Path | None, preset: str | None) -> Spec:
    if spec is not None and preset:
        raise InputError("Give either a preset or a spec, not both.", code="conflicting_options")
    if isinstance(spec, Spec):
        return spec
    if spec:
        return Spec.load(spec)
    if preset:
        return Spec.from_preset(preset)
    return Spec()
