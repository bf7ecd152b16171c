"""The values that `tidecast explain` shows for a model of bars."""

from pathlib import Path

from tidecast.bundle.io import read_sample_bars
from tidecast.bundle.manifest import Manifest
from tidecast.features.decompose import MODE_COLUMN_PREFIX, attach_modes

TitledValues = dict[str, dict[str, float]]  # title -> label -> value


def explain_bundle(bundle_directory: Path) -> dict[str, TitledValues]:
    """Return the explanation of each part of a model.

    The parts are `blend`, each member that provides an explanation, and `modes` if the spec has a decomposition.
    """
    manifest = Manifest.read(bundle_directory)
    explanation = {"blend": _explain_blend(manifest), **manifest.explanations}
    config = manifest.spec.decompose
    if config:
        latest_window = read_sample_bars(bundle_directory, manifest)[-config.window :]
        latest_modes = {
            name: float(values[-1])
            for name, values in attach_modes(latest_window, config).columns.items()
            if name.startswith(MODE_COLUMN_PREFIX)
        }
        explanation["modes"] = {f"{config.method} at {manifest.data.last}": latest_modes}
    return explanation


def _explain_blend(manifest: Manifest) -> TitledValues:
    """The adaptive state of each horizon. The titles are keys of the command's JSON output."""
    spec = manifest.spec
    states = {f"{horizon} ahead": state for horizon, state in zip(spec.horizons, manifest.states, strict=True)}
    explanation = {
        "share kept after shrinkage": {label: state.shrinkage for label, state in states.items()},
        "share of the ranges that is not GARCH's": {label: state.trust for label, state in states.items()},
    }
    if not spec.has_learned_blend:  # A learned blend has its own entry in `manifest.explanations`.
        for label, state in states.items():
            explanation[f"weights {label}"] = dict(zip(spec.outputs, state.weights, strict=True))
    return explanation
