"""Each batched layer against a direct implementation of the same function."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from tidecast.models.nn.temporal_fusion import InterpretableAttention, VariableEncoder


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def test_interpretable_attention_equals_causal_heads_with_shared_values():
    attention = InterpretableAttention(6, head_count=3, lookback=5, horizon_count=2)
    sequence = torch.randn(4, 7, 6)
    head_queries = attention.query(sequence).chunk(3, dim=-1)
    head_keys = attention.key(sequence).chunk(3, dim=-1)
    value_projection, output_projection = attention.value
    head_outputs = [
        functional.scaled_dot_product_attention(queries, keys, value_projection(sequence), is_causal=True)
        for queries, keys in zip(head_queries, head_keys, strict=True)
    ]
    expected = output_projection(torch.stack(head_outputs).mean(dim=0))[:, -2:]
    output, _ = attention(sequence[:, -2:], sequence)
    torch.testing.assert_close(output, expected)


def test_variable_encoder_equals_a_loop_over_variables():
    encoder = VariableEncoder(3, width=4, dropout=0)
    values = torch.randn(10, 3)
    nn.init.normal_(encoder.hidden_bias)
    for index, encoding in enumerate(encoder(values)):
        variable = values[:, index, None]
        hidden = functional.elu(variable * encoder.input_weight[index, 0] + encoder.input_weight[index, 1])
        hidden = hidden @ encoder.hidden_weight[index] + encoder.hidden_bias[index]
        gated = functional.glu(hidden @ encoder.gate_weight[index] + encoder.gate_bias[index])
        embedded = variable * encoder.embedding[index, 0] + encoder.embedding[index, 1]
        torch.testing.assert_close(encoding, functional.layer_norm(embedded + gated, (4,)))
