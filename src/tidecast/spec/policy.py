"""The settings that belong to a model's name, and not to one of its versions."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from tidecast.spec.base import StrictModel
from tidecast.spec.model import POLICY_KEYS, Spec
from tidecast.spec.monitoring import MonitoringConfig

_MONITORING_PREFIX = "monitoring."


class Policy(StrictModel):
    """How a model is promoted, served and monitored. Each field is the spec key of the same name."""

    promotion: Literal["auto", "shadow", "manual"]
    min_outcomes: int
    follow: str
    monitoring: MonitoringConfig

    @classmethod
    def from_spec(cls, spec: Spec) -> Self:
        return cls(**{key: getattr(spec, key) for key in POLICY_KEYS})

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read the `policy` of a decision, which can have other keys too."""
        return cls(**{key: record[key] for key in POLICY_KEYS})

    def to_record(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_settings(self) -> dict[str, Any]:
        """Return every value by its dotted key, such as `promotion` or `monitoring.drift_sigma`."""
        return _flatten_settings(self.to_record())

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with the values in `settings`, which has dotted keys."""
        record = self.to_record()
        for key, value in settings.items():
            section = record["monitoring"] if key.startswith(_MONITORING_PREFIX) else record
            section[key.removeprefix(_MONITORING_PREFIX)] = value
        return self.parse(record)

    def apply_to(self, spec: Spec) -> Spec:
        """Return `spec` with this policy in place of its own."""
        return spec.model_copy(update=dict(self))


def get_explicit_settings(spec: Spec) -> dict[str, Any]:
    """Return the policy settings that were given for `spec`, by dotted key, without those left at their default."""
    return _flatten_settings(spec.model_dump(mode="json", include=set(POLICY_KEYS), exclude_unset=True))


def _flatten_settings(record: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in record.items() if key != "monitoring"}
    return settings | {_MONITORING_PREFIX + key: value for key, value in record.get("monitoring", {}).items()}
