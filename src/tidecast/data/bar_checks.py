"""Constraints that valid bars satisfy, and counts of the irregularities (quirks) that are tolerated."""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.time import format_timestamp
from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bars import Bars

PRICE_COLUMNS = ("open", "high", "low", "close")
AMOUNT_COLUMNS = ("volume", "taker_buy_volume", "taker_sell_volume", "trade_count", "bid_qty", "ask_qty")
# Vendors take the close and the high-low range from different feeds or futures contracts, so a valid close can lie
# outside the range by up to this fraction.
CLOSE_RANGE_TOLERANCE = 0.5
_MAX_LISTED_ROWS = 5


class BarConstraint(NamedTuple):
    """Inclusive bounds on one value per bar. The default bounds exclude only infinity."""

    name: str
    violation_message: str
    values: np.ndarray
    minimum: float = -sys.float_info.max
    maximum: float = sys.float_info.max
    allows_nan: bool = True

    def is_violated(self) -> bool:
        # `np.fmin` ignores NaN, and `np.minimum` propagates it.
        reducer = np.fmin if self.allows_nan else np.minimum
        smallest = reducer.reduce(self.values)
        if smallest < self.minimum or np.fmax.reduce(self.values) > self.maximum:
            return True
        return not self.allows_nan and bool(np.isnan(smallest))

    def find_violating_rows(self) -> np.ndarray:
        is_violating = (self.values < self.minimum) | (self.values > self.maximum)
        if not self.allows_nan:
            is_violating |= np.isnan(self.values)
        return np.flatnonzero(is_violating)


def iter_constraints(bars: Bars) -> Iterator[BarConstraint]:
    """Yield each constraint that applies to the columns of `bars`.

    Raises
    ------
    InputError
        `missing_close` or `no_rows`.
    """
    columns = bars.columns
    if "close" not in columns:
        raise InputError(
            f"The bars have no numeric `close` column. Their numeric columns are: {', '.join(columns) or 'none'}.",
            code="missing_close",
        )
    if not len(bars):
        raise InputError("There are no bars.", code="no_rows")

    steps_ns = np.ones(len(bars))
    steps_ns[1:] = bars.time[1:] - bars.time[:-1]
    yield BarConstraint("timestamp_increasing", "the timestamp repeats or decreases", steps_ns, minimum=1)
    for column_name, values in columns.items():
        yield _create_column_constraint(column_name, values)
    if "high" in columns and "low" in columns:
        high = columns["high"]
        low = columns["low"]
        with np.errstate(all="ignore"):
            price_range = high - low
            close_to_range_ratio = np.maximum(bars.close / high, low / bars.close)
        yield BarConstraint("high_not_below_low", "high is below low", price_range, minimum=0)
        yield BarConstraint(
            "close_near_range",
            f"close is over {CLOSE_RANGE_TOLERANCE:.0%} outside high-low",
            close_to_range_ratio,
            maximum=1 + CLOSE_RANGE_TOLERANCE,
        )


def _create_column_constraint(column_name: str, values: np.ndarray) -> BarConstraint:
    if column_name in PRICE_COLUMNS:
        return BarConstraint(
            f"{column_name}_positive",
            f"{column_name} is not a positive number",
            values,
            minimum=sys.float_info.min,
            allows_nan=column_name != "close",
        )
    if column_name in AMOUNT_COLUMNS:
        return BarConstraint(f"{column_name}_nonnegative", f"{column_name} is negative or infinite", values, minimum=0)
    return BarConstraint(f"{column_name}_finite", f"{column_name} is infinite", values)


def check_bars(bars: Bars) -> None:
    """Apply the constraints of `validation.validate_bars` without importing Great Expectations, for forecasting.

    Raises
    ------
    InputError
        `invalid_bars`, with the violating rows in the message; `missing_close`; or `no_rows`.
    """
    violated_constraints = [constraint for constraint in iter_constraints(bars) if constraint.is_violated()]
    if violated_constraints:
        raise create_invalid_bars_error(bars, violated_constraints)


def create_invalid_bars_error(bars: Bars, violated_constraints: Sequence[BarConstraint]) -> InputError:
    """Create an error that lists the first violating rows of each constraint, numbered from 1."""
    descriptions = []
    for constraint in violated_constraints:
        rows = constraint.find_violating_rows()
        listed_rows = ", ".join(f"{row + 1} ({format_timestamp(bars.time[row])})" for row in rows[:_MAX_LISTED_ROWS])
        if len(rows) > _MAX_LISTED_ROWS:
            listed_rows += f" and {len(rows) - _MAX_LISTED_ROWS:,} more"
        noun = "rows" if len(rows) > 1 else "row"
        descriptions.append(f"{constraint.violation_message} in {noun} {listed_rows}")
    return InputError(f"Invalid bars: {'; '.join(descriptions)}. Correct or remove those rows.", code="invalid_bars")


def count_quirks(bars: Bars) -> dict[str, int]:
    """Count the irregularities that real markets and vendors produce, and the bars that the detector flags.

    Returns
    -------
    dict of str to int
        The nonzero counts. The labels are public: they are the keys under `quirks` in JSON output.
    """
    calendar = bars.calendar
    missing_bar_counts = calendar.count_missing_bars(bars.time)
    is_closure = (np.diff(bars.time) > 1.5 * calendar.step) & (missing_bar_counts == 0)
    all_nan = np.full(len(bars), np.nan)
    open_price = bars.columns.get("open", all_nan)
    high = bars.columns.get("high", all_nan)
    low = bars.columns.get("low", all_nan)
    volume = bars.columns.get("volume", all_nan)
    taker_buy_volume = bars.columns.get("taker_buy_volume", all_nan)
    counts = {
        "gaps": np.count_nonzero(missing_bar_counts),
        "missing bars": missing_bar_counts.sum(),
        "market closures": np.sum(is_closure) if calendar.has_closures else 0,
        "bars less than an interval apart": np.sum(bars.time[1:] < bars.as_of[:-1] - calendar.step // 10),
        "bars with a close but no range": np.sum(np.isnan(high) | np.isnan(low)),
        "opens outside high-low": np.sum((open_price > high) | (open_price < low)),
        "closes outside high-low": np.sum((bars.close > high) | (bars.close < low)),
        "closes that double or halve": np.sum(np.abs(np.diff(np.log2(bars.close))) >= 1),
        "bars with zero volume": np.sum(volume == 0),
        "bars with more bought than traded": np.sum(taker_buy_volume > volume * (1 + 1e-9)),
    }
    counts |= {kind.label: count for kind, count in detect_anomalies(bars).count_kinds().items()}
    counts |= {f"empty values of {name}": np.isnan(values).sum() for name, values in bars.columns.items()}
    return {label: int(count) for label, count in counts.items() if count}
