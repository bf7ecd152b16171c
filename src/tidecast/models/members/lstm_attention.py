"""LSTM layers followed by multi-head attention. With a decomposition, it sums one such network per mode."""

import pandas as pd
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from tidecast.models.nn.layers import ByteDropout, MultiHeadAttention, RecurrentStack
from tidecast.models.nn.tensors import aggregate_by_lag
from tidecast.models.sequence import SequenceNetwork


class LSTMAttention(SequenceNetwork):
    lookback: int = Field(24, ge=1, le=2048)
    layers: tuple[PositiveInt, ...] = Field((64, 32), min_length=1)  # the width of each LSTM layer
    heads: int = Field(2, ge=1)

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        mode_columns = {name: index for index, name in enumerate(names) if name.rpartition(".")[0] == "modes"}
        shared_columns = [index for index, name in enumerate(names) if name not in mode_columns]
        if mode_columns:
            branch_columns = {name: [mode_columns[name], *shared_columns] for name in sorted(mode_columns)}
        else:
            branch_columns = {"all": shared_columns}
        return BranchSum({name: Branch(self, columns, len(horizons)) for name, columns in branch_columns.items()})


class Branch(nn.Module):
    """One LSTM-attention network, which reads the given `columns` of the window."""

    columns: Tensor

    def __init__(self, settings: LSTMAttention, columns: list[int], horizon_count: int) -> None:
        super().__init__()
        width = settings.layers[-1]
        self.register_buffer("columns", torch.tensor(columns))
        self.recurrent = RecurrentStack(nn.LSTM, len(columns), settings.layers, settings.dropout)
        self.attention = MultiHeadAttention(width, settings.heads)
        self.head = nn.Sequential(nn.Flatten(), ByteDropout(settings.dropout), nn.Linear(width, horizon_count))

    def forward(self, window: Tensor) -> Tensor:
        states = self._encode_window(window)
        last_state = states[:, -1:]
        return self.head(last_state + self.attention(last_state, states))

    def compute_attention_weights(self, window: Tensor) -> Tensor:
        states = self._encode_window(window)
        return self.attention.compute_weights(states[:, -1:], states)

    def _encode_window(self, window: Tensor) -> Tensor:
        return self.recurrent(window.index_select(-1, self.columns))


class BranchSum(nn.Module):
    """The sum of the outputs of named branches."""

    def __init__(self, branches: dict[str, Branch]) -> None:
        super().__init__()
        # The names contain dots, which `nn.ModuleDict` does not allow.
        self.branches_by_name = branches
        self.branches = nn.ModuleList(branches.values())

    def forward(self, window: Tensor) -> Tensor:
        return torch.stack([branch(window) for branch in self.branches]).sum(dim=0)

    def explain(self, window: Tensor) -> dict[str, pd.Series]:
        weights = [branch.compute_attention_weights(window) for branch in self.branches_by_name.values()]
        explanation = {"attention by lag": aggregate_by_lag(torch.stack(weights))}
        if len(self.branches) > 1:
            deviations = {
                name: branch(window).std(dim=0, correction=0).mean().item()
                for name, branch in self.branches_by_name.items()
            }
            explanation["spread of each mode's forecast"] = pd.Series(deviations)
        return explanation


MEMBERS = {"lstm_attention": LSTMAttention}
