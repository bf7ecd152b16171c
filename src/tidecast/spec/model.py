"""`Spec`, the root of a model's settings."""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, field_validator, model_validator

from tidecast.core.atomic import replace_atomically
from tidecast.core.errors import create_unknown_name_error
from tidecast.core.plugins import PINNED_PREFIX
from tidecast.spec.base import StrictModel, read_yaml
from tidecast.spec.costs import TradingCosts
from tidecast.spec.monitoring import MonitoringConfig
from tidecast.spec.source import ExogenousSeriesConfig, ReadOptions
from tidecast.spec.training import (
    DecompositionConfig,
    FoldConfig,
    MemberConfig,
    SelectionConfig,
    TuningConfig,
    WeightingConfig,
)

BUILT_IN_FEATURE_GROUPS = (
    "close",
    "candle",
    "returns",
    "indicators",
    "volume",
    "flow",
    "volatility",
    "calendar",
    "extra",
    "modes",
)
MODEL_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$"
POLICY_KEYS = ("promotion", "min_outcomes", "follow", "monitoring")  # See `tidecast.spec.policy.Policy`.
STARTER_SPEC_PATH = Path(__file__).with_name("starter.yaml")

_PRESET_DIRECTORY = Path(__file__).with_name("presets")
_SERIES_NAME_PATTERN = r"[a-z0-9][a-z0-9_.-]{0,99}"
_DEFAULT_MEMBERS = (MemberConfig(name="ridge"), MemberConfig(name="xgboost"), MemberConfig(name="mlp"))
# The graph outputs that each learned blend adds. `stack` takes the output of `attention` as an input.
_LEARNED_BLEND_OUTPUTS = {"attention": ["attention"], "stack": ["attention", "stack"]}
# These keys define the forecasting task and its evaluation, as opposed to the method.
_TASK_KEYS = ("name", "source", "reading", "target", "purge", "horizons", "folds", "costs", "follow", "monitoring")
_NON_RECIPE_KEYS = {*_TASK_KEYS, "promotion", "min_outcomes", "workers", "tuning"}

Horizon = Annotated[int, Field(ge=1, le=10_000)]


def list_presets() -> list[str]:
    """Return the names that `Spec.from_preset` accepts, sorted."""
    return sorted(path.stem for path in _PRESET_DIRECTORY.glob("*.yaml"))


def _split_list(value: Any) -> Any:
    """Accept a list that is written as `1,24`, or as a single value."""
    if isinstance(value, str | int):
        return str(value).replace(",", " ").split()
    return value


