"""Forecasts paired with their realized returns, and the Parquet file that stores them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tidecast.spec import QUANTILE_NAMES, Spec

OUT_OF_FOLD_FILE = "out_of_fold.parquet"
_BASELINE_COLUMNS = [f"baseline_{name}" for name in QUANTILE_NAMES]
_MEMBER_COLUMN_PREFIX = "member_"


@dataclass(frozen=True)
class ForecastOutcomes:
    """The forecasts for one horizon and their outcomes, as log returns. Indexing selects rows.

    Attributes
    ----------
    as_of
        The time of each forecast in nanoseconds, shape (rows,).
    last_close
        The close at `as_of`, shape (rows,).
    actual
        The realized return, shape (rows,). It is NaN where the horizon spans a gap or a flagged bar, or has not
        elapsed.
    point
        The point forecast, shape (rows,).
    quantiles
        The quantile forecasts, shape (rows, len(QUANTILES)).
    baseline
        The recalibrated GARCH(1,1)-t quantiles around a return of zero, in the same shape.
    members
        The point forecast of each of the spec's `outputs` before shrinkage, shape (rows, outputs).
    is_masked
        Where the return to the next row is flagged, so that a backtest earns nothing from it, shape (rows,). None if
        no row is.
    """

    as_of: np.ndarray
    last_close: np.ndarray
    actual: np.ndarray
    point: np.ndarray
    quantiles: np.ndarray
    baseline: np.ndarray
    members: np.ndarray
    is_masked: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray | slice) -> "ForecastOutcomes":
        return replace(self, **{name: values[rows] for name, values in vars(self).items() if values is not None})

    def select_labeled(self) -> "ForecastOutcomes":
        """Return the rows whose `actual` is known."""
        return self[~np.isnan(self.actual)]


def save_outcomes(spec: Spec, outcomes: list[ForecastOutcomes], directory: Path) -> None:
    """Write `OUT_OF_FOLD_FILE`, with a row for each `as_of` and horizon. `outcomes` is ordered like `spec.horizons`."""
    frames = [
        _to_frame(horizon_outcomes, horizon, spec.outputs)
        for horizon, horizon_outcomes in zip(spec.horizons, outcomes, strict=True)
    ]
    pd.concat(frames).to_parquet(directory / OUT_OF_FOLD_FILE, index=False, use_dictionary=False)


def load_outcomes(directory: Path) -> dict[int, ForecastOutcomes]:
    """Read the file that `save_outcomes` wrote, by horizon."""
    frame = pd.read_parquet(directory / OUT_OF_FOLD_FILE)
    return {int(horizon): _from_frame(rows) for horizon, rows in frame.groupby("horizon")}


def _to_frame(outcomes: ForecastOutcomes, horizon: int, output_names: list[str]) -> pd.DataFrame:
    member_columns = [_MEMBER_COLUMN_PREFIX + name for name in output_names]
    return pd.DataFrame(
        {
            "as_of": pd.to_datetime(outcomes.as_of, utc=True),
            "horizon": horizon,
            "last_close": outcomes.last_close,
            "actual": outcomes.actual,
            "point": outcomes.point,
            **dict(zip(QUANTILE_NAMES, outcomes.quantiles.T, strict=True)),
            **dict(zip(_BASELINE_COLUMNS, outcomes.baseline.T, strict=True)),
            **dict(zip(member_columns, outcomes.members.T, strict=True)),
            "is_masked": False if outcomes.is_masked is None else outcomes.is_masked,
        }
    )


def _from_frame(frame: pd.DataFrame) -> ForecastOutcomes:
    return ForecastOutcomes(
        as_of=frame["as_of"].array.asi8,
        last_close=frame["last_close"].to_numpy(),
        actual=frame["actual"].to_numpy(),
        point=frame["point"].to_numpy(),
        quantiles=frame[list(QUANTILE_NAMES)].to_numpy(),
        baseline=frame[_BASELINE_COLUMNS].to_numpy(),
        members=frame.filter(regex=f"^{_MEMBER_COLUMN_PREFIX}").to_numpy(),
        is_masked=frame["is_masked"].to_numpy() if "is_masked" in frame else np.zeros(len(frame), bool),
    )
