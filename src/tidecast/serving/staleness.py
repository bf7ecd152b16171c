"""Deciding whether a bar is too old to serve a forecast from."""

import numpy as np

from tidecast.bundle.manifest import Manifest
from tidecast.core.time import format_age, format_timestamp


def describe_staleness(manifest: Manifest, as_of: int, now_ns: int) -> str | None:
    """Explain why a bar is stale, which it is once the next bar is a whole interval overdue.

    Parameters
    ----------
    manifest
        Gives the model's calendar, so that a closure or a holiday does not count as a delay.
    as_of
        The close time of the newest bar, in nanoseconds.
    now_ns
        The current time.

    Returns
    -------
    A message with the bar's age and the remedy, or None if the bar is not stale.
    """
    calendar = manifest.calendar
    open_time = calendar.get_open_times(np.array([as_of]))
    deadline_ns = calendar.get_close_times(calendar.advance(open_time, 2))[0]
    if now_ns <= deadline_ns:
        return None
    return (
        f"The inputs are stale: the newest bar closed at {format_timestamp(as_of)}, {format_age(now_ns - as_of)} ago. "
        f"Add newer bars to {manifest.spec.follow}, and see `tidecast status`."
    )
