"""Formatting of times, and of users' text as Markdown."""

import re

import pandas as pd

CODE_SPAN = re.compile(r"(`[^`]+`)")
ASCII_PUNCTUATION = re.compile(r"[!-/:-@[-`{-~]")
# Streamlit rewrites parsed text, in spite of escapes: URLs and email addresses to links, `:name:` to an emoji, and
# `--` or `->` to a symbol. This pattern matches a position inside each of them.
REWRITE_BOUNDARY = re.compile(r"(?<=:)(?=//|[\w+/-]+:)|(?=@)|(?<=www)(?=\.)|(?<=[-<>~])(?=[-=>])", re.IGNORECASE)
TEXT_NODE_SEPARATOR = ":gray[]"  # An empty directive: it shows nothing, and no rewrite spans it.


def escape_markdown(text: object) -> str:
    """Return Markdown that shows `text` literally, on one line. Only spans in backticks keep their formatting."""
    pieces = CODE_SPAN.split(" ".join(str(text).split()))
    # The pattern has one group, so the pieces at odd indices are the code spans.
    pieces[::2] = map(_escape_plain_text, pieces[::2])
    return "".join(pieces)


def format_badge(label: str, color: str) -> str:
    """Return the Markdown of a badge. `label` is not escaped."""
    return f":{color}-badge[{label}]"


def format_time(time_ns: int) -> str:
    """Format nanoseconds as a UTC time to the minute."""
    return f"{pd.Timestamp(time_ns):%Y-%m-%d %H:%M}"


def _escape_plain_text(text: str) -> str:
    fragments = REWRITE_BOUNDARY.split(text)
    return TEXT_NODE_SEPARATOR.join(ASCII_PUNCTUATION.sub(r"\\\g<0>", fragment) for fragment in fragments)
