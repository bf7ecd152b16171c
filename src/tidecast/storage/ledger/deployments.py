"""Which version of each model is being served. Only the live step writes this, and the API follows it."""

from dataclasses import asdict, dataclass

from tidecast.storage.ledger.database import Database, build_latest_row_filter
from tidecast.storage.ledger.schema import switches


@dataclass(frozen=True)
class Deployment:
    """A version that has been served since the time `at`."""

    name: str
    version: int
    run_id: str
    at: int


class DeploymentRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, deployment: Deployment) -> None:
        """Append `deployment`, unless another replica of the live step has already deployed that version."""
        with self._database.acquire_lock("/switch"):
            current_deployment = self.get_current_by_model().get(deployment.name)
            if current_deployment and current_deployment.run_id == deployment.run_id:
                return
            with self._database.begin_transaction() as connection:
                connection.execute(switches.insert().values(asdict(deployment)))

    def get_current_by_model(self) -> dict[str, Deployment]:
        deployments = self._database.select_rows(
            Deployment, switches, build_latest_row_filter(switches, switches.c.name)
        )
        return {deployment.name: deployment for deployment in deployments}
