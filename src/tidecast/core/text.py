"""Formatting for messages."""


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun in the right number: `1 row`, `1,200 rows`."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"
