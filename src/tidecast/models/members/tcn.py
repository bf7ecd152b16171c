"""A temporal convolutional network: causal convolutions with growing dilations (Bai et al., 2018)."""

from typing import Literal

from pydantic import Field, PositiveInt
from torch import nn

from tidecast.models.nn.layers import build_causal_convolutions
from tidecast.models.sequence import SequenceNetwork


class TCN(SequenceNetwork):
    filters: int = Field(64, ge=1)
    kernel: int = Field(3, ge=1)
    dilations: tuple[PositiveInt, ...] = Field((1, 2, 4, 8), min_length=1)  # one for each layer
    dense: int = Field(64, ge=1)  # the width of the dense layer
    reads: Literal["newest", "all"] = "newest"  # the steps of the last convolution that the dense layer reads

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        widths = [len(names)] + [self.filters] * len(self.dilations)
        last_step_only = self.reads == "newest"
        output_step_count = 1 if last_step_only else self.lookback
        return nn.Sequential(
            build_causal_convolutions(widths, self.dilations, self.kernel, self.lookback, self.dropout, last_step_only),
            nn.Flatten(),
            nn.Linear(self.filters * output_step_count, self.dense),
            nn.ReLU(),
            nn.Linear(self.dense, len(horizons)),
        )


MEMBERS = {"tcn": TCN}
