"""The errors that Tidecast reports to its user.

A message names the cause and the remedy. Callers branch on the type or on `code`, never on the message.
"""

from collections.abc import Iterable


class TidecastError(Exception):
    """The base class of every expected failure.

    Parameters
    ----------
    message
        The cause and the remedy.
    code
        A stable snake_case identifier of the cause. By default, the `code` of the class.
    """

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code

    def with_prefix(self, prefix: str) -> "TidecastError":
        """Return an error of the same type and code whose message starts with `prefix`."""
        return type(self)(f"{prefix}{self}", code=self.code)


class InputError(TidecastError):
    """The user's data, spec, arguments or settings are invalid. A retry fails in the same way."""

    code = "invalid_input"


class ServiceUnavailableError(TidecastError):
    """An external service did not answer. The operation can be retried, and the failure is no verdict on a model."""

    code = "service_unavailable"


class CorruptArtifactError(TidecastError):
    """A stored file is missing, is damaged, or no longer gives its recorded results."""

    code = "corrupt_artifact"


def create_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Create the error for a `name` that is not among `valid_names`. `kind` says what it names, such as "member"."""
    choices = ", ".join(sorted(valid_names))
    return InputError(f"Unknown {kind} {name!r}. Choose from: {choices}.", code="unknown_name")
