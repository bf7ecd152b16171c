"""Calendar features as categorical inputs."""

import numpy as np
import torch
from torch import Tensor, nn

from tidecast.models.member import Training
from tidecast.models.nn.scaler import Scaler

MINUTES_PER_HOUR = 60
HOURS_PER_DAY = 24
DAYS_PER_WEEK = 7
FRIDAY = 4
# The number of categories of each calendar feature.
CALENDAR_PERIODS = {
    "calendar.minute": MINUTES_PER_HOUR,
    "calendar.hour": HOURS_PER_DAY,
    "calendar.weekday": DAYS_PER_WEEK,
}
CALENDAR_FEATURES = tuple(CALENDAR_PERIODS)

# Where each group of categories starts in the embedding table. The minutes start at 0.
HOUR_OFFSET = MINUTES_PER_HOUR
WEEKDAY_OFFSET = HOUR_OFFSET + HOURS_PER_DAY
HOUR_BY_DAY_TYPE_OFFSET = WEEKDAY_OFFSET + DAYS_PER_WEEK
CATEGORY_COUNT = HOUR_BY_DAY_TYPE_OFFSET + 2 * HOURS_PER_DAY


class CalendarScaler(Scaler):
    """Scales the other features, and appends the minute, hour and weekday unscaled, or 0 where one is absent."""

    def __init__(self, data: Training, columns: np.ndarray) -> None:
        names = data.inputs.names
        numeric_columns = [column for column in columns if names[column] not in CALENDAR_FEATURES]
        # A network needs at least one numeric input, so calendar features are scaled too if there are no others.
        super().__init__(data.inputs.table, names, np.array(numeric_columns or columns))
        self.calendar_columns = torch.tensor([names.index(name) if name in names else 0 for name in CALENDAR_FEATURES])
        self.is_present = torch.tensor([name in names for name in CALENDAR_FEATURES])
        self.names += CALENDAR_FEATURES

    def forward(self, features: Tensor) -> Tensor:
        calendar = torch.where(self.is_present, features.index_select(-1, self.calendar_columns), 0.0)
        return torch.cat([super().forward(features), calendar], dim=-1)


class CalendarEmbedding(nn.Module):
    """Maps (..., 3) to (..., width): the sum of embeddings of the minute, hour, weekday, and hour by day type.

    The two day types are Monday to Friday, and the weekend.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(CATEGORY_COUNT, width))

    def forward(self, calendar: Tensor) -> Tensor:
        minute, hour, weekday = calendar.long().unbind(-1)
        is_weekend = (weekday > FRIDAY).long()
        categories = [
            minute,
            HOUR_OFFSET + hour,
            WEEKDAY_OFFSET + weekday,
            HOUR_BY_DAY_TYPE_OFFSET + hour + HOURS_PER_DAY * is_weekend,
        ]
        return nn.functional.embedding(torch.stack(categories, dim=-1), self.table).sum(dim=-2)
