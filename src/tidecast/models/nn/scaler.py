"""Imputation and robust scaling of features, as a module so that it is exported with its network."""

from itertools import combinations

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from tidecast.models.member import WINSOR_QUANTILES
from tidecast.models.nn.tensors import to_tensor

MAX_SAMPLE_ROWS = 20_000
BLOCK_ROWS = 4096
# A column with more than this fraction of missing values gets an indicator column.
MISSING_INDICATOR_THRESHOLD = 0.001
NORMAL_IQR = 1.349  # the interquartile range of the standard normal distribution
# Prices on a coarse tick can leave a feature with an IQR near zero, so its standard deviation bounds the spread.
MIN_SPREAD_PER_DEVIATION = 0.8
CONSTANT_COLUMN_SPREAD = 1e-6
MAX_PRODUCT = 5


class Scaler(nn.Module):
    """Selects columns, imputes the median, winsorizes and scales, with statistics from the training rows.

    The scaled columns are followed by missing-value indicators and by pairwise products.

    Parameters
    ----------
    table
        Shape (rows, features). The training rows; NaN is a missing value.
    names
        The name of each column of `table`.
    columns
        The indices of the columns to keep, best first.
    products
        The number of leading `columns` whose pairwise products are appended.

    Attributes
    ----------
    names
        The name of each output column.
    """

    columns: Tensor
    indicator_columns: Tensor
    product_pairs: Tensor
    statistics: Tensor

    def __init__(self, table: np.ndarray, names: tuple[str, ...], columns: np.ndarray, products: int = 0) -> None:
        super().__init__()
        sample = table[:: len(table) // MAX_SAMPLE_ROWS + 1, columns]
        present_counts = (~np.isnan(sample)).sum(axis=0)
        indicator_columns = np.flatnonzero(present_counts < (1 - MISSING_INDICATOR_THRESHOLD) * len(sample))
        product_pairs = list(combinations(range(min(products, len(columns))), 2))

        self.register_buffer("columns", torch.tensor(columns.tolist()))
        self.register_buffer("indicator_columns", torch.tensor(indicator_columns))
        self.register_buffer("product_pairs", torch.tensor(product_pairs, dtype=torch.int64))
        self.register_buffer("statistics", _compute_statistics(sample, present_counts))

        selected_names = [names[column] for column in columns]
        indicator_names = [f"{selected_names[index]}.missing" for index in indicator_columns]
        product_names = [f"{selected_names[left]}*{selected_names[right]}" for left, right in product_pairs]
        self.names = selected_names + indicator_names + product_names

    def forward(self, features: Tensor) -> Tensor:
        lower_bound, median, upper_bound, spread = self.statistics
        values = features.index_select(-1, self.columns)
        is_missing = values.isnan()
        values = torch.where(is_missing, median, values)
        values = torch.minimum(torch.maximum(values, lower_bound), upper_bound)
        values = (values - median) / spread
        blocks = [values]
        if len(self.indicator_columns):
            blocks.append(is_missing.float().index_select(-1, self.indicator_columns))
        if len(self.product_pairs):
            left_columns, right_columns = self.product_pairs.T
            products = values.index_select(-1, left_columns) * values.index_select(-1, right_columns)
            blocks.append(products.clamp(-MAX_PRODUCT, MAX_PRODUCT))
        return torch.cat(blocks, dim=-1) if len(blocks) > 1 else values

    def transform_table(self, table: np.ndarray) -> Tensor:
        """Scale a table of shape (rows, features), in blocks so that the temporaries stay small."""
        scaled = torch.empty(len(table), len(self.names))
        for start in range(0, len(table), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            scaled[rows] = self(to_tensor(table[rows]))
        return scaled


def _compute_statistics(sample: np.ndarray, present_counts: np.ndarray) -> Tensor:
    """Return the lower bound, median, upper bound and spread of each column, of shape (4, columns)."""
    levels = [WINSOR_QUANTILES[0], 0.25, 0.5, 0.75, WINSOR_QUANTILES[1]]
    # NaN sorts last, so these are ranks among the values that are present.
    ranks = np.outer(levels, np.maximum(present_counts - 1, 0)).round().astype(int)
    quantiles = np.nan_to_num(np.take_along_axis(np.sort(sample, axis=0), ranks, axis=0))
    lower_bound, lower_quartile, median, upper_quartile, upper_bound = quantiles
    imputed = np.where(np.isnan(sample), median, sample)
    deviation = np.clip(imputed, lower_bound, upper_bound).std(axis=0)
    spread = np.maximum((upper_quartile - lower_quartile) / NORMAL_IQR, MIN_SPREAD_PER_DEVIATION * deviation)
    spread = np.where(spread > CONSTANT_COLUMN_SPREAD, spread, 1)
    return to_tensor([lower_bound, median, upper_bound, spread])


class ScaledNetwork(nn.Module):
    """Applies `scaler` and then `network` to the newest `window` rows of features of shape (batch, rows, features)."""

    def __init__(self, scaler: nn.Module, network: nn.Module, window: int) -> None:
        super().__init__()
        self.scaler = scaler
        self.network = network
        self.window = window

    def forward(self, features: Tensor) -> Tensor:
        return self.network(self._scale_window(features))

    def explain(self, features: Tensor) -> dict[str, pd.Series]:
        explain = getattr(self.network, "explain", None)
        return explain(self._scale_window(features)) if explain else {}

    def _scale_window(self, features: Tensor) -> Tensor:
        return self.scaler(features[:, -self.window :])
