"""An ambiguous, malformed or oversized file raises an `InputError` that names the cause."""

import gzip

import pandas as pd
import pytest
from bar_files import create_zip_archive, write_file
from hypothesis import given
from hypothesis import strategies as st
from support import expect_error

from tidecast import read_bars
from tidecast.core.errors import InputError
from tidecast.data.readers import limits

VALID_CSV = "date,close\n2024-01-01,1.5\n2024-01-02,1.6\n"


def assert_rejected(path, code, expected_substrings):
    with expect_error(code, InputError) as error:
        read_bars(path)
    for substring in expected_substrings:
        assert substring in str(error.value)


@pytest.mark.parametrize(
    ("content", "code", "expected_substrings", "options", "first_date", "first_close"),
    [
        (
            "date,close\n01/02/2024,1\n02/02/2024,2\n",
            "ambiguous_date",
            ["--dayfirst", "--monthfirst"],
            {"dayfirst": True},
            "2024-02-01",
            1,
        ),
        (
            "date,close\n01/02/2024,1\n02/02/2024,2\n",
            "ambiguous_date",
            ["'01/02/2024'"],
            {"dayfirst": False},
            "2024-01-02",
            1,
        ),
        (
            'date,close\n2024-01-01,"1,234"\n2024-01-02,"1,235"\n',
            "ambiguous_decimal_mark",
            ["--decimal"],
            {"decimal": "."},
            "2024-01-01",
            1234,
        ),
        (
            "date;close\n2024-01-01;1.234\n2024-01-02;1.235\n",
            "ambiguous_decimal_mark",
            ["--decimal"],
            {"decimal": ","},
            "2024-01-01",
            1234,
        ),
        (
            "date,symbol,close\n2024-01-01,A,1\n2024-01-01,B,2\n",
            "ambiguous_symbol",
            ["A, B", "--symbol"],
            {"symbol": "b"},
            "2024-01-01",
            2,
        ),
        (
            "date,BTC Close,ETH Close\n2024-01-01,1,2\n",
            "ambiguous_symbol",
            ["--symbol"],
            {"symbol": "ETH"},
            "2024-01-01",
            2,
        ),
        ("date,BTC,ETH\n2024-01-01,1,2\n", "missing_close", ["--symbol"], {"symbol": "ETH"}, "2024-01-01", 2),
        (
            "Time (EST),close\n2024-01-01 19:00,1\n",
            "missing_timezone",
            ["--timezone"],
            {"timezone": "America/New_York"},
            "2024-01-02",
            1,
        ),
    ],
)
def test_ambiguous_file_names_the_option_that_resolves_it(
    tmp_path, content, code, expected_substrings, options, first_date, first_close
):
    path = write_file(tmp_path, content)
    assert_rejected(path, code, expected_substrings)
    first_bar = read_bars(path, **options).iloc[0]
    assert first_bar["timestamp"] == pd.Timestamp(first_date, tz="UTC")
    assert first_bar["close"] == first_close


@pytest.mark.parametrize(
    ("content", "code", "expected_substrings"),
    [
        ("", "empty_file", ["bars.csv"]),
        ("date,close\n", "no_rows", ["bars.csv"]),
        ("open,close\n1,2\n", "missing_timestamp_column", ["open, close"]),
        ("date,open\n2024-01-01,2\n", "missing_close", ["timestamp, open"]),
        ("date,close\n2024-01-01,null\n", "no_complete_rows", ["close"]),
        (VALID_CSV + "2024-01-03,#DIV/0!\n", "invalid_number", ["Row 4", "'#DIV/0!'", "close"]),
        (VALID_CSV + "2024-02-30,1.7\n", "invalid_timestamp", ["Row 4", "'2024-02-30'"]),
        (VALID_CSV + "٢٠٢٤-٠١-٠٣,1.7\n", "invalid_timestamp", ["Row 4"]),  # noqa: RUF001
        (VALID_CSV + ",1.7\n", "invalid_timestamp", ["Row 4"]),
        (VALID_CSV + "2024-01-03,1,700.5\n", "wrong_cell_count", ["Row 4", "3 cells, not 2"]),
        (VALID_CSV + "2024-01-02,1.7\n", "conflicting_timestamps", ["2024-01-02T00:00:00Z", "rows 3, 4"]),
        ("date,close\n11/01/2024,1\n01/12/2024,2\n13/01/2024,3\n14/01/2024,4\n", "unsorted_ambiguous_dates", ["row 4"]),
        ("time,close\n1.70407E+12,1\n1.70415E+12,2\n", "rounded_timestamps", ["1.70407E+12"]),
        ("date,close,Close\n2024-01-01,1,2\n", "ambiguous_column", ["'close'", "'Close'"]),
        ("1704067200,5,1,2,9,4\n1704153600,5,1,2,9,4\n", "unknown_layout", ["6 columns"]),
        (",0,1\n0,2024-01-01,\n1,2024-01-02,\n", "unknown_layout", ["bars.csv"]),
        ("date,price,qty\n2024-01-01,1,2\n", "missing_interval", ["trades", "--interval"]),
        ("<!DOCTYPE html><p>Too many requests", "markup_file", ["bars.csv"]),
        ('{"code": -1121, "msg": "Invalid symbol."}', "no_table", ["bars.csv"]),
        pytest.param("[" * 100_000, "unreadable_file", ["bars.csv"], id="deeply_nested_json"),
        (VALID_CSV.encode("utf-16"), "invalid_encoding", ["UTF-8"]),
        (gzip.compress(VALID_CSV.encode(), mtime=0)[:-9], "unreadable_file", ["bars.csv"]),
        (b"PAR1 truncated", "unreadable_file", ["bars.csv"]),
        (b"\xd0\xcf\x11\xe0", "unsupported_format", [".xls"]),
        pytest.param(
            "date,close" + ",x" * 2000 + "\n2024-01-01,1\n", "too_many_columns", ["2,002", "2,000"], id="too_wide"
        ),
    ],
)
def test_malformed_file_is_rejected_with_its_cause(tmp_path, content, code, expected_substrings):
    assert_rejected(write_file(tmp_path, content), code, expected_substrings)


def test_file_over_the_size_limit_is_rejected_before_it_is_read(tmp_path):
    path = tmp_path / "sparse.csv"
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    assert_rejected(path, "file_too_large", ["4,096 MiB"])


@pytest.mark.parametrize("compress", [gzip.compress, lambda content: create_zip_archive({"a.csv": content})])
def test_archive_over_the_decompression_limit_is_rejected(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(limits, "MIN_DECOMPRESSION_LIMIT_BYTES", 2**20)
    assert_rejected(write_file(tmp_path, compress(bytes(2**21))), "decompressed_too_large", [" 1 MiB"])


CELLS = ["", "date", "time", "close", "price", "symbol", "2024-01-01", "1/2/2024", "12:30", "1704067200", "1,5", "2.5"]
CELLS += ["null", '"', "x", "1e999", "-1", "99999999999999999999", "Ticker", "0001-01-01", "[", "{}"]


@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=7), max_size=6), st.sampled_from(",;\t"))
def test_random_table_gives_valid_bars_or_an_input_error(tmp_path_factory, rows, delimiter):
    path = write_file(tmp_path_factory.mktemp("random"), "\n".join(map(delimiter.join, rows)))
    try:
        bars = read_bars(path)
    except InputError as error:
        assert error.code != InputError.code
        assert str(error).endswith(".")
    else:
        assert bars["timestamp"].is_monotonic_increasing
        assert bars["close"].notna().all()
