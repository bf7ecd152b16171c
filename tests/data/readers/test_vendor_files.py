"""The conventions of data vendors: compact dates, zone names, symbol columns, zero prices and encodings."""

import json

import pandas as pd
import pytest
from support import expect_error

from tidecast import read_bars
from tidecast.core.errors import InputError
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars

DATES = ["2009-12-30", "2009-12-31", "2010-01-01"]


@pytest.fixture
def read_text(tmp_path):
    def read(text, saved_encoding="utf-8", **options):
        path = tmp_path / "bars.csv"
        path.write_text(text, encoding=saved_encoding)
        return read_bars(path, **options)

    return read


def test_every_vendor_file_is_read_to_its_expected_values(real_data):
    directory = real_data / "as_saved_2"
    expected_by_filename = json.loads((directory / "expected.json").read_text())
    assert len(expected_by_filename) >= 18
    actual_summaries = {}
    expected_summaries = {}
    for filename, expected in expected_by_filename.items():
        frame = read_bars(directory / filename, **expected.get("options", {}))
        check_bars(Bars.from_frame(frame))
        assert "volume" in frame, filename
        times = frame["timestamp"].iloc[[0, -1]].dt.strftime("%Y-%m-%dT%H:%M:%SZ")
        actual_summaries[filename] = [len(frame), *times, *frame["close"].iloc[[0, -1]]]
        keys = ("rows", "first_timestamp", "last_timestamp", "first_close", "last_close")
        expected_summaries[filename] = [expected[key] for key in keys]
    assert actual_summaries == expected_summaries


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("session", [20091230, 20091231, 20100101]),
        ("date", ["091230", "091231", "100101"]),
        ("date", [301209, 311209, "010110"]),
        ("bar_start", [1262131200000, 1262217600000, 1262304000000]),
        ("date", [f"{date} 09:00:00 Asia/Tokyo" for date in DATES]),
        ("date", [f"{date}T01:00:00+01:00[Europe/Paris]" for date in DATES]),
    ],
)
def test_dates_are_read_under_any_name(read_text, name, cells):
    rows = "".join(f"600519,{cell},1.5\n" for cell in cells)
    assert list(read_text(f"issuer,{name},close\n{rows}")["timestamp"]) == list(pd.to_datetime(DATES, utc=True))


@pytest.mark.parametrize("name", ["symbol_id", "ts_code", "listing"])
def test_symbol_selects_rows_by_any_column(read_text, name):
    text = f"{name},date,close\n" + "".join(f"7,{date},1\n8,{date},2\n" for date in DATES)
    assert list(read_text(text, symbol="8")["close"]) == [2, 2, 2]
    with pytest.raises(InputError, match="--symbol"):
        read_text(text)
    with expect_error("unknown_symbol", InputError):
        read_text(text, symbol="9")


def test_symbol_selects_a_shorter_json_table(read_text):
    tables = {"BTC": [[date, 1] for date in DATES], "ETH": [[date, 2] for date in DATES[:2]]}
    assert list(read_text(json.dumps(tables), symbol="eth")["close"]) == [2, 2]


def test_files_of_different_symbols_are_not_joined(tmp_path):
    for symbol, date in zip(["BTC", "ETH"], DATES, strict=False):
        (tmp_path / f"{symbol}.csv").write_text(f"symbol,date,close\n{symbol},{date},1\n")
    with expect_error("ambiguous_symbol", InputError):
        read_bars(tmp_path / "*.csv")


def test_duplicate_columns_must_be_identical(read_text):
    assert list(read_text("date,close,Close\n2024-01-01,1,1\n2024-01-02,2,2\n").columns) == ["timestamp", "close"]
    with expect_error("ambiguous_column", InputError):
        read_text("date,close,Close\n2024-01-01,1,1\n2024-01-02,2,3\n")


def test_zero_open_is_missing_in_a_canonical_frame_too():
    frame = pd.DataFrame({"timestamp": pd.to_datetime(DATES, utc=True), "open": [1.0, 0.0, 1.0], "close": 1.0})
    assert list(read_bars(frame)["open"].isna()) == [False, True, False]


def test_unconfirmed_bar_is_dropped(read_text):
    frame = read_text("date,close,confirm\n2024-01-01,1,1\n2024-01-02,2,1\n2024-01-03,3,0\n")
    assert list(frame["close"]) == [1, 2]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_is_never_guessed(read_text, encoding):
    text = "Datum,Eröffnung,Schluss\n2024-01-01,1,2\n2024-01-02,2,3\n"
    assert list(read_text(text, encoding, encoding=encoding)["open"]) == [1, 2]
    for options in ({}, {"encoding": "ascii"}, {"encoding": "unknown"}):
        with expect_error("invalid_encoding", InputError) as error:
            read_text(text, encoding, **options)
        assert error.match("--encoding")
