"""The causal detector of bad prices, which validation, training, forecasting and the monitor share."""

from tidecast.data.anomalies.detector import CONTEXT_BARS, detect_anomalies
from tidecast.data.anomalies.flags import Anomalies, AnomalyKind
from tidecast.data.anomalies.jumps import JUMP_CONTEXT_BARS, MIN_JUMP

__all__ = ["CONTEXT_BARS", "JUMP_CONTEXT_BARS", "MIN_JUMP", "Anomalies", "AnomalyKind", "detect_anomalies"]
