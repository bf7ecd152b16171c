"""Detect new rows that contradict a series in the lake, such as those of another asset or time zone.

Only the stored rows within and near the time range of the new rows are read, so the cost does not grow with the series.
"""

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError
from tidecast.core.time import HOUR_NS, format_duration, format_timestamp, parse_duration_ns
from tidecast.data import continuity
from tidecast.data.anomalies import detect_anomalies
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.data.readers.column_names import strip_to_alphanumeric
from tidecast.storage.frames import get_times_ns
from tidecast.storage.lake import Lake
from tidecast.storage.manifest import ALL_TIME, Origin, SeriesManifest, TimeSpan

# The stored rows that are read on each side: all within the largest difference between time zones, and this many more.
_MAX_ZONE_SHIFT_NS = 26 * HOUR_NS
_CONTEXT_ROW_COUNT = 200
# A source often revises its newest few rows. Fewer than this many contradict only if they differ by many typical moves.
_MIN_CONCLUSIVE_OVERLAP = 10
_MAX_REVISION_MULTIPLE = 5
# A publisher may restate every value of an exogenous series, by up to this fraction of its typical change.
_MAX_RESTATEMENT_FRACTION = 0.25
_MAX_LEVEL_RATIO = 10
_MIN_REGULAR_SPACING_FRACTION = 0.6
_MIN_REPLACEMENT_FRACTION = 0.5


class SeriesConflictError(InputError):
    """The new rows contradict the stored series. The code says how."""

    code = "series_conflict"


