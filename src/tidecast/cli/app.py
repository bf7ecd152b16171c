"""The root command, to which each module of this package adds its commands."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, get_args

import typer

if TYPE_CHECKING:
    from tidecast.workspace import Workspace

HelpPanel = Literal["Start", "Data", "Models", "Evidence", "Production"]
HELP_PANELS = get_args(HelpPanel)

app = typer.Typer(
    help="Price forecasts with calibrated prediction intervals, and a tested verdict on their skill.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def register_command(panel: HelpPanel, name: str | None = None, hidden: bool = False) -> Callable[[Any], Any]:
    """Return a decorator that adds a top-level command, listed under `panel` in the help."""
    return app.command(name, rich_help_panel=panel, hidden=hidden)


def register_group(panel: HelpPanel, name: str, help: str) -> typer.Typer:
    """Add a group of subcommands, listed under `panel` in the help, and return it."""
    group = typer.Typer(help=help, no_args_is_help=True)
    app.add_typer(group, name=name, rich_help_panel=panel)
    return group


def get_workspace() -> "Workspace":
    """Build the workspace that the environment describes. A command calls this once, and passes the result down."""
    from tidecast.workspace import Workspace

    return Workspace.from_environment()
