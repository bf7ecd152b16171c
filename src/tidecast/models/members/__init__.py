"""The built-in members. Each has one module, named as in a spec, that is imported only when the member is used."""

import pkgutil
from importlib import import_module

from tidecast.core.errors import InputError, TidecastError
from tidecast.core.plugins import NO_PLUGINS, Plugins
from tidecast.models.member import Member
from tidecast.spec import Spec

BUILT_IN_MEMBERS = tuple(module.name for module in pkgutil.iter_modules(__path__))


def create_member(spec: Spec, name: str, plugins: Plugins = NO_PLUGINS) -> Member:
    """Create one of the spec's learners, with its settings validated.

    Parameters
    ----------
    name
        A key of `spec.learners`.
    plugins
        Where to look for a `name` that is not built in.

    Raises
    ------
    InputError
        If the member or a setting is unknown (`unknown_name`), a setting is invalid (`invalid_setting`), or the member
        is the spec's `ranges` and predicts no quantiles (`member_has_no_quantiles`).
    """
    member_type: type[Member]
    if name in BUILT_IN_MEMBERS:
        member_type = import_module(f"{__name__}.{name}").MEMBERS[name]
    else:
        member_type = plugins.find_member(name, BUILT_IN_MEMBERS)
    if name == spec.ranges.name and not member_type.gives_ranges:
        raise InputError(
            f"Member {name} predicts no quantiles, so it cannot provide prediction intervals. "
            "Set `ranges` to volatility, garch, arima_garch or tft.",
            code="member_has_no_quantiles",
        )
    try:
        return member_type.parse(spec.learners[name].settings)
    except TidecastError as error:
        raise error.with_prefix(f"Member {name}: ") from None
