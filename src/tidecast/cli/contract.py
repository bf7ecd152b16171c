"""The `contract` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_table


@register_command("Evidence", "contract")
def check_contract(
    member: Annotated[str, typer.Argument(help="The name of a built-in member or of a plugin's member.")],
    spec_path: Annotated[
        Path | None,
        typer.Option(
            "--spec",
            help="A YAML spec with the member's settings and plugin files. By default, the member's default settings.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a member's output shape, reproducibility, causality, ONNX export and learning. Exits with 1 on failure."""
    from tidecast.spec import Spec
    from tidecast.storage.plugins import load_plugins
    from tidecast.training.contract import check_member

    spec = Spec.load(spec_path) if spec_path else Spec()
    checks = check_member(member, spec, load_plugins(get_workspace(), spec.plugins))
    if as_json:
        print_json([asdict(check) for check in checks])
    else:
        rows = [[check.name, "pass" if check.passed else "FAIL", check.detail] for check in checks]
        print_table(["check", "result", "detail"], rows)
    if not all(check.passed for check in checks):
        raise typer.Exit(1)
