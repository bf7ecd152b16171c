"""The backtest: hold the sign of the forecast while its magnitude exceeds the round-trip cost, and otherwise stay flat.

Throughout, `point` (forecast log returns), `last_close` and `as_of` (nanoseconds) describe consecutive bars, and have
shape (rows,). The position is chosen at every bar and earns only the next bar's return, so overlapping forecasts of a
long horizon count no return twice. `is_masked`, of the same shape, marks the rows whose return to the next row is
flagged: neither the strategy nor buy-and-hold earns it.
"""

from dataclasses import dataclass

import numpy as np

from tidecast.core.time import DAY_NS
from tidecast.data.anomalies import Anomalies
from tidecast.evaluation.tick_size import infer_relative_ticks
from tidecast.spec import TradingCosts

YEAR_NS = 365.25 * DAY_NS
MAX_LOG_EQUITY = 700  # A strong simulated signal can compound past the largest float64, which is about exp(709).


@dataclass(frozen=True)
class BacktestResult:
    """The performance of the strategy after costs. The fields are stored in `manifest.json`.

    Attributes
    ----------
    net_return, buy_and_hold
        The cumulative simple returns of the strategy and of holding the asset.
    sharpe, buy_and_hold_sharpe
        The annualized Sharpe ratios. The strategy's is 0 if it never trades.
    drawdown
        The maximum drawdown, as a fraction of the peak equity.
    turnover
        The amount traded per year, as a multiple of the capital.
    break_even_cost
        The one-way cost at which the same trades have a mean return of zero, or None if there are no trades.
    """

    round_trips: int
    net_return: float
    sharpe: float
    drawdown: float
    turnover: float
    break_even_cost: float | None
    buy_and_hold: float
    buy_and_hold_sharpe: float


_EMPTY_RESULT = BacktestResult(
    round_trips=0,
    net_return=0.0,
    sharpe=0.0,
    drawdown=0.0,
    turnover=0.0,
    break_even_cost=None,
    buy_and_hold=0.0,
    buy_and_hold_sharpe=0.0,
)


def find_masked_rows(anomalies: Anomalies) -> np.ndarray:
    """Return `is_masked` for rows with these `anomalies`: the return starts on a bad close, or is itself flagged."""
    return anomalies.has_bad_close | np.append(anomalies.has_bad_return[1:], False)


def compute_asset_returns(last_close: np.ndarray, is_masked: np.ndarray | None = None) -> np.ndarray:
    """Return the simple return from each row to the next, shape (rows - 1,)."""
    returns = last_close[1:] / last_close[:-1] - 1
    return returns if is_masked is None else np.where(is_masked[:-1], 0, returns)


def compute_strategy_returns(
    point: np.ndarray, last_close: np.ndarray, costs: TradingCosts, is_masked: np.ndarray | None = None
) -> np.ndarray:
    """Return the simple return after costs from each row to the next, shape (rows - 1,). It is at least -1."""
    one_way_costs = _compute_one_way_costs(last_close, costs)
    positions = _compute_positions(point, one_way_costs, costs.delay)
    return _compute_net_returns(positions, compute_asset_returns(last_close, is_masked), one_way_costs)


def run_backtest(
    point: np.ndarray,
    last_close: np.ndarray,
    as_of: np.ndarray,
    costs: TradingCosts,
    is_masked: np.ndarray | None = None,
) -> BacktestResult:
    """Summarize the strategy and buy-and-hold over the same rows."""
    if len(point) < 2:
        return _EMPTY_RESULT
    one_way_costs = _compute_one_way_costs(last_close, costs)
    positions = _compute_positions(point, one_way_costs, costs.delay)
    traded_amounts = _compute_traded_amounts(positions)
    is_entry = (positions != 0) & (np.diff(positions, prepend=0) != 0)
    asset_returns = compute_asset_returns(last_close, is_masked)
    strategy_returns = _compute_net_returns(positions, asset_returns, one_way_costs)
    equity = compute_equity_curve(strategy_returns)
    peak_equity = np.maximum(np.maximum.accumulate(equity), 1)
    periods_per_year = estimate_periods_per_year(as_of)
    return BacktestResult(
        round_trips=int(np.sum(is_entry)),
        net_return=float(equity[-1] - 1),
        sharpe=compute_sharpe_ratio(strategy_returns) * periods_per_year**0.5,
        drawdown=float(np.max(1 - equity / peak_equity)),
        turnover=float(traded_amounts.mean() * periods_per_year),
        break_even_cost=float(positions @ asset_returns / traded_amounts.sum()) if traded_amounts.any() else None,
        buy_and_hold=float(compute_equity_curve(asset_returns)[-1] - 1),
        buy_and_hold_sharpe=compute_sharpe_ratio(asset_returns) * periods_per_year**0.5,
    )


def compute_sharpe_ratio(returns: np.ndarray) -> float:
    """Return the Sharpe ratio per bar, not annualized, or 0 if `returns` is constant."""
    deviation = returns.std()
    return float(returns.mean() / deviation) if deviation else 0.0


def estimate_periods_per_year(as_of: np.ndarray) -> float:
    """Return the observed number of bars per year, which accounts for market closures."""
    elapsed_years = (as_of[-1] - as_of[0]) / YEAR_NS
    return float((len(as_of) - 1) / elapsed_years)


def compute_equity_curve(returns: np.ndarray) -> np.ndarray:
    """Return the equity after each of the simple `returns`, from an initial equity of 1."""
    with np.errstate(divide="ignore"):  # A return of -1 has the logarithm -inf, which gives an equity of 0.
        return np.exp(np.minimum(np.cumsum(np.log1p(returns)), MAX_LOG_EQUITY))


def _compute_one_way_costs(last_close: np.ndarray, costs: TradingCosts) -> np.ndarray:
    """The cost of a trade at each row. The spread is at least one tick, so a fill slips by at least half of one."""
    return costs.fee + np.maximum(costs.slippage, infer_relative_ticks(last_close) / 2)


def _compute_positions(point: np.ndarray, one_way_costs: np.ndarray, delay: int) -> np.ndarray:
    """The position held from each row to the next, shape (rows - 1,): 1 for long, 0 for flat, -1 for short."""
    signals = np.where(np.abs(point) > 2 * one_way_costs, np.sign(point), 0)
    delayed_signals = np.concatenate([np.zeros(delay), signals])
    return delayed_signals[: max(len(point) - 1, 0)]


def _compute_net_returns(positions: np.ndarray, asset_returns: np.ndarray, one_way_costs: np.ndarray) -> np.ndarray:
    return np.maximum(positions * asset_returns - one_way_costs[:-1] * _compute_traded_amounts(positions), -1)


def _compute_traded_amounts(positions: np.ndarray) -> np.ndarray:
    """The absolute change of position at each row. The last row also pays for closing the final position."""
    amounts = np.abs(np.diff(positions, prepend=0))
    amounts[-1:] += np.abs(positions[-1:])
    return amounts
