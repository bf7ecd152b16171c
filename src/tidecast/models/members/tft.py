"""The Temporal Fusion Transformer (Lim et al., 2021), with ADE-TFT's optional price loss and power transform."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from tidecast.models.member import Training
from tidecast.models.nn.calendar_embedding import CALENDAR_PERIODS
from tidecast.models.nn.losses import compute_masked_errors, compute_quantile_loss
from tidecast.models.nn.scaler import Scaler
from tidecast.models.nn.temporal_fusion import TemporalFusionNetwork
from tidecast.models.nn.tensors import to_tensor
from tidecast.models.sequence import SequenceNetwork
from tidecast.spec import StrictModel

KNOWN_INPUT_PREFIX = "known."
MAX_POWER_SAMPLE_ROWS = 5000
CANDIDATE_POWERS = np.linspace(0.1, 1.9, 19)


class PriceLoss(StrictModel):
    """The weights of three errors of the forecast price, each in units of the mean volatility over the horizon."""

    mape: float = Field(1.0, ge=0)
    mse: float = Field(1.0, ge=0)
    rmse: float = Field(1.0, ge=0)

    def __call__(self, point: Tensor, target: Tensor, unit: Tensor, price: Tensor) -> Tensor:
        """Return the loss. All arguments have shape (batch, horizons); `TFT.targets` describes the last three."""
        relative_errors = (-compute_masked_errors(point, target) * unit).expm1() / unit.mean(dim=0)
        mean_squared_error = (relative_errors * price).square().mean()
        return (
            self.mape * relative_errors.abs().mean()
            + self.mse * mean_squared_error
            + self.rmse * (mean_squared_error + 1e-12).sqrt()
        )


class TFT(SequenceNetwork):
    gives_ranges: ClassVar[bool] = True

    lookback: int = Field(24, ge=1, le=2048)
    width: int = Field(16, ge=2)
    heads: int = Field(2, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    max_steps: int | None = Field(600, ge=1)
    price_loss: PriceLoss | None = None  # replaces `loss` for the point forecast
    power_transform: bool = False  # whether the scaled features get a Yeo-Johnson transform

    def scaler(self, data: Training) -> Scaler:
        return TemporalFusionScaler(data, data.columns(self.features), self.power_transform)

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        past_names = [name for name in names if not name.startswith(KNOWN_INPUT_PREFIX)]
        # The known inputs repeat for each horizon.
        known_names = list(dict.fromkeys(name.removeprefix(KNOWN_INPUT_PREFIX) for name in names[len(past_names) :]))
        return TemporalFusionNetwork(
            past_names, known_names, len(horizons), self.lookback, self.width, self.heads, self.dropout
        )

    def targets(self, data: Training) -> np.ndarray:
        """Return an array of shape (rows, horizons, 4).

        Its last axis holds the quantiles' target, the centered target of the point forecast, their unit
        `scale * sqrt(horizon)`, and the price at the horizon divided by its root mean square.
        """
        unit = data.inputs.scale[:, None] * np.sqrt(data.horizons)
        log_close = np.cumsum(data.inputs.returns, dtype=np.float64)[-len(unit) :, None]
        price = np.exp(log_close - log_close.max() + np.nan_to_num(data.centred) * unit)
        return np.stack([data.targets, data.centred, unit, price / np.sqrt(np.mean(price**2))], axis=-1)

    def objective(self, output: Tensor, targets: Tensor) -> Tensor:
        point = output[..., 0]
        quantile_target, point_target, unit, price = targets.unbind(-1)
        if self.price_loss is None:
            point_loss = super().objective(point, point_target)
        else:
            point_loss = self.price_loss(point, point_target, unit, price)
        return point_loss + compute_quantile_loss(output[..., 1:], quantile_target)


class TemporalFusionScaler(Scaler):
    """Scales the features, and appends each horizon's known future inputs: its distance and its bar's calendar values.

    A calendar slot is one combination of minute, hour and weekday. The known inputs are looked up by a row's slot.
    """

    def __init__(self, data: Training, columns: np.ndarray, power_transform: bool) -> None:
        table = data.inputs.table
        names = data.inputs.names
        super().__init__(table, names, columns)
        self.powers = None
        if power_transform:
            sample = to_tensor(table[:: len(table) // MAX_POWER_SAMPLE_ROWS + 1])
            self.powers = _estimate_yeo_johnson_powers(super().forward(sample).numpy())

        calendar_names = [name for name in CALENDAR_PERIODS if name in names]
        periods = np.array([CALENDAR_PERIODS[name] for name in calendar_names], int)
        strides = np.cumprod(periods) // periods
        self.calendar_columns = torch.tensor([names.index(name) for name in calendar_names]).long()
        self.slot_strides = to_tensor(strides)
        slots = (table[:, self.calendar_columns.numpy()] @ strides).astype(int)
        self.known_inputs_by_slot = _build_known_inputs(slots, periods, strides, data.horizons)
        self.names += [KNOWN_INPUT_PREFIX + name for name in ("horizon", *calendar_names)] * len(data.horizons)

    def forward(self, features: Tensor) -> Tensor:
        values = super().forward(features)
        if self.powers is not None:
            powers = torch.where(values < 0, 2 - self.powers, self.powers)
            values = values.sign() * ((1 + values.abs()) ** powers - 1) / powers
        if len(self.calendar_columns):
            slots = (features.index_select(-1, self.calendar_columns) * self.slot_strides).sum(dim=-1)
        else:
            slots = torch.zeros_like(values[..., 0])
        return torch.cat([values, nn.functional.embedding(slots.long(), self.known_inputs_by_slot)], dim=-1)


def _build_known_inputs(
    slots: np.ndarray, periods: np.ndarray, strides: np.ndarray, horizons: tuple[int, ...]
) -> Tensor:
    """Return each slot's known inputs in [-1, 1], of shape (slots, horizons * (1 + calendar features))."""
    # Future slots are taken from the training rows, not computed, so that the market's closed hours are skipped.
    # A row's calendar features already describe the next bar, which is horizon 1.
    slots_by_horizon = [_find_modal_successors(slots, periods.prod(), horizon - 1) for horizon in horizons]
    future_slots = np.stack(slots_by_horizon, axis=1)
    distance = np.broadcast_to(np.sqrt(np.array(horizons) / horizons[-1]), future_slots.shape)
    calendar_values = future_slots[..., None] // strides % periods / (periods - 1)
    known_inputs = np.dstack([distance, calendar_values])
    return to_tensor(2 * known_inputs - 1).flatten(1)


