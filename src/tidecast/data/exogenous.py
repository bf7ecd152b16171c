"""Point-in-time joins of exogenous series to bars.

Each exogenous row has an availability time: its timestamp plus the publication delay. A bar sees only the rows that
are available at its close, `as_of`. All times are int64 nanoseconds since the Unix epoch.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError, TidecastError, create_unknown_name_error
from tidecast.core.time import DAY_NS, WEEK_NS, format_duration, format_timestamp, parse_duration_ns
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar, infer_step_ns
from tidecast.data.calendar.labels import AMBIGUOUS_LABEL, PERIOD_END_LABELS
from tidecast.data.readers.column_names import get_canonical_name, normalize_column_name
from tidecast.data.sentiment import score_sentiment
from tidecast.data.sources import ReadResult, get_scheme, is_exchange, read_series
from tidecast.spec.source import ExogenousSeriesConfig, ReadOptions
from tidecast.storage.context import Storage
from tidecast.storage.frames import get_times_ns, infer_kind

# Scores are summed in fixed point. Integer sums are exact, so a mean does not depend on where the history starts.
SENTIMENT_SCALE = 1e6


def join_exogenous_series(storage: Storage, bars: Bars, configs: Sequence[ExogenousSeriesConfig]) -> Bars:
    """Add each exogenous series to `bars` with a backward as-of join.

    Parameters
    ----------
    storage : Storage
        Used for `lake:` and exchange sources.
    bars : Bars
        The bars of the forecast series.
    configs : sequence of ExogenousSeriesConfig
        The spec's `outside` entries.

    Returns
    -------
    Bars
        `bars` with float64 columns `outside.<series>.<column>` of shape (bars,). A numeric column holds the latest
        value available at each bar's `as_of`, or NaN if that is older than `max_age`. A text column becomes the mean
        sentiment and the count of the texts in the trailing `window`.

    Raises
    ------
    TidecastError
        If a series cannot be read or is invalid. The message starts with the series' name.
    """
    columns = dict(bars.columns)
    names = [config.name for config in configs]
    for config in configs:
        if names.count(config.name) > 1:
            raise InputError(
                f"Two exogenous series in `outside` are named {config.name!r}. Rename one.",
                code="duplicate_exogenous_name",
            )
        try:
            aligned_columns = _align_series(storage, bars, config)
        except TidecastError as error:
            raise error.with_prefix(f"Exogenous series {config.name!r}: ") from None
        columns |= {f"outside.{config.name}.{name}": values for name, values in aligned_columns.items()}
    return Bars(bars.time, columns, bars.calendar)


def read_exogenous_series(storage: Storage, config: ExogenousSeriesConfig, options: ReadOptions) -> ReadResult:
    """Read the series' source. An ambiguous label is taken as the open, which makes a bar available later."""
    try:
        return read_series(storage, config.source, options, is_symbol_optional=True)
    except InputError as error:
        if error.code != AMBIGUOUS_LABEL:
            raise
    return read_series(storage, config.source, options.model_copy(update={"label": "open"}), is_symbol_optional=True)


def _align_series(storage: Storage, bars: Bars, config: ExogenousSeriesConfig) -> dict[str, np.ndarray]:
    """Read one series, and return its columns with one value per bar."""
    as_of = bars.as_of
    read_result = read_exogenous_series(storage, config, build_read_options(bars, config))
    frame = read_result.frame
    available_times = compute_available_times(read_result, config, bars.calendar)
    columns: dict[str, np.ndarray] = {}
    for name, frame_column in resolve_columns(frame, config).items():
        has_value = frame[frame_column].notna().to_numpy()
        values = frame[frame_column].to_numpy()[has_value]
        if frame_column == "text" or values.dtype == object:
            text_times = np.where(_is_date_only(frame, config), available_times + DAY_NS, available_times)
            prefix = "" if frame_column == "text" else f"{name}_"
            aggregates = _aggregate_sentiment(values, text_times[has_value], as_of, config)
            columns |= {prefix + statistic: aggregate for statistic, aggregate in aggregates.items()}
        else:
            if config.kind == "price" and name == "close":
                _validate_prices(values, get_times_ns(frame)[has_value])
            _validate_max_age(name, available_times[has_value], config)
            columns[name] = _join_as_of(values, available_times[has_value], as_of, parse_duration_ns(config.max_age))
    return columns


def build_read_options(bars: Bars, config: ExogenousSeriesConfig) -> ReadOptions:
    """Default to the bars' interval for an exchange, and skip rows that are too old to affect any bar."""
    options = config.reading
    if is_exchange(config.source) and not options.interval:
        options = options.model_copy(update={"interval": bars.calendar.interval})
    if (is_exchange(config.source) or get_scheme(config.source) == "lake") and not options.since:
        # If the series' own interval is not given, one month is taken as its upper bound.
        durations = (config.delay, config.max_age, config.window, options.interval or "1mo")
        lookback_ns = sum(map(parse_duration_ns, durations)) + DAY_NS
        options = options.model_copy(update={"since": format_timestamp(int(bars.time[0]) - lookback_ns)})
    return options


