"""Search spaces: for each tuned learner, the values that some of its settings may take."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import model_validator

from tidecast.core.errors import InputError, create_unknown_name_error
from tidecast.spec import MemberConfig, Spec, StrictModel, read_yaml
from tidecast.training.tuning.default_spaces import DEFAULT_SPACES

SearchSpace = dict[str, BaseDistribution]  # By the name of the setting.
SpaceSource = Mapping[str, Any] | str | Path | None  # A mapping, the path of a YAML file, or None for the defaults.


class _NumericRange(StrictModel):
    """A range of integers if both bounds are integers, and otherwise of real numbers."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be less than `high`, and greater than 0 if `log` is set")
        return self


def build_search_spaces(spec: Spec, source: SpaceSource) -> dict[str, SearchSpace]:
    """Build the search space of each learner that `source` names.

    Raises
    ------
    InputError
        With the code `empty_search_space`, `invalid_search_space`, or `unknown_name` for a learner not in `spec`.
    """
    definitions = _load_space_definitions(spec, source)
    tunable_names = {config.name for config in (*spec.members, spec.ranges)}
    spaces = {}
    for name, settings in definitions.items():
        if name not in tunable_names:
            raise create_unknown_name_error("member of this spec", name, tunable_names)
        spaces[name] = {key: _parse_distribution(f"{name}.{key}", values) for key, values in settings.items()}
    return spaces


def decode_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a trial's parameters to settings. Optuna stores only scalars, so each choice is encoded as JSON."""
    return {key: json.loads(value) if isinstance(value, str) else value for key, value in parameters.items()}


def with_member_settings(spec: Spec, name: str, settings: Mapping[str, Any]) -> Spec:
    """Return a copy of `spec` in which `settings` override those of the member, or else the range model, `name`."""

    def apply_settings(config: MemberConfig) -> MemberConfig:
        if config.name != name:
            return config
        return MemberConfig(name=name, settings={**config.settings, **settings})

    if any(config.name == name for config in spec.members):
        return spec.with_overrides(members=[apply_settings(config) for config in spec.members])
    return spec.with_overrides(ranges=apply_settings(spec.ranges))


def list_grid_values(distribution: Any) -> list[Any]:
    """List the values that a grid search tries: every choice, or the bounds and the midpoint of a range."""
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    low = distribution.low
    high = distribution.high
    midpoint = (low * high) ** 0.5 if distribution.log else (low + high) / 2
    if isinstance(distribution, IntDistribution):
        midpoint = round(midpoint)
    return sorted({low, midpoint, high})


def _load_space_definitions(spec: Spec, source: SpaceSource) -> Mapping[str, Mapping[str, Any]]:
    definitions: Any
    if source is None:
        definitions = {
            config.name: DEFAULT_SPACES[config.name] for config in spec.members if config.name in DEFAULT_SPACES
        }
    elif isinstance(source, Mapping):
        definitions = source
    else:
        definitions = read_yaml(Path(source), "The search space")
    if not _is_nonempty_mapping(definitions) or not all(map(_is_nonempty_mapping, definitions.values())):
        raise InputError(
            "The search space is empty. Give a --space file such as `xgboost: {depth: [3, 5, 7]}`.",
            code="empty_search_space",
        )
    return definitions


def _is_nonempty_mapping(value: object) -> bool:
    return isinstance(value, Mapping) and len(value) > 0


def _parse_distribution(setting_path: str, values: Any) -> BaseDistribution:
    """Parse a list of choices, or a mapping with `low`, `high` and optionally `log`."""
    if isinstance(values, Mapping):
        try:
            bounds = _NumericRange.parse(values)
        except InputError as error:
            raise InputError(f"The range of {setting_path}: {error}", code="invalid_search_space") from None
        if isinstance(bounds.low, int) and isinstance(bounds.high, int):
            return IntDistribution(bounds.low, bounds.high, log=bounds.log)
        return FloatDistribution(bounds.low, bounds.high, log=bounds.log)
    if not isinstance(values, list | tuple) or not values:
        raise InputError(
            f"{setting_path} is {values!r}. Give a list of choices, or a range such as {{low: 1, high: 9}}.",
            code="invalid_search_space",
        )
    distinct_choices = dict.fromkeys(json.dumps(value, default=str) for value in values)
    return CategoricalDistribution(list(distinct_choices))
