"""The `models` commands: the registry's versions, and which one serves."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidecast.cli.app import get_workspace, register_group
from tidecast.cli.output import JsonFlag, print_json, print_table
from tidecast.cli.train import print_verdicts
from tidecast.core.errors import InputError

if TYPE_CHECKING:
    from tidecast.storage.ledger.decisions import Decision

models = register_group("Models", "models", "Registered models: their versions, and which one serves.")
NameArgument = Annotated[str, typer.Argument(help="The model's name.")]
ReasonOption = Annotated[str | None, typer.Option(help="The reason to record in the ledger. Default: none.")]
_MANIFEST_KEYS_IN_JSON = {"spec", "data", "libraries", "scores", "score", "checks"}


@models.command("list")
def list_models(as_json: JsonFlag = False) -> None:
    """List the models, with each one's champion and challenger."""
    from tidecast.promotion.deletion import reconcile_deletion
    from tidecast.promotion.resolution import get_aliases
    from tidecast.promotion.state import list_model_names

    workspace = get_workspace()
    for name in list_model_names(workspace):
        reconcile_deletion(workspace, name)
    rows = []
    for name in workspace.registry.list_model_names():
        aliases = get_aliases(workspace, name)
        descriptions = {entry.version.number: entry.description for entry in workspace.registry.list_versions(name)}
        rows.append(
            {
                "name": name,
                "champion": aliases.get("champion"),
                "challenger": aliases.get("challenger"),
                "versions": len(descriptions),
                "champion_is": descriptions.get(aliases.get("champion", 0)),
            }
        )
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), ([cell or "-" for cell in row.values()] for row in rows))
    else:
        print("There are no models yet. Train one with `tidecast train`.")


@models.command("show")
def show_version(
    model: Annotated[str, typer.Argument(help="NAME (its champion), NAME@alias or NAME@3.")],
    as_json: JsonFlag = False,
) -> None:
    """Describe a version and its name's policy, and give its verdicts."""
    from tidecast.bundle.manifest import Manifest
    from tidecast.promotion.policy import load_policy
    from tidecast.promotion.resolution import get_aliases, resolve_version
    from tidecast.promotion.state import load_model_state
    from tidecast.spec.policy import Policy

    workspace = get_workspace()
    version = resolve_version(workspace, model)
    manifest = workspace.registry.fetch_description(version)
    aliases = get_aliases(workspace, version.name)
    policy = load_policy(workspace, version.name) or Policy.from_spec(manifest.spec)
    properties: dict[str, Any] = {
        "name": version.name,
        "version": version.number,
        "aliases": [alias for alias, number in aliases.items() if number == version.number],
        "baseline": manifest.spec.is_baseline,
        "members": manifest.spec.outputs,
        "interval": manifest.calendar.interval if isinstance(manifest, Manifest) else None,
        "calendar": manifest.calendar.description if isinstance(manifest, Manifest) else None,
        "history_bars": manifest.history_bars if isinstance(manifest, Manifest) else None,
        "source": manifest.spec.source,
        "follow": policy.follow or None,
        "promotion": policy.promotion,
        "min_outcomes": policy.min_outcomes,
        "monitoring": policy.monitoring.model_dump(mode="json"),
        "train_end": manifest.data.last,
        "data_hash": manifest.data.hash,
        "run_id": version.run_id,
        "bundle": str(workspace.registry.fetch_bundle_directory(version)),
        "promotion_held": load_model_state(workspace, version.name).is_promotion_suspended,
    }
    if as_json:
        details = manifest.model_dump(mode="json", include=_MANIFEST_KEYS_IN_JSON)
        print_json(properties | {"horizons": manifest.get_verdicts()} | details)
        return
    for key, value in properties.items():
        print(f"{key:15}", _format_property(value) or "-")
    print_verdicts(manifest)


