"""The base class of neural network members."""

from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from tidecast.models.member import DistributedBackend, Member, Training
from tidecast.models.nn.devices import use_seed
from tidecast.models.nn.fitted_module import FittedModule
from tidecast.models.nn.losses import compute_masked_errors
from tidecast.models.nn.scaler import ScaledNetwork, Scaler
from tidecast.models.nn.tensors import to_tensor
from tidecast.models.nn.training_loop import TrainingSchedule, train_network


class Network(Member, TrainingSchedule):
    """A PyTorch network. A subclass implements `build`, and may override `scaler`, `targets` and `objective`.

    Attributes
    ----------
    features
        The feature groups or names to read. By default, the selected features.
    loss
        The loss of the point forecast.
    pearson
        The weight of an additional loss term, 1 minus the correlation of the outputs with the targets.
    """

    distributed_backend: ClassVar[DistributedBackend | None] = "torch"

    features: tuple[str, ...] | None = None
    loss: Literal["mse", "huber"] = "mse"
    pearson: float = Field(0.0, ge=0)

    def build(self, names: list[str], horizons: tuple[int, ...]) -> nn.Module:
        """Create the untrained module.

        Parameters
        ----------
        names
            The names of the scaled inputs, in column order.
        horizons
            In bars, ascending.

        Returns
        -------
        torch.nn.Module
            It maps (batch, window, len(names)) to the output that `Fitted.predict` describes. It may have a method
            `explain(window)` that returns a dict of `pandas.Series` by title.
        """
        raise NotImplementedError

    def scaler(self, data: Training) -> Scaler:
        """Fit the module that turns feature rows into the network's inputs."""
        product_count = data.products if self.features is None else 0
        return Scaler(data.inputs.table, data.inputs.names, data.columns(self.features), product_count)

    def targets(self, data: Training) -> np.ndarray:
        """Return the array, with one entry per row, whose batches `objective` receives."""
        return data.targets if self.gives_ranges else data.centred

    def objective(self, output: Tensor, targets: Tensor) -> Tensor:
        """Return the scalar loss of one batch. `targets` is NaN where the outcome is unknown."""
        errors = compute_masked_errors(output, targets)
        if self.loss == "mse":
            loss = errors.square().mean()
        else:
            loss = nn.functional.huber_loss(errors, torch.zeros_like(errors))
        if self.pearson:
            correlation = torch.cosine_similarity(output - output.mean(0), targets.nan_to_num(), dim=0)
            loss = loss + self.pearson * (1 - correlation.mean())
        return loss

    def fit(self, data: Training) -> FittedModule:
        scaler = self.scaler(data)
        # The inputs hold enough history for the longest window among the spec's members.
        unused_row_count = data.inputs.window - self.window
        inputs = scaler.transform_table(data.inputs.features[unused_row_count:])
        train_rows, validation_rows = data.split(self.patience is not None)
        with use_seed(data.seed):
            network = self.build(scaler.names, data.horizons)
            train_network(
                network,
                inputs,
                to_tensor(self.targets(data)),
                sample_weights=data.weights,
                train_rows=train_rows,
                validation_rows=validation_rows,
                loss_function=self.objective,
                schedule=self,
            )
        return FittedModule(ScaledNetwork(scaler, network, self.window))