class Spec(StrictModel):
    """Every setting that determines a model and its evaluation. `docs/spec.md` describes each key."""

    name: str = Field("model", pattern=MODEL_NAME_PATTERN)
    source: str = ""
    reading: ReadOptions = ReadOptions()
    target: str = ""  # the label column of a wide table, which has no prices
    purge: int | None = Field(None, ge=1, le=10_000)  # rows that one label spans; estimated by default
    horizons: tuple[Horizon, ...] = Field((1,), min_length=1, max_length=64)
    features: tuple[str, ...] = Field(BUILT_IN_FEATURE_GROUPS, min_length=1)
    lookback: int | None = Field(None, ge=32, le=20_000)  # bars that a feature may read; chosen from the data if None
    columns: tuple[str, ...] = ()  # user columns to use as inputs; columns that are not listed are ignored
    outside: tuple[ExogenousSeriesConfig, ...] = ()
    decompose: DecompositionConfig | None = None
    selection: SelectionConfig = SelectionConfig()
    weighting: WeightingConfig = WeightingConfig()
    members: tuple[MemberConfig, ...] = Field(_DEFAULT_MEMBERS, min_length=1)
    ranges: MemberConfig = MemberConfig(name="volatility")  # the model of the prediction intervals
    blend: Literal["drw", "mean", "attention", "stack"] = "drw"
    plugins: tuple[str, ...] = ()
    folds: FoldConfig = FoldConfig()
    costs: TradingCosts = TradingCosts()
    promotion: Literal["auto", "shadow", "manual"] = "auto"
    min_outcomes: int = Field(168, ge=10)  # live outcomes required before a version in shadow mode is evaluated
    follow: str = ""  # the lake series to forecast live
    monitoring: MonitoringConfig = MonitoringConfig()
    workers: int = Field(1, ge=1, le=256)  # processes or pods that train one member together
    seed: int = Field(0, ge=0, lt=2**31)
    tuning: TuningConfig | None = None

    @field_validator("members", mode="before")
    @classmethod
    def _expand_members(cls, members: Any) -> Any:
        members = _split_list(members)
        if isinstance(members, dict):
            members = [{name: settings} for name, settings in members.items()]
        if isinstance(members, list | tuple):
            return [MemberConfig.expand_shorthand(entry) for entry in members]
        return members

    @field_validator("ranges", mode="before")
    @classmethod
    def _expand_ranges(cls, entry: Any) -> Any:
        return MemberConfig.expand_shorthand(entry)

    @field_validator("horizons", "features", mode="before")
    @classmethod
    def _split_lists(cls, value: Any) -> Any:
        return _split_list(value)

    @field_validator("horizons")
    @classmethod
    def _sort_horizons(cls, horizons: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(horizons)))

    @field_validator("follow", mode="before")
    @classmethod
    def _normalize_followed_series(cls, source: Any) -> str:
        series_name = str(source or "").lower().removeprefix("lake:").strip()
        if not series_name:
            return ""
        if not re.fullmatch(_SERIES_NAME_PATTERN, series_name):
            raise ValueError("only a lake series can be followed, as in lake:eth. Create one with `tidecast ingest`")
        return f"lake:{series_name}"

    @model_validator(mode="after")
    def _validate_members(self) -> Self:
        member_names = [member.name for member in self.members]
        if len(set(member_names)) < len(member_names):
            raise ValueError(f"a member is listed twice in {', '.join(member_names)}")
        if self.ranges.name in member_names and self.ranges.settings:
            raise ValueError(f"put the settings of {self.ranges.name} under `members`, not under `ranges`")
        return self

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if not self.target:
            if self.purge:
                raise ValueError("`purge` requires `target`. For bars, the purge gap is the longest horizon")
            return self
        uses_bar_settings = self.follow or self.outside or self.decompose or self.reading != ReadOptions()
        if uses_bar_settings or self.workers > 1 or self.has_learned_blend:
            raise ValueError(
                "`target` cannot be combined with `follow`, `outside`, `decompose`, `reading`, `workers`, "
                "or the blends `attention` and `stack`"
            )
        return self

    @classmethod
    def from_yaml(cls, text: str | bytes, label: str = "The spec") -> Self:
        """Parse a YAML document. `label` names it in error messages."""
        return cls.parse(read_yaml(text, label) or {})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a YAML file, and resolve the paths in its `plugins` against the file's directory."""
        path = Path(path)
        spec = cls.parse(read_yaml(path, f"The spec {path}") or {})
        plugins = [
            plugin if plugin.startswith(PINNED_PREFIX) else str((path.parent / plugin).resolve())
            for plugin in spec.plugins
        ]
        return spec.with_overrides(plugins=plugins)

    @classmethod
    def from_preset(cls, name: str) -> Self:
        """Load a built-in preset. An unknown `name` raises an `InputError` that lists the presets."""
        preset_names = list_presets()
        if name not in preset_names:
            raise create_unknown_name_error("preset", name, preset_names)
        return cls.load(_PRESET_DIRECTORY / f"{name}.yaml")

    def to_yaml(self) -> str:
        """Serialize every key, except the policy settings and `horizons` that were not given.

        A name keeps those unless a spec states them, so writing their defaults would reset them.
        """
        values = self.model_dump(mode="json")
        explicit_values = self.model_dump(mode="json", exclude_unset=True)
        for key in (*POLICY_KEYS, "horizons"):
            if key in explicit_values:
                values[key] = explicit_values[key]
            else:
                del values[key]
        return yaml.safe_dump(values, sort_keys=False)

    def save(self, path: str | Path) -> None:
        """Write the spec as YAML, atomically."""
        with replace_atomically(Path(path)) as temporary_path:
            temporary_path.write_text(self.to_yaml(), encoding="utf-8")

    def with_overrides(self, **overrides: Any) -> Self:
        """Return a validated copy. An override replaces its whole top-level key; sections are not merged."""
        explicit_values = {key: getattr(self, key) for key in self.model_fields_set}
        return self.parse(explicit_values | overrides)

    def to_baseline(self) -> Self:
        """Return the spec of the baseline for the same task: a random walk with GARCH(1,1)-t quantiles."""
        task_settings = {key: getattr(self, key) for key in (*_TASK_KEYS, *POLICY_KEYS)}
        return self.parse(task_settings | {"members": ["random_walk"], "ranges": "garch", "features": ["close"]})

    def is_same_job(self, other: "Spec") -> bool:
        """Return whether both specs give the same model and scores from the same bars. The policy is ignored."""
        keys = ("recipe", "target", "horizons", "folds", "costs")
        has_same_calendar = self.reading.calendar == other.reading.calendar
        return has_same_calendar and all(getattr(self, key) == getattr(other, key) for key in keys)

    @property
    def is_baseline(self) -> bool:
        return [member.name for member in self.members] == ["random_walk"] and self.ranges.name == "garch"

    @property
    def has_learned_blend(self) -> bool:
        """Whether the blend is a fitted model instead of a weighted mean of the members."""
        return self.blend in _LEARNED_BLEND_OUTPUTS

    @property
    def learners(self) -> dict[str, MemberConfig]:
        """Every model to fit, by name: the GARCH baseline, the interval model and the members."""
        return {config.name: config for config in (MemberConfig(name="garch"), self.ranges, *self.members)}

    @property
    def outputs(self) -> list[str]:
        """The names of the graph's point forecasts: the members, followed by any learned blends."""
        return [member.name for member in self.members] + _LEARNED_BLEND_OUTPUTS.get(self.blend, [])

    @property
    def recipe(self) -> str:
        """A hash of the forecasting method, independent of the task and its evaluation.

        It is stored with each version, so its value for an existing spec must never change.
        """
        settings = self.model_dump(mode="json", exclude=_NON_RECIPE_KEYS, exclude_defaults=True)
        settings["window"] = self.folds.window
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
