import pandas as pd
import pytest
from bar_files import (
    HEADER,
    ISO_TIME,
    OHLCV,
    assert_bars_equal,
    create_bars,
    format_table,
    get_note_counts,
    read_with_notes,
    write_file,
    write_table,
)

from tidecast.data.readers.dates import DateOrder, find_inferred_date_order


@pytest.mark.parametrize(
    ("line", "note_code"),
    [
        (",,,,,", "undated_rows_dropped"),
        ("2023-10-28 09:30:00,null,null,null,null,null", "incomplete_rows_dropped"),
        (HEADER, "undated_rows_dropped"),
        ("2023-10-28 09:30:00,0.24 Dividend", "lines_skipped"),
    ],
)
def test_row_without_data_is_dropped_and_counted(tmp_path, line, note_code):
    bars = create_bars()
    lines = format_table(bars, HEADER, ISO_TIME + OHLCV).splitlines()
    lines.insert(35, line)
    result = read_with_notes(write_file(tmp_path, "\n".join(lines)))
    assert_bars_equal(result.frame, bars)
    assert get_note_counts(result)[note_code] == 1


def test_descending_rows_are_reversed_with_a_note(tmp_path):
    bars = create_bars()
    result = read_with_notes(write_table(tmp_path, bars[::-1], HEADER, "{t:%d/%m/%Y %H:%M}" + OHLCV))
    assert_bars_equal(result.frame, bars)
    assert "rows_reversed" in get_note_counts(result)
    assert find_inferred_date_order(result.notes) is DateOrder.DAY_FIRST


def test_overlapping_downloads_are_deduplicated_and_sorted(tmp_path):
    bars = create_bars()
    result = read_with_notes(write_table(tmp_path, pd.concat([bars[50:], bars[:60]]), HEADER, ISO_TIME + OHLCV))
    assert_bars_equal(result.frame, bars)
    note_counts = get_note_counts(result)
    assert note_counts["duplicate_rows_dropped"] == 10
    assert note_counts["rows_sorted"] == 1
