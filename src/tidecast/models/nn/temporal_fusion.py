"""The network of the Temporal Fusion Transformer (Lim et al., 2021), on plain tensors so that it exports to ONNX."""

import math

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from tidecast.models.nn.layers import ByteDropout
from tidecast.models.nn.tensors import aggregate_by_lag
from tidecast.spec import QUANTILES

# One static context each for variable selection, enrichment, and the LSTM's initial hidden and cell states.
STATIC_CONTEXT_COUNT = 4
MASKED_SCORE = -1e4
HEAD_INITIAL_SCALE = 0.1
# The factor on the softplus outputs that separate adjacent quantiles.
QUANTILE_GAP_SCALE = 0.7


class GateAddNorm(nn.Module):
    """Dropout, a gated linear unit, a residual connection and layer normalization."""

    def __init__(self, input_size: int, output_size: int, dropout: float) -> None:
        super().__init__()
        self.dropout = ByteDropout(dropout)
        self.gate = nn.Linear(input_size, 2 * output_size)
        self.norm = nn.LayerNorm(output_size)

    def forward(self, values: Tensor, residual: Tensor) -> Tensor:
        return self.norm(residual + functional.glu(self.gate(self.dropout(values))))


class GatedResidualNetwork(nn.Module):
    """The paper's GRN, from (..., size) to (..., size). Its optional context is one vector shared by all rows."""

    def __init__(self, size: int, width: int, dropout: float, has_context: bool = False) -> None:
        super().__init__()
        self.input_layer = nn.Linear(size, width)
        self.hidden_layer = nn.Linear(width, width)
        self.context_layer = nn.Linear(width, width, bias=False) if has_context else None
        self.gate = GateAddNorm(width, size, dropout)

    def forward(self, values: Tensor, context: Tensor | None = None) -> Tensor:
        bias: Tensor = self.input_layer.bias
        if self.context_layer is not None:
            bias = bias + self.context_layer(context)
        hidden = functional.elu(functional.linear(values, self.input_layer.weight, bias))
        return self.gate(self.hidden_layer(hidden), values)


class VariableEncoder(nn.Module):
    """An embedding and a GRN for each variable, batched: from (rows, variables) to (variables, rows, width).

    A variable is a scalar, so its embedding and the GRN's input layer together reduce to one slope and one intercept.
    """

    def __init__(self, variable_count: int, width: int, dropout: float) -> None:
        super().__init__()

        def create_parameter(input_size: int, output_size: int, bound: float) -> nn.Parameter:
            return nn.Parameter(torch.empty(variable_count, input_size, output_size).uniform_(-bound, bound))

        self.width = width
        self.embedding = create_parameter(2, width, bound=1)
        self.input_weight = create_parameter(2, width, bound=1)
        self.hidden_weight = create_parameter(width, width, bound=width**-0.5)
        self.hidden_bias = create_parameter(1, width, bound=0)
        self.gate_weight = create_parameter(width, 2 * width, bound=width**-0.5)
        self.gate_bias = create_parameter(1, 2 * width, bound=0)
        self.dropout = ByteDropout(dropout)

    def forward(self, values: Tensor) -> Tensor:
        variables = values.t()
        with_intercept = torch.stack([variables, torch.ones_like(variables)], dim=-1)
        hidden = self.dropout(functional.elu(with_intercept.bmm(self.input_weight)))
        # The hidden layer and the gate are consecutive linear maps, and composing them is cheaper than applying both.
        composed_bias = self.gate_bias.baddbmm(self.hidden_bias, self.gate_weight)
        composed_weight = self.hidden_weight.bmm(self.gate_weight)
        gated = functional.glu(composed_bias.baddbmm(hidden, composed_weight))
        return functional.layer_norm(gated.baddbmm(with_intercept, self.embedding), (self.width,))


class VariableSelection(nn.Module):
    """A softmax-weighted sum of the variables' encodings: from (batch, steps, variables) to (batch, steps, width)."""

    def __init__(self, variable_count: int, width: int, dropout: float) -> None:
        super().__init__()
        self.variable_count = variable_count
        self.width = width
        self.encoder = VariableEncoder(variable_count, width, dropout)
        self.scorer = GatedResidualNetwork(variable_count, width, dropout, has_context=True)

    def compute_weights(self, sequence: Tensor, context: Tensor) -> Tensor:
        """Return the selection weights, of shape (batch * steps, variables)."""
        return self.scorer(sequence.reshape(-1, self.variable_count), context).softmax(dim=-1)

    def forward(self, sequence: Tensor, context: Tensor) -> Tensor:
        encodings = self.encoder(sequence.reshape(-1, self.variable_count))
        weights = self.compute_weights(sequence, context).t().unsqueeze(-1)
        return (encodings * weights).sum(dim=0).view(-1, sequence.shape[1], self.width)


