import os
import subprocess
import sys

import pandas as pd
import pytest
from bar_files import (
    HEADER,
    ISO_TIME,
    OHLCV,
    assert_bars_equal,
    create_bars,
    format_table,
    read_with_notes,
    write_file,
    write_table,
)

from tidecast import read_bars

TIMESTAMP_TEMPLATES = [
    ISO_TIME,
    "{t:%Y-%m-%dT%H:%M:%SZ}",
    "{t:%Y-%m-%dT%H:%M:%S.000000+0000}",
    "{t:%Y-%m-%dT%H:%M:%S}.0000000Z",
    "{t:%Y-%m-%d %H:%M} UTC",
    "{t:%Y/%m/%d %H:%M}",
    "{t:%Y.%m.%d %H:%M:%S}",
    "{t:%d.%m.%Y %H:%M:%S}.000 GMT+0000",
    "{t:%d/%m/%Y %H:%M}",
    "{t:%d-%m-%Y %H:%M}",
    "{t.month}/{t.day}/{t:%Y} {t.hour}:00",
    "{t:%m/%d/%y %I:%M %p}",
    "{t:%m/%d/%Y %I:%M:%S %p}",
    "{t:%Y-%m-%d %I-%p}",
    "{t:%Y-%m-%d %H}",
    "{t:%Y-%m-%d %H-%M-%S}",
    "{t:%Y-%m-%d_%H:%M:%S}",
    "{t:%d.%m.%Y %H.%M}",
    '"{t:%b %d, %Y, %H:%M}"',
    '"{t:%a, %d %b %Y %H:%M:%S} GMT"',
    "{t:%a %b %d %Y %H:%M:%S} GMT+0000 (Coordinated Universal Time)",
    "{t:%a %b %d %H:%M:%S +0000 %Y}",
    "{t:%d-%b-%Y %H:%M}",
    "{t:%Y%m%d %H%M%S}",
    "{t:%Y%m%dT%H%M%SZ}",
    "{t:%Y%m%d  %H:%M:%S}",
    "{t:%Y%m%d%H%M}",
    "{t:%Y%m%d%H}",
    "{t:%Y年%m月%d日 %H:%M}",
    "'" + ISO_TIME,
    "{t:%Y-%m-%dD%H:%M:%S}.000000000",
    "{s}",
    "{s}.0",
    "{s}000",
    "{s}000000",
    "{s}000000000",
    '"{s:,}"',
]
DATE_TEMPLATES = [
    "{t:%Y%m%d}",
    "{t:%d-%b-%y}",
    "{t:%d%b%Y}",
    '"{t:%B %d, %Y}"',
    '"{t:%A, %B %d, %Y}"',
    "{t:%d %B %Y}",
    "{t:%d.%m.%y}",
    "{t:%Y- %m- %d}",
    "{t:%Y년 %m월 %d일}",
]


@pytest.mark.parametrize("template", TIMESTAMP_TEMPLATES)
def test_each_timestamp_format_gives_the_same_bars(tmp_path, template):
    bars = create_bars()
    assert_bars_equal(read_bars(write_table(tmp_path, bars, HEADER, template + OHLCV)), bars)


@pytest.mark.parametrize("template", DATE_TEMPLATES)
def test_each_date_format_gives_the_same_bars(tmp_path, template):
    bars = create_bars("D")
    assert_bars_equal(read_bars(write_table(tmp_path, bars, HEADER, template + OHLCV)), bars)


@pytest.mark.parametrize("month_names", [("Okt.", "Nov.", "Dez.", "Jan."), ("oct", "nov", "dic", "ene")])
def test_german_and_spanish_month_names_are_parsed(tmp_path, month_names):
    bars = create_bars("D")
    text = format_table(bars, HEADER, "{t:%d <%m> %Y}" + OHLCV)
    for month_number, month_name in zip(("10", "11", "12", "01"), month_names, strict=True):
        text = text.replace(f"<{month_number}>", month_name)
    assert_bars_equal(read_bars(write_file(tmp_path, text)), bars)


def test_epoch_unit_can_change_within_a_file(tmp_path):
    bars = create_bars()
    text = format_table(bars[:40], "", "{s}000" + OHLCV) + format_table(bars[40:], "", "{s}000000" + OHLCV)
    assert_bars_equal(read_bars(write_file(tmp_path, text)), bars)


def test_close_times_are_converted_to_open_times(tmp_path):
    bars = create_bars()
    close_labeled = bars.assign(timestamp=bars["timestamp"] + pd.Timedelta("3599s"))
    close_time_header = HEADER.replace("date", "close_time")
    assert_bars_equal(read_bars(write_table(tmp_path, close_labeled, close_time_header, "{s}999" + OHLCV)), bars)
    assert_bars_equal(read_bars(write_table(tmp_path, close_labeled, HEADER, ISO_TIME + OHLCV)), bars)
    assert_bars_equal(read_bars(close_labeled), bars)


@pytest.mark.parametrize("row_step", [1, -1])
@pytest.mark.parametrize(("start", "zone"), [("2023-10-27", "Europe/Berlin"), ("2024-03-08", "America/New_York")])
def test_daylight_saving_transition_loses_no_bar(tmp_path, start, zone, row_step):
    bars = create_bars(start=start)
    local_bars = bars.assign(timestamp=bars["timestamp"].dt.tz_convert(zone))[::row_step]
    assert_bars_equal(read_bars(write_table(tmp_path, local_bars, HEADER, "{t}" + OHLCV)), bars)
    assert_bars_equal(read_bars(write_table(tmp_path, local_bars, HEADER, ISO_TIME + " {t:%Z}" + OHLCV)), bars)
    assert_bars_equal(read_bars(write_table(tmp_path, local_bars, HEADER, ISO_TIME + OHLCV), timezone=zone), bars)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "Asia/Tokyo"])
def test_daily_bars_at_local_midnight_have_a_daily_interval(tmp_path, zone):
    days = pd.bdate_range("2023-10-02", periods=90, tz=zone)
    result = read_with_notes(write_table(tmp_path, create_bars().assign(timestamp=days), HEADER, "{t}" + OHLCV))
    assert result.interval == "1d"
    assert list(result.frame["timestamp"]) == list(days)


def test_result_is_independent_of_system_timezone_and_locale(tmp_path):
    bars = create_bars()
    path = write_table(tmp_path, bars, "Fecha,Apertura,Máximo,Mínimo,Último,Vol.", "{t:%d %b %Y %H:%M}" + OHLCV)
    script = "import sys, tidecast; print(tidecast.read_bars(sys.argv[1], since='2023-10-27').to_csv())"
    variables = {"TZ": "Pacific/Chatham", "LC_ALL": "POSIX", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    stdout = subprocess.check_output([sys.executable, "-c", script, path], env=os.environ | variables, text=True)
    assert stdout.strip() == bars.to_csv().strip()
