"""The look-ahead audit: the gate's causality check without training, over every column and exogenous series."""

from dataclasses import dataclass

import numpy as np

from tidecast.core.errors import InputError
from tidecast.core.time import format_timestamp
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.exogenous import join_exogenous_series
from tidecast.data.sources import Source, read_bars, resolve_source
from tidecast.evaluation.leakage import MAX_CORRELATION_BARS, Leak, find_leaks
from tidecast.spec import ExogenousSeriesConfig, Spec
from tidecast.storage.plugins import load_plugins
from tidecast.training.dataset import create_featurizer
from tidecast.workspace import Workspace

EXOGENOUS_CUT_COUNT = 4
MAX_DECOMPOSED_ROWS = 3000  # Fewer rows are audited if each one costs a decomposition.


@dataclass(frozen=True)
class AuditResult:
    """The number of bars, the features and the columns that were audited, and the leaks among them."""

    bars: int
    features: list[str]
    columns: list[str]
    leaks: list[Leak]


def audit_spec(workspace: Workspace, spec: Spec, source: Source | None = None) -> AuditResult:
    """Find the features, columns and exogenous series that depend on the future, over the newest bars.

    Parameters
    ----------
    source
        By default, `spec.source`.
    """
    bars = read_bars(workspace, resolve_source(source, spec.source), spec.reading).to_bars()
    check_bars(bars)
    featurizer = create_featurizer(spec, bars, load_plugins(workspace, spec.plugins))
    max_row_count = MAX_DECOMPOSED_ROWS if spec.decompose else MAX_CORRELATION_BARS
    bars = bars[-(featurizer.history_bars + max_row_count) :]

    joined_bars = join_exogenous_series(workspace, bars, spec.outside)
    inputs = featurizer.compute_inputs(joined_bars)
    columns = [name for name in joined_bars.columns if name != "close"]
    leaks = find_leaks(featurizer, joined_bars, inputs, columns)
    leaks += _find_exogenous_leaks(workspace, spec, bars, joined_bars, featurizer.history_bars)
    return AuditResult(len(joined_bars), list(inputs.names), columns, leaks)


def _find_exogenous_leaks(
    workspace: Workspace, spec: Spec, bars: Bars, joined_bars: Bars, history_bar_count: int
) -> list[Leak]:
    """Truncate each series at several times, join it again, and report the columns that differ from the full join."""
    leaks_by_column = {}
    for end_index in np.linspace(history_bar_count, len(bars), EXOGENOUS_CUT_COUNT).astype(int):
        rows = slice(end_index - history_bar_count, end_index)
        for config in spec.outside:
            truncated_config = _truncate_series(config, bars.as_of[end_index - 1])
            try:
                columns = join_exogenous_series(workspace, bars[rows], [truncated_config]).columns
            except InputError:  # The series has no rows before the cut.
                continue
            for name, values in columns.items():
                is_exogenous = name not in bars.columns
                if is_exogenous and not np.allclose(values, joined_bars.columns[name][rows], equal_nan=True):
                    leaks_by_column[name] = Leak(name, "future", "changes when the series' later rows are removed")
    return list(leaks_by_column.values())


def _truncate_series(config: ExogenousSeriesConfig, until_ns: int) -> ExogenousSeriesConfig:
    read_options = dict(config.reading) | {"until": format_timestamp(until_ns)}
    return ExogenousSeriesConfig.parse(dict(config) | {"reading": read_options})
