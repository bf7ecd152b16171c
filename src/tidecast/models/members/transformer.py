"""A Transformer encoder over the window (Vaswani et al., 2017)."""

from pydantic import Field
from torch import nn

from tidecast.models.nn.layers import TransformerEncoder
from tidecast.models.sequence import SequenceNetwork


class Transformer(SequenceNetwork):
    width: int = Field(64, ge=1)
    heads: int = Field(2, ge=1)
    depth: int = Field(2, ge=1)  # the number of encoder layers
    dropout: float = Field(0.1, ge=0, lt=1)

    def build_encoder(self, input_size: int) -> TransformerEncoder:
        return TransformerEncoder(input_size, self.lookback, self.width, self.heads, self.depth, self.dropout)

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        return nn.Sequential(self.build_encoder(len(names)), nn.Linear(self.width, len(horizons)))


MEMBERS = {"transformer": Transformer}
