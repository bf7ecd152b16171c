"""The monitor's Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tidecast.promotion.state import list_model_names, load_pause_decisions
from tidecast.storage.ledger.attempts import AttemptState
from tidecast.storage.ledger.rule_results import RuleResult
from tidecast.workspace import Workspace

# The gauges whose only label is `model`, without the prefix `tidecast_`.
GAUGE_DESCRIPTIONS = {
    "drift_sigma": "The drift statistic, in standard deviations.",
    "drift_threshold": "The drift statistic above which a retraining starts.",
    "sharpe": "The rolling annualized Sharpe ratio.",
    "sharpe_threshold": "The Sharpe ratio below which a retraining starts.",
    "coverage": "The fraction of outcomes within the 90% prediction interval.",
    "coverage_off": "1 if the coverage differs significantly from 90%.",
    "pinball_ratio": "The live quantile loss divided by the baseline's.",
    "data_stale": "1 if the next bar is a whole interval overdue.",
    "feed_broken": "1 if the feed appears to be broken.",
    "outage": "1 if the lake, MLflow or the launcher of a retraining is unavailable.",
    "paused": "1 if the model is paused.",
    "retraining_failed": "1 if the last retraining failed.",
}


class MonitorMetricsCollector(Collector):
    """Reads the metrics from the ledger at each scrape, so that they survive a restart of the monitor."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def describe(self) -> list[GaugeMetricFamily]:
        """Return no descriptions, so that registering the collector does not query the ledger."""
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield every gauge. A model has no sample of a statistic that has not been computed yet."""
        gauges = {
            key: GaugeMetricFamily(f"tidecast_{key}", description, labels=["model"])
            for key, description in GAUGE_DESCRIPTIONS.items()
        }
        weight_gauge = GaugeMetricFamily(
            "tidecast_weight", "A member's weight in the blend.", labels=["model", "horizon", "member"]
        )
        attempt_gauge = GaugeMetricFamily(
            "tidecast_retrainings", "The number of retraining attempts.", labels=["model", "state"]
        )
        ledger = self._workspace.ledger
        pause_decisions = load_pause_decisions(self._workspace)
        for name in list_model_names(self._workspace):
            results = ledger.rule_results.get_latest_by_rule(name)
            attempts = ledger.attempts.list_for_model(name)

            values = _extract_rule_values(results)
            values["outage"] = "outage" in results and results["outage"].status == "fired"
            values["paused"] = name in pause_decisions
            values["retraining_failed"] = bool(attempts) and attempts[-1].state == "failed"
            for key, value in values.items():
                if value is not None:
                    gauges[key].add_metric([name], value)

            if "weights" in results:
                for horizon, member_weights in results["weights"].numbers.items():
                    for member, weight in member_weights.items():
                        weight_gauge.add_metric([name, horizon, member], weight)

            attempt_counts = Counter(attempt.state for attempt in attempts)
            for state in get_args(AttemptState):
                attempt_gauge.add_metric([name, state], attempt_counts[state])
        yield from (*gauges.values(), weight_gauge, attempt_gauge)


def _extract_rule_values(results: dict[str, RuleResult]) -> dict[str, float | None]:
    if "age" not in results:
        return {}
    return {
        "drift_sigma": results["drift"].value,
        "drift_threshold": results["drift"].threshold,
        "sharpe": results["sharpe"].value,
        "sharpe_threshold": results["sharpe"].threshold,
        "coverage": results["coverage"].value,
        "coverage_off": results["coverage"].status == "fired",
        "pinball_ratio": results["loss"].value,
        "data_stale": results["age"].status == "fired",
        "feed_broken": results["feed"].status == "fired",
    }
