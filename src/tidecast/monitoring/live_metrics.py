"""Losses, coverage and significance tests on the ledger's forecast rows, which hold prices."""

import numpy as np
import pandas as pd

from tidecast.data.anomalies import MIN_JUMP
from tidecast.evaluation.backtest import BacktestResult, run_backtest
from tidecast.evaluation.check import Check
from tidecast.evaluation.metrics import compute_pinball_loss, is_within_interval
from tidecast.evaluation.significance import SIGNIFICANCE_LEVEL, compute_diebold_mariano_p_value
from tidecast.spec import QUANTILE_NAMES
from tidecast.spec.costs import TradingCosts
from tidecast.storage.ledger.schema import BASELINE_COLUMNS


def select_scorable_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the forecasts that were made on time and whose outcome is known."""
    return rows[~rows["late"] & rows["actual"].notna()]


def compute_losses(rows: pd.DataFrame, quantile_columns: tuple[str, ...] = QUANTILE_NAMES) -> np.ndarray:
    """Return each row's quantile loss in log returns. Log prices give the same loss, since the last close cancels."""
    return compute_pinball_loss(np.log(rows["actual"].to_numpy()), np.log(rows[list(quantile_columns)].to_numpy()))


def compute_loss_ratio(rows: pd.DataFrame) -> float:
    """Return the mean quantile loss of the forecasts divided by that of the baseline."""
    return float(compute_losses(rows).mean() / compute_losses(rows, BASELINE_COLUMNS).mean())


def compute_interval_hits(rows: pd.DataFrame) -> np.ndarray:
    """Return 1.0 for each row whose outcome is within its 90% prediction interval, and 0.0 for the others."""
    return is_within_interval(rows["actual"].to_numpy(), rows[list(QUANTILE_NAMES)].to_numpy())


def backtest_forecasts(rows: pd.DataFrame, costs: TradingCosts) -> BacktestResult:
    """Trade on the ledger `rows` of one horizon, oldest first.

    A late forecast takes no position. The returns into and out of a row that has no outcome earn nothing, because a
    flagged bar may be the cause. While a row's outcome is pending, that holds only if its close has jumped.
    """
    closes = rows["last_close"].to_numpy()
    as_of = rows["as_of"].to_numpy()
    predicted_returns = np.where(rows["late"], 0, np.log(rows["point"].to_numpy() / closes))
    has_jumped = np.abs(np.diff(np.log(closes), prepend=np.nan)) > MIN_JUMP
    is_due = rows["target_time"].to_numpy() <= as_of[-1]
    is_suspect = np.isnan(rows["actual"].to_numpy()) & (is_due | has_jumped)
    is_masked = is_suspect | np.append(is_suspect[1:], False)
    return run_backtest(predicted_returns, closes, as_of, costs, is_masked)


def check_not_worse(paired_losses: pd.DataFrame, benchmark_name: str, test_count: int) -> Check:
    """Test that a model's live loss is not significantly above a benchmark's at any horizon.

    The test is the one-sided test of Diebold and Mariano (1995), with a Bonferroni correction over the horizons and
    over repeated tests.

    Parameters
    ----------
    paired_losses
        One row per forecast, in time order, with the columns `horizon`, `model_loss` and `benchmark_loss`.
    benchmark_name
        Names the benchmark in the message, such as "the baseline".
    test_count
        How many times this test is run on the same model.

    Returns
    -------
    Check
        Named `live`, with the numbers of the horizon that has the smallest p-value.
    """
    rows_by_horizon = {int(horizon): rows for horizon, rows in paired_losses.groupby("horizon") if len(rows) > 1}
    p_value, horizon = min((_compute_p_value(rows, horizon), horizon) for horizon, rows in rows_by_horizon.items())
    rows = rows_by_horizon[horizon]
    level = SIGNIFICANCE_LEVEL / test_count / len(rows_by_horizon)
    ratio = float(rows["model_loss"].mean() / rows["benchmark_loss"].mean())
    passed = p_value >= level
    conclusion = "not significantly worse" if passed else "significantly worse"
    detail = (
        f"On {len(rows):,} live outcomes at horizon {horizon}, its quantile loss is {ratio:.4f} of "
        f"{benchmark_name}'s, which is {conclusion} (p = {p_value:.2g})."
    )
    return Check("live", passed, detail, {"horizon": horizon, "ratio": ratio, "p": p_value, "level": level})


def _compute_p_value(rows: pd.DataFrame, horizon: int) -> float:
    """A small p-value means that the benchmark's loss is lower."""
    return compute_diebold_mariano_p_value(rows["benchmark_loss"].to_numpy(), rows["model_loss"].to_numpy(), horizon)