class SeriesComparison:
    """New rows beside the stored rows around them.

    Parameters
    ----------
    lake : Lake
    name : str
        The series.
    manifest : SeriesManifest
        Its manifest, which has the kind and interval of `frame`.
    frame : DataFrame
        At least one valid canonical row.
    origin : Origin
        Where `frame` comes from.
    """

    def __init__(self, lake: Lake, name: str, manifest: SeriesManifest, frame: pd.DataFrame, origin: Origin) -> None:
        self._name = name
        self._manifest = manifest
        self._origin = origin
        self._new = frame
        self._new_times = get_times_ns(frame)
        self._stored = _read_surrounding_rows(lake, name, self._new_times)
        self._stored_times = get_times_ns(self._stored)
        self._is_bars = manifest.kind == "bars"
        self._step_ns = _find_step_ns(manifest, self._stored_times)
        self._calendar = Calendar.from_dict(manifest.calendar) if manifest.calendar else None
        shared_columns = [name for name in frame if manifest.columns.get(name) == "number"]
        self._columns = {"bars": ["close"], "values": shared_columns}.get(manifest.kind, [])

    def validate_rows(self) -> None:
        """Raise `SeriesConflictError` if the new rows contradict the stored ones."""
        self._check_time_shift()
        self._check_grid()
        self._check_overlap()
        self._check_origin()
        # A market's own prices are data, however far they move. Yahoo cannot adjust the stored bars that are older
        # than its history. In both cases the bad-price detector flags a split.
        market = self._origin.market or ""
        is_yahoo_update = market.startswith("yahoo:") and len(self._align_values("close")) >= _MIN_CONCLUSIVE_OVERLAP
        if market not in self._manifest.markets and not is_yahoo_update:
            self._check_joins()

    def get_replaced_span(self) -> TimeSpan:
        """Return the time span in which stored rows must be removed, so that none is interleaved or repeated."""
        if self._find_off_grid_time() is not None:
            return ALL_TIME
        shift_ns = self._find_time_shift()
        # Without a known shift, a stored row is the same bar as a new one if they are under half an interval apart.
        margin_ns = 0 if shift_ns else self._step_ns // 2
        start_ns = int(self._new_times[0]) - max(shift_ns, margin_ns)
        last_ns = int(self._new_times[-1]) + max(-shift_ns, margin_ns)
        return start_ns, last_ns + 1

    def has_jump_at_join(self) -> bool:
        """Return whether the new rows make an implausible jump from or to the stored ones."""
        try:
            self._check_joins()
        except SeriesConflictError:
            return True
        return False

    def _check_joins(self) -> None:
        if len(self._new) < 2 or not self._columns:
            return  # One row cannot be told from a bad tick, which is stored and flagged when it is read.
        before = self._stored[self._stored_times < self._new_times[0]].tail(_CONTEXT_ROW_COUNT)
        after = self._stored[self._stored_times > self._new_times[-1]].head(_CONTEXT_ROW_COUNT)
        min_row_count = min(2, len(self._stored))  # A single stored row can be a bad tick too.
        if len(before) >= min_row_count and not self._is_stored(0):
            self._check_join(before, self._new.head(_CONTEXT_ROW_COUNT))
        if len(after) >= min_row_count and not self._is_stored(-1):
            self._check_join(self._new.tail(_CONTEXT_ROW_COUNT), after)

    def _create_error(self, cause: str, code: str, remedy: str = "Pass another --name") -> SeriesConflictError:
        return SeriesConflictError(
            f"The new rows contradict lake:{self._name}: {cause}. {remedy}, or accept them with `ingest --replace`.",
            code=code,
        )

    def _find_time_shift(self) -> int:
        if not self._columns:
            return 0
        column = self._columns[0]
        return continuity.find_time_shift(_index_by_time(self._stored, column), _index_by_time(self._new, column))

    def _check_time_shift(self) -> None:
        shift_ns = self._find_time_shift()
        if shift_ns:
            direction = "later" if shift_ns > 0 else "earlier"
            cause = f"they repeat its rows {format_duration(abs(shift_ns))} {direction}"
            raise self._create_error(cause, "rows_shifted", "Check --timezone and --label")

    def _find_off_grid_time(self) -> int | None:
        """Return the first new time that is off the stored grid, if most are."""
        if not self._step_ns:
            return None
        calendar = self._calendar if self._calendar and self._calendar.has_schedule else None
        is_utc_aligned = not np.any(self._stored_times % self._step_ns)
        allows_clock_change = bool(calendar) or not is_utc_aligned or not self._is_bars
        is_off_grid = continuity.is_off_grid(self._stored_times, self._new_times, self._step_ns, allows_clock_change)
        if calendar and is_off_grid.any():
            # A session can have offsets that the stored rows do not show, as after a lunch break.
            is_off_grid &= ~calendar.is_on_grid(self._new_times)
        return int(self._new_times[is_off_grid.argmax()]) if is_off_grid.mean() > 0.5 else None

    def _check_grid(self) -> None:
        if not self._step_ns:
            return
        time_ns = self._find_off_grid_time()
        if time_ns is None:
            time_ns = continuity.find_interleaved_time(self._stored_times, self._new_times, self._step_ns)
        if time_ns is not None:
            cause = f"times such as {format_timestamp(time_ns)} are off its {format_duration(self._step_ns)} grid"
            raise self._create_error(cause, "rows_off_grid", "Check --timezone and --label")

    def _align_values(self, column: str) -> pd.DataFrame:
        """Return the `stored` and `new` values at the times that have both, indexed by time."""
        values = {"stored": _index_by_time(self._stored, column), "new": _index_by_time(self._new, column)}
        return pd.concat(values, axis=1, join="inner")

    def _check_overlap(self) -> None:
        overlaps = {column: self._align_values(column) for column in self._columns}
        overlaps = {column: overlap for column, overlap in overlaps.items() if len(overlap) > 1}
        contradicting_columns = [
            column
            for column, overlap in overlaps.items()
            if (
                self._has_contradicting_closes(overlap)
                if self._is_bars
                else self._has_contradicting_values(column, overlap)
            )
        ]
        if 2 * len(contradicting_columns) <= len(overlaps):
            return
        column = contradicting_columns[0]
        overlap = overlaps[column]
        revised = overlap[overlap["stored"] != overlap["new"]]
        example = revised.iloc[0]
        raise self._create_error(
            f"they would revise its {column} at {len(revised):,} of {len(overlap):,} shared times, as from "
            f"{example['stored']:.8g} to {example['new']:.8g} at {format_timestamp(revised.index[0])}",
            "rows_revised",
        )

    def _has_contradicting_closes(self, overlap: pd.DataFrame) -> bool:
        if np.mean(overlap["stored"] != overlap["new"]) <= 0.5:
            return False
        # Bad ticks and frozen runs are there to be corrected.
        stored_bars = Bars.from_frame(self._stored, self._calendar or Calendar(self._step_ns))
        is_bad = detect_anomalies(stored_bars).has_bad_close | (np.diff(stored_bars.close, prepend=np.nan) == 0)
        overlap = overlap[~overlap.index.isin(self._stored_times[is_bad])]
        if len(overlap) < 2:
            return False

        stored_closes, new_closes = overlap.to_numpy().T
        differences = np.abs(np.log(new_closes / stored_closes))
        is_revised = differences > continuity.estimate_rounding_error(stored_closes, new_closes)
        if is_revised.mean() <= 0.5 or continuity.is_adjustment(stored_closes, new_closes):
            return False
        if len(overlap) >= _MIN_CONCLUSIVE_OVERLAP:
            return True
        volatility = continuity.estimate_volatility([self._stored], self._step_ns)
        return bool(np.median(differences) > _MAX_REVISION_MULTIPLE * volatility)

    def _has_contradicting_values(self, column: str, overlap: pd.DataFrame) -> bool:
        stored_values, new_values = overlap.to_numpy().T
        typical_change = _index_by_time(self._stored, column).diff().abs().mean()
        multiple = _MAX_RESTATEMENT_FRACTION if len(overlap) >= _MIN_CONCLUSIVE_OVERLAP else _MAX_REVISION_MULTIPLE
        if np.mean(np.abs(new_values - stored_values) > multiple * typical_change) <= 0.5:
            return False
        is_positive = (overlap > 0).all(axis=None)
        return not (is_positive and continuity.is_adjustment(stored_values, new_values))

    def _check_origin(self) -> None:
        """Refuse another market or symbol, unless overlapping rows show that it is the same series."""
        stored_name = _find_differing_origin(self._manifest, self._origin)
        if stored_name is None:
            return
        for column in self._columns:
            overlap = self._align_values(column)
            # An overlap of this length has passed `_check_overlap`.
            is_conclusive = len(overlap) >= _MIN_CONCLUSIVE_OVERLAP
            if is_conclusive or (len(overlap) and np.isclose(overlap["stored"], overlap["new"]).mean() >= 0.5):
                return
        cause = f"it holds {stored_name}, and they are of {self._origin.market or self._origin.symbol}"
        raise self._create_error(cause, "series_source_mismatch")

    def _is_stored(self, index: int) -> bool:
        """Return whether the new row at `index` is stored already, so that it makes no new join."""
        stored_values = self._stored.loc[self._stored_times == self._new_times[index], self._columns].to_numpy()
        return bool(np.isclose(stored_values, self._new[self._columns].to_numpy()[index], rtol=0.01, atol=0).any())

    def _check_join(self, earlier: pd.DataFrame, later: pd.DataFrame) -> None:
        if self._is_bars:
            has_jump = continuity.is_implausible_price_jump(earlier, later, self._step_ns)
        else:
            has_jump = all(_has_level_jump(earlier, later, column) for column in self._columns)
        if has_jump:
            column = self._columns[0]
            last_time, first_time = map(format_timestamp, (get_times_ns(earlier)[-1], get_times_ns(later)[0]))
            raise self._create_error(
                f"its {column} would jump from {earlier[column].iloc[-1]:.8g} at {last_time} to "
                f"{later[column].iloc[0]:.8g} at {first_time}",
                "implausible_jump",
            )


