import numpy as np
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
)
from hypothesis import given
from hypothesis import strategies as st

from tidecast import read_bars


@pytest.mark.parametrize("thousands_separator", ["", ".", " ", "\u202f", "'"])
def test_decimal_comma_is_detected_with_any_thousands_separator(tmp_path, thousands_separator):
    bars = create_bars()
    text = format_table(bars, "Datum;Open;High;Low;Close;Volume", ISO_TIME + ";{o:,} €;{h:,};{l:,};{c:,};{v:,}")
    text = text.translate(str.maketrans({".": ",", ",": thousands_separator}))
    result = read_with_notes(write_file(tmp_path, text))
    assert_bars_equal(result.frame, bars)
    assert "decimal_comma" in get_note_counts(result)


def test_magnitude_suffix_gives_the_nearest_float(tmp_path):
    volumes = ["1.1K", "8.07M", "2.01B", "-", "3k", "1.5 m", "2bn"]
    text = "date,price,vol.\n" + "".join(f"2024-01-0{day},1.5,{cell}\n" for day, cell in enumerate(volumes, 1))
    expected = [1100, 8_070_000, 2_010_000_000, np.nan, 3000, 1_500_000, 2e9]
    np.testing.assert_array_equal(read_bars(write_file(tmp_path, text))["volume"], expected)


def test_formatted_number_after_the_type_inference_sample_is_parsed(tmp_path):
    bars = create_bars(row_count=1000)
    text = format_table(bars, HEADER, "{s}" + OHLCV)
    assert ",46225.5," in text
    text = text.replace(",46225.5,", ',"46,225.5",')
    assert_bars_equal(read_bars(write_file(tmp_path, text)), bars)


@given(
    closes=st.lists(st.floats(1e-9, 1e9), min_size=3, max_size=30),
    column_order=st.permutations(["timestamp", "open", "high", "low", "close", "volume"]),
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", "."), (",", ",")]),
    change_case=st.sampled_from([str.lower, str.upper, str.title]),
)
def test_floats_round_trip_exactly_in_any_dialect(tmp_path_factory, closes, column_order, dialect, change_case):
    delimiter, decimal_mark = dialect
    bars = create_bars(row_count=len(closes)).assign(close=closes)
    text = bars[column_order].rename(columns=change_case).to_csv(index=False, sep=delimiter, decimal=decimal_mark)
    assert_bars_equal(read_bars(write_file(tmp_path_factory.mktemp("dialect"), text)), bars)
