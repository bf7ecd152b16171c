"""DRW's hybrid network: causal convolutions, an LSTM and attention, with residuals and a calendar embedding."""

from typing import ClassVar

import pandas as pd
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from tidecast.models.member import Training
from tidecast.models.nn.calendar_embedding import CALENDAR_FEATURES, CalendarEmbedding, CalendarScaler
from tidecast.models.nn.layers import ByteDropout, MultiHeadAttention, build_causal_convolutions
from tidecast.models.nn.scaler import Scaler
from tidecast.models.nn.tensors import aggregate_by_lag
from tidecast.models.sequence import SequenceNetwork


class CNNLSTMAttention(SequenceNetwork):
    cpu_bfloat16: ClassVar[bool] = True

    lookback: int = Field(60, ge=1, le=2048)
    filters: tuple[PositiveInt, ...] = Field((128, 256, 512), min_length=1)  # one count for each convolution
    kernel: int = Field(3, ge=1)
    width: int = Field(64, ge=1)  # of the LSTM and the attention
    heads: int = Field(4, ge=1)
    max_steps: int | None = Field(200, ge=1)

    def scaler(self, data: Training) -> Scaler:
        return CalendarScaler(data, data.columns(self.features))

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        return HybridNetwork(self, len(names) - len(CALENDAR_FEATURES), len(horizons))


class HybridNetwork(nn.Module):
    """Reads a window of `input_size` scaled features followed by the calendar features."""

    def __init__(self, settings: CNNLSTMAttention, input_size: int, horizon_count: int) -> None:
        super().__init__()
        width = settings.width
        self.convolutions = build_causal_convolutions(
            widths=(input_size, *settings.filters),
            dilations=[1] * len(settings.filters),
            kernel_size=settings.kernel,
            window=settings.lookback,
            dropout=settings.dropout,
            last_step_only=False,
        )
        self.lstm = nn.LSTM(settings.filters[-1], width, batch_first=True)
        self.residual = nn.Linear(input_size, width)
        self.calendar_embedding = CalendarEmbedding(width)
        self.norm = nn.LayerNorm(width)
        self.attention = MultiHeadAttention(width, settings.heads)
        self.head = nn.Sequential(nn.Flatten(), ByteDropout(settings.dropout), nn.Linear(width, horizon_count))

    def forward(self, window: Tensor) -> Tensor:
        states = self._encode_window(window)
        last_state = states[:, -1:]
        return self.head(last_state + self.attention(last_state, states))

    def explain(self, window: Tensor) -> dict[str, pd.Series]:
        states = self._encode_window(window)
        return {"attention by lag": aggregate_by_lag(self.attention.compute_weights(states[:, -1:], states))}

    def _encode_window(self, window: Tensor) -> Tensor:
        values = window[..., : -len(CALENDAR_FEATURES)]
        calendar = window[..., -len(CALENDAR_FEATURES) :]
        lstm_states, _ = self.lstm(self.convolutions(values))
        return self.norm(lstm_states + self.residual(values) + self.calendar_embedding(calendar))


MEMBERS = {"cnn_lstm_attention": CNNLSTMAttention}
