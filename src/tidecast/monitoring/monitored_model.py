"""A model version together with everything that the monitor needs to evaluate it."""

from dataclasses import dataclass

from tidecast.bundle.drift_reference import DriftReference
from tidecast.bundle.forecaster import Forecaster
from tidecast.bundle.io import open_bundle
from tidecast.promotion.state import ModelState, load_model_state
from tidecast.registry.version import Version
from tidecast.serving.live_forecaster import bind_to_lake
from tidecast.serving.series_reader import SeriesReader
from tidecast.workspace import Workspace

CHECKS_PER_WINDOW = 8


@dataclass(frozen=True)
class MonitoredModel:
    """A version's forecaster, its drift reference, and a reader of the series that it follows."""

    version: Version
    forecaster: Forecaster
    reference: DriftReference
    series_reader: SeriesReader

    @property
    def check_interval_bars(self) -> int:
        """The number of bars between two looks of the statistical rules."""
        return max(self.reference.window // CHECKS_PER_WINDOW, 1)

    @property
    def hold_bar_count(self) -> int:
        """For how many bars a defect of the feed suspends adaptation and retraining: while a forecast reads it."""
        return max(self.forecaster.history_bars, self.reference.window)

    @property
    def drift_bar_count(self) -> int:
        """The number of bars that give the features of one drift window."""
        return self.reference.window + self.forecaster.featurizer.lookback - 1


def load_monitored_model(
    workspace: Workspace, version: Version, model_state: ModelState | None = None
) -> MonitoredModel:
    """Open the bundle of `version` for monitoring, with the policy in `model_state` (default: the ledger's).

    Raises
    ------
    InputError
        With the code `no_followed_series` if its spec has no `follow`, or `batch_only` if it is a wide-table model.
    """
    bundle_directory = workspace.registry.fetch_bundle_directory(version)
    model_state = model_state or load_model_state(workspace, version.name)
    forecaster = bind_to_lake(open_bundle(workspace, bundle_directory), model_state)
    return MonitoredModel(
        version=version,
        forecaster=forecaster,
        reference=DriftReference.read(bundle_directory),
        series_reader=SeriesReader(workspace.lake, forecaster.manifest),
    )
