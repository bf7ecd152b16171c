"""Bars from Yahoo Finance, through yfinance."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

import pandas as pd
import yfinance

from tidecast.core.errors import ServiceUnavailableError, create_unknown_name_error
from tidecast.core.notes import Note
from tidecast.spec.source import ReadOptions

YAHOO_INTERVALS = {name: name for name in ("1m", "2m", "5m", "15m", "30m", "1h", "1d", "1mo", "3mo")} | {"1w": "1wk"}
RETENTION_DAYS = {"1m": 8, "2m": 60, "5m": 60, "15m": 60, "30m": 60, "1h": 730}
RETENTION_MARGIN_DAYS = 2
MAX_LOG_RECORDS = 1000
MAX_REASON_LENGTH = 300


def download_bars(symbol: str, interval: str, options: ReadOptions, notes: list[Note]) -> pd.DataFrame:
    """Download bars that are adjusted for splits and dividends.

    Parameters
    ----------
    symbol : str
        Yahoo's ticker.
    interval : str
        A key of `YAHOO_INTERVALS`.
    options : ReadOptions
        Only `since` is used. The result may start earlier, and the caller trims it.
    notes : list of Note
        Appended to.

    Returns
    -------
    DataFrame
        yfinance's frame, not normalized. Bars of a day or more are indexed by date.

    Raises
    ------
    ServiceUnavailableError
        If the result is empty. yfinance reports an unknown symbol and a failed connection in the same way.
    """
    if interval not in YAHOO_INTERVALS:
        raise create_unknown_name_error("Yahoo interval", interval, YAHOO_INTERVALS)
    date_range = _choose_date_range(interval, options, notes)
    with _capture_logged_errors() as error_records:
        frame = yfinance.download(
            symbol, interval=YAHOO_INTERVALS[interval], auto_adjust=True, progress=False, threads=False, **date_range
        )
    if frame is None or frame.empty:
        logged_text = " ".join(record.getMessage() for record in error_records)
        reason = " ".join(logged_text.split())[:MAX_REASON_LENGTH] or "no reason given"
        raise ServiceUnavailableError(
            f"Yahoo returned no {interval} bars for {symbol!r} ({reason}). Check the symbol and the connection.",
            code="yahoo_download_failed",
        )
    notes.append(Note("prices_adjusted", 0, "Prices are adjusted for splits and dividends."))
    return frame


def _choose_date_range(interval: str, options: ReadOptions, notes: list[Note]) -> dict[str, str]:
    """Return the `start` or `period` argument of `yfinance.download`."""
    if not options.since:
        return {"period": "max"}
    # Yahoo interprets dates in the exchange's time zone, so start one day earlier.
    start = pd.Timestamp(options.since) - pd.Timedelta(days=1)
    retention_days = RETENTION_DAYS.get(interval)
    if retention_days and (pd.Timestamp.now("UTC") - start).days >= retention_days - RETENTION_MARGIN_DAYS:
        # Yahoo rejects the whole request if it starts before the retention period.
        message = f"Yahoo provides only the last {retention_days} days of {interval} bars."
        notes.append(Note("history_truncated", 0, message))
        return {"period": "max"}
    return {"start": f"{start:%Y-%m-%d}"}


@contextmanager
def _capture_logged_errors() -> Iterator[list[logging.LogRecord]]:
    """Yield the list of errors that yfinance logs. It returns an empty frame on failure instead of raising."""
    handler = BufferingHandler(MAX_LOG_RECORDS)
    handler.setLevel(logging.ERROR)
    logger = logging.getLogger("yfinance")
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
