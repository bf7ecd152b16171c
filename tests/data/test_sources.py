import pytest
from bar_files import assert_bars_equal, create_bars, get_note_counts
from support import expect_error

import tidecast
from tidecast.core.errors import InputError
from tidecast.core.time import HOUR_NS
from tidecast.data.sources import read_bars
from tidecast.storage.context import Storage


def test_last_bar_is_kept_only_once_the_clock_reaches_its_close(workspace):
    bars = create_bars()
    last_close_ns = bars["timestamp"].iloc[-1].value + HOUR_NS

    at_close = read_bars(Storage(workspace.settings, clock=lambda: last_close_ns), bars)
    assert_bars_equal(at_close.frame, bars)
    assert at_close.notes == ()

    before_close = read_bars(Storage(workspace.settings, clock=lambda: last_close_ns - 1), bars)
    assert_bars_equal(before_close.frame, bars[:-1])
    assert get_note_counts(before_close) == {"unclosed_bars_dropped": 1}


def test_since_filters_by_open_time_and_until_by_close_time():
    bars = create_bars()
    assert_bars_equal(tidecast.read_bars(bars, since="2023-10-27T02:00", until="2023-10-27T07:00+02:00"), bars[2:5])


@pytest.mark.parametrize(
    ("source", "options", "code", "expected_substring"),
    [
        ("absent.csv", {}, "file_not_found", "absent.csv"),
        ("sample:dax", {}, "unknown_name", "nasdaq"),
        ("sim:bar=5", {}, "unknown_name", "'bar'"),
        ("lake:absent", {}, "series_not_found", "'absent'"),
        ("https://example.invalid/a.csv", {}, "unsupported_source", "URL"),
        ("sample:nasdaq", {"interval": "1h"}, "incompatible_interval", "1d"),
        ("sample:nasdaq", {"interval": "hourly"}, "invalid_setting", "'hourly'"),
        ("sample:nasdaq", {"since": "01/02/2024"}, "invalid_setting", "'01/02/2024'"),
        ("sample:nasdaq", {"since": "2020"}, "no_rows", "--since"),
        ("sample:nasdaq", {"timezone": "Mars"}, "invalid_setting", "'Mars'"),
    ],
)
def test_invalid_source_or_option_is_rejected(source, options, code, expected_substring):
    with expect_error(code, InputError) as error:
        tidecast.read_bars(source, **options)
    assert expected_substring in str(error.value)
