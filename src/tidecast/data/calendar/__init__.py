"""Market time: when bars open and close, and how a series' calendar and timestamp labels are inferred."""

from tidecast.data.calendar.definition import Calendar, infer_step_ns

__all__ = ["Calendar", "infer_step_ns"]
