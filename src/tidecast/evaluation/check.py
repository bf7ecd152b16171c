"""The result of one named check."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Check:
    """A pass or a failure. The fields are stored in manifests and in the ledger.

    Attributes
    ----------
    name
        The identifier that code and tests refer to.
    detail
        The explanation for the user.
    numbers
        The measurements and limits behind the result, by name.
    """

    name: str
    passed: bool
    detail: str
    numbers: dict[str, float] = field(default_factory=dict)
