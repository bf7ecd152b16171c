"""Each optimized layer against a direct implementation of the same function."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from tidecast.models.nn.layers import ByteDropout, MultiHeadAttention, build_causal_convolutions


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize("last_step_only", [True, False])
@pytest.mark.parametrize(
    ("window", "kernel_size", "dilations"), [(40, 3, (1, 2, 4, 8)), (12, 2, (1, 3)), (1, 3, (1, 2))]
)
def test_causal_convolutions_equal_padded_conv1d(window, kernel_size, dilations, last_step_only):
    widths = [3] + [8] * len(dilations)
    layers = build_causal_convolutions(widths, dilations, kernel_size, window, dropout=0, last_step_only=last_step_only)
    sequence = torch.randn(5, window, 3)
    expected = sequence.transpose(1, 2)
    for convolution, dilation in zip(layers[::3], dilations, strict=True):
        weight = convolution.linear.weight.view(8, kernel_size, -1).transpose(1, 2)
        padded = functional.pad(expected, (dilation * (kernel_size - 1), 0), "replicate")
        expected = functional.conv1d(padded, weight, convolution.linear.bias, dilation=dilation).relu()
    expected = expected.transpose(1, 2)
    torch.testing.assert_close(layers(sequence), expected[:, -1:] if last_step_only else expected)


def test_attention_equals_torch_multihead_attention():
    attention = MultiHeadAttention(8, head_count=2)
    reference = nn.MultiheadAttention(8, 2, batch_first=True)
    reference.in_proj_weight.data = torch.cat([attention.query.weight, attention.key.weight, attention.value.weight])
    reference.in_proj_bias.data = torch.cat([attention.query.bias, attention.key.bias, attention.value.bias])
    reference.out_proj.load_state_dict(attention.output.state_dict())
    sequence = torch.randn(4, 7, 8)
    expected, _ = reference(sequence, sequence, sequence)
    torch.testing.assert_close(attention(sequence[:, -1:], sequence), expected[:, -1:])


@pytest.mark.parametrize("probability", [0.0, 0.001, 0.2, 0.999])
def test_dropout_zeroes_the_expected_fraction_and_preserves_the_mean(probability):
    dropout = ByteDropout(probability)
    ones = torch.ones(1001, 999)
    assert (dropout(ones) == 0).float().mean().item() == pytest.approx(probability, abs=0.003)
    assert dropout(ones).mean().item() == pytest.approx(1, abs=0.1)
    assert dropout.eval()(ones).equal(ones)
