"""The spec's `costs` section."""

from pydantic import Field

from tidecast.spec.base import StrictModel


class TradingCosts(StrictModel):
    """The costs that the backtest and the monitor charge for trading on a forecast.

    Attributes
    ----------
    fee
        A fraction of the amount traded, paid on entry and on exit.
    slippage
        The adverse difference between each fill and the close, as a fraction of the close. At least half of the
        inferred tick size is charged.
    delay
        The number of bars from a forecast to the close at which its order is filled.
    """

    fee: float = Field(0.001, ge=0, lt=0.1)
    slippage: float = Field(0.0, ge=0, lt=0.1)
    delay: int = Field(0, ge=0, le=10_000)

    @property
    def one_way(self) -> float:
        """The cost of one entry or one exit as a fraction of the amount traded, unless a coarse tick raises it."""
        return self.fee + self.slippage
