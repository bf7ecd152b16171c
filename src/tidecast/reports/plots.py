"""The plots of the reports. Each `plot_` function returns an SVG image as a data URI."""

import base64
import io
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tidecast.data.bars import Bars
from tidecast.evaluation.backtest import compute_asset_returns, compute_equity_curve, compute_strategy_returns
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.evaluation.verdicts import Score
from tidecast.features.decompose import MODE_COLUMN_PREFIX
from tidecast.reports.breakdowns import RollingCoverage
from tidecast.spec import QUANTILE_NAMES, QUANTILES, TradingCosts

MODEL_COLOR = "#1f6fb2"
BASELINE_COLOR = "#8a8f98"
DATA_COLOR = "#1c2330"
GRID_COLOR = "#e8eaee"
# The prediction intervals, widest first: the label, the indices of the bounds in `QUANTILES`, and the color.
INTERVAL_BANDS = (("90%", 0, 6, "#dbe9f6"), ("80%", 1, 5, "#bcd6ec"), ("50%", 2, 4, "#92bcdf"))

FULL_WIDTH_INCHES = 10
HALF_WIDTH_INCHES = 5
HEIGHT_INCHES = 3.1

MIN_FAN_HISTORY_BARS = 24
RECENT_FORECAST_COUNT = 120
MAX_LINE_POINTS = 1500
MAX_RANKED_VALUES = 15
MAX_LINEAR_EQUITY = 30  # Above this, equity is plotted on a logarithmic axis.
MAX_PLOTTED_EQUITY = 1e100


def plot_forecast_fan(bars: Bars, forecast: pd.DataFrame) -> str:
    """Plot the latest closes, followed by the prediction intervals of `forecast`, which has one row per horizon."""
    history = bars[-max(3 * forecast["horizon"].max(), MIN_FAN_HISTORY_BARS) :]
    last_close = history.close[-1]
    # The fan opens from the last close.
    times = _to_datetimes(np.append(history.as_of[-1], forecast["target_time"].array.asi8))
    quantiles = np.vstack([np.full(len(QUANTILES), last_close), forecast[list(QUANTILE_NAMES)]])

    axes = _create_axes("Close", has_time_axis=True)
    axes.plot(_to_datetimes(history.as_of), history.close, color=DATA_COLOR, linewidth=1.2, label="close")
    _draw_intervals(axes, times, quantiles)
    axes.plot(times, [last_close, *forecast["point"]], "o--", color=MODEL_COLOR, markersize=4, label="forecast")
    return _encode_figure(axes)


def plot_returns(outcomes: ForecastOutcomes) -> str:
    """Plot the latest forecasts and outcomes as returns. Plotted as prices, even a random walk would look accurate."""
    recent = outcomes.select_labeled()[-RECENT_FORECAST_COUNT:]
    times = _to_datetimes(recent.as_of)
    axes = _create_axes("Return, %", has_time_axis=True)
    _draw_intervals(axes, times, 100 * recent.quantiles)
    axes.plot(times, 100 * recent.point, color=MODEL_COLOR, linewidth=1, label="forecast")
    axes.plot(times, 100 * recent.actual, ".", color=DATA_COLOR, markersize=4, label="outcome")
    return _encode_figure(axes)


def plot_calibration(score: Score) -> str:
    """Plot the observed minus the nominal level of each quantile, in percentage points."""
    levels = 100 * np.array(QUANTILES)
    axes = _create_axes("Observed minus nominal, % points", width=HALF_WIDTH_INCHES)
    axes.axhline(0, color=DATA_COLOR, linewidth=0.8)
    axes.plot(levels, 100 * np.array(score.baseline.below) - levels, "s--", color=BASELINE_COLOR, label="GARCH")
    axes.plot(levels, 100 * np.array(score.model.below) - levels, "o-", color=MODEL_COLOR, label="model")
    y_limit = max(3, *np.abs(axes.get_ylim()))  # A minimum range keeps small errors looking small.
    axes.set(xlabel="Quantile, %", xticks=levels, ylim=(-y_limit, y_limit))
    return _encode_figure(axes)


def plot_coverage(coverage: RollingCoverage) -> str:
    """Plot the rolling coverage of the 90% prediction interval, beside the baseline's."""
    rows = _select_plotted_rows(len(coverage.as_of))
    times = _to_datetimes(coverage.as_of[rows])
    axes = _create_axes("Coverage, %", width=HALF_WIDTH_INCHES, has_time_axis=True)
    axes.axhline(90, color=DATA_COLOR, linewidth=0.8)
    axes.plot(times, 100 * coverage.baseline[rows], color=BASELINE_COLOR, linewidth=1, label="GARCH")
    axes.plot(times, 100 * coverage.model[rows], color=MODEL_COLOR, linewidth=1.2, label="model")
    axes.set_ylim(min(80, axes.get_ylim()[0]), 100)  # A minimum range keeps small errors looking small.
    return _encode_figure(axes)


