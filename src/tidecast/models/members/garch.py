"""GARCH(1,1) with Student-t innovations (Bollerslev, 1987): the baseline for prediction intervals.

Its point forecast is the mean return of the training rows.
"""

import warnings
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tidecast.models.fit_returns import dither_zeros, select_fit_returns
from tidecast.models.member import Member, Training
from tidecast.models.nn.fitted_module import FittedModule
from tidecast.models.nn.tensors import to_tensor
from tidecast.spec import QUANTILES

STARTING_VALUES = ((0.05, 0.93, 6.0), (0.15, 0.80, 3.5))  # alpha, beta, nu
SIMULATED_PATHS = 20_000


class Garch(Member):
    gives_ranges: ClassVar[bool] = True
    requires_prices: ClassVar[bool] = True
    is_baseline: ClassVar[bool] = True

    def fit(self, data: Training) -> FittedModule:
        returns = dither_zeros(select_fit_returns(data.inputs))
        lag_count = len(data.inputs.returns) - len(data.inputs) + 1
        return FittedModule(GarchFilter(returns, lag_count, data.horizons), ("returns", "scale"))


class GarchParameters(NamedTuple):
    """`next variance = omega + alpha * innovation ** 2 + beta * variance`, with `nu` degrees of freedom."""

    omega: float
    alpha: float
    beta: float
    nu: float


def estimate_garch(innovations: np.ndarray) -> GarchParameters:
    """Estimate the parameters by maximum likelihood, for `innovations` with a mean square of 1.

    It keeps the best of several starts, because the optimizer can stop at its starting values and report convergence.

    Raises
    ------
    FloatingPointError
        If no start gives a finite likelihood.
    """
    from arch import arch_model

    model = arch_model(innovations, mean="zero", dist="t", rescale=False)
    with warnings.catch_warnings(action="ignore"):
        fits = [
            model.fit(starting_values=np.array([1 - alpha - beta, alpha, beta, nu]), disp="off", show_warning=False)
            for alpha, beta, nu in STARTING_VALUES
        ]
    finite_fits = [fit for fit in fits if np.isfinite(fit.loglikelihood)]
    if not finite_fits:
        raise FloatingPointError("the GARCH likelihood is not finite")
    best_fit = max(finite_fits, key=lambda fit: fit.loglikelihood)
    return GarchParameters(*best_fit.params)


class GarchFilter(nn.Module):
    """The variance recursion, estimated on `innovations` and unrolled over the newest `lag_count` of them.

    It maps innovations (batch, lag_count) and the scale (batch, 1) to the mean and quantiles, (batch, horizons, 8).
    """

    def __init__(self, innovations: np.ndarray, lag_count: int, horizons: tuple[int, ...]) -> None:
        super().__init__()
        self.root_mean_square = float(np.sqrt(np.mean(innovations**2)))
        if not self.root_mean_square:
            raise FloatingPointError("the price is constant in the training rows")
        parameters = estimate_garch(innovations / self.root_mean_square)
        omega, alpha, beta, _ = parameters

        # The next bar's variance. The variance before the window is taken to be the window's mean square.
        decay = beta ** np.arange(lag_count)[::-1]
        self.lag_weights = to_tensor(alpha * decay + beta**lag_count / lag_count)[:, None]
        self.variance_floor = float(omega * decay.sum())

        # The expected variance summed over a horizon is `slope * next variance + intercept`.
        horizon_bars = np.array(horizons)
        cumulative_persistence = np.cumsum(min(alpha + beta, 1) ** np.arange(horizon_bars[-1]))
        slope = cumulative_persistence[horizon_bars - 1]
        intercept = omega * (np.cumsum(cumulative_persistence) - cumulative_persistence)[horizon_bars - 1]
        self.slope_per_bar = to_tensor(slope / horizon_bars)
        self.intercept_per_bar = to_tensor(intercept / horizon_bars)

        sum_quantiles = _compute_sum_quantiles(parameters, horizons)
        self.standardized_quantiles = to_tensor(sum_quantiles / np.sqrt(slope + intercept)[:, None])
        self.drift = to_tensor(innovations.mean() * np.sqrt(horizon_bars))

    def forward(self, innovations: Tensor, scale: Tensor) -> Tensor:
        next_variance = (innovations / self.root_mean_square).square() @ self.lag_weights + self.variance_floor
        variance_per_bar = next_variance * self.slope_per_bar + self.intercept_per_bar
        deviation = variance_per_bar.sqrt() * self.root_mean_square / scale
        point = (self.drift / scale).unsqueeze(-1)
        return torch.cat([point, deviation.unsqueeze(-1) * self.standardized_quantiles], dim=-1)


def _compute_sum_quantiles(parameters: GarchParameters, horizons: tuple[int, ...]) -> np.ndarray:
    """Return the quantiles, (horizons, 7), of the sum of the next innovations when the next variance is 1.

    They are exact for one bar, and simulated with antithetic paths for more.
    """
    from scipy.special import stdtrit

    omega, alpha, beta, nu = parameters
    unit_variance_factor = np.sqrt(1 - 2 / nu)
    generator = np.random.default_rng(0)
    variance = np.ones(SIMULATED_PATHS)
    path_sums = np.zeros(SIMULATED_PATHS)
    quantiles_by_horizon = {}
    for step in range(1, horizons[-1] + 1):
        innovation = np.sqrt(variance) * generator.standard_t(nu, SIMULATED_PATHS) * unit_variance_factor
        variance = omega + alpha * innovation**2 + beta * variance
        path_sums += innovation
        if step in horizons:
            quantiles_by_horizon[step] = np.quantile([path_sums, -path_sums], QUANTILES)
    quantiles_by_horizon[1] = stdtrit(nu, QUANTILES) * unit_variance_factor
    return np.array([quantiles_by_horizon[horizon] for horizon in horizons])


MEMBERS = {"garch": Garch}
