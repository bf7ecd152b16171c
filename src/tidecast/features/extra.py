"""The feature group `extra`: the spec's `columns` and its exogenous series."""

import numpy as np

from tidecast.features.past import Past
from tidecast.spec import Spec

EXOGENOUS_COLUMN_PREFIX = "outside."
CROSS_ASSET_WIDTH = 60


def compute_extra_features(past: Past, spec: Spec) -> dict[str, np.ndarray]:
    """Three features for each column, which depend on whether it is another asset's price."""
    price_prefixes = tuple(
        f"{EXOGENOUS_COLUMN_PREFIX}{series.name}." for series in spec.outside if series.kind == "price"
    )
    features: dict[str, np.ndarray] = {}
    for column in sorted(past.bars.columns):
        if column in spec.columns or column.startswith(EXOGENOUS_COLUMN_PREFIX):
            compute = _compute_cross_asset_features if column.startswith(price_prefixes) else _compute_level_features
            for name, values in compute(past, past.column(column)).items():
                features[f"{column}.{name}"] = values
    return features


def _compute_level_features(past: Past, values: np.ndarray) -> dict[str, np.ndarray]:
    # A signed logarithm compresses quantities that span orders of magnitude, and is nearly linear for small scores.
    compressed = np.sign(values) * np.log1p(np.abs(values))
    current = past.lag(compressed)
    return {
        "value": current,
        "change": current - past.lag(compressed, 1),
        "surprise": current - past.mean(compressed, past.longest),
    }


def _compute_cross_asset_features(past: Past, price: np.ndarray) -> dict[str, np.ndarray]:
    other_returns = np.diff(np.log(price), prepend=np.nan)
    other_deviation = np.sqrt(past.mean(other_returns**2, CROSS_ASSET_WIDTH))
    own_deviation = np.sqrt(past.mean(past.returns**2, CROSS_ASSET_WIDTH))
    covariance = past.mean(other_returns * past.returns, CROSS_ASSET_WIDTH)
    return {
        "return": past.lag(other_returns) / other_deviation,
        "mean_5": past.mean(other_returns, 5) / other_deviation,
        "correlation": covariance / (other_deviation * own_deviation),
    }
