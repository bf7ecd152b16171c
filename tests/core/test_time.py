import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import expect_error

from tidecast.core.time import (
    DAY_NS,
    MAX_DURATION_NS,
    MINUTE_NS,
    MONTH_NS,
    format_duration,
    format_timestamp,
    parse_duration_ns,
    parse_timestamp_ns,
)


@given(st.integers(0, MAX_DURATION_NS))
def test_formatted_duration_parses_to_the_same_value(duration_ns):
    assert parse_duration_ns(format_duration(duration_ns)) == duration_ns


@pytest.mark.parametrize(
    ("text", "expected_ns"), [("1m", MINUTE_NS), ("1M", MONTH_NS), ("2 days", 2 * DAY_NS), ("5ms", 5 * 10**6)]
)
def test_duration_units(text, expected_ns):
    assert parse_duration_ns(text) == expected_ns


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024", "2024-01-01T00:00:00Z"),
        ("2024-02", "2024-02-01T00:00:00Z"),
        ("2024-02-03 04:05 utc", "2024-02-03T04:05:00Z"),
        ("2024-02-03T04:05+05:30", "2024-02-02T22:35:00Z"),
    ],
)
def test_timestamps_are_converted_to_utc(text, expected):
    assert format_timestamp(parse_timestamp_ns(text)) == expected


@pytest.mark.parametrize("text", ["yesterday", "2262-06-01", "1600"])
def test_invalid_or_out_of_range_timestamp_is_refused(text):
    with expect_error("invalid_timestamp"):
        parse_timestamp_ns(text)
