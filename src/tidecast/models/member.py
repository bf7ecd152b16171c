"""The member API: a `Member` is fitted on `Training` data and returns a `Fitted` model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError, create_unknown_name_error
from tidecast.features.inputs import Batch, Inputs
from tidecast.spec import StrictModel

if TYPE_CHECKING:
    from onnx import ModelProto

WINSOR_QUANTILES = (0.0025, 0.9975)
VALIDATION_FRACTION = 0.15

DistributedBackend = Literal["torch", "xgboost"]


@dataclass(frozen=True)
class Training:
    """The training rows of one fold. Later rows are not reachable from it.

    Attributes
    ----------
    inputs
        The features, past returns and volatility scale of each row.
    targets
        Shape (rows, horizons). The log return divided by `scale * sqrt(horizon)`; NaN where it is unknown.
    horizons
        In bars, ascending.
    weights
        Shape (rows,). Sample weights with a mean of 1.
    selected
        Indices of the feature columns that passed feature selection, best first.
    products
        The number of best features whose pairwise products are added as inputs.
    seed
        The seed of every random draw in the fit.
    """

    inputs: Inputs
    targets: np.ndarray
    horizons: tuple[int, ...]
    weights: np.ndarray
    selected: np.ndarray
    products: int = 0
    seed: int = 0

    @cached_property
    def centred(self) -> np.ndarray:
        """The winsorized targets minus their mean, so that a member does not learn the asset's past drift."""
        lower, upper = np.nanquantile(self.targets, WINSOR_QUANTILES, axis=0)
        clipped = np.clip(self.targets, lower, upper)
        return (clipped - np.nanmean(clipped, axis=0)).astype(np.float32)

    def columns(self, features: tuple[str, ...] | None = None) -> np.ndarray:
        """Return the column indices of the feature groups or names in `features`, or `selected` if it is None.

        Raises
        ------
        InputError
            With the code `unknown_name`, if no column matches.
        """
        if features is None:
            return self.selected
        names = self.inputs.names
        groups = [name.split(".")[0] for name in names]
        indices = [index for index, name in enumerate(names) if name in features or groups[index] in features]
        if not indices:
            raise create_unknown_name_error("feature group", ", ".join(features), set(groups))
        return np.array(indices)

    def split(self, validate: bool) -> tuple[slice, slice]:
        """Return the rows to fit on and the validation rows for early stopping.

        The validation rows are the newest 15%, after a purge gap of the longest horizon. If `validate` is false, there
        are none, and every row is fitted on.

        Raises
        ------
        InputError
            With the code `too_few_validation_rows`, if the purge gap would take half of the remaining rows.
        """
        row_count = len(self.inputs)
        if not validate:
            return slice(0, row_count), slice(row_count, row_count)
        validation_start = int(row_count * (1 - VALIDATION_FRACTION))
        purge_rows = max(self.horizons)
        if validation_start <= 2 * purge_rows:
            raise InputError(
                f"A fold has {row_count} training rows, too few for early stopping at a horizon of {purge_rows} bars. "
                "Provide more bars, or set the member's `patience` to null.",
                code="too_few_validation_rows",
            )
        return slice(0, validation_start - purge_rows), slice(validation_start, row_count)


class Fitted:
    """A trained member."""

    def predict(self, batch: Batch) -> np.ndarray:
        """Predict the targets, in units of `scale * sqrt(horizon)`.

        Parameters
        ----------
        batch
            `features` of shape (rows, window, features), `returns` (rows, lags) and `scale` (rows, 1).

        Returns
        -------
        numpy.ndarray
            Shape (rows, horizons). If the member has `gives_ranges`, shape (rows, horizons, 8): the point forecast,
            then the seven `QUANTILES`.
        """
        raise NotImplementedError

    def graph(self, example: Batch) -> "ModelProto":
        """Export `predict` to ONNX. The graph may take any of the inputs of `example`, by name, at any batch size."""
        raise NotImplementedError

    def explain(self, batch: Batch) -> dict[str, pd.Series]:
        """Return measures of what the predictions for `batch` depend on, such as feature importances, by title."""
        return {}


class Member(StrictModel):
    """A learning algorithm. Its fields are its settings in the spec, and its class variables its capabilities.

    Attributes
    ----------
    gives_ranges
        Whether it predicts quantiles as well as a point, and can therefore be the spec's `ranges`.
    requires_prices
        Whether it is meaningful only for a price series.
    is_baseline
        Whether it predicts no direction by design, so that the contract does not require it to learn a signal.
    distributed_backend
        The library through which several workers share one fit. With None, it is fitted in one process.
    """

    gives_ranges: ClassVar[bool] = False
    requires_prices: ClassVar[bool] = False
    is_baseline: ClassVar[bool] = False
    distributed_backend: ClassVar[DistributedBackend | None] = None

    @property
    def window(self) -> int:
        """The number of feature rows that one forecast reads."""
        return 1

    @property
    def supports_tabular_data(self) -> bool:
        """Whether it can learn the target of a wide table, which has no prices and no prediction intervals."""
        return not (self.requires_prices or self.gives_ranges)

    def fit(self, data: Training) -> Fitted:
        """Train on `data`. The same data and seed must give the same model.

        Raises
        ------
        FloatingPointError
            If the fit diverges.
        """
        raise NotImplementedError
