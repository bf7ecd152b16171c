"""Resample bars to a longer interval, and aggregate trades and quotes into bars."""

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.notes import Note
from tidecast.core.time import DAY_NS, MINUTE_NS, MONTH_NS, WEEK_NS, format_duration, parse_duration_ns
from tidecast.data.bar_checks import PRICE_COLUMNS
from tidecast.data.calendar import Calendar
from tidecast.data.calendar.grids import get_label_dates
from tidecast.data.calendar.inference import infer_calendar
from tidecast.data.calendar.schedule import resolve_calendar_name
from tidecast.data.calendar.selection import attach_calendar, derive_target_calendar, find_stated_zone
from tidecast.spec.source import ReadOptions
from tidecast.storage.frames import get_times_ns, infer_kind, to_timestamps

# For each column that gives the direction of a trade: 1 if the taker bought, and 0 if the taker sold.
_TAKER_BUY_INDICATORS = {
    "side": {"buy": 1.0, "b": 1.0, "sell": 0.0, "s": 0.0},
    "buyer_maker": {"false": 1.0, "0.0": 1.0, "true": 0.0, "1.0": 0.0},
}
_SUMMED_NAME_PARTS = ("volume", "trade_count", "turnover")
_PRICE_AGGREGATIONS = {"open": "first", "high": "max", "low": "min"}
# The Unix epoch is a Thursday.
_FIRST_MONDAY_NS = 4 * DAY_NS


