"""Seeded synthetic markets, for sources such as `sim:bars=5000,seed=1,signal=0.2`."""

import numpy as np
import pandas as pd
from pydantic import Field

from tidecast.core.errors import InputError
from tidecast.core.time import HOUR_NS
from tidecast.data.calendar import Calendar
from tidecast.spec.base import StrictModel

START_TIME_NS = pd.Timestamp("2020-01-01", tz="UTC").value
GARCH_ALPHA = 0.08
GARCH_BETA = 0.9
DEGREES_OF_FREEDOM = 6
INITIAL_PRICE = 100


class SimulationConfig(StrictModel):
    """The options of a `sim:` source.

    Attributes
    ----------
    bars : int
        Number of bars. A longer simulation extends a shorter one that has the same other options.
    seed : int
    volatility : float
        Unconditional standard deviation of the innovation of a one-bar log return.
    signal : float
        AR(1) coefficient of the log returns.
    break_at : int, optional
        Index of the first bar of a second regime.
    break_volatility : float
        Volatility of the second regime, as a multiple of `volatility`.
    break_signal : float, optional
        AR(1) coefficient of the second regime; by default `signal`.
    """

    bars: int = Field(5000, ge=2, le=20_000_000)
    seed: int = Field(0, ge=0)
    volatility: float = Field(0.005, gt=0, le=0.2)
    signal: float = Field(0.0, gt=-1, lt=1)
    break_at: int | None = Field(None, ge=0)
    break_volatility: float = Field(3.0, gt=0)
    break_signal: float | None = Field(None, gt=-1, lt=1)


def simulate_market(config: SimulationConfig, step_ns: int = HOUR_NS) -> pd.DataFrame:
    """Simulate bars whose log returns follow AR(1)-GARCH(1,1) with Student-t innovations (Bollerslev, 1987).

    Returns
    -------
    DataFrame
        A canonical frame of `config.bars` bars of length `step_ns` from 2020-01-01, with OHLC prices, `volume` and
        `taker_buy_volume`.
    """
    bar_count = config.bars
    if START_TIME_NS + step_ns * bar_count > pd.Timestamp.max.value:
        raise InputError(
            f"bars={bar_count} at this interval would run past the year 2262. Reduce `bars` or `interval`.",
            code="simulation_too_long",
        )
    # One generator per quantity, so that the first bars do not depend on the number of bars.
    seeds = np.random.SeedSequence(config.seed).spawn(4)
    innovation_rng, wick_rng, volume_rng, order_flow_rng = map(np.random.default_rng, seeds)

    innovations = innovation_rng.standard_t(DEGREES_OF_FREEDOM, bar_count) * np.sqrt(1 - 2 / DEGREES_OF_FREEDOM)
    log_returns, volatility = _simulate_log_returns(config, innovations)
    prices = INITIAL_PRICE * np.exp(np.cumsum(np.concatenate([[0], log_returns])))
    opens = prices[:-1]
    closes = prices[1:]
    high_factor, low_factor = np.exp(0.4 * volatility * wick_rng.exponential(size=(bar_count, 2)).T)
    volume_noise = volume_rng.lognormal(0, 0.3, bar_count)
    volume = 1000 * volatility / config.volatility * (1 + np.abs(innovations)) * volume_noise
    order_imbalance = np.tanh(0.1 * innovations + 0.1 * order_flow_rng.normal(size=bar_count))
    open_times = Calendar(step_ns).advance(np.array([START_TIME_NS]), np.arange(bar_count))
    return pd.DataFrame(
        {
            "timestamp": pd.to_datetime(open_times, utc=True),
            "open": opens,
            "high": np.maximum(opens, closes) * high_factor,
            "low": np.minimum(opens, closes) / low_factor,
            "close": closes,
            "volume": volume,
            "taker_buy_volume": volume * (1 + order_imbalance) / 2,
        }
    )


def _simulate_log_returns(config: SimulationConfig, innovations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log returns and their conditional standard deviations, given unit-variance innovations."""
    bar_count = len(innovations)
    break_index = bar_count if config.break_at is None else config.break_at
    break_signal = config.signal if config.break_signal is None else config.break_signal
    is_after_break = np.arange(bar_count) >= break_index
    regime_volatilities = config.volatility * np.where(is_after_break, config.break_volatility, 1.0)
    ar_coefficients = np.where(is_after_break, break_signal, config.signal)

    log_returns = np.empty(bar_count)
    volatilities = np.empty(bar_count)
    relative_variance = 1.0
    log_return = 0.0
    # Python floats are faster than NumPy scalars in this loop.
    inputs = zip(innovations.tolist(), regime_volatilities.tolist(), ar_coefficients.tolist(), strict=True)
    for index, (innovation, regime_volatility, ar_coefficient) in enumerate(inputs):
        volatility = regime_volatility * relative_variance**0.5
        log_return = ar_coefficient * log_return + volatility * innovation
        volatilities[index] = volatility
        log_returns[index] = log_return
        persistence = GARCH_ALPHA * innovation**2 + GARCH_BETA
        relative_variance = 1 - GARCH_ALPHA - GARCH_BETA + persistence * relative_variance
    return log_returns, volatilities