def plot_equity(outcomes: ForecastOutcomes, costs: TradingCosts) -> str:
    """Plot the equity curves of the strategy and of buy-and-hold."""
    strategy_returns = compute_strategy_returns(outcomes.point, outcomes.last_close, costs, outcomes.is_masked)
    equity = compute_equity_curve(strategy_returns)
    buy_and_hold = compute_equity_curve(compute_asset_returns(outcomes.last_close, outcomes.is_masked))
    rows = _select_plotted_rows(len(outcomes.as_of))
    times = _to_datetimes(outcomes.as_of[1:][rows])

    axes = _create_axes("Equity, from 1", width=HALF_WIDTH_INCHES, has_time_axis=True)
    axes.plot(times, buy_and_hold[rows], color=BASELINE_COLOR, linewidth=1, label="buy and hold")
    axes.plot(times, np.minimum(equity[rows], MAX_PLOTTED_EQUITY), color=MODEL_COLOR, label="model, after costs")
    if equity.max() > MAX_LINEAR_EQUITY:
        axes.set_yscale("log")
    return _encode_figure(axes)


def plot_lines(time_ns: np.ndarray, series: Mapping[str, np.ndarray], y_label: str) -> str:
    """Plot one line for each of `series`, whose values have the shape of `time_ns`."""
    rows = _select_plotted_rows(len(time_ns))
    axes = _create_axes(y_label, has_time_axis=True)
    for name, values in series.items():
        axes.plot(_to_datetimes(time_ns[rows]), values[rows], linewidth=1.2, label=_escape_mathtext(name))
    return _encode_figure(axes)


def plot_ranking(values: Mapping[str, float]) -> str:
    """Plot labeled values as bars. Of many values, plot the largest, or a line if each label ends in a lag number."""
    if len(values) > MAX_RANKED_VALUES:
        if all(label.split()[-1].isdecimal() for label in values):
            return _plot_by_lag(values)
        by_magnitude = sorted(values.items(), key=lambda item: -abs(item[1]))
        values = dict(by_magnitude[:MAX_RANKED_VALUES])
    axes = _create_axes("", width=HALF_WIDTH_INCHES, height=0.7 + 0.2 * len(values))
    axes.barh([_escape_mathtext(label) for label in values], list(values.values()), color=MODEL_COLOR)
    axes.invert_yaxis()
    axes.locator_params(axis="x", nbins=5)  # More tick labels would overlap beside long bar labels.
    axes.grid(False, axis="y")
    return _encode_figure(axes)


def plot_modes(bars: Bars) -> str:
    """Plot each mode column of `bars` in its own panel."""
    columns = [name for name in bars.columns if name.startswith(MODE_COLUMN_PREFIX)]
    figure = Figure((FULL_WIDTH_INCHES, 0.6 + 0.9 * len(columns)), layout="constrained")
    panels = figure.subplots(len(columns), sharex=True)
    for column, axes in zip(columns, panels, strict=True):
        axes.plot(_to_datetimes(bars.as_of), bars.columns[column], color=MODEL_COLOR, linewidth=1)
        _apply_style(axes, column.replace(".", " "), has_time_axis=True)
    return _encode_figure(panels[-1])


def _plot_by_lag(values: Mapping[str, float]) -> str:
    lags = [int(label.split()[-1]) for label in values]
    axes = _create_axes("", width=HALF_WIDTH_INCHES)
    axes.plot(lags, list(values.values()), color=MODEL_COLOR)
    axes.set(xlabel="lag", ylim=(0, None))
    return _encode_figure(axes)


def _to_datetimes(time_ns: np.ndarray) -> np.ndarray:
    return time_ns.view("M8[ns]")


def _select_plotted_rows(row_count: int) -> slice:
    """Evenly spaced rows, at most `MAX_LINE_POINTS` of them."""
    return slice(None, None, row_count // MAX_LINE_POINTS + 1)


def _escape_mathtext(label: str) -> str:
    """Matplotlib would parse a user's text between dollar signs as a formula."""
    return label.replace("$", r"\$")


def _draw_intervals(axes: Axes, times: np.ndarray, quantiles: np.ndarray) -> None:
    for label, lower, upper, color in INTERVAL_BANDS:
        axes.fill_between(times, quantiles[:, lower], quantiles[:, upper], color=color, linewidth=0, label=label)


def _create_axes(
    y_label: str, width: float = FULL_WIDTH_INCHES, height: float = HEIGHT_INCHES, has_time_axis: bool = False
) -> Axes:
    axes = Figure((width, height), layout="constrained").subplots()
    _apply_style(axes, y_label, has_time_axis)
    return axes


def _apply_style(axes: Axes, y_label: str, has_time_axis: bool) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=GRID_COLOR)
    axes.set(ylabel=y_label, axisbelow=True)
    axes.tick_params(labelsize=9)
    axes.ticklabel_format(axis="y", useOffset=False)
    if has_time_axis:
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _encode_figure(axes: Axes) -> str:
    """Add a legend if `axes` has labeled artists, and encode its whole figure."""
    _, labels = axes.get_legend_handles_labels()
    if labels:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=6, frameon=False, fontsize=9, borderaxespad=0.1)
    buffer = io.BytesIO()
    # A fixed salt and empty metadata make the output reproducible.
    empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with rc_context({"svg.hashsalt": "tidecast"}):
        axes.figure.figure.savefig(buffer, format="svg", metadata=empty_metadata)
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