def get_bar_open_times(time: np.ndarray, step_ns: int) -> np.ndarray:
    """Floor int64 nanosecond times to the open of their bar. Weeks start on Monday, and months on the first day."""
    if step_ns % MONTH_NS == 0:
        month = time.astype("M8[ns]").astype("M8[M]").view(np.int64)
        first_month = month - month % (step_ns // MONTH_NS)
        return first_month.astype("M8[M]").astype("M8[ns]").view(np.int64)
    origin_ns = _FIRST_MONDAY_NS if step_ns % WEEK_NS == 0 else 0
    return time - (time - origin_ns) % step_ns


def resample_bars(
    frame: pd.DataFrame, calendar: Calendar, target_calendar: Calendar, notes: list[Note]
) -> pd.DataFrame:
    """Resample a canonical frame of bars to a longer interval.

    Each bar goes into the first target bar that closes no earlier than it does; in an earlier one it would be a
    look-ahead. A first or last target bar that the data covers only in part is dropped.

    Parameters
    ----------
    frame : DataFrame
    calendar, target_calendar : Calendar
        Those of the input and of the result.
    notes : list of Note
        Receives the counts of dropped and missing bars.

    Raises
    ------
    InputError
        `incompatible_interval`, if the input's interval does not divide the target bars.
    """
    step_ns = calendar.step
    target_step_ns = target_calendar.step
    interval = format_duration(step_ns)
    target_interval = format_duration(target_step_ns)
    divides_calendar_months = target_step_ns % MONTH_NS == 0 and DAY_NS % step_ns == 0
    if target_step_ns % step_ns and not divides_calendar_months:
        raise InputError(
            f"Bars of {target_interval} cannot be made from bars of {interval}. "
            f"Omit --interval, or pass a multiple of {interval}.",
            code="incompatible_interval",
        )
    time = get_times_ns(frame)
    target_opens = _find_target_open_times(time, calendar, target_calendar)
    # A target bar is partial if the bar just before or just after the data would also belong to it.
    adjacent_opens = np.concatenate([calendar.advance(time[:1], -1), calendar.advance(time[-1:], 1)])
    is_complete = ~np.isin(target_opens, _find_target_open_times(adjacent_opens, calendar, target_calendar))
    resampled = _aggregate_rows(frame[is_complete], target_opens[is_complete])

    notes.append(Note("bars_resampled", 0, f"Bars of {interval} are combined into bars of {target_interval}."))
    dropped_count = int(np.sum(~is_complete))
    if dropped_count:
        message = f"Bars dropped at the ends that do not fill a longer one: {dropped_count:,}."
        notes.append(Note("partial_bars_dropped", dropped_count, message))
    is_same_target = target_opens[1:] == target_opens[:-1]
    missing_count = int(calendar.count_missing_bars(time)[is_same_target].sum()) if len(time) else 0
    if missing_count:
        message = f"Bars that were missing within the longer ones: {missing_count:,}."
        notes.append(Note("missing_bars_in_aggregate", missing_count, message))
    outside_count = int(np.sum(~calendar.is_in_session(time)))
    if outside_count:
        message = f"Bars outside the sessions, which count towards the next longer bar: {outside_count:,}."
        notes.append(Note("bars_outside_sessions", outside_count, message))
    return resampled


def aggregate_tick_frames(
    tick_frames: list[pd.DataFrame], options: ReadOptions, notes: list[Note]
) -> tuple[pd.DataFrame, int | None]:
    """Aggregate trades, quotes, or trades and then quotes, into one frame of bars that follow the market's sessions.

    Returns
    -------
    bars : DataFrame
    step_ns : int
        The length of `options.interval`.
    """
    step_ns = parse_duration_ns(options.interval) if options.interval else None
    calendar = None
    if step_ns:
        minutes = pd.unique(get_times_ns(tick_frames[0]) // MINUTE_NS) * MINUTE_NS
        name = resolve_calendar_name(options.calendar) if options.calendar else None
        minute_calendar = infer_calendar(minutes, MINUTE_NS, name, options.timezone or find_stated_zone(notes))
        calendar = derive_target_calendar(minute_calendar, step_ns, None)
    bars = aggregate_ticks(tick_frames[0], step_ns, notes, calendar)
    if len(tick_frames) == 2:
        bars = join_quotes(bars, aggregate_ticks(tick_frames[1], step_ns, notes, calendar))
    return (attach_calendar(bars, calendar) if calendar else bars), step_ns


def aggregate_ticks(
    ticks: pd.DataFrame, step_ns: int | None, notes: list[Note], calendar: Calendar | None = None
) -> pd.DataFrame:
    """Aggregate trades, or the midpoints of quotes, into bars. An interval without ticks has no bar.

    Parameters
    ----------
    ticks : DataFrame
        A canonical frame of trades (`price`, `quantity`) or quotes (`bid`, `ask`).
    step_ns : int or None
        The bar length in nanoseconds.
    notes : list of Note
        Receives the number of ticks, and of trades with an unknown side.
    calendar : Calendar, optional
        That of the result. By default, bars follow the UTC clock.

    Raises
    ------
    InputError
        `missing_interval`, if `step_ns` is None.
    """
    kind = infer_kind(ticks)
    if step_ns is None:
        raise InputError(
            f"The rows are {kind}, not bars. Pass the bar interval, as in --interval 1m.", code="missing_interval"
        )
    interval = format_duration(step_ns)
    message = f"{len(ticks):,} {kind} are combined into bars of {interval}; the first and last may be partial."
    notes.append(Note("ticks_aggregated", len(ticks), message))

    price = ticks["price"] if kind == "trades" else (ticks["bid"] + ticks["ask"]) / 2
    columns = dict.fromkeys(PRICE_COLUMNS, price)
    if kind == "trades":
        columns |= {"volume": ticks["quantity"], "trade_count": 1.0}
        columns |= _split_volume_by_side(ticks, notes)
    if "bid" in ticks and "ask" in ticks:
        columns["spread"] = ticks["ask"] - ticks["bid"]
    columns |= {name: ticks[name] for name in ("bid_qty", "ask_qty") if name in ticks}
    time = get_times_ns(ticks)
    if not calendar or not calendar.has_schedule:
        return _aggregate_rows(pd.DataFrame(columns), get_bar_open_times(time, step_ns))
    # A tick at a bar's close belongs to the next bar, unless the session ends there: then it is the closing auction.
    is_in_session = calendar.with_step(MINUTE_NS).is_in_session(time)
    return _aggregate_rows(pd.DataFrame(columns), calendar.get_open_times(time + is_in_session))


def join_quotes(bars: pd.DataFrame, quotes: pd.DataFrame) -> pd.DataFrame:
    """Left-join the order book columns of `quotes`, bars aggregated from quotes, to bars aggregated from trades."""
    book_columns = [name for name in quotes if name == "timestamp" or name not in bars]
    return bars.merge(quotes[book_columns], on="timestamp", how="left")


def _find_target_open_times(time: np.ndarray, calendar: Calendar, target_calendar: Calendar) -> np.ndarray:
    if target_calendar.has_schedule:
        return target_calendar.get_open_times(calendar.get_close_times(time))
    if calendar.has_schedule and calendar.step >= DAY_NS:
        time = get_label_dates(time, calendar.timezone) * DAY_NS
    return get_bar_open_times(Calendar(calendar.step).get_close_times(time) - 1, target_calendar.step)


def _split_volume_by_side(trades: pd.DataFrame, notes: list[Note]) -> dict[str, pd.Series]:
    columns = {}
    for name, indicators in _TAKER_BUY_INDICATORS.items():
        if name not in trades:
            continue
        is_taker_buy = trades[name].astype(str).str.lower().map(indicators)
        columns["taker_buy_volume"] = trades["quantity"] * is_taker_buy
        columns["taker_sell_volume"] = trades["quantity"] * (1 - is_taker_buy)
        unknown_count = int(is_taker_buy.isna().sum())
        if unknown_count:
            message = f"Trades that count as neither a buy nor a sell: {unknown_count:,}."
            notes.append(Note("unknown_trade_side", unknown_count, message))
    return columns


def _aggregate_rows(rows: pd.DataFrame, open_times: np.ndarray) -> pd.DataFrame:
    """Group rows by open time. Amounts are summed; a state, such as the close or the spread, keeps its last value."""
    groups = rows.groupby(open_times, sort=False)
    columns = {}
    for name in rows.columns.drop("timestamp", errors="ignore"):
        # A joined exogenous column, `outside.NAME.COLUMN`, is a state whatever its name.
        is_amount = rows[name].dtype.kind == "f" and "." not in name
        if is_amount and any(part in name for part in _SUMMED_NAME_PARTS):
            aggregated = groups[name].sum(min_count=1)
        else:
            aggregated = groups[name].agg(_PRICE_AGGREGATIONS.get(name, "last"))
        columns[name] = aggregated.to_numpy()
    return pd.DataFrame({"timestamp": to_timestamps(pd.unique(open_times)), **columns})
