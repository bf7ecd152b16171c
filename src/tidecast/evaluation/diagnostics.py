"""Tests of a return series for heteroskedasticity and nonlinear dependence."""

import warnings

import numpy as np
import pandas as pd

from tidecast.evaluation.significance import SIGNIFICANCE_LEVEL

ARCH_LAGS = 10
MAX_BDS_ROWS = 2000  # The memory of the BDS test is quadratic in the rows.


def run_diagnostics(returns: np.ndarray) -> pd.DataFrame:
    """Run Engle's ARCH test, White's test and the BDS test on `returns`, shape (rows,).

    The tests use the residuals of an AR(2) model, so that linear dependence does not trigger them.

    Returns
    -------
    pd.DataFrame
        One row per test, with the columns `test`, `statistic`, `p` and `finding`.
    """
    from statsmodels.stats.diagnostic import het_arch, het_white
    from statsmodels.tsa.stattools import bds

    returns = returns / returns.std()
    regressors = np.column_stack([np.ones(len(returns) - 2), returns[1:-1], returns[:-2]])
    coefficients = np.linalg.lstsq(regressors, returns[2:], rcond=None)[0]
    residuals = returns[2:] - regressors @ coefficients
    # statsmodels warns that the return type of `het_arch` will change.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        arch_result = het_arch(residuals, nlags=ARCH_LAGS)
    bds_residuals = residuals[-MAX_BDS_ROWS:]
    return pd.DataFrame(
        [
            _build_row(f"ARCH (Engle), {ARCH_LAGS} lags", arch_result, "volatility clusters"),
            _build_row("White", het_white(residuals, regressors), "the variance depends on recent returns"),
            _build_row(f"BDS, newest {len(bds_residuals):,}", bds(bds_residuals), "returns are not independent"),
        ]
    )


def _build_row(test_name: str, result: tuple[float, ...], finding: str) -> dict[str, object]:
    """`result` starts with the statistic and its p-value."""
    p_value = float(result[1])
    return {
        "test": test_name,
        "statistic": float(result[0]),
        "p": p_value,
        "finding": finding if p_value < SIGNIFICANCE_LEVEL else "none",
    }
