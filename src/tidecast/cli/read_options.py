"""The options that every command which reads a source shares."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

ReadOptionValues = dict[str, Any]  # The fields of `ReadOptions` that the user gave.


def _create_option(help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, show_default=False, rich_help_panel="Reading the source")


_OPTION_ANNOTATIONS = {
    "interval": Annotated[
        str | None,
        _create_option("Bar interval to fetch or aggregate to, such as 5m, 1h, 1d, 1w or 1mo. Default: the source's."),
    ],
    "since": Annotated[
        str | None,
        _create_option("Keep bars that open at or after this UTC time. Default: from the first bar.", metavar="TIME"),
    ],
    "until": Annotated[
        str | None,
        _create_option("Keep bars that have closed by this UTC time. Default: now.", metavar="TIME"),
    ],
    "dayfirst": Annotated[
        bool | None,
        _create_option("The order in dates such as 01/02/2024. Default: inferred.", "--dayfirst/--monthfirst"),
    ],
    "symbol": Annotated[
        str | None,
        _create_option("The symbol to read from a file that holds several. Default: the only one."),
    ],
    "decimal": Annotated[
        str | None,
        _create_option("The decimal mark in numbers such as 1,234: '.' or ','. Default: inferred.", metavar="MARK"),
    ],
    "timezone": Annotated[
        str | None,
        _create_option("The IANA zone of times without an offset, such as Asia/Tokyo. Default: UTC.", metavar="ZONE"),
    ],
    "calendar": Annotated[
        str | None,
        _create_option("The trading calendar: an exchange_calendars name such as XNYS, or 24/7. Default: inferred."),
    ],
    "label": Annotated[
        str | None,
        _create_option("Which end of its bar a timestamp marks: open or close. Default: inferred."),
    ],
    "encoding": Annotated[
        str | None,
        _create_option("The text encoding of a file, such as cp1252 or gbk. Default: UTF-8."),
    ],
}


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the read options to a command, which receives those that the user gave as its `read_options` argument.

    An option that the command declares itself, such as `--since` of `forecast`, keeps the command's meaning.
    """
    declared = signature(command).parameters
    added_names = [name for name in _OPTION_ANNOTATIONS if name not in declared]
    parameters = [parameter for parameter in declared.values() if parameter.name != "read_options"]
    for name in added_names:
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=_OPTION_ANNOTATIONS[name]))

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        added_values = {name: arguments.pop(name) for name in added_names}
        read_options = {name: value for name, value in added_values.items() if value is not None}
        command(read_options=read_options, **arguments)

    run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def select_source(sources: list[str] | None) -> str | list[str] | None:
    """Convert the SOURCE arguments to a source: one string, a list of files, or None if there are none."""
    if not sources:
        return None
    return sources[0] if len(sources) == 1 else sources
