"""The spec's `monitoring` section."""

from pydantic import Field

from tidecast.spec.base import StrictModel
from tidecast.spec.source import Interval


class MonitoringConfig(StrictModel):
    """The thresholds of the monitor's rules.

    Attributes
    ----------
    drift_sigma
        Retrain when the drift statistic exceeds this many standard deviations. None disables the rule.
    window
        The number of bars in a drift window. By default it depends on the bar interval.
    reference
        The number of most recent training bars that a drift window is compared with. The default depends likewise.
    min_sharpe
        Retrain when the annualized Sharpe ratio over `sharpe_window` is below this. None disables the rule.
    rollback
        Whether to roll back a new champion whose live loss is significantly higher than the baseline's.
    """

    drift_sigma: float | None = Field(2.0, gt=0)
    window: int | None = Field(None, ge=10, le=200_000)
    reference: int | None = Field(None, ge=100, le=2_000_000)
    min_sharpe: float | None = 1.5
    sharpe_window: Interval = "30d"
    rollback: bool = True
