"""Ridge regression, by default with the penalty that maximizes the marginal likelihood (MacKay, 1992)."""

import numpy as np
from pydantic import Field
from torch import nn

from tidecast.models.member import Member, Training
from tidecast.models.nn.fitted_module import FittedModule
from tidecast.models.nn.scaler import ScaledNetwork, Scaler
from tidecast.models.nn.tensors import to_tensor

CANDIDATE_PENALTIES = np.logspace(0, 7, 29)
BLOCK_ROWS = 8192


class Ridge(Member):
    features: tuple[str, ...] | None = None  # feature groups or names; by default, the selected features
    alpha: float | None = Field(None, gt=0)  # the L2 penalty; by default, the best of CANDIDATE_PENALTIES

    def fit(self, data: Training) -> FittedModule:
        product_count = data.products if self.features is None else 0
        scaler = Scaler(data.inputs.table, data.inputs.names, data.columns(self.features), product_count)
        table = scaler.transform_table(data.inputs.table).numpy()
        column_means = table.mean(axis=0, dtype=np.float64)
        coefficients = np.array(
            [
                self._estimate_coefficients(table, column_means, target, data.weights, horizon)
                for target, horizon in zip(data.centred.T, data.horizons, strict=True)
            ]
        )
        layer = nn.utils.skip_init(nn.Linear, len(column_means), len(coefficients))
        layer.load_state_dict({"weight": to_tensor(coefficients), "bias": to_tensor(-coefficients @ column_means)})
        return FittedModule(ScaledNetwork(scaler, nn.Sequential(nn.Flatten(), layer), window=1))

    def _estimate_coefficients(
        self, table: np.ndarray, column_means: np.ndarray, target: np.ndarray, weights: np.ndarray, horizon: int
    ) -> np.ndarray:
        # The weights sum to the effective sample size. Overlapping labels reduce it by a factor of the horizon.
        root_weights = np.sqrt(np.where(np.isnan(target), 0, weights) / np.mean(weights**2) / horizon)
        gram = _compute_gram_matrix(table, column_means, target, root_weights)
        eigenvalues, eigenvectors = np.linalg.eigh(gram[:-1, :-1])
        projections = eigenvectors.T @ gram[:-1, -1]
        penalty = self.alpha
        if penalty is None:
            penalty = _select_penalty(eigenvalues, projections, gram[-1, -1], sample_size=np.sum(root_weights**2))
        return eigenvectors @ (projections / (eigenvalues + penalty))


def _compute_gram_matrix(
    table: np.ndarray, column_means: np.ndarray, target: np.ndarray, root_weights: np.ndarray
) -> np.ndarray:
    """Return the weighted cross products of the centered features and, in the last row and column, the target."""
    size = len(column_means) + 1
    gram = np.zeros((size, size))
    for start in range(0, len(table), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        block = np.column_stack([table[rows] - column_means, np.nan_to_num(target[rows])]) * root_weights[rows, None]
        gram += block.T @ block
    return gram


def _select_penalty(
    eigenvalues: np.ndarray, projections: np.ndarray, target_sum_of_squares: float, sample_size: float
) -> float:
    """Return the candidate with the highest marginal likelihood, with the noise variance profiled out."""
    penalties = CANDIDATE_PENALTIES[:, None]
    residual_sums = target_sum_of_squares - (projections**2 / (eigenvalues + penalties)).sum(axis=1)
    log_determinants = np.log1p(eigenvalues / penalties).sum(axis=1)
    deviances = sample_size * np.log(residual_sums + 1e-12) + log_determinants
    return CANDIDATE_PENALTIES[np.argmin(deviances)]


MEMBERS = {"ridge": Ridge}
