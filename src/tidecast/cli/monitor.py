"""The `monitor` and `retrain` commands."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_note, print_table
from tidecast.cli.service_options import HostOption, MetricsPortOption, initialize_service
from tidecast.core.errors import TidecastError

if TYPE_CHECKING:
    from tidecast.monitoring.monitor import Monitor
    from tidecast.storage.ledger.attempts import Attempt
    from tidecast.storage.ledger.rule_results import RuleResult

RETRAINING_FAILED_EXIT_STATUS = 1


@register_command("Production", name="monitor")
def monitor_models(
    name: Annotated[
        str | None, typer.Argument(help="The model to check. Default: every model that follows a series.")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Check until interrupted. Default: check once.")] = False,
    interval_seconds: Annotated[
        float, typer.Option("--every", help="Seconds between checks, with --watch.", min=0.1, max=600)
    ] = 60,
    force_report: Annotated[
        bool,
        typer.Option("--report", help="Write Evidently's drift report. Default: only when drift fires."),
    ] = False,
    host: HostOption = "127.0.0.1",
    metrics_port: MetricsPortOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score the live forecasts, update the adaptive state, apply the rules, and retrain if one fires."""
    if watch:
        initialize_service(host, metrics_port)
    from tidecast.monitoring import service
    from tidecast.monitoring.monitor import Monitor
    from tidecast.promotion.requests import launch_pending_requests
    from tidecast.promotion.state import list_model_names

    workspace = get_workspace()
    if watch:
        service.run_monitor_service(workspace, name, interval_seconds)
        return

    # One model's error stops no other check. The errors are raised at the end.
    errors: dict[str, TidecastError] = {}
    for model_name in [name] if name else list_model_names(workspace):
        try:
            launch_pending_requests(workspace, model_name)
        except TidecastError as error:
            errors[f"{model_name}: promotion request"] = error
    monitor = Monitor(workspace)
    outage = service.find_registry_outage(workspace)
    documents = []
    for model_name in [name] if name else service.list_live_models(workspace):
        try:
            documents.append(_check_model(monitor, model_name, outage, force_report, as_json))
        except TidecastError as error:
            if name:
                raise
            errors[model_name] = error
    problems = {subject: str(error) for subject, error in errors.items()}
    workspace.ledger.heartbeats.record(service.SERVICE_NAME, problems, is_single_run=True)

    if as_json:
        print_json(documents[0] if name else documents)
    elif not documents and not errors:
        print("No model follows a series. Train one with `tidecast train SOURCE --name NAME --follow lake:NAME`.")
    if errors:
        message = " ".join(f"{subject}: {problem}" for subject, problem in problems.items())
        raise TidecastError(message, code=next(iter(errors.values())).code)


@register_command("Production", name="retrain")
def retrain_model(
    name: Annotated[str, typer.Argument(help="The name of a model that follows a series.")],
    wait: Annotated[bool, typer.Option(help="Wait for the gate's decision, or return after the launch.")] = True,
    attempt_id: Annotated[
        int | None, typer.Option("--attempt", help="Run this recorded attempt in this process.", hidden=True)
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train the champion's spec on the newest bars of its series, through the gate. A failure exits with status 1."""
    from tidecast.monitoring.retraining import run_attempt, start_manual_retraining, wait_for_attempt

    workspace = get_workspace()
    if attempt_id:
        attempt = run_attempt(workspace, workspace.ledger.attempts.get(attempt_id))
    else:
        attempt = start_manual_retraining(workspace, name)
        print_note(f"Retraining as {attempt.run} ({attempt.launcher}).")
        attempt = (
            wait_for_attempt(workspace, attempt, print_note) if wait else workspace.ledger.attempts.get(attempt.id)
        )
    if as_json:
        print_json(_serialize_attempt(attempt))
    else:
        print(_describe_attempt(attempt))
    if attempt.state == "failed":
        raise typer.Exit(RETRAINING_FAILED_EXIT_STATUS)


def _check_model(
    monitor: "Monitor", name: str, outage: str | None, force_report: bool, as_json: bool
) -> dict[str, Any]:
    """Check one model and return its JSON document. Without `as_json`, print the results as they become known."""
    from tidecast.monitoring.retraining import wait_for_attempt
    from tidecast.monitoring.service import write_report_if_due

    ledger = monitor.workspace.ledger
    ended_attempt_ids = {attempt.id for attempt in ledger.attempts.list_for_model(name) if attempt.state != "open"}
    results = monitor.check_model(name, outage)
    if not as_json:
        _print_rule_results(name, results)
    report = write_report_if_due(monitor.workspace, results, force_report)
    if report:
        print_note(f"Drift report: {monitor.workspace.lake.uri}/{report.key}")

    attempts = ledger.attempts.list_for_model(name)
    attempt = next((attempt for attempt in attempts if attempt.id not in ended_attempt_ids), None)
    if attempt and attempt.launcher == "local":  # A scheduler may kill any process that outlives this command.
        print_note(f"Retraining as {attempt.run}.")
        attempt = wait_for_attempt(monitor.workspace, attempt)
    if attempt and not as_json:
        print(_describe_attempt(attempt))
    return {
        "name": name,
        "findings": [_serialize_rule_result(result) for result in results],
        "retraining": _serialize_attempt(attempt) if attempt else None,
    }


def _print_rule_results(name: str, results: "list[RuleResult]") -> None:
    from tidecast.core.time import format_timestamp

    print(f"{name}, version {results[0].version}, at {format_timestamp(results[0].as_of)}:")
    rows = [[result.rule, result.status, result.reason] for result in results]
    print_table(["rule", "status", "finding"], rows)


def _serialize_rule_result(result: "RuleResult") -> dict[str, Any]:
    from tidecast.core.time import format_timestamp
    from tidecast.monitoring.check_progress import PROGRESS_KEY

    numbers = {key: value for key, value in result.numbers.items() if key != PROGRESS_KEY}
    times = {"as_of": format_timestamp(result.as_of), "at": format_timestamp(result.at)}
    return asdict(result) | times | {"numbers": numbers}


def _serialize_attempt(attempt: "Attempt") -> dict[str, Any]:
    from tidecast.core.time import format_timestamp

    return {
        "name": attempt.name,
        "run": attempt.run,
        "rule": attempt.rule,
        "launcher": attempt.launcher,
        "state": attempt.state,
        "version": attempt.version,
        "trigger": attempt.trigger,
        "reason": attempt.reason,
        "cutoff": format_timestamp(attempt.cutoff),
        "promoted": attempt.state == "promoted",
    }


def _describe_attempt(attempt: "Attempt") -> str:
    descriptions = {
        "open": "is in progress",
        "failed": "failed",
        "refused": "ended without a promotion",
        "promoted": f"made version {attempt.version} the champion",
    }
    return f"{attempt.run} {descriptions[attempt.state]}. {attempt.reason}"
