"""The Forecast page: the forecast at a selected time, and the outcomes of those before it.

Only the rows in view are read from the lake and the ledger.
"""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from tidecast.bundle.forecast_rows import PRICE_COLUMNS
from tidecast.bundle.io import open_bundle, read_sample_bars
from tidecast.bundle.manifest import Manifest
from tidecast.dashboard.charts import BLUE, DARK_GRAY, GRAY, GREEN, RED, TRANSLUCENT_BLUE, show_chart
from tidecast.dashboard.decision_summaries import get_versions
from tidecast.dashboard.text import escape_markdown, format_time
from tidecast.dashboard.time_slider import select_time
from tidecast.dashboard.widgets import get_live_manifest, get_manifest, show_errors, show_verdicts, to_datetimes
from tidecast.data.bars import Bars
from tidecast.monitoring.health import ModelHealth
from tidecast.promotion.state import ModelState
from tidecast.registry.version import Version
from tidecast.reports.summaries import format_headline
from tidecast.serving.series_reader import SeriesReader, describe_missing_series
from tidecast.workspace import Workspace

CANDLE_COUNT = 60
HISTORY_BAR_COUNT = 250
OHLC_COLUMNS = ("open", "high", "low", "close")
TABLE_COLUMNS = ["as_of", "target_time", "horizon", "version", "last_close", "point", "q05", "q50", "q95"]


def show_page(workspace: Workspace, model_state: ModelState, health: ModelHealth) -> None:
    """Show the live forecasts of a model or, if it has none, the forecast from its last training bar."""
    champion = model_state.champion
    if not champion:
        return
    name = model_state.name
    manifest = get_live_manifest(workspace, model_state, champion)
    forecasts = workspace.ledger.forecasts
    earliest = forecasts.find_earliest(name, role="champion")
    latest = forecasts.find_latest(name, role="champion")
    if not (earliest and latest and manifest.spec.follow):
        _show_training_forecast(workspace, champion, manifest)
        return

    selection = select_time(name, earliest.as_of, latest.as_of, manifest.calendar.step)
    as_of = (forecasts.find_latest(name, until=selection.until_ns, role="champion") or earliest).as_of
    all_rows = forecasts.read(name, as_of, as_of, include_notes=True)
    expected_version = champion.number if as_of == latest.as_of else None
    rows = select_served_rows(all_rows, expected_version)
    version = get_versions(model_state)[rows["version"].iloc[0]]
    with st.container():
        if as_of < selection.since_ns:
            st.info(
                f"No forecast was made at the selected time. This is the last one before it, of {format_time(as_of)}."
            )
        for warning in list_forecast_warnings(rows, expected_version):
            st.warning(escape_markdown(warning))
    _show_live_forecast(workspace, name, manifest, rows)
    with show_errors():
        _show_version_summary(workspace, version)


def select_served_rows(rows: pd.DataFrame, champion_number: int | None) -> pd.DataFrame:
    """Select one forecast from the ledger `rows` of one `as_of`.

    A new champion forecasts the newest bar again, and that forecast is served. For the newest bar, pass the
    `champion_number` to prefer it. For an earlier bar, pass None to get the forecast that is scored.
    """
    champion_rows = rows[rows["version"] == champion_number]
    return champion_rows if len(champion_rows) else rows[rows["role"] == "champion"]


def list_forecast_warnings(rows: pd.DataFrame, champion_number: int | None) -> list[str]:
    """Return the notes of the forecast in `rows`, and say if it is late or not by the version `champion_number`."""
    warnings = list(dict.fromkeys(note.message for notes in rows["notes"] for note in notes))
    version_number = rows["version"].iloc[0]
    if champion_number not in (None, version_number):
        warnings.append(
            f"This forecast is by version {version_number}, which is no longer the champion. "
            f"Version {champion_number} has not forecast this bar."
        )
    if rows["late"].any():
        warnings.append("This forecast was recorded late, so it does not count in the live metrics.")
    return warnings


def _show_live_forecast(workspace: Workspace, name: str, manifest: Manifest, selected_rows: pd.DataFrame) -> None:
    as_of = int(selected_rows["as_of"].iloc[0])
    until_ns = min(int(selected_rows["target_time"].max()), workspace.clock())
    bars = SeriesReader(workspace.lake, manifest).read_bars(as_of, HISTORY_BAR_COUNT, until_ns)
    first_candle_index = max(np.searchsorted(bars.as_of, as_of) - CANDLE_COUNT, 0)
    _show_fan_chart(name, bars[first_candle_index:], selected_rows)

    since_ns = int(bars.as_of[0]) if len(bars) else as_of
    rows = workspace.ledger.forecasts.read(name, since_ns, as_of, include_notes=True, role="champion")
    horizons = sorted(set(rows["horizon"].tolist()))
    horizon = st.segmented_control("Horizon, in bars", horizons, default=horizons[0])
    horizon_rows = rows[rows["horizon"] == (horizon or horizons[0])]
    _show_outcome_charts(horizon_rows)

    st.subheader("Dated forecasts", anchor=False)
    earlier_rows = horizon_rows[horizon_rows["as_of"] < as_of].iloc[::-1]
    table_rows = pd.concat([selected_rows, earlier_rows])
    table_rows["notes"] = [" ".join(note.message for note in notes) for notes in table_rows["notes"]]
    optional_columns = [column for column in ("late", "notes") if table_rows[column].astype(bool).any()]
    _show_forecast_table(table_rows, [*TABLE_COLUMNS, "actual", *optional_columns])


