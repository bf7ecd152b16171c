"""Layers that several members share. Sequences have the shape (batch, steps, width), oldest step first."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

BYTE_VALUES = 256
BYTES_PER_INT64 = 8
MAX_POSITION_WAVELENGTH = 10_000


class ByteDropout(nn.Dropout):
    """Dropout that draws one random byte per value, with `p` rounded to a multiple of 1/256.

    On a CPU, drawing the mask of `torch.nn.Dropout` costs more than the layer before it.
    """

    def forward(self, input: Tensor) -> Tensor:
        # The threshold is 0 if `p` rounds to 0 or to 1, which a byte cannot represent.
        threshold = round(BYTE_VALUES * self.p) % BYTE_VALUES if self.training else 0
        if not threshold or input.is_cuda:
            return super().forward(input)
        random_integers = torch.empty(input.numel() // BYTES_PER_INT64 + 1, dtype=torch.int64).random_(-(2**63), None)
        random_bytes = random_integers.view(torch.uint8)[: input.numel()].view(input.shape)
        keep_mask = (random_bytes >= threshold).view(torch.uint8)
        return input * keep_mask.to(input.dtype).mul_(BYTE_VALUES / (BYTE_VALUES - threshold))


class RecurrentStack(nn.Module):
    """LSTM or GRU layers of the given `widths`, with dropout between them."""

    def __init__(
        self, layer_type: type[nn.LSTM | nn.GRU], input_size: int, widths: Sequence[int], dropout: float
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer_type(*sizes, batch_first=True) for sizes in pairwise((input_size, *widths)))
        self.dropout = ByteDropout(dropout)

    def forward(self, sequence: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            if index > 0:
                sequence = self.dropout(sequence)
            sequence, _ = layer(sequence)
        return sequence


class LastStep(nn.Module):
    """Maps a sequence to its newest step, of shape (batch, width)."""

    def forward(self, sequence: Tensor) -> Tensor:
        return sequence[:, -1]


class CausalConvolution(nn.Module):
    """A convolution at selected steps, computed as one matrix product.

    `taps`, of shape (output steps, kernel size), holds the indices of the input steps that each output step reads.
    """

    taps: Tensor

    def __init__(self, input_size: int, output_size: int, taps: Tensor) -> None:
        super().__init__()
        self.output_step_count, kernel_size = taps.shape
        self.register_buffer("taps", taps.flatten())
        self.linear = nn.Linear(kernel_size * input_size, output_size)

    def forward(self, sequence: Tensor) -> Tensor:
        patches = sequence.index_select(1, self.taps).view(-1, self.output_step_count, self.linear.in_features)
        return self.linear(patches)


def build_causal_convolutions(
    widths: Sequence[int], dilations: Sequence[int], kernel_size: int, window: int, dropout: float, last_step_only: bool
) -> nn.Sequential:
    """Build dilated causal convolutions, each followed by a ReLU and dropout. The oldest step is replicated as padding.

    Parameters
    ----------
    widths
        The number of input channels, then the number of output channels of each layer.
    dilations
        One for each layer.
    window
        The number of input steps.
    last_step_only
        Whether to output only the newest step. Each layer then computes only the steps in that one's receptive field.
    """
    layers: list[nn.Module] = []
    output_steps = torch.arange(window - 1 if last_step_only else 0, window)
    kernel_lags = torch.arange(kernel_size - 1, -1, -1)
    # Go from the last layer to the first, since each layer's taps decide which steps the previous one must output.
    for index in reversed(range(len(dilations))):
        taps = (output_steps[:, None] - dilations[index] * kernel_lags).clamp(min=0)
        if index > 0:
            output_steps, taps = taps.unique(return_inverse=True)
        layers = [CausalConvolution(widths[index], widths[index + 1], taps), nn.ReLU(), ByteDropout(dropout), *layers]
    return nn.Sequential(*layers)


class MultiHeadAttention(nn.Module):
    """Scaled dot-product attention from `queries`, often only the newest step, to every step of `sequence`."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.head_size = math.ceil(width / head_count)
        inner_size = head_count * self.head_size
        self.query = nn.Linear(width, inner_size)
        self.key = nn.Linear(width, inner_size)
        self.value = nn.Linear(width, inner_size)
        self.output = nn.Linear(inner_size, width)

    def compute_weights(self, queries: Tensor, sequence: Tensor) -> Tensor:
        """Return the attention weights, of shape (batch, heads, queries, steps)."""
        scaled_queries = self._split_heads(self.query(queries)) * self.head_size**-0.5
        keys = self._split_heads(self.key(sequence))
        return (scaled_queries @ keys.transpose(2, 3)).softmax(dim=-1)

    def forward(self, queries: Tensor, sequence: Tensor) -> Tensor:
        attended = self.compute_weights(queries, sequence) @ self._split_heads(self.value(sequence))
        return self.output(attended.transpose(1, 2).flatten(2))

    def _split_heads(self, values: Tensor) -> Tensor:
        return values.view(-1, values.shape[1], self.head_count, self.head_size).transpose(1, 2)


class TransformerEncoderLayer(nn.Module):
    """Self-attention and a feed-forward block, each with a residual connection and layer normalization after it."""

    def __init__(self, width: int, head_count: int, dropout: float, last_step_only: bool) -> None:
        super().__init__()
        self.last_step_only = last_step_only
        self.attention = MultiHeadAttention(width, head_count)
        self.dropout = ByteDropout(dropout)
        self.feed_forward = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward_norm = nn.LayerNorm(width)

    def forward(self, sequence: Tensor) -> Tensor:
        queries = sequence[:, -1:] if self.last_step_only else sequence
        hidden = self.attention_norm(queries + self.dropout(self.attention(queries, sequence)))
        return self.feed_forward_norm(hidden + self.dropout(self.feed_forward(hidden)))


class TransformerEncoder(nn.Module):
    """An encoder with sinusoidal positions (Vaswani et al., 2017). It returns the newest step's state."""

    positional_encoding: Tensor

    def __init__(self, input_size: int, window: int, width: int, head_count: int, depth: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Linear(input_size, width)
        channel = torch.arange(width)
        angles = torch.arange(window)[:, None] / MAX_POSITION_WAVELENGTH ** (channel // 2 * 2 / width)
        self.register_buffer("positional_encoding", torch.where(channel % 2 == 0, angles.sin(), angles.cos()))
        self.layers = nn.Sequential()
        for index in range(depth):
            self.layers.append(TransformerEncoderLayer(width, head_count, dropout, last_step_only=index == depth - 1))

    def forward(self, window: Tensor) -> Tensor:
        return self.layers(self.embedding(window) + self.positional_encoding)[:, -1]
