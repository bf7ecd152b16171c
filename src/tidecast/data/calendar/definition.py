"""Open and close times of bars. All times are int64 nanoseconds since the Unix epoch, in UTC."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import groupby
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from tidecast.core.errors import InputError
from tidecast.core.time import DAY_NS, MINUTE_NS, MONTH_NS, WEEK_NS, format_duration
from tidecast.data.calendar.grids import Alignment, DateGrid, IntradayGrid, convert_dates_to_months, get_label_dates
from tidecast.data.calendar.schedule import (
    CONTINUOUS,
    FIRST_MONDAY,
    MINUTES_PER_DAY,
    WeeklyHours,
    get_schedule,
    load_exchange,
)
from tidecast.data.calendar.zones import UTC

# Monthly bars: how far their spacing may be from whole mean months, and their timestamps from a month boundary.
_MONTH_LENGTH_TOLERANCE_NS = 6 * DAY_NS
_MONTH_BOUNDARY_TOLERANCE_NS = 4 * DAY_NS
_MIN_MONTHLY_FRACTION = 0.8
_WEEKDAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class Calendar:
    """The bar interval of a series, and when its market trades. `Calendar(step)` is a continuous market.

    The field names are stored in bundle manifests and in the lake.

    Attributes
    ----------
    step : int
        Bar length in nanoseconds. A multiple of `MONTH_NS` means that many calendar months.
    sessions : tuple of (int, int)
        Only in bundles that were trained without `name` and `hours`: half-open ranges of bar indices within a week that
        starts, like the Unix epoch, on Thursday 00:00 UTC.
    name : str or None
        The exchange in `exchange_calendars`, or `24/7` if the user stated that the market is continuous.
    timezone : str
        The zone of `hours`, and of the timestamps of daily and longer bars that are not UTC midnights.
    hours : WeeklyHours
        The weekly hours, unless they are the exchange's own.
    alignment : {"open", "session", "clock"}
        Where intraday bars start: at the open and after each break, at the open only, or on the local clock.
    """

    step: int
    sessions: tuple[tuple[int, int], ...] = ()
    name: str | None = None
    timezone: str = UTC
    hours: WeeklyHours = ()
    alignment: Alignment = "open"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Calendar":
        """Restore the result of `to_dict`."""
        return _get_type_adapter().validate_python(values)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, as JSON values."""
        values: dict[str, Any] = _get_type_adapter().dump_python(self, mode="json", exclude_defaults=True)
        return values

    @property
    def interval(self) -> str:
        """The bar length as text, such as `1h`."""
        return format_duration(self.step)

    @property
    def description(self) -> str:
        """The market as text, such as `24/7`, `XNYS (America/New_York)` or `Mon-Fri 09:15-15:30 (Asia/Kolkata)`."""
        if self.sessions:
            return "weekly sessions (UTC)"
        if not self.has_schedule:
            return CONTINUOUS
        if not self.has_closures:
            return f"{CONTINUOUS} ({self.timezone})"
        parts = (self._exchange_name, _describe_hours(self.hours), f"({self.timezone})")
        return " ".join(part for part in parts if part)

    @property
    def has_schedule(self) -> bool:
        """Whether an exchange or local hours decide the times, rather than the UTC clock."""
        return bool(self.hours or self._exchange_name)

    @property
    def has_closures(self) -> bool:
        open_minutes = sum(close_minute - open_minute for _, open_minute, close_minute in self.hours)
        return bool(self.sessions or self._exchange_name) or 0 < open_minutes < 7 * MINUTES_PER_DAY

    @property
    def bars_per_week(self) -> int:
        """The number of bars in a week without holidays, rounded down."""
        if self.sessions:
            return sum(end - start for start, end in self.sessions)
        if not self.has_closures or self.step > DAY_NS:
            return WEEK_NS // self.step
        return _count_weekly_bars(self)

    def with_step(self, step_ns: int) -> Self:
        """Return the calendar of the same market's bars of another length. `sessions` hold for one length only."""
        return self if step_ns == self.step else replace(self, step=step_ns, sessions=())

    def get_close_times(self, time: np.ndarray) -> np.ndarray:
        """Return the close time (`as_of`) of each bar that opens at `time`: at the latest, its last session's close."""
        if not self.has_schedule:
            return self._add_intervals(time, 1)
        return self._get_grid(time).get_close_times(time.ravel()).reshape(time.shape)

    def get_open_times(self, as_of: np.ndarray) -> np.ndarray:
        """Return the open time of each bar that closes at `as_of`.

        With a schedule, this is the first bar that closes at or after `as_of`, and a date is its UTC midnight.
        """
        if not self.has_schedule:
            return self._add_intervals(as_of, -1)
        grid = self._get_grid()
        return grid.get_open_times(grid.locate_closes(as_of))

    def advance(self, time: np.ndarray, bar_count: int | np.ndarray) -> np.ndarray:
        """Return the expected open times `bar_count` bars after `time`, skipping closures and known holidays.

        Parameters
        ----------
        time : ndarray of int64
            Open times in nanoseconds.
        bar_count : int or ndarray of int
            May be negative. Broadcast against `time`.
        """
        if self.has_schedule:
            return self._advance_on_schedule(time, bar_count)
        if not self.sessions:
            return self._add_intervals(time, bar_count)
        open_slots = np.concatenate([np.arange(start, end) for start, end in self.sessions])
        week, slot = np.divmod(time // self.step, WEEK_NS // self.step)
        slot_index = np.searchsorted(open_slots, slot, side="right") - 1
        week_offset, target_index = np.divmod(slot_index + bar_count, len(open_slots))
        return (week + week_offset) * WEEK_NS + open_slots[target_index] * self.step + time % self.step

    def count_missing_bars(self, time: np.ndarray) -> np.ndarray:
        """Count the missing bars between consecutive open times. Closures and holidays are not gaps.

        Returns
        -------
        ndarray of int64, shape (len(time) - 1,)
            All zero with `sessions`, which cannot tell a gap from a holiday.
        """
        if self.sessions:
            return np.zeros(len(time) - 1, dtype=np.int64)
        if not self.has_schedule:
            return np.maximum(np.rint(np.diff(time) / self.step).astype(np.int64) - 1, 0)
        grid = self._get_grid(time)
        indices, _ = grid.locate_bars(time)
        is_in_session = self.is_in_session(time[1:])
        missing_counts = np.maximum(np.diff(indices) - is_in_session, 0)
        if self.has_closures and missing_counts.any():
            missing_counts[grid.flag_unknown_holidays(indices)] = 0
        return missing_counts

    def is_on_grid(self, time: np.ndarray) -> np.ndarray:
        """Flag the times at which a calendar with a schedule has a bar."""
        return self._get_grid(time).locate_bars(time)[1]

    def is_in_session(self, time: np.ndarray) -> np.ndarray:
        """Flag the open times that are not in a closure, whether or not they are on the grid."""
        if not self.has_schedule:
            return np.ones(len(time), dtype=bool)
        return self._get_grid(time).is_in_session(time)

    @property
    def _exchange_name(self) -> str | None:
        return None if self.name == CONTINUOUS else self.name

    @property
    def _day_start_ns(self) -> int:
        return min([0, *(open_minute for _, open_minute, _ in self.hours)]) * MINUTE_NS

    def _get_grid(self, time: np.ndarray | None = None) -> IntradayGrid | DateGrid:
        """Return the grid whose multi-day bars start like the first of `time`, or else on Mondays or in January."""
        if self.step <= DAY_NS:
            return _build_grid(self, 0)
        is_monthly = self.step % MONTH_NS == 0
        if time is None or not time.size:
            phase = FIRST_MONDAY if self.step % WEEK_NS == 0 else 0
        else:
            first_date = get_label_dates(time.ravel()[:1], self.timezone, self._day_start_ns)
            phase = int((convert_dates_to_months(first_date) if is_monthly else first_date)[0])
        return _build_grid(self, phase % (self.step // (MONTH_NS if is_monthly else DAY_NS)))

    def _advance_on_schedule(self, time: np.ndarray, bar_count: int | np.ndarray) -> np.ndarray:
        grid = self._get_grid(time)
        times, bar_counts = (values.ravel() for values in np.broadcast_arrays(time, bar_count))
        indices, _ = grid.locate_bars(times)
        # A time in a closure has the index of the bar before it, which is already one step back.
        indices += bar_counts + ((bar_counts < 0) & ~grid.is_in_session(times))
        open_times = np.where(bar_counts, grid.get_open_times(indices, times), times)
        return open_times.reshape(np.broadcast_shapes(np.shape(time), np.shape(bar_count)))

    def _add_intervals(self, time: np.ndarray, bar_count: int | np.ndarray) -> np.ndarray:
        if self.step % MONTH_NS:
            return time + bar_count * self.step
        month, offset_ns = _split_month_and_offset(time)
        target_month = month + bar_count * (self.step // MONTH_NS)
        return target_month.astype("M8[ns]").view(np.int64) + offset_ns


@cache
def _get_type_adapter() -> TypeAdapter[Calendar]:
    return TypeAdapter(Calendar)


@lru_cache(maxsize=16)
def _build_grid(calendar: Calendar, phase: int) -> IntradayGrid | DateGrid:
    schedule = get_schedule(calendar._exchange_name, calendar.timezone, calendar.hours)
    if calendar.step < DAY_NS:
        return IntradayGrid(schedule, calendar.step, calendar.alignment, calendar.timezone)
    return DateGrid(schedule, calendar.step, phase, calendar.timezone, calendar._day_start_ns)


@lru_cache(maxsize=16)
def _count_weekly_bars(calendar: Calendar) -> int:
    hours = calendar.hours or load_exchange(str(calendar.name)).hours
    if calendar.step == DAY_NS:
        return len({weekday for weekday, _, _ in hours})
    regular_calendar = replace(calendar, name=None, timezone=UTC, hours=hours)
    indices, _ = _build_grid(regular_calendar, 0).locate_bars(np.array([0, WEEK_NS]))
    return int(indices[1] - indices[0])


def _describe_hours(hours: WeeklyHours) -> str:
    """Format weekly hours, such as `Mon-Thu 09:00-17:00; Fri 09:00-12:00`. Whole calendar days get no times."""
    texts_by_weekday = [
        ", ".join(f"{_format_minute(start)}-{_format_minute(end)}" for day, start, end in hours if day == weekday)
        for weekday in range(7)
    ]
    descriptions = []
    for text, group in groupby(range(7), key=texts_by_weekday.__getitem__):
        names = [_WEEKDAY_NAMES[weekday] for weekday in group]
        days = names[0] if len(names) == 1 else f"{names[0]}-{names[-1]}"
        if text:
            descriptions.append(days if text == "00:00-00:00" else f"{days} {text}")
    return "; ".join(descriptions)


def _format_minute(minute: int) -> str:
    return f"{minute // 60 % 24:02}:{minute % 60:02}"


def infer_step_ns(time: np.ndarray) -> int:
    """Infer the bar length as the mode of the differences between ascending times.

    Returns
    -------
    int
        Nanoseconds. For monthly bars, a multiple of `MONTH_NS`.

    Raises
    ------
    InputError
        `too_few_bars`, if there are fewer than two distinct times.
    """
    step_ns = _find_modal_step_ns(time)
    month_count = round(step_ns / MONTH_NS)
    if not month_count or abs(step_ns - month_count * MONTH_NS) >= _MONTH_LENGTH_TOLERANCE_NS:
        return step_ns
    _, offsets_ns = _split_month_and_offset(time)
    is_monthly = np.ptp(offsets_ns) <= _MONTH_BOUNDARY_TOLERANCE_NS
    if not is_monthly and np.ptp(np.diff(time)) >= DAY_NS:
        # A long holiday, or a month that has not ended, moves a few labels further.
        is_typical = np.abs(offsets_ns - np.median(offsets_ns)) <= _MONTH_BOUNDARY_TOLERANCE_NS
        is_monthly = np.mean(is_typical) >= _MIN_MONTHLY_FRACTION
    return month_count * MONTH_NS if is_monthly else step_ns


def _find_modal_step_ns(time: np.ndarray) -> int:
    steps = time[1:] - time[:-1]
    # Fast path: the last step is usually the majority, which needs no sort to verify.
    last_step = int(steps[-1]) if len(steps) else 0
    if last_step > 0 and 2 * np.count_nonzero(steps == last_step) > len(steps):
        return last_step
    distinct_steps, counts = np.unique(steps[steps > 0], return_counts=True)
    if not len(distinct_steps):
        raise InputError(
            "At least two bars with different timestamps are required to infer the interval.", code="too_few_bars"
        )
    return int(distinct_steps[counts.argmax()])


def _split_month_and_offset(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each time's month and its offset from that month's start, in nanoseconds.

    The last days of a month get a negative offset from the next month, so month-end timestamps stay at month end.
    """
    month = (time + _MONTH_BOUNDARY_TOLERANCE_NS).astype("M8[ns]").astype("M8[M]")
    return month, time - month.astype("M8[ns]").view(np.int64)
