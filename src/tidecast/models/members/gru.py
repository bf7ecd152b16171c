"""Gated recurrent units (Cho et al., 2014)."""

from typing import ClassVar

from torch import nn

from tidecast.models.members.lstm import LSTM


class GRU(LSTM):
    layer_type: ClassVar[type[nn.LSTM | nn.GRU]] = nn.GRU
    cpu_bfloat16: ClassVar[bool] = False  # PyTorch has no fused GRU kernel for CPUs.


MEMBERS = {"gru": GRU}
