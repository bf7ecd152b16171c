"""Causal convolutions over the window, each pooled over pairs of steps, followed by a dense layer."""

from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from tidecast.models.nn.layers import ByteDropout, build_causal_convolutions
from tidecast.models.sequence import SequenceNetwork

PoolingMode = Literal["newer", "larger"]


class CNN(SequenceNetwork):
    filters: tuple[PositiveInt, ...] = Field((32, 64), min_length=1)  # one count for each layer
    kernel: int = Field(3, ge=1)
    dense: int = Field(64, ge=1)  # the width of the dense layer
    # Max pooling ("larger") mixes the newest bar, which holds most of any signal, with the one before it.
    pool: PoolingMode = "newer"

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        convolutions = nn.Sequential()
        step_count = self.lookback
        channel_count = len(names)
        for filter_count in self.filters:
            widths = (channel_count, filter_count)
            convolutions.append(
                build_causal_convolutions(widths, (1,), self.kernel, step_count, dropout=0, last_step_only=False)
            )
            channel_count = filter_count
            if step_count > 1:
                convolutions.append(PairPooling(step_count, self.pool))
                step_count //= 2
        return nn.Sequential(
            convolutions,
            nn.Flatten(),
            ByteDropout(self.dropout),
            nn.Linear(step_count * channel_count, self.dense),
            nn.ReLU(),
            nn.Linear(self.dense, len(horizons)),
        )


class PairPooling(nn.Module):
    """Keeps the newer or the larger value of each pair of steps. With an odd `step_count`, it drops the oldest step."""

    def __init__(self, step_count: int, mode: PoolingMode) -> None:
        super().__init__()
        self.start_index = step_count % 2
        self.mode = mode

    def forward(self, sequence: Tensor) -> Tensor:
        if self.mode == "newer":
            return sequence[:, self.start_index + 1 :: 2]
        channels_first = sequence[:, self.start_index :].transpose(1, 2)
        return nn.functional.max_pool1d(channels_first, 2).transpose(1, 2)


MEMBERS = {"cnn": CNN}
