"""Choosing the adaptive state that a live forecast applies."""

from tidecast.bundle.forecaster import Forecaster
from tidecast.models.adaptive import AdaptiveState
from tidecast.storage.ledger.adaptive_states import StoredAdaptiveState


def resolve_adaptive_states(forecaster: Forecaster, stored_state: StoredAdaptiveState | None) -> list[AdaptiveState]:
    """Return one state per horizon: from `stored_state`, or the bundle's end-of-training states if it is None."""
    if stored_state is None:
        return forecaster.manifest.states
    return [AdaptiveState(**fields) for fields in stored_state.horizons]
