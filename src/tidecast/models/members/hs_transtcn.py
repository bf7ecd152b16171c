"""HS-TransTCN: a Transformer encoder and a TCN, mixed by a learned gate, with a loss that is weighted by horizon."""

from typing import Literal

import pandas as pd
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tidecast.core.errors import InputError
from tidecast.models.members.transformer import Transformer
from tidecast.models.nn.layers import build_causal_convolutions


class HSTransTCN(Transformer):
    lookback: int = Field(12, ge=1, le=2048)
    kernel: int = Field(3, ge=1)
    dilations: tuple[PositiveInt, ...] = Field((1, 2, 4, 8), min_length=1)  # one for each layer of the TCN
    gate: Literal["shared", "per_horizon"] = "shared"
    horizon_weights: tuple[PositiveFloat, ...] | None = None  # shortest horizon first; by default 1, 1/2, 1/3, ...

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        if self.horizon_weights is not None and len(self.horizon_weights) != len(horizons):
            raise InputError(
                f"`horizon_weights` has length {len(self.horizon_weights)}, and `horizons` has length {len(horizons)}. "
                "Provide one weight per horizon.",
                code="horizon_weights_mismatch",
            )
        widths = [len(names)] + [self.width] * len(self.dilations)
        convolutions = build_causal_convolutions(
            widths, self.dilations, self.kernel, self.lookback, self.dropout, last_step_only=True
        )
        gate_count = 1 if self.gate == "shared" else len(horizons)
        return GatedMixture(self.build_encoder(len(names)), convolutions, self.width, horizons, gate_count)

    def objective(self, output: Tensor, targets: Tensor) -> Tensor:
        horizon_count = output.shape[1]
        weights = output.new_tensor(self.horizon_weights or [1 / rank for rank in range(1, horizon_count + 1)])
        root_weights = (weights / weights.mean()).sqrt()
        return super().objective(output * root_weights, targets * root_weights)


class GatedMixture(nn.Module):
    """`gate * Transformer + (1 - gate) * TCN`, with one linear head that both share."""

    def __init__(
        self, encoder: nn.Module, convolutions: nn.Module, width: int, horizons: tuple[int, ...], gate_count: int
    ) -> None:
        super().__init__()
        self.horizons = horizons
        self.encoder = encoder
        self.convolutions = convolutions
        self.gate_logits = nn.Parameter(torch.zeros(gate_count))
        self.head = nn.Linear(width, len(horizons))

    def forward(self, window: Tensor) -> Tensor:
        # The head is linear, so mixing its outputs is equivalent to mixing the two hidden states.
        gate = self.gate_logits.sigmoid()
        return gate * self.head(self.encoder(window)) + (1 - gate) * self.head(self.convolutions(window)[:, -1])

    def explain(self, window: Tensor) -> dict[str, pd.Series]:
        gate = self.gate_logits.sigmoid().expand(len(self.horizons)).numpy()
        return {"gate: the Transformer's share": pd.Series(gate, pd.Index(self.horizons, name="horizon"))}


MEMBERS = {"hs_transtcn": HSTransTCN}
