import pytest
from bar_files import (
    HEADER,
    ISO_TIME,
    OHLCV,
    assert_bars_equal,
    create_bars,
    create_zip_archive,
    format_table,
    read_with_notes,
    write_file,
    write_table,
)
from support import expect_error

from tidecast import read_bars
from tidecast.data.readers.dates import AmbiguousDateError

DAY_FIRST_ROW = "{t:%d/%m/%Y}" + OHLCV
MONTH_FIRST_ROW = "{t:%m/%d/%Y}" + OHLCV


def test_glob_or_directory_of_monthly_archives_is_concatenated(tmp_path):
    bars = create_bars("D")
    directory = tmp_path / "klines"
    directory.mkdir()
    for month, monthly_bars in bars.groupby(bars["timestamp"].dt.month):
        # Like Binance's archives, the files differ in header and in epoch unit.
        header = HEADER if month > 10 else ""
        time_template = "{s}000000" if month == 1 else "{s}000"
        text = format_table(monthly_bars, header, time_template + OHLCV)
        write_file(directory, create_zip_archive({"k.csv": text}), f"k-{month}.zip")
        write_file(directory, "0a1b k.zip", f"k-{month}.zip.CHECKSUM")
    assert_bars_equal(read_bars(str(directory / "k-*")), bars)
    assert_bars_equal(read_bars(directory), bars)


@pytest.mark.parametrize("row_template", [DAY_FIRST_ROW, MONTH_FIRST_ROW])
def test_ambiguous_file_takes_the_date_order_of_the_other_files(tmp_path, row_template):
    bars = create_bars("D", start="2024-01-01", row_count=36)
    write_table(tmp_path, bars[:31], HEADER, row_template, "01.csv")
    write_table(tmp_path, bars[31:], HEADER, row_template, "02.csv")
    assert_bars_equal(read_bars(str(tmp_path / "0*.csv")), bars)


def test_ambiguous_file_is_rejected_if_the_other_files_disagree(tmp_path):
    bars = create_bars("D", start="2023-12-01", row_count=67)
    write_table(tmp_path, bars[:31], HEADER, DAY_FIRST_ROW, "01.csv")
    write_table(tmp_path, bars[31:62], HEADER, MONTH_FIRST_ROW, "02.csv")
    write_table(tmp_path, bars[62:], HEADER, DAY_FIRST_ROW, "03.csv")
    with expect_error("ambiguous_date", AmbiguousDateError) as error:
        read_bars(str(tmp_path / "0*.csv"))
    assert "03.csv" in str(error.value)


def test_counted_notes_are_reported_per_file_and_other_notes_once(tmp_path):
    bars = create_bars()
    for filename, file_bars in {"a.csv": bars[:45], "b.csv": bars[45:]}.items():
        write_file(tmp_path, format_table(file_bars, HEADER, ISO_TIME + OHLCV) + "Source: an exchange", filename)
    notes = read_with_notes(str(tmp_path / "*.csv")).notes
    assert [note.message.partition(":")[0] for note in notes if note.code == "lines_skipped"] == ["a.csv", "b.csv"]
    assert [note.code for note in notes].count("timezone_assumed") == 1