def compute_available_times(
    read_result: ReadResult, config: ExogenousSeriesConfig, target_calendar: Calendar | None = None
) -> np.ndarray:
    """Return the time from which each row is known. No bar is known before it closes, whatever the delay.

    Parameters
    ----------
    read_result : ReadResult
    config : ExogenousSeriesConfig
    target_calendar : Calendar, optional
        That of the bars to which the series is joined.
    """
    times = get_times_ns(read_result.frame)
    calendar = read_result.calendar
    close_times = calendar.get_close_times(times) if calendar else times
    if any(note.code == PERIOD_END_LABELS for note in read_result.notes):
        times = close_times  # The delay counts from the timestamp in the source, which was the period's end.
    elif calendar and not config.reading.calendar and not (target_calendar and target_calendar.has_schedule):
        # An inferred close can be too early, as for futures that have a stock exchange's holidays. A market without
        # sessions has no close to coincide with it, so it waits for the end of the whole interval.
        close_times = np.maximum(close_times, Calendar(calendar.step).get_close_times(times))
    delay_ns = parse_duration_ns(config.delay)
    # A calendar adds a delay in months as calendar months.
    delayed_times = Calendar(delay_ns).get_close_times(times) if delay_ns else times
    return np.maximum(delayed_times, close_times)


def resolve_columns(frame: pd.DataFrame, config: ExogenousSeriesConfig) -> dict[str, str]:
    """Map each requested column name to the frame's column."""
    value_columns = frame.columns[1:]
    frame_column_by_name = {}
    for name in config.columns or _list_default_columns(frame, config):
        # The reader renames columns: `Price (USD)`, for example, becomes `close`.
        candidates = (normalize_column_name(name), get_canonical_name(name))
        frame_column = next((candidate for candidate in candidates if candidate in value_columns), None)
        if not frame_column:
            raise create_unknown_name_error("column", name, value_columns)
        frame_column_by_name[name] = frame_column
    return frame_column_by_name


def _list_default_columns(frame: pd.DataFrame, config: ExogenousSeriesConfig) -> list[str]:
    if config.kind == "price":
        return ["close"]
    if infer_kind(frame) == "texts":
        return ["text"]
    numeric_columns = [name for name, values in frame.items() if values.dtype.kind == "f"]
    if not numeric_columns:
        raise InputError(
            "it has neither a numeric column nor a `text` column. Name a text column in `columns`.",
            code="no_exogenous_columns",
        )
    return numeric_columns


def _validate_prices(prices: np.ndarray, times: np.ndarray) -> None:
    is_valid = (prices > 0) & np.isfinite(prices)
    if not is_valid.all():
        first_invalid_time = format_timestamp(times[np.argmin(is_valid)])
        raise InputError(f"its close at {first_invalid_time} is not a positive number.", code="invalid_exogenous_price")


def _validate_max_age(name: str, available_times: np.ndarray, config: ExogenousSeriesConfig) -> None:
    """Reject a series whose values usually expire before the next arrives. A `max_age` below a week is deliberate."""
    spacings_ns = np.diff(available_times)
    max_age_ns = parse_duration_ns(config.max_age)
    if len(spacings_ns) > 2 and np.median(spacings_ns) > max_age_ns >= WEEK_NS:
        raise InputError(
            f"its column {name} has a value every {format_duration(infer_step_ns(available_times))}, but a value "
            f"expires after {config.max_age}. Raise max_age.",
            code="max_age_too_short",
        )


def _join_as_of(values: np.ndarray, available_times: np.ndarray, as_of: np.ndarray, max_age_ns: int) -> np.ndarray:
    """Return the latest value available at each `as_of`, or NaN if there is none within `max_age_ns`."""
    # Index 0 is a sentinel for bars that precede every value.
    padded_times = np.append(np.iinfo(np.int64).min, available_times)
    padded_values = np.append(np.nan, values)
    indices = np.searchsorted(available_times, as_of, side="right")
    is_current = padded_times[indices] >= as_of - max_age_ns
    return np.where(is_current, padded_values[indices], np.nan)


def _is_date_only(frame: pd.DataFrame, config: ExogenousSeriesConfig) -> np.ndarray:
    """Flag timestamps at local or UTC midnight. Such a text may have been published at any time of that day."""
    local_times = frame["timestamp"].dt.tz_convert(config.reading.timezone or "UTC").dt.tz_localize(None)
    return (local_times.array.asi8 % DAY_NS == 0) | (get_times_ns(frame) % DAY_NS == 0)


def _aggregate_sentiment(
    texts: np.ndarray, available_times: np.ndarray, as_of: np.ndarray, config: ExogenousSeriesConfig
) -> dict[str, np.ndarray]:
    """Return the mean score and the count of the texts that became available in `(as_of - window, as_of]`."""
    order = np.argsort(available_times, kind="stable")
    texts = texts[order]
    available_times = available_times[order]
    start_indices = np.searchsorted(available_times, as_of - parse_duration_ns(config.window), side="right")
    stop_indices = np.searchsorted(available_times, as_of, side="right")
    counts = stop_indices - start_indices

    # Scoring is expensive, so only the texts within some window are scored.
    offset = start_indices[0]
    scored_texts = texts[offset : stop_indices[-1]]
    scaled_scores = [round(SENTIMENT_SCALE * score_sentiment(text, config.sentiment)) for text in scored_texts]
    cumulative_scores = np.cumsum([0, *scaled_scores])
    window_sums = cumulative_scores[stop_indices - offset] - cumulative_scores[start_indices - offset]
    mean_scores = window_sums / np.where(counts, SENTIMENT_SCALE * counts, np.nan)

    # An empty window counts as 0. After `max_age` without a text the feed has stopped, and the count is missing.
    zeros = np.zeros(len(available_times))
    empty_window_counts = _join_as_of(zeros, available_times, as_of, parse_duration_ns(config.max_age))
    return {"sentiment": mean_scores, "count": np.where(counts, counts, empty_window_counts)}
