"""Helpers that save known bars in various formats, for the tests of the file readers."""

import io
import zipfile

import numpy as np
import pandas as pd

from tidecast.data import sources

HEADER = "date,open,high,low,close,volume"
# Row templates for `format_table`.
ISO_TIME = "{t:%Y-%m-%d %H:%M:%S}"
OHLCV = ",{o},{h},{l},{c},{v}"


def create_bars(frequency="h", start="2023-10-27", row_count=90):
    """Return a canonical frame whose values are exact in binary and in decimal."""
    close = 34_000 + 12.25 * np.arange(row_count)
    return pd.DataFrame(
        {
            "timestamp": pd.date_range(start, periods=row_count, freq=frequency, tz="UTC"),
            "open": close - 3.5,
            "high": close + 20.75,
            "low": close - 20.5,
            "close": close,
            "volume": 1500.0 + 10 * np.arange(row_count),
        }
    )


def format_table(bars, header, row_template, line_ending="\n"):
    """Format bars as text. The template's fields are t, o, h, l, c, v, the epoch second s and the row number n."""
    lines = [header] if header else []
    for row in bars.itertuples():
        fields = dict(zip("ntohlcv", row, strict=True))
        lines.append(row_template.format(**fields, s=int(row.timestamp.timestamp())))
    return line_ending.join(lines) + line_ending


def write_file(directory, content, name="bars.csv"):
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_table(directory, bars, header, row_template, name="bars.csv"):
    return write_file(directory, format_table(bars, header, row_template), name)


def create_zip_archive(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def drop_timezone(bars):
    return bars.assign(timestamp=bars["timestamp"].dt.tz_localize(None))


def read_with_notes(source, options=None):
    """Return the `ReadResult` of a file or frame, where `tidecast.read_bars` returns only its frame."""
    return sources.read_bars(None, source, options)


def get_note_counts(result):
    return {note.code: note.count for note in result.notes}


def assert_bars_equal(actual, expected):
    """Assert that `actual` has exactly the rows and values of `expected`. It may have more columns."""
    pd.testing.assert_frame_equal(actual[expected.columns], expected.reset_index(drop=True), check_exact=True)
