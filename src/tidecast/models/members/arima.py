"""ARIMA(p, 1, q) on the log price, without drift (Box and Jenkins, 1970), as a finite filter of past returns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.optimize import least_squares
from scipy.signal import lfilter
from torch import Tensor, nn

from tidecast.models.fit_returns import select_fit_returns
from tidecast.models.member import Member, Training
from tidecast.models.nn.fitted_module import FittedModule
from tidecast.models.nn.tensors import to_tensor

# With a partial autocorrelation near 1, the model would depend on more history than the finite filter has.
MAX_PARTIAL_AUTOCORRELATION = 0.95


@dataclass(frozen=True)
class ARMA:
    """The model `ar(B) returns = ma(B) innovations`. Both lag polynomials have a first coefficient of 1."""

    ar: np.ndarray
    ma: np.ndarray

    def compute_innovations(self, returns: np.ndarray) -> np.ndarray:
        """Return the one-step prediction errors, assuming zeros before the first return."""
        return lfilter(self.ar, self.ma, returns)

    def compute_cumulative_response(self, bar_count: int) -> np.ndarray:
        """Return the change of the log price 0, 1, ..., `bar_count - 1` bars after a unit innovation."""
        return lfilter(self.ma, self.ar, np.ones(bar_count))


class ARIMA(Member):
    requires_prices: ClassVar[bool] = True

    p: int = Field(2, ge=0, le=24)  # the autoregressive order
    q: int = Field(1, ge=0, le=24)  # the moving-average order

    def estimate_arma(self, returns: np.ndarray) -> ARMA:
        """Estimate a stationary and invertible model by conditional least squares."""
        parameters = np.zeros(self.p + self.q)
        if len(parameters) and returns.std():
            standardized = (returns - returns.mean()) / returns.std()

            def compute_residuals(candidate: np.ndarray) -> np.ndarray:
                # Appending the parameters is a weak ridge penalty. It identifies AR and MA roots that cancel.
                return np.append(self._to_arma(candidate).compute_innovations(standardized), candidate)

            parameters = least_squares(compute_residuals, parameters, ftol=1e-7).x
        return self._to_arma(parameters)

    def fit(self, data: Training) -> FittedModule:
        returns = select_fit_returns(data.inputs)
        lag_count = len(data.inputs.returns) - len(data.inputs) + 1
        module = self.build_filter(self.estimate_arma(returns), returns, lag_count, data.horizons)
        return FittedModule(module, ("returns", "scale"))

    def build_filter(self, model: ARMA, returns: np.ndarray, lag_count: int, horizons: tuple[int, ...]) -> nn.Module:
        """Build the module that forecasts from the newest `lag_count` returns. `model` was estimated on `returns`."""
        return ArmaFilter(model, lag_count, horizons)

    def _to_arma(self, parameters: np.ndarray) -> ARMA:
        return ARMA(_to_stable_polynomial(parameters[: self.p]), _to_stable_polynomial(parameters[self.p :]))


class ArmaFilter(nn.Module):
    """The conditional mean of each horizon's return, as a linear function of the newest `lag_count` returns."""

    def __init__(self, model: ARMA, lag_count: int, horizons: tuple[int, ...]) -> None:
        super().__init__()
        response = model.compute_cumulative_response(lag_count + horizons[-1])
        weights = []
        for horizon in horizons:
            remaining_response = response[horizon : horizon + lag_count] - response[:lag_count]
            # Innovations are a linear filter of returns, and filters commute, so this gives weights on the returns.
            weights.append(model.compute_innovations(remaining_response) / horizon**0.5)
        self.weights = to_tensor(np.array(weights).T[::-1])

    def forward(self, returns: Tensor, scale: Tensor) -> Tensor:
        return returns @ self.weights / scale


def _to_stable_polynomial(parameters: np.ndarray) -> np.ndarray:
    """Map unconstrained parameters to a polynomial with no root in the unit circle, by the Levinson recursion."""
    polynomial = np.ones(1)
    for partial_autocorrelation in MAX_PARTIAL_AUTOCORRELATION * np.tanh(parameters):
        padded = np.append(polynomial, 0)
        polynomial = padded + partial_autocorrelation * padded[::-1]
    return polynomial


MEMBERS = {"arima": ARIMA}
