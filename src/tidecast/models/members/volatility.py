"""The default range model: a small network for the scale and shape of the return, trained on the quantile loss."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from tidecast.models.member import Training
from tidecast.models.network import Network
from tidecast.models.nn.calendar_embedding import CALENDAR_FEATURES, CalendarEmbedding, CalendarScaler
from tidecast.models.nn.losses import compute_quantile_loss
from tidecast.models.nn.scaler import Scaler

# The untrained network's output: the quantiles of a Student-t with 4 degrees of freedom, in units of the scale.
PRIOR_QUANTILES = (-1.42, -1.02, -0.49, 0.0, 0.49, 1.02, 1.42)
OUTPUTS_PER_HORIZON = 1 + len(PRIOR_QUANTILES)  # the log scale, then an adjustment of each quantile
# Factors that slow the learning of the linear term and of the shape, relative to the other terms.
LINEAR_GAIN = 0.3
SHAPE_GAIN = 0.3
MAX_LOG_SCALE = 6


class Volatility(Network):
    gives_ranges: ClassVar[bool] = True

    width: int = Field(32, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    epochs: int = Field(8, ge=1)
    max_steps: int | None = Field(600, ge=1)
    batch: int = Field(512, ge=2)
    rate: float = Field(0.006, gt=0)
    weight_decay: float = Field(1.0, ge=0)
    cosine: bool = True

    def scaler(self, data: Training) -> Scaler:
        if self.features is not None:
            return CalendarScaler(data, data.columns(self.features))
        # Feature selection ranks by information about the direction, not the scale, so every feature is kept.
        return CalendarScaler(data, np.arange(len(data.inputs.names)))

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        return QuantileNetwork(len(names) - len(CALENDAR_FEATURES), horizons, self.width, self.dropout)

    def objective(self, output: Tensor, targets: Tensor) -> Tensor:
        return compute_quantile_loss(output[..., 1:], targets)


class QuantileNetwork(nn.Module):
    """Predicts quantiles as a scale times a shape, from the newest row. Its point forecast is their mean."""

    damping: Tensor
    prior_quantiles: Tensor

    def __init__(self, input_size: int, horizons: tuple[int, ...], width: int, dropout: float) -> None:
        super().__init__()
        self.horizon_count = len(horizons)
        output_layer = nn.Linear(width, OUTPUTS_PER_HORIZON * self.horizon_count)
        self.mlp = nn.Sequential(nn.Linear(input_size, width), nn.GELU(), nn.Dropout(dropout), output_layer)
        self.linear = nn.Linear(input_size, self.horizon_count)
        self.calendar_embedding = CalendarEmbedding(self.horizon_count)
        for parameter in (*output_layer.parameters(), *self.linear.parameters()):
            nn.init.zeros_(parameter)
        # A long horizon has few independent outcomes, so its deviations from the prior are damped more.
        self.register_buffer("damping", torch.tensor(horizons).float() ** -0.25)
        self.register_buffer("prior_quantiles", torch.tensor(PRIOR_QUANTILES))

    def forward(self, window: Tensor) -> Tensor:
        values = window[:, -1, : -len(CALENDAR_FEATURES)]
        calendar = window[:, -1, -len(CALENDAR_FEATURES) :]
        mlp_output = self.mlp(values).view(-1, self.horizon_count, OUTPUTS_PER_HORIZON)
        log_scale = LINEAR_GAIN * self.linear(values) + self.calendar_embedding(calendar) + mlp_output[..., 0]
        log_scale = log_scale * self.damping
        shape = self.prior_quantiles + SHAPE_GAIN * mlp_output[..., 1:] * self.damping.square().unsqueeze(-1)
        quantiles = log_scale.clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp().unsqueeze(-1) * shape
        return torch.cat([quantiles.mean(dim=-1, keepdim=True), quantiles], dim=-1)


MEMBERS = {"volatility": Volatility}
