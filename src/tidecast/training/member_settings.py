"""The settings that a version's members were fitted with, including the defaults that its spec leaves out.

`Spec.recipe` omits defaults, so it cannot tell that a release has changed one.
"""

import json
from pathlib import Path
from typing import Any, TypeAlias

from tidecast.bundle.manifest import BaseManifest
from tidecast.core.plugins import Plugins
from tidecast.models.members import create_member
from tidecast.spec import MemberConfig, Spec

MemberSettings: TypeAlias = dict[str, dict[str, Any]]  # By member, and then by setting.

# The built-in members' defaults at the time when manifests had no `member_settings`. This file must never change.
_UNRECORDED_DEFAULTS_PATH = Path(__file__).with_name("bundle_1_member_defaults.json")


def resolve_member_settings(spec: Spec, plugins: Plugins) -> MemberSettings:
    """Return every setting of the spec's members and interval model, with this release's defaults."""
    return {
        config.name: create_member(spec, config.name, plugins).model_dump(mode="json")
        for config in (spec.ranges, *spec.members)
    }


def read_member_settings(manifest: BaseManifest) -> MemberSettings:
    """Return the settings that a version was fitted with."""
    if manifest.member_settings:
        return manifest.member_settings
    defaults = json.loads(_UNRECORDED_DEFAULTS_PATH.read_bytes())
    configs = (manifest.spec.ranges, *manifest.spec.members)
    return {config.name: defaults.get(config.name, {}) | config.settings for config in configs}


def find_changed_settings(settings: MemberSettings, other_settings: MemberSettings) -> MemberSettings:
    """Return the entries of `settings` that have another value in `other_settings`. Keys in only one are ignored."""
    changes = {}
    for name, values in settings.items():
        other_values = other_settings.get(name, {})
        changed_values = {key: value for key, value in values.items() if other_values.get(key, value) != value}
        if changed_values:
            changes[name] = changed_values
    return changes


def is_same_method(manifest: BaseManifest, other: BaseManifest) -> bool:
    """Return whether two versions have one recipe and the same member settings, whether stated or by default."""
    if _compute_structure_hash(manifest.spec) != _compute_structure_hash(other.spec):
        return False
    return not find_changed_settings(read_member_settings(manifest), read_member_settings(other))


def pin_member_settings(manifest: BaseManifest, plugins: Plugins) -> Spec:
    """Return a version's spec, in which each default that has changed since is stated with its former value."""
    spec = manifest.spec
    changes = find_changed_settings(read_member_settings(manifest), resolve_member_settings(spec, plugins))

    def pin_settings(config: MemberConfig) -> MemberConfig:
        return MemberConfig(name=config.name, settings=changes.get(config.name, {}) | config.settings)

    members = [pin_settings(member) for member in spec.members]
    is_ranges_member = any(member.name == spec.ranges.name for member in members)
    return spec.with_overrides(members=members, ranges=spec.ranges if is_ranges_member else pin_settings(spec.ranges))


def _compute_structure_hash(spec: Spec) -> str:
    """Hash the recipe without its member settings."""
    return spec.with_overrides(members=[member.name for member in spec.members], ranges=spec.ranges.name).recipe
