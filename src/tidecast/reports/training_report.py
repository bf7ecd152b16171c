"""The training report of a model of bars."""

from pathlib import Path

import pandas as pd

from tidecast.bundle.io import open_bundle, read_sample_bars
from tidecast.bundle.manifest import Manifest
from tidecast.core.errors import TidecastError
from tidecast.core.text import format_count
from tidecast.core.time import format_timestamp
from tidecast.data.bars import Bars
from tidecast.data.snapshots import load_snapshot
from tidecast.evaluation.outcomes import ForecastOutcomes
from tidecast.features.decompose import attach_modes
from tidecast.reports import breakdowns, plots, summaries
from tidecast.reports.explanation import TitledValues
from tidecast.reports.rendering import render_template
from tidecast.storage.context import Storage
from tidecast.storage.ledger.decisions import Decision

MAX_PLOTTED_HORIZONS = 4  # the shortest ones and the longest; the others have tables only
PLOTTED_MODE_BARS = 240


def write_training_report(
    storage: Storage,
    output_path: Path,
    bundle_directory: Path,
    outcomes_by_horizon: dict[int, ForecastOutcomes],
    version: int,
    decision: Decision | None,
) -> None:
    """Write the report as one self-contained HTML file.

    Parameters
    ----------
    outcomes_by_horizon
        The out-of-fold forecasts and their outcomes.
    decision
        The gate's decision on this version. If it is None, the report has no section on the gate.
    """
    manifest = Manifest.read(bundle_directory)
    horizons = manifest.spec.horizons
    sample_bars = read_sample_bars(bundle_directory, manifest)
    render_template(
        "report.html",
        output_path,
        manifest=manifest,
        spec=manifest.spec,
        version=version,
        decision=decision,
        bars=sample_bars,
        forecast=_try_forecast(storage, bundle_directory, sample_bars),
        outcomes_by_horizon=outcomes_by_horizon,
        plotted_horizons={*horizons[: MAX_PLOTTED_HORIZONS - 1], horizons[-1]},
        mode_bars=_compute_recent_modes(storage, manifest),
        explanations=list_nonzero_explanations(manifest.explanations),
        breakdowns=breakdowns,
        plots=plots,
        summaries=summaries,
        format_count=format_count,
        format_timestamp=format_timestamp,
    )


def list_nonzero_explanations(explanations: dict[str, TitledValues]) -> list[tuple[str, dict[str, float]]]:
    """Return the heading and the values of each member's explanations, except those whose chart would be empty."""
    return [
        (f"{member}: {title}", values)
        for member, explanation in explanations.items()
        for title, values in explanation.items()
        if any(values.values())
    ]


def _try_forecast(storage: Storage, bundle_directory: Path, bars: Bars) -> pd.DataFrame | None:
    """Return None if the bundle cannot forecast. The gate's checks in the report give the cause."""
    try:
        return open_bundle(storage, bundle_directory).forecast(bars.to_frame())
    except TidecastError:
        return None


def _compute_recent_modes(storage: Storage, manifest: Manifest) -> Bars | None:
    """The latest training bars with their mode columns, or None if the spec has no decomposition."""
    config = manifest.spec.decompose
    if config is None:
        return None
    bars = Bars.from_frame(load_snapshot(storage.lake, manifest.data.hash), manifest.calendar)
    recent_bars = bars[-(config.window + PLOTTED_MODE_BARS) :]
    return attach_modes(recent_bars, config)[config.window - 1 :]
