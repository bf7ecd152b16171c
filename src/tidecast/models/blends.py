"""The learned blends of TAESN. Each is a member whose features are the other members' outputs."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from tidecast.models.member import Member, Training
from tidecast.models.network import Network
from tidecast.models.nn.scaler import Scaler

# The members' outputs are a few hundredths of the volatility, too small for the default weight initialization.
INPUT_GAIN = 10.0


def create_blend_learners(blend: str) -> dict[str, Member]:
    """Create the learners of the blend `attention` or `stack`, by name, in the order in which they are fitted.

    Each learner reads the members' outputs and those of the learners before it.
    """
    learners: dict[str, Member] = {"attention": AttentionBlend(epochs=20, batch=32, max_steps=1000)}
    if blend == "stack":
        from tidecast.models.members.xgboost import XGBoost

        learners["stack"] = XGBoost(trees=100, rate=0.05, depth=5)
    return learners


class AttentionBlend(Network):
    """A weighted mean of the members' outputs, with weights that depend on those outputs."""

    def scaler(self, data: Training) -> Scaler:
        return _IdentityScaler(data.inputs.table, data.inputs.names, np.arange(len(data.inputs.names)))

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        return AttentionBlendNetwork(names, len(horizons))


class _IdentityScaler(Scaler):
    def forward(self, features: Tensor) -> Tensor:
        return features


class AttentionBlendNetwork(nn.Module):
    """Maps (batch, 1, members * horizons) to (batch, horizons), with a softmax over the members at each horizon."""

    def __init__(self, names: list[str], horizon_count: int) -> None:
        super().__init__()
        self.names = names
        self.points_shape = (-1, len(names) // horizon_count, horizon_count)
        self.scorer = nn.Sequential(
            nn.Flatten(),
            nn.Linear(len(names), 64),
            nn.ReLU(),
            nn.Linear(64, 32),
            nn.ReLU(),
            nn.Linear(32, len(names)),
        )

    def compute_weights(self, points: Tensor) -> Tensor:
        return self.scorer(points * INPUT_GAIN).view(self.points_shape).softmax(dim=1)

    def forward(self, points: Tensor) -> Tensor:
        return torch.sum(self.compute_weights(points) * points.reshape(self.points_shape), dim=1)

    def explain(self, points: Tensor) -> dict[str, pd.Series]:
        mean_weights = self.compute_weights(points).mean(0).flatten()
        return {"mean weight by member and horizon": pd.Series(mean_weights, self.names)}
