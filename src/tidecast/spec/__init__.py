"""The spec: the typed description of a model and of how it is evaluated."""

from tidecast.spec.base import StrictModel, read_yaml
from tidecast.spec.costs import TradingCosts
from tidecast.spec.model import (
    BUILT_IN_FEATURE_GROUPS,
    MODEL_NAME_PATTERN,
    STARTER_SPEC_PATH,
    Spec,
    list_presets,
)
from tidecast.spec.monitoring import MonitoringConfig
from tidecast.spec.quantiles import QUANTILE_NAMES, QUANTILES
from tidecast.spec.source import Duration, ExogenousSeriesConfig, Interval, ReadOptions, Timestamp
from tidecast.spec.training import (
    DecompositionConfig,
    FoldConfig,
    MemberConfig,
    SelectionConfig,
    TuningConfig,
    WeightingConfig,
)

__all__ = [
    "BUILT_IN_FEATURE_GROUPS",
    "MODEL_NAME_PATTERN",
    "QUANTILES",
    "QUANTILE_NAMES",
    "STARTER_SPEC_PATH",
    "DecompositionConfig",
    "Duration",
    "ExogenousSeriesConfig",
    "FoldConfig",
    "Interval",
    "MemberConfig",
    "MonitoringConfig",
    "ReadOptions",
    "SelectionConfig",
    "Spec",
    "StrictModel",
    "Timestamp",
    "TradingCosts",
    "TuningConfig",
    "WeightingConfig",
    "list_presets",
    "read_yaml",
]
