"""The base class of typed settings, and a YAML reader with size limits."""

from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from tidecast.core.errors import InputError, create_unknown_name_error

MAX_YAML_BYTES = 256 * 1024
# Nested aliases expand exponentially, so a small document could take gigabytes.
MAX_YAML_ALIASES = 24
MAX_YAML_DEPTH = 32


def read_yaml(source: str | bytes | Path, label: str) -> Any:
    """Parse an untrusted YAML document.

    Parameters
    ----------
    source
        The document's text, or the path of a file that holds it.
    label
        Names the document at the start of an error message, such as "The spec".

    Raises
    ------
    InputError
        If the document is invalid, or exceeds `MAX_YAML_BYTES`, `MAX_YAML_DEPTH` or `MAX_YAML_ALIASES`.
    """
    if isinstance(source, Path):
        with source.open("rb") as stream:
            source = stream.read(MAX_YAML_BYTES + 1)
    if len(source) > MAX_YAML_BYTES:
        raise InputError(f"{label} is too large; the limit is {MAX_YAML_BYTES // 1024} KiB.", code="yaml_too_large")
    try:
        _validate_yaml_limits(source, label)
        return yaml.safe_load(source)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{label} is not valid YAML: {error}", code="invalid_yaml") from None


def _validate_yaml_limits(text: str | bytes, label: str) -> None:
    """Stop parsing at the first event past a limit, since the parser's time is quadratic in the depth."""
    depth = 0
    alias_count = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent):
            alias_count += 1
        if depth > MAX_YAML_DEPTH:
            raise InputError(f"{label} is nested too deeply; the limit is {MAX_YAML_DEPTH}.", code="yaml_too_deep")
        if alias_count > MAX_YAML_ALIASES:
            raise InputError(
                f"{label} has too many YAML aliases; the limit is {MAX_YAML_ALIASES}.", code="yaml_too_many_aliases"
            )


class StrictModel(BaseModel):
    """Frozen settings that reject unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        """Unlike pydantic's own error for an extra key, this one lists the valid keys."""
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise create_unknown_name_error("setting", key, cls.model_fields)
        return values

    @classmethod
    def parse(cls, values: Any) -> Self:
        """Validate user input.

        Raises
        ------
        InputError
            With the code `unknown_name` for an unknown key, or `invalid_setting` and a list of every invalid value.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"Invalid setting. {_format_validation_error(error)}.", code="invalid_setting") from None


def _format_validation_error(error: ValidationError) -> str:
    messages = []
    for detail in error.errors():
        key_path = ".".join(map(str, detail["loc"])) or "spec"
        messages.append(f"{key_path}: {detail['msg'].removeprefix('Value error, ')}")
    return "; ".join(messages)
