"""The callback through which a long operation reports its progress."""

from collections.abc import Callable

# The arguments are the description of the current step, and the fraction of the work that is done.
ProgressCallback = Callable[[str, float], None]


def ignore_progress(step: str, fraction_done: float) -> None:
    """The default `ProgressCallback`, which reports nothing."""
