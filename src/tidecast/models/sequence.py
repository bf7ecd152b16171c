"""The base class of networks that read a window of feature rows."""

from pydantic import Field

from tidecast.models.network import Network


class SequenceNetwork(Network):
    """A network whose module maps (batch, lookback, inputs) to (batch, horizons). A subclass implements `build`.

    Attributes
    ----------
    lookback
        The number of feature rows in the window.
    dropout
        The dropout probability, for `build` to use.
    """

    lookback: int = Field(30, ge=1, le=2048)
    dropout: float = Field(0.2, ge=0, lt=1)
    max_steps: int | None = Field(1500, ge=1)
    # Early stopping is on by default, because a window of every feature is enough to memorize the training rows.
    patience: int | None = Field(4, ge=1)

    @property
    def window(self) -> int:
        return self.lookback
