"""The `replay` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.forecast import ModelArgument
from tidecast.cli.output import JsonFlag, print_json, print_table, show_progress
from tidecast.cli.read_options import ReadOptionValues, add_read_options
from tidecast.core.errors import create_unknown_name_error

if TYPE_CHECKING:
    from tidecast.monitoring.policy import RetrainingPolicy
    from tidecast.monitoring.replay import ReplayResult


@register_command("Evidence", name="replay")
@add_read_options
def replay_model(
    model: ModelArgument,
    data: Annotated[
        str, typer.Option(help="All the bars. Retraining also uses those before --since.", metavar="SOURCE")
    ],
    since: Annotated[str, typer.Option(help="The UTC time at which the model goes live.", metavar="TIME")],
    policy: Annotated[
        str | None,
        typer.Option(
            help="When to retrain: drw (when the drift or Sharpe rule fires), timer (every sharpe_window) or never. "
            "Default: compare all three."
        ),
    ] = None,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """Compare retraining policies by running the live loop over history, in a temporary home."""
    from tidecast.core.time import parse_timestamp_ns
    from tidecast.monitoring.replay import replay_history
    from tidecast.promotion.policy import load_policy
    from tidecast.promotion.resolution import is_bundle_path, locate_bundle

    policies = _select_policies(policy)
    since_ns = parse_timestamp_ns(since)
    workspace = get_workspace()
    bundle_directory = locate_bundle(workspace, model)
    model_policy = None if is_bundle_path(model) else load_policy(workspace, model.partition("@")[0])
    with show_progress() as progress:
        results = [
            replay_history(
                workspace, bundle_directory, data, since_ns, selected_policy, progress, model_policy, **read_options
            )
            for selected_policy in policies
        ]
    if as_json:
        print_json(asdict(results[0]) | {"policies": [asdict(result) for result in results]})
        return
    print_replay_events(results[0])
    header = ["policy", "quantile loss / GARCH", "90% interval coverage", "Sharpe", "retrainings"]
    print_table(header, [_format_policy_row(result) for result in results])


def print_replay_events(result: "ReplayResult") -> None:
    """Print the alarms and retrainings of a replay in time order, followed by a blank line."""
    events = [(str(alarm["as_of"]), f"{alarm['rule']} alarm. {alarm['reason']}") for alarm in result.alarms]
    for retraining in result.retrains:
        outcome = "promoted" if retraining["promoted"] else "not promoted"
        events.append((str(retraining["as_of"]), f"retrained, {outcome}. {retraining['reason']}"))
    for timestamp, description in sorted(events, key=lambda event: event[0]):
        print(f"{timestamp}  {description}")
    if not events:
        print("No rule fired.")
    print()


def _select_policies(policy: str | None) -> "list[RetrainingPolicy]":
    from tidecast.monitoring.policy import RetrainingPolicy

    valid_policies = list(get_args(RetrainingPolicy))
    if not policy:
        return valid_policies
    matching_policies = [valid_policy for valid_policy in valid_policies if valid_policy == policy.lower()]
    if not matching_policies:
        raise create_unknown_name_error("policy", policy, valid_policies)
    return matching_policies


def _format_policy_row(result: "ReplayResult") -> list[object]:
    return [
        result.policy,
        f"{result.pinball_ratio:.4f}",
        f"{result.coverage_90:.1%}",
        f"{result.sharpe:.2f}",
        len(result.retrains),
    ]
