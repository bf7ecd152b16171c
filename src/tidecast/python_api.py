"""The functions that `import tidecast` offers. Each builds the workspace that the environment describes.

Each imports its implementation when it is called, so that reading bars or forecasting loads no training library.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tidecast.core.progress import ProgressCallback, ignore_progress
from tidecast.data import sources
from tidecast.spec import ReadOptions, Spec
from tidecast.workspace import Workspace

if TYPE_CHECKING:
    from tidecast.analysis.compare import Comparison
    from tidecast.bundle.forecaster import Forecaster
    from tidecast.bundle.kinds import BatchForecaster
    from tidecast.workflows.result import TrainingResult


def read_bars(source: sources.Source, **options: Any) -> pd.DataFrame:
    """Read closed bars from any source.

    Parameters
    ----------
    source
        A frame, a path, a glob, a list of paths, or a string such as `binance:ETH/USDT` or `lake:eth`.
    **options
        The reading options of the command line, such as `interval`, `since` and `until`.

    Returns
    -------
    pandas.DataFrame
        One row for each bar, oldest first. `timestamp` is the bar's open time in UTC.
    """
    return sources.read_bars(Workspace.from_environment(), source, ReadOptions.parse(options)).frame


def train(
    source: sources.Source | None = None,
    name: str | None = None,
    spec: Spec | str | Path | None = None,
    *,
    preset: str | None = None,
    progress: ProgressCallback = ignore_progress,
    **changes: Any,
) -> "TrainingResult":
    """Train a model, score it out of fold, register it, and put it through the gate.

    Parameters
    ----------
    source
        The bars, as in `read_bars`. By default, the spec's `source`.
    name
        The model's name in the registry. By default, the spec's.
    spec
        A `Spec`, or the path of one in YAML. By default, the default recipe.
    preset
        The name of a built-in spec, instead of `spec`.
    progress
        Called with the current step and the fraction done.
    **changes
        Settings that override the spec's, such as `horizons=[1, 24]`, and reading options.
    """
    from tidecast.workflows.pipeline import train_model

    return train_model(Workspace.from_environment(), source, name, spec, preset=preset, progress=progress, **changes)


def load(model: str | Path) -> "Forecaster | BatchForecaster":
    """Open `NAME` (its champion), `NAME@alias`, `NAME@3` or a bundle directory, and verify its saved answers."""
    from tidecast.bundle.io import open_any_bundle
    from tidecast.promotion.resolution import locate_bundle

    workspace = Workspace.from_environment()
    return open_any_bundle(workspace, locate_bundle(workspace, model))


def compare(
    source: sources.Source,
    members: Sequence[str] = (),
    presets: Sequence[str] = (),
    specs: Sequence[Spec | str | Path] = (),
    seeds: int = 3,
    progress: ProgressCallback = ignore_progress,
    **changes: Any,
) -> "Comparison":
    """Score members, presets and specs on identical timestamps, `seeds` times each. Nothing is registered.

    With none named, the default recipe and its members are compared. `changes` apply to every entry, as in `train`.
    The result's `table` has one row for each entry and horizon.
    """
    from tidecast.analysis.compare import compare_models

    return compare_models(Workspace.from_environment(), source, members, presets, specs, seeds, progress, **changes)