class InterpretableAttention(nn.Module):
    """Causal multi-head attention whose heads share their values, so that their mean weight is a step's importance."""

    mask: Tensor

    def __init__(self, width: int, head_count: int, lookback: int, horizon_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.head_size = math.ceil(width / head_count)
        self.query = nn.Linear(width, head_count * self.head_size)
        self.key = nn.Linear(width, head_count * self.head_size, bias=False)
        self.value = nn.Sequential(nn.Linear(width, self.head_size), nn.Linear(self.head_size, width, bias=False))
        is_later_step = torch.ones(horizon_count, lookback + horizon_count).triu(lookback + 1)
        self.register_buffer("mask", MASKED_SCORE * is_later_step.repeat_interleave(head_count, dim=0))

    def forward(self, queries: Tensor, sequence: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output, of shape (batch, horizons, width), and the weights, (batch, horizons, steps)."""
        # There are few queries and many steps, so the key and value projections are applied on the queries' side.
        head_queries = self.query(queries).view(-1, self.head_count, self.head_size).transpose(0, 1)
        scaled_key_weight = self.key.weight.view(self.head_count, self.head_size, -1) * self.head_size**-0.5
        projected_queries = head_queries.bmm(scaled_key_weight).transpose(0, 1)
        projected_queries = projected_queries.reshape(-1, self.mask.shape[0], self.key.in_features)
        scores = self.mask.baddbmm(projected_queries, sequence.transpose(1, 2))
        head_weights = scores.softmax(dim=-1).view(-1, queries.shape[1], self.head_count, sequence.shape[1])
        weights = head_weights.mean(dim=2)
        return self.value(weights.bmm(sequence)), weights


class TemporalFusionNetwork(nn.Module):
    """Maps a window to a point forecast and seven quantiles, of shape (batch, horizons, 8).

    Each row of the window holds the observed variables, `past_names`, and then the known future inputs, `known_names`,
    once for each horizon. The decoder takes one step per horizon.
    """

    gaps_to_offsets: Tensor

    def __init__(
        self,
        past_names: list[str],
        known_names: list[str],
        horizon_count: int,
        lookback: int,
        width: int,
        head_count: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.past_names = past_names
        self.known_names = known_names
        self.horizon_count = horizon_count
        # A model has one series, so its only static covariate is a constant.
        self.static_encoder = VariableEncoder(STATIC_CONTEXT_COUNT, width, dropout=0)
        self.past_selection = VariableSelection(len(past_names), width, dropout)
        self.known_selection = VariableSelection(len(known_names), width, dropout)
        self.encoder = nn.LSTM(width, width, batch_first=True)
        self.decoder = nn.LSTM(width, width, batch_first=True)
        self.lstm_gate = GateAddNorm(width, width, dropout)
        self.enrichment = GatedResidualNetwork(width, width, dropout, has_context=True)
        self.attention = InterpretableAttention(width, head_count, lookback, horizon_count)
        self.attention_gate = GateAddNorm(width, width, dropout)
        self.feed_forward = GatedResidualNetwork(width, width, dropout)
        self.output_gate = GateAddNorm(width, width, dropout)
        self.head = nn.Linear(width, 1 + len(QUANTILES))
        nn.init.zeros_(self.head.bias)
        self.head.weight.data *= HEAD_INITIAL_SCALE
        # Each quantile is the median plus or minus the positive gaps between the two, so quantiles cannot cross.
        is_gap_below = torch.ones(len(QUANTILES) - 1, len(QUANTILES)).triu(1)
        is_gap_below_median = is_gap_below[:, len(QUANTILES) // 2, None]
        self.register_buffer("gaps_to_offsets", QUANTILE_GAP_SCALE * (is_gap_below - is_gap_below_median))

    def forward(self, window: Tensor) -> Tensor:
        decoder_states, enriched = self._encode_window(window)
        queries = enriched[:, -self.horizon_count :]
        attended, _ = self.attention(queries, enriched)
        fused = self.feed_forward(self.attention_gate(attended, queries))
        output = self.head(self.output_gate(fused, decoder_states))
        point, median, gaps = output.split([1, 1, len(QUANTILES) - 1], dim=-1)
        quantiles = median + functional.softplus(gaps) @ self.gaps_to_offsets
        return torch.cat([point, quantiles], dim=-1)

    def explain(self, window: Tensor) -> dict[str, pd.Series]:
        past, known = self._split_inputs(window)
        selection_context, *_ = self._compute_static_contexts(window)
        _, enriched = self._encode_window(window)
        _, attention_weights = self.attention(enriched[:, -self.horizon_count :], enriched)
        past_attention = attention_weights[..., : -self.horizon_count]

        def compute_importance(selection: VariableSelection, sequence: Tensor, names: list[str]) -> pd.Series:
            mean_weights = selection.compute_weights(sequence, selection_context).mean(dim=0)
            return pd.Series(mean_weights.numpy(), names).sort_values(ascending=False)

        return {
            "variable importance": compute_importance(self.past_selection, past, self.past_names),
            "importance of known inputs": compute_importance(self.known_selection, known, self.known_names),
            "attention by lag": aggregate_by_lag(past_attention / past_attention.sum(dim=-1, keepdim=True)),
        }

    def _split_inputs(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """Return the past inputs, (batch, lookback, past), and the known future inputs, (batch, horizons, known)."""
        past_count = len(self.past_names)
        known = window[:, -1, past_count:].reshape(-1, self.horizon_count, len(self.known_names))
        return window[..., :past_count], known

    def _compute_static_contexts(self, window: Tensor) -> tuple[Tensor, ...]:
        return self.static_encoder(window.new_ones(1, STATIC_CONTEXT_COUNT))[:, 0].unbind(0)

    def _encode_window(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gated LSTM states of the horizons, and the states of all steps after static enrichment."""
        selection_context, enrichment_context, *lstm_contexts = self._compute_static_contexts(window)
        past, known = self._split_inputs(window)
        past = self.past_selection(past, selection_context)
        known = self.known_selection(known, selection_context)
        initial_state = tuple(context.repeat(1, window.shape[0], 1) for context in lstm_contexts)
        encoded, encoder_state = self.encoder(past, initial_state)
        decoded, _ = self.decoder(known, encoder_state)
        states = self.lstm_gate(torch.cat([encoded, decoded], dim=1), torch.cat([past, known], dim=1))
        return states[:, -self.horizon_count :], self.enrichment(states, enrichment_context)
