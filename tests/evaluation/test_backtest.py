import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidecast.core.time import DAY_NS, HOUR_NS
from tidecast.evaluation.backtest import compute_strategy_returns, run_backtest
from tidecast.spec import TradingCosts

POINT = np.array([0.001, 0.003, 0.003, -0.003, 0.5])
CLOSE = np.cumprod([100, 1.5, 1.1, 0.9, 0.8])


def simulate_order_fills(point, close, one_way_cost, delay):
    """A reference implementation that queues each order, and fills it `delay` bars later."""
    pending_targets = [0] * delay
    position = 0
    returns = []
    for index in range(len(point) - 1):
        exceeds_cost = abs(point[index]) > 2 * one_way_cost
        pending_targets.append(np.sign(point[index]) if exceeds_cost else 0)
        target = pending_targets.pop(0)
        cost = one_way_cost * abs(target - position)
        position = target
        returns.append(position * (close[index + 1] - close[index]) / close[index] - cost)
    returns[-1] -= one_way_cost * abs(position)
    return returns


def test_every_entry_reversal_and_exit_is_charged():
    assert compute_strategy_returns(POINT, CLOSE, TradingCosts()) == pytest.approx([0, 0.099, -0.1, 0.197])
    result = run_backtest(POINT, CLOSE, np.arange(5) * DAY_NS, TradingCosts())
    assert result.round_trips == 2
    assert result.drawdown == pytest.approx(0.1)
    assert result.net_return == pytest.approx(1.099 * 0.9 * 1.197 - 1)
    assert result.turnover == pytest.approx(365.25)
    assert result.break_even_cost == pytest.approx(0.2 / 4)
    assert result.buy_and_hold == pytest.approx(0.188)


@given(seed=st.integers(0, 999), delay=st.integers(0, 70), slippage=st.floats(0, 0.002))
def test_returns_match_an_order_by_order_simulation(seed, delay, slippage):
    generator = np.random.default_rng(seed)
    point = generator.normal(0, 0.01, 60)
    close = np.exp(generator.normal(0, 0.01, 60).cumsum())
    expected = simulate_order_fills(point, close, 0.001 + slippage, delay)
    costs = TradingCosts(slippage=slippage, delay=delay)
    assert compute_strategy_returns(point, close, costs) == pytest.approx(expected)


@pytest.mark.parametrize("row_count", [0, 1, 5])
def test_no_trades_give_a_sharpe_ratio_of_zero(row_count):
    result = run_backtest(np.zeros(row_count), CLOSE[:row_count], np.arange(row_count) * DAY_NS, TradingCosts())
    assert result.round_trips == 0
    assert result.sharpe == 0
    assert result.break_even_cost is None


@pytest.mark.parametrize(
    ("as_of", "periods_per_year"),
    [
        pytest.param(np.arange(1001) * HOUR_NS, 8766, id="hourly"),
        pytest.param(np.flatnonzero(np.arange(1401) % 7 < 5) * DAY_NS, 365.25 * 5 / 7, id="weekdays"),
    ],
)
def test_sharpe_ratio_is_annualized_with_the_observed_bar_frequency(as_of, periods_per_year):
    returns = np.random.default_rng(0).normal(0.001, 0.01, 1000)
    close = np.cumprod([1, *(1 + returns)])
    result = run_backtest(np.ones(1001), close, as_of, TradingCosts(fee=0))
    assert result.sharpe == pytest.approx(returns.mean() / returns.std() * np.sqrt(periods_per_year))


@pytest.mark.parametrize(("slippage", "expected_cost"), [(0.0, 0.001 + 0.0125), (0.02, 0.001 + 0.02)])
def test_trade_pays_the_larger_of_the_slippage_and_half_a_tick(slippage, expected_cost):
    close = np.array([100, 102.5, 100, 97.5] * 10 + [100, 100, 100, 100])
    point = np.where(np.arange(len(close)) == 40, 0.1, 0)
    returns = compute_strategy_returns(point, close, TradingCosts(slippage=slippage))
    assert returns[40:42] == pytest.approx([-expected_cost, -expected_cost])


def test_bounce_within_one_tick_is_not_traded():
    close = np.array([100, 102.5] * 100)
    point = np.where(close == 100, 0.012, -0.012)
    point[:10] = 0
    assert run_backtest(point, close, np.arange(200) * DAY_NS, TradingCosts()).round_trips == 0


def test_masked_returns_are_earned_by_neither_the_strategy_nor_buy_and_hold():
    close = np.array([100, 1, 100, 110, 55])
    is_masked = np.array([True, True, False, True, False])
    result = run_backtest(np.array([-1, 1, 1, -1, 0]), close, np.arange(5) * DAY_NS, TradingCosts(fee=0), is_masked)
    assert result.net_return == pytest.approx(0.1)
    assert result.buy_and_hold == pytest.approx(0.1)
