"""ARIMA for the conditional mean, with GARCH(1,1)-t on its innovations for the quantiles."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from tidecast.models.members.arima import ARIMA, ARMA, ArmaFilter
from tidecast.models.members.garch import GarchFilter
from tidecast.models.nn.tensors import to_tensor

WHITENING_TAPS = 64  # the number of returns from which each innovation is computed


class ARIMAGarch(ARIMA):
    gives_ranges: ClassVar[bool] = True

    def build_filter(self, model: ARMA, returns: np.ndarray, lag_count: int, horizons: tuple[int, ...]) -> nn.Module:
        return ArmaGarchFilter(model, returns, lag_count, horizons)


class ArmaGarchFilter(nn.Module):
    """Maps the newest `lag_count` returns to the mean and seven quantiles, of shape (batch, horizons, 8)."""

    def __init__(self, model: ARMA, returns: np.ndarray, lag_count: int, horizons: tuple[int, ...]) -> None:
        super().__init__()
        self.mean_filter = ArmaFilter(model, lag_count, horizons)
        self.garch_filter = GarchFilter(model.compute_innovations(returns), lag_count, horizons)
        unit_impulse = np.eye(1, WHITENING_TAPS)[0]
        self.whitening_kernel = to_tensor(model.compute_innovations(unit_impulse)[::-1]).view(1, 1, WHITENING_TAPS)
        # An innovation also moves later returns, which scales the standard deviation of their sum.
        squared_response = model.compute_cumulative_response(horizons[-1]) ** 2
        self.deviation_factor = to_tensor([[np.sqrt(squared_response[:horizon].mean())] for horizon in horizons])

    def forward(self, returns: Tensor, scale: Tensor) -> Tensor:
        padding = WHITENING_TAPS - 1
        innovations = torch.conv1d(returns.unsqueeze(1), self.whitening_kernel, padding=padding)[:, 0, :-padding]
        mean = self.mean_filter(returns, scale).unsqueeze(-1)
        innovation_quantiles = self.garch_filter(innovations, scale)[..., 1:]
        return torch.cat([mean, mean + innovation_quantiles * self.deviation_factor], dim=-1)


MEMBERS = {"arima_garch": ARIMAGarch}
