"""The results of the monitor's rules."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from tidecast.storage.ledger.database import Database, build_latest_row_filter
from tidecast.storage.ledger.schema import findings
from tidecast.storage.ledger.webhook import Webhook

RuleName = Literal["age", "feed", "drift", "sharpe", "coverage", "loss", "weights", "rollback", "shadow", "outage"]
RuleStatus = Literal["ok", "fired", "waiting"]  # A waiting rule reports its value, but triggers no action.


@dataclass(frozen=True)
class RuleResult:
    """One evaluation of one rule. A rule sets the fields up to `numbers`, and the monitor sets the rest."""

    rule: RuleName
    status: RuleStatus
    reason: str
    value: float | None = None
    threshold: float | None = None
    numbers: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    version: int = 0
    as_of: int = 0  # The close time of the latest bar.
    at: int = 0


class RuleResultRepository:
    def __init__(self, database: Database, webhook: Webhook) -> None:
        self._database = database
        self._webhook = webhook

    def record(
        self,
        results: list[RuleResult],
        previous_results: dict[str, RuleResult],
        replaced_rules: Collection[RuleName] = (),
    ) -> None:
        """Append one check's `results`, and post each rule that has started to fire to the webhook.

        Parameters
        ----------
        previous_results
            The model's latest result of each rule.
        replaced_rules
            The rules whose latest stored result is deleted, because the new one supersedes it.
        """
        if not results:
            return
        with self._database.begin_transaction() as connection:
            if replaced_rules:
                conditions = (findings.c.name == results[0].name, findings.c.rule.in_(replaced_rules))
                is_replaced = build_latest_row_filter(findings, findings.c.rule, *conditions)
                connection.execute(findings.delete().where(is_replaced))
            connection.execute(findings.insert(), [vars(result) for result in results])
        already_fired_rules = {rule for rule, result in previous_results.items() if result.status == "fired"}
        for result in results:
            if result.status == "fired" and result.rule not in already_fired_rules:
                self._webhook.post_event(
                    result.rule, result.name, result.reason, version=result.version, value=result.value
                )

    def get_current(self, name: str, version_number: int | None = None) -> dict[str, RuleResult]:
        """Return the results of a model's last complete check, and the outage that has prevented any later one.

        With `version_number`, results that belong to another version are left out.
        """
        latest_results = self.get_latest_by_rule(name)
        last_check_time = latest_results["age"].at if "age" in latest_results else 0  # Every check has this rule.
        return {
            rule: result
            for rule, result in latest_results.items()
            if (result.at == last_check_time or (rule == "outage" and result.status == "fired"))
            and version_number in (None, result.version)
        }

    def get_latest_by_rule(self, name: str, *statuses: RuleStatus) -> dict[str, RuleResult]:
        """Return a model's latest result of each rule, among those with one of `statuses` if any are given."""
        conditions = [findings.c.name == name]
        if statuses:
            conditions.append(findings.c.status.in_(statuses))
        is_latest = build_latest_row_filter(findings, findings.c.rule, *conditions)
        return {result.rule: result for result in self._database.select_rows(RuleResult, findings, is_latest)}

    def list_for_model(self, name: str, *rules: RuleName) -> list[RuleResult]:
        """Return a model's results of `rules`, oldest first."""
        return self._database.select_rows(RuleResult, findings, findings.c.name == name, findings.c.rule.in_(rules))
