"""The spec's `reading` and `outside` sections: how a source is read, and which exogenous series are joined to it."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from tidecast.core.time import format_duration, normalize_timestamp, parse_duration_ns
from tidecast.spec.base import StrictModel


def _normalize_duration(value: object) -> str:
    return format_duration(parse_duration_ns(str(value)))


def _normalize_interval(value: object) -> str:
    duration_ns = parse_duration_ns(str(value))
    if duration_ns == 0:
        raise ValueError("an interval must be longer than zero")
    return format_duration(duration_ns)


def _validate_time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin") from None


Duration = Annotated[str, BeforeValidator(_normalize_duration)]
Interval = Annotated[str, BeforeValidator(_normalize_interval)]  # a duration above zero
Timestamp = Annotated[str, BeforeValidator(normalize_timestamp)]  # ISO 8601, in UTC
TimeZoneName = Annotated[str, AfterValidator(_validate_time_zone)]


class ReadOptions(StrictModel):
    """Options for reading a source.

    Attributes
    ----------
    interval
        Fetch bars of this length, or aggregate the source into them.
    since, until
        Keep the bars that open at or after `since` and have closed by `until`.
    dayfirst
        Resolves an ambiguous date such as 01/02/2024.
    symbol
        Selects one symbol from a file that holds several.
    decimal
        Resolves an ambiguous number such as 1,234.
    timezone
        The time zone of timestamps without an offset. The default is UTC.
    calendar
        The market's trading calendar: a name in `exchange_calendars`, or `24/7`. The default is inferred.
    label
        Whether a timestamp marks the open or the close of its bar. The default is inferred.
    encoding
        The text encoding of a file. The default is UTF-8.
    """

    interval: Interval | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None
    dayfirst: bool | None = None
    symbol: str | None = None
    decimal: Literal[".", ","] | None = None
    timezone: TimeZoneName | None = None
    calendar: str | None = None
    label: Literal["open", "close"] | None = None
    encoding: str | None = None


class ExogenousSeriesConfig(StrictModel):
    """An exogenous series, joined to each bar as of the bar's close.

    Attributes
    ----------
    delay
        The publication delay: the time from a row's timestamp until its values are known.
    kind
        `price` for another asset, whose returns are used; `level` for any other quantity.
    columns
        The columns to join. The default is `close` for a price, and otherwise every numeric column.
    max_age
        A value that has been known for longer than this counts as missing.
    sentiment
        The model that scores texts: `vader`, or the name or directory of a Hugging Face classifier.
    window
        The period over which the scores of texts are averaged.
    """

    name: str = Field(pattern=r"^[A-Za-z0-9_-]+$")
    source: str
    delay: Duration
    kind: Literal["level", "price"] = "level"
    columns: tuple[str, ...] | None = Field(None, min_length=1)
    max_age: Duration = "1w"
    sentiment: str = "vader"
    window: Interval = "1d"
    reading: ReadOptions = ReadOptions()