def _show_training_forecast(workspace: Workspace, version: Version, manifest: Manifest) -> None:
    if manifest.spec.follow:
        st.info("There are no live forecasts yet. Start `tidecast serve` or `tidecast live`.")
    else:
        st.info(escape_markdown(describe_missing_series(manifest)))
    bundle_directory = workspace.registry.fetch_bundle_directory(version)
    forecaster = open_bundle(workspace, bundle_directory)
    bars = read_sample_bars(bundle_directory, manifest)
    prediction = forecaster.predict(bars, len(bars) - 1)
    rows = pd.DataFrame(forecaster.to_columns(prediction))
    for note in prediction.summarize_notes():
        st.warning(escape_markdown(note))
    st.caption("This is the forecast from the last training bar.")
    _show_fan_chart(version.name, bars[-CANDLE_COUNT:], rows)
    _show_forecast_table(rows, TABLE_COLUMNS)
    _show_version_summary(workspace, version)


def _show_fan_chart(name: str, bars: Bars, rows: pd.DataFrame) -> None:
    """Show `bars` and one forecast, of which `rows` has a row per horizon."""
    origin = rows.iloc[0]
    times = to_datetimes([rows["as_of"].iloc[0], *rows["target_time"]])
    paths = {column: [origin["last_close"], *rows[column]] for column in PRICE_COLUMNS}
    traces = [
        _create_price_trace(bars),
        *_create_band(times, paths["q05"], paths["q95"], "50, 80 and 90% prediction intervals"),
        *_create_band(times, paths["q10"], paths["q90"]),
        *_create_band(times, paths["q25"], paths["q75"]),
        go.Scatter(x=times, y=paths["point"], name="point forecast", line_color=BLUE, mode="lines+markers"),
    ]
    title = f"The forecast of version {origin['version']} of {name}, as of {format_time(rows['as_of'].iloc[0])} UTC"
    show_chart(title, traces, height=420, xaxis_rangeslider_visible=False)


def _create_price_trace(bars: Bars) -> go.Candlestick | go.Scatter:
    """Plot each bar at its close time, as the forecasts are: a candle if it has all four prices, or else its close."""
    times = to_datetimes(bars.as_of)
    if not all(column in bars.columns for column in OHLC_COLUMNS):
        return go.Scatter(x=times, y=bars.close, name="close", line_color=GRAY)
    return go.Candlestick(
        x=times,
        **{column: bars.columns[column] for column in OHLC_COLUMNS},
        increasing_line={"color": GREEN, "width": 1},
        decreasing_line={"color": RED, "width": 1},
        showlegend=False,
    )


def _create_band(times: pd.DatetimeIndex, lower: object, upper: object, label: str | None = None) -> list[go.Scatter]:
    """Shade the area between two curves. The band is in the legend only if it has a `label`."""
    shared_options = {"x": times, "mode": "lines", "line_width": 0, "name": label or "prediction interval"}
    return [
        go.Scatter(y=lower, showlegend=False, **shared_options),
        go.Scatter(y=upper, fill="tonexty", fillcolor=TRANSLUCENT_BLUE, showlegend=bool(label), **shared_options),
    ]


def _show_outcome_charts(rows: pd.DataFrame) -> None:
    """Show prices and returns side by side. In prices any forecast looks accurate, since the last close is near."""
    if rows["actual"].isna().all():
        st.caption("No forecast at this horizon has a recorded outcome yet. The monitor records them.")
        return
    times = to_datetimes(rows["target_time"])
    prices = rows[["q05", "q95", "actual", "point"]]
    returns = prices.div(rows["last_close"], axis=0) - 1
    price_column, return_column = st.columns(2)
    with price_column:
        _show_outcome_chart("prices", times, prices, tick_format=None)
    with return_column:
        _show_outcome_chart("returns", times, returns, tick_format=".1%")


def _show_outcome_chart(quantity: str, times: pd.DatetimeIndex, values: pd.DataFrame, tick_format: str | None) -> None:
    traces = [
        *_create_band(times, values["q05"], values["q95"], "90% interval"),
        go.Scatter(x=times, y=values["actual"], name="actual", mode="markers", marker={"color": DARK_GRAY, "size": 3}),
        go.Scatter(x=times, y=values["point"], name="predicted", line={"color": BLUE, "width": 1.5}),
    ]
    show_chart(f"Actual against predicted: {quantity}", traces, height=320, yaxis_tickformat=tick_format)


def _show_forecast_table(rows: pd.DataFrame, columns: list[str]) -> None:
    table = rows[columns].assign(as_of=to_datetimes(rows["as_of"]), target_time=to_datetimes(rows["target_time"]))
    formats = {column: st.column_config.NumberColumn(format="%.6g") for column in table.select_dtypes(float)}
    formats |= {
        column: st.column_config.DatetimeColumn(format="YYYY-MM-DD HH:mm") for column in ("as_of", "target_time")
    }
    st.dataframe(table, hide_index=True, placeholder="", column_config=formats)


def _show_version_summary(workspace: Workspace, version: Version) -> None:
    manifest = get_manifest(workspace, version)
    spec = manifest.spec
    st.subheader(escape_markdown(f"Version {version.number} of {version.name}"), anchor=False)
    st.markdown(escape_markdown(format_headline(manifest)))
    description = (
        f"The {spec.blend} blend of {', '.join(spec.outputs)}, with prediction intervals from {spec.ranges.name}. "
        f"Trained on {manifest.data.bars:,} bars of {manifest.calendar.interval}, "
        f"until {format_time(manifest.train_end)}. Calendar: {manifest.calendar.description}."
    )
    st.caption(escape_markdown(description))
    show_verdicts(manifest)