def _find_modal_successors(slots: np.ndarray, slot_count: int, row_offset: int) -> np.ndarray:
    """Return, for each slot, the slot that most often follows `row_offset` rows later, or itself if it never occurs."""
    encoded_pairs = slots[: len(slots) - row_offset] * slot_count + slots[row_offset:]
    distinct_pairs, pair_counts = np.unique(encoded_pairs, return_counts=True)
    pairs_by_frequency = distinct_pairs[np.argsort(-pair_counts, kind="stable")]
    observed_slots, modal_indices = np.unique(pairs_by_frequency // slot_count, return_index=True)
    successors = np.arange(slot_count)
    successors[observed_slots] = pairs_by_frequency[modal_indices] % slot_count
    return successors


def _estimate_yeo_johnson_powers(sample: np.ndarray) -> Tensor:
    """Return the power with the highest likelihood for each column of `sample` (Yeo and Johnson, 2000)."""
    from scipy.stats import yeojohnson_llf

    # The likelihood of a constant column is undefined, and any power suits it.
    with np.errstate(all="ignore"):
        log_likelihoods = np.array([yeojohnson_llf(power, sample.astype(np.float64)) for power in CANDIDATE_POWERS])
    return to_tensor(CANDIDATE_POWERS[np.nan_to_num(log_likelihoods).argmax(axis=0)])


MEMBERS = {"tft": TFT}
