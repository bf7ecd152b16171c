"""The spec's sections that configure training: members, folds, selection, weighting, decomposition and tuning."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field, JsonValue, field_validator, model_serializer

from tidecast.spec.base import StrictModel


class MemberConfig(StrictModel):
    """A member and its settings, written as `ridge` or as `xgboost: {depth: 6}`."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    settings: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def expand_shorthand(cls, entry: Any) -> Any:
        """Convert `name` or `{name: settings}` to this model's fields. Any other value is left to validation."""
        if isinstance(entry, str):
            return {"name": entry.strip().lower()}
        if isinstance(entry, dict) and len(entry) == 1 and "name" not in entry:
            [(name, settings)] = entry.items()
            return {"name": name, "settings": settings or {}}
        return entry

    @model_serializer
    def _serialize_shorthand(self) -> Any:
        return {self.name: self.settings} if self.settings else self.name


class FoldConfig(StrictModel):
    """The walk-forward folds.

    Attributes
    ----------
    start
        The fraction of the bars that precede the first fold.
    borders
        The first `as_of` of each fold. If given, it replaces `count` and `start`.
    window
        Train on at most this many of the most recent bars. By default the training window expands.
    """

    count: int = Field(5, ge=1, le=100)
    start: float = Field(0.5, ge=0.1, le=0.95)
    borders: tuple[datetime, ...] = ()
    window: int | None = Field(None, ge=100)

    @field_validator("borders")
    @classmethod
    def _normalize_borders(cls, borders: tuple[datetime, ...]) -> tuple[datetime, ...]:
        utc_borders = {border.replace(tzinfo=border.tzinfo or UTC).astimezone(UTC) for border in borders}
        return tuple(sorted(utc_borders))


class SelectionConfig(StrictModel):
    """Feature selection within each fold. Constant features are always dropped.

    Attributes
    ----------
    information, shap
        The number of features to keep by mutual information, and then by SHAP value. None skips that step.
    products
        The number of top features whose pairwise products are added.
    """

    information: int | None = Field(None, ge=1)
    shap: int | None = Field(None, ge=1)
    products: int = Field(0, ge=0, le=20)


class WeightingConfig(StrictModel):
    """The sample weights of training rows.

    Attributes
    ----------
    half_life
        The half-life of the time decay, as a fraction of the training rows. None disables the decay.
    outliers
        The fraction of rows that an Isolation Forest down-weights.
    """

    half_life: float | None = Field(0.5, ge=0.01)
    outliers: float = Field(0.0, ge=0, le=0.5)


class DecompositionConfig(StrictModel):
    """A decomposition of the trailing `window` closes into `modes` modes and a residual."""

    method: Literal["wavelet", "vmd", "emd"]
    window: int = Field(512, ge=16, le=8192)
    modes: int = Field(5, ge=1, le=12)


class TuningConfig(StrictModel):
    """The record of the hyperparameter search that produced a spec.

    Attributes
    ----------
    until
        The latest `as_of` that the search used. No fold starts before it.
    """

    trials: int = Field(ge=1)
    until: datetime