def validate_new_rows(lake: Lake, name: str, frame: pd.DataFrame, origin: Origin, manifest: SeriesManifest) -> None:
    """Raise `SeriesConflictError` if `frame` contradicts the series. The parameters are as in `SeriesComparison`."""
    if len(frame):
        SeriesComparison(lake, name, manifest, frame, origin).validate_rows()


def validate_whole_replacement(name: str, manifest: SeriesManifest, frame: pd.DataFrame) -> None:
    """Raise `SeriesConflictError` if the time range of `frame` is under half as long as that of the series."""
    times_ns = get_times_ns(frame)
    stored_duration_ns = manifest.parts[-1].last - manifest.parts[0].first
    if times_ns[-1] - times_ns[0] < _MIN_REPLACEMENT_FRACTION * stored_duration_ns:
        raise SeriesConflictError(
            f"The new rows have another grid or interval than lake:{name}, so --replace would remove all its "
            f"{manifest.row_count:,} rows, but they cover less than half of its time range. "
            "Check --timezone, --label and --interval, or pass another --name.",
            code="replacement_too_short",
        )


def _read_surrounding_rows(lake: Lake, name: str, times: np.ndarray) -> pd.DataFrame:
    start_ns = int(times[0]) - _MAX_ZONE_SHIFT_NS
    end_ns = int(times[-1]) + _MAX_ZONE_SHIFT_NS
    chunks = [
        lake.read(name, until_ns=start_ns, last_row_count=_CONTEXT_ROW_COUNT),
        lake.read(name, since_ns=start_ns, until_ns=end_ns),
    ]
    later_parts = [part for part in lake.get_manifest(name).parts if part.last >= end_ns]
    if later_parts:
        # The first of these parts can end right after `end_ns`.
        chunks.append(lake.read(name, end_ns, later_parts[:2][-1].last + 1).head(_CONTEXT_ROW_COUNT))
    return pd.concat([chunk for chunk in chunks if len(chunk)], ignore_index=True)


