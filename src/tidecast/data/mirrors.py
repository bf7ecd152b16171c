"""Mirrors: the lake's copies of the exogenous series whose source is an exchange, Yahoo Finance or a file.

Live code joins the mirrors, so that no forecast or request depends on a remote service or on a local path.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tidecast.core.errors import TidecastError
from tidecast.core.time import DAY_NS, format_timestamp, parse_duration_ns
from tidecast.data.bars import Bars
from tidecast.data.calendar import Calendar
from tidecast.data.calendar.labels import PERIOD_END_LABELS
from tidecast.data.exogenous import build_read_options, read_exogenous_series
from tidecast.data.sources import ReadResult, create_no_rows_error, get_scheme, is_exchange
from tidecast.spec.source import ExogenousSeriesConfig, ReadOptions
from tidecast.storage.context import Storage
from tidecast.storage.frames import get_times_ns
from tidecast.storage.manifest import Origin, SeriesManifest

REFETCHED_BAR_COUNT = 50  # An update requests this many stored bars from an exchange again, to get revisions.
_MAX_NAME_CHARACTERS = 64
_DIGEST_CHARACTERS = 10


def needs_mirror(config: ExogenousSeriesConfig) -> bool:
    """Return whether the series' source is outside the lake."""
    return get_scheme(config.source) != "lake"


def get_series_name(config: ExogenousSeriesConfig, interval: str) -> str:
    """Return the name of the lake series that live code reads for `config`, for a model of `interval` bars."""
    if not needs_mirror(config):
        return config.source.partition(":")[2].strip()
    reading = config.reading.model_dump(exclude_none=True) | {"interval": _get_interval(config, interval)}
    digest = hashlib.sha256(json.dumps([config.source, reading], sort_keys=True).encode()).hexdigest()
    return f"outside-{config.name[:_MAX_NAME_CHARACTERS].lower()}-{digest[:_DIGEST_CHARACTERS]}"


def build_lake_config(config: ExogenousSeriesConfig, interval: str) -> ExogenousSeriesConfig:
    """Return a config that joins the same values as `config`, from the lake."""
    if not needs_mirror(config):
        return config
    # These options affect when a row is known. The others were applied to the mirror's rows.
    reading = ReadOptions(
        interval=_get_interval(config, interval),
        timezone=config.reading.timezone,
        calendar=config.reading.calendar,
        label="close" if _has_close_labels(config) else None,
    )
    return config.model_copy(update={"source": f"lake:{get_series_name(config, interval)}", "reading": reading})


def update_mirrors(
    storage: Storage, configs: Sequence[ExogenousSeriesConfig], interval: str, first_time_ns: int | None = None
) -> None:
    """Copy the current rows of each source that is outside the lake to its mirror.

    Parameters
    ----------
    storage
        Holds the lake.
    configs
        The spec's `outside` entries.
    interval
        The model's bar interval, which is the default for an exchange.
    first_time_ns
        The open time of the oldest bar that the mirrors must cover. With None, only existing mirrors are updated.

    Raises
    ------
    TidecastError
        If a source cannot be read. The message starts with the series' name.
    """
    for config in filter(needs_mirror, configs):
        try:
            _update_mirror(storage, config, interval, first_time_ns)
        except TidecastError as error:
            raise error.with_prefix(f"Exogenous series {config.name!r}: ") from None


def _get_interval(config: ExogenousSeriesConfig, model_interval: str) -> str | None:
    return config.reading.interval or (model_interval if is_exchange(config.source) else None)


def _has_close_labels(config: ExogenousSeriesConfig) -> bool:
    """Return whether the mirror keeps a file's timestamps, to which the join then applies `label: close`."""
    return config.reading.label == "close" and not get_scheme(config.source)


def _update_mirror(storage: Storage, config: ExogenousSeriesConfig, interval: str, first_time_ns: int | None) -> None:
    series_name = get_series_name(config, interval)
    stored = storage.lake.find_manifest(series_name)
    if first_time_ns is not None:
        first_bar = Bars(np.array([first_time_ns]), {}, Calendar(parse_duration_ns(interval)))
        options = build_read_options(first_bar, config)
    elif stored:
        options = _build_update_options(config, stored)
    else:
        return
    if _has_close_labels(config):
        options = options.model_copy(update={"label": "open", "interval": None, "calendar": None})
    read_result = read_exogenous_series(storage, config, options)
    if not len(read_result.frame):
        raise create_no_rows_error(read_result)
    frame, calendar = _convert_to_stored_rows(read_result, config)
    # A file is read whole, so a row that it has lost is removed. A remote source may return only its newest rows.
    write_rows = storage.lake.append if get_scheme(config.source) else storage.lake.replace
    write_rows(series_name, frame, read_result.interval, calendar=calendar, origin=Origin(source=config.source))


def _convert_to_stored_rows(
    read_result: ReadResult, config: ExogenousSeriesConfig
) -> tuple[pd.DataFrame, dict[str, Any] | None]:
    """Return the rows and the calendar to store.

    The `delay` of bars that are labelled with their last day counts from their end. Such bars keep those labels and
    get no calendar, so that the join recognizes them in the lake too.
    """
    frame = read_result.frame
    calendar = read_result.calendar
    if not calendar or _has_close_labels(config):
        return frame, None
    if all(note.code != PERIOD_END_LABELS for note in read_result.notes):
        return frame, calendar.to_dict()
    close_times = calendar.get_close_times(get_times_ns(frame))
    last_days = (close_times - 1) // DAY_NS * DAY_NS
    return frame.assign(timestamp=pd.to_datetime(last_days, utc=True)), None


def _build_update_options(config: ExogenousSeriesConfig, stored: SeriesManifest) -> ReadOptions:
    """Request only the newest bars of an exchange. Any row of a file, or any adjusted price of Yahoo, can change."""
    if not is_exchange(config.source) or not stored.interval:
        return config.reading
    refetch_start_ns = stored.parts[-1].last - REFETCHED_BAR_COUNT * parse_duration_ns(stored.interval)
    since = format_timestamp(max(refetch_start_ns, stored.parts[0].first))
    return config.reading.model_copy(update={"interval": stored.interval, "since": since})