@models.command("promote")
def promote_version(
    name: NameArgument,
    version: Annotated[str, typer.Argument(help="A version number or an alias.")],
    force: Annotated[bool, typer.Option("--force", help="Override the gate. Requires --reason.")] = False,
    reason: ReasonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a version the champion, if it passes the gate. A refusal exits with status 1."""
    from tidecast.promotion import operations
    from tidecast.promotion.resolution import resolve_version
    from tidecast.storage.ledger.decisions import get_current_actor

    has_reason = bool(reason and reason.strip())
    if force != has_reason:
        raise InputError(
            "--force and --reason must be given together: the reason is recorded instead of the gate's.",
            code="force_requires_reason",
        )
    workspace = get_workspace()
    challenger = resolve_version(workspace, f"{name}@{version}")
    decision = operations.promote_version(workspace, challenger, get_current_actor(), reason)
    _print_decision(decision, as_json)
    if decision.action != "promote":
        raise typer.Exit(1)


@models.command("run-request", hidden=True)
def run_request(name: NameArgument, version: Annotated[int, typer.Argument(help="A version number.")]) -> None:
    """Run the comparison fits of a promotion that the dashboard or an alias move requested, and decide it."""
    from tidecast.promotion.requests import run_pending_request

    decision = run_pending_request(get_workspace(), name, version)
    if decision:
        _print_decision(decision, as_json=False)


@models.command("rollback")
def rollback_champion(
    name: NameArgument,
    to: Annotated[int | None, typer.Option(help="Any earlier champion's version. Default: the previous one.")] = None,
    reason: ReasonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Return to an earlier champion, and suspend automatic promotion until `release`."""
    from tidecast.promotion import operations
    from tidecast.storage.ledger.decisions import get_current_actor

    _print_decision(operations.rollback_champion(get_workspace(), name, get_current_actor(), reason, to), as_json)


@models.command("release")
def release_suspension(name: NameArgument, as_json: JsonFlag = False) -> None:
    """Resume automatic promotion after a rollback."""
    from tidecast.promotion import operations
    from tidecast.storage.ledger.decisions import get_current_actor

    _print_decision(operations.release_suspension(get_workspace(), name, get_current_actor()), as_json)


@models.command("pause")
def pause_model(name: NameArgument, reason: ReasonOption = None, as_json: JsonFlag = False) -> None:
    """Stop serving a model: the API answers 503 with the reason. Its forecasts are still written to the ledger."""
    from tidecast.promotion import operations
    from tidecast.storage.ledger.decisions import get_current_actor

    _print_decision(operations.pause_model(get_workspace(), name, get_current_actor(), reason), as_json)


@models.command("resume")
def resume_model(name: NameArgument, as_json: JsonFlag = False) -> None:
    """Serve a paused model again."""
    from tidecast.promotion import operations
    from tidecast.storage.ledger.decisions import get_current_actor

    _print_decision(operations.resume_model(get_workspace(), name, get_current_actor()), as_json)


@models.command("history")
def show_history(name: NameArgument, as_json: JsonFlag = False) -> None:
    """Show every decision on a model's versions, with its actor, time and checks."""
    workspace = get_workspace()
    documents = [_to_document(decision) for decision in workspace.ledger.decisions.list_for_model(name)]
    if not documents:
        workspace.registry.require_model(name)
    if as_json:
        print_json(documents)
        return
    for document in documents:
        action = f"{document['action']} (forced)" if document["forced"] else document["action"]
        print(f"{document['at']}  {action} version {document['version']}, by {document['actor']}")
        print(f"  {document['reason']}")
        print(f"  run {document['run_id']}, code {document['code_version']}")
        for check in document["checks"]:
            status = "pass" if check["passed"] else "FAIL"
            print(f"  {status}  {check['name']:10} {check['detail']}")
        print()


def _format_property(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {json.dumps(item)}" for key, item in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value)


def _to_document(decision: "Decision") -> dict[str, Any]:
    from tidecast.core.time import SECOND_NS, format_timestamp

    whole_seconds_ns = decision.at // SECOND_NS * SECOND_NS
    return asdict(decision) | {"at": format_timestamp(whole_seconds_ns), "promoted": decision.action == "promote"}


def _print_decision(decision: "Decision", as_json: bool) -> None:
    if as_json:
        print_json(_to_document(decision))
        return
    outcomes = {"refuse": "was not promoted", "cancel": "was not promoted", "pause": "is paused"}
    outcome = outcomes.get(decision.action, "is the champion")
    print(f"Version {decision.version} of {decision.name} {outcome}. {decision.reason}")
    if decision.action == "rollback":
        print(f"Automatic promotion is suspended until `tidecast models release {decision.name}`.")
