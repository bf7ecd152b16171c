"""The identity of a registered model version."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from tidecast.storage.ledger.decisions import Decision
    from tidecast.storage.ledger.deployments import Deployment


@dataclass(frozen=True)
class Version:
    """Version `number` of the model `name`. The MLflow run `run_id` holds its artifacts."""

    name: str
    number: int
    run_id: str

    @classmethod
    def from_record(cls, record: "Decision | Deployment") -> Self:
        """Return the version that a ledger row refers to."""
        return cls(record.name, record.version, record.run_id)
