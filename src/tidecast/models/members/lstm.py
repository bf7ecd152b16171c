"""Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

from typing import ClassVar

from pydantic import Field, PositiveInt
from torch import nn

from tidecast.models.nn.layers import ByteDropout, LastStep, RecurrentStack
from tidecast.models.sequence import SequenceNetwork


class LSTM(SequenceNetwork):
    layer_type: ClassVar[type[nn.LSTM | nn.GRU]] = nn.LSTM
    cpu_bfloat16: ClassVar[bool] = True

    layers: tuple[PositiveInt, ...] = Field((50,), min_length=1)  # the width of each layer

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        return nn.Sequential(
            RecurrentStack(self.layer_type, len(names), self.layers, self.dropout),
            LastStep(),
            ByteDropout(self.dropout),
            nn.Linear(self.layers[-1], len(horizons)),
        )


MEMBERS = {"lstm": LSTM}