def _find_step_ns(manifest: SeriesManifest, times: np.ndarray) -> int:
    """Return the bar interval, or the spacing of regular exogenous values, or else 0."""
    if manifest.interval:
        return parse_duration_ns(manifest.interval)
    if manifest.kind != "values" or len(times) < _MIN_CONCLUSIVE_OVERLAP:
        return 0
    spacings = np.diff(times)
    step_ns = int(np.quantile(spacings, 0.5, method="lower"))
    is_regular = np.mean(spacings == step_ns) >= _MIN_REGULAR_SPACING_FRACTION
    return step_ns if is_regular and spacings.min() >= continuity.MIN_SPACING_FRACTION * step_ns else 0


def _index_by_time(frame: pd.DataFrame, column: str) -> pd.Series:
    return pd.Series(frame[column].to_numpy(np.float64), get_times_ns(frame)).dropna()


def _has_level_jump(earlier: pd.DataFrame, later: pd.DataFrame, column: str) -> bool:
    """Return whether exogenous values have another order of magnitude on each side of a comparatively short gap."""
    earlier_values = _index_by_time(earlier, column)
    later_values = _index_by_time(later, column)
    shorter_count, longer_count = sorted([len(earlier_values), len(later_values)])
    if shorter_count < continuity.JOIN_BAR_COUNT or longer_count < _MIN_CONCLUSIVE_OVERLAP:
        return False
    gap_ns = later_values.index[0] - earlier_values.index[-1]
    if 2 * gap_ns > later_values.index[-1] - earlier_values.index[0]:
        return False
    smaller, larger = sorted([earlier_values.abs(), later_values.abs()], key=pd.Series.max)
    return bool(0 < _MAX_LEVEL_RATIO * smaller.max() < larger.min())


def _find_differing_origin(manifest: SeriesManifest, origin: Origin) -> str | None:
    """Return the stored market or symbol, if it is known and differs from that of `origin`."""
    markets = manifest.markets
    if origin.market and markets:
        return None if origin.market in markets else markets[-1]
    if origin.symbol and manifest.symbol:
        is_same = strip_to_alphanumeric(origin.symbol) == strip_to_alphanumeric(manifest.symbol)
        return None if is_same else manifest.symbol
    if origin.market and manifest.symbol:
        return None if _is_symbol_of_market(manifest.symbol, origin.market) else manifest.symbol
    if origin.symbol and markets:
        return None if _is_symbol_of_market(origin.symbol, markets[-1]) else markets[-1]
    return None


def _is_symbol_of_market(symbol: str, market: str) -> bool:
    """Return whether a file's symbol, such as `ETH` or `ETHUSDT`, can name a market such as `binance:ETH/USDT`."""
    file_symbol = strip_to_alphanumeric(symbol)
    market_symbol = strip_to_alphanumeric(market.partition(":")[2])
    return market_symbol.startswith(file_symbol) or market_symbol in file_symbol
