"""A multilayer perceptron on the newest feature row."""

from itertools import pairwise
from typing import Annotated

from pydantic import Field, PositiveInt
from torch import nn

from tidecast.models.network import Network


class MLP(Network):
    layers: tuple[PositiveInt, ...] = Field((64, 32), min_length=1)  # the width of each hidden layer
    # The dropout probability after each hidden layer, in order. Layers beyond its length have no dropout.
    dropout: tuple[Annotated[float, Field(ge=0, lt=1)], ...] = (0.2,)
    batch_norm: bool = False
    epochs: int = Field(6, ge=1)
    max_steps: int | None = Field(400, ge=1)
    batch: int = Field(512, ge=2)
    rate: float = Field(0.004, gt=0)
    weight_decay: float = Field(1.0, ge=0)
    cosine: bool = True

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        network = nn.Sequential(nn.Flatten())
        for index, (input_size, output_size) in enumerate(pairwise((len(names), *self.layers))):
            network.append(nn.Linear(input_size, output_size))
            if self.batch_norm:
                network.append(nn.BatchNorm1d(output_size))
            network.append(nn.GELU())
            if index < len(self.dropout):
                network.append(nn.Dropout(self.dropout[index]))
        network.append(nn.Linear(self.layers[-1], len(horizons)))
        return network


MEMBERS = {"mlp": MLP}
