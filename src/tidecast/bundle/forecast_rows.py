"""The columns of a forecast row, and its form in pandas and JSON."""

from typing import Any

import numpy as np
import pandas as pd

from tidecast.core.time import format_timestamp
from tidecast.spec import QUANTILE_NAMES

PRICE_COLUMNS = ("point", *QUANTILE_NAMES)
TIME_COLUMNS = ("as_of", "target_time")


def to_frame(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Convert forecast columns, whose times are integer nanoseconds, to a frame with UTC timestamps."""
    timestamps = {name: pd.DatetimeIndex(columns[name].view("M8[ns]"), tz="UTC").array for name in TIME_COLUMNS}
    return pd.DataFrame(columns | timestamps, copy=False)


def to_json_rows(columns: dict[str, np.ndarray] | pd.DataFrame) -> list[dict[str, Any]]:
    """Convert forecast columns or a forecast frame to one dict for each row, with times in ISO 8601."""
    values_by_name: dict[str, list[Any]] = {}
    for name, values in columns.items():
        if name in TIME_COLUMNS:
            values_by_name[str(name)] = [format_timestamp(time_ns) for time_ns in np.asarray(values, np.int64)]
        else:
            values_by_name[str(name)] = values.tolist()
    return [dict(zip(values_by_name, row, strict=True)) for row in zip(*values_by_name.values(), strict=True)]
