"""Access to the API and the dashboard: open on loopback, and guarded by a token on any other address."""

import secrets
import socket
from ipaddress import ip_address

from tidecast.core.errors import InputError

MIN_TOKEN_LENGTH = 16


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address. No name is resolved."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def is_valid_token(candidate: str, expected_token: str | None) -> bool:
    """Compare two tokens in constant time, ignoring surrounding whitespace. Nothing matches a token of None."""
    if expected_token is None:
        return False
    return secrets.compare_digest(candidate.strip().encode(), expected_token.strip().encode())


def validate_bind_address(host: str, port: int, token: str | None) -> None:
    """Check that a service may listen on `host` and `port`.

    Raises
    ------
    InputError
        With code `token_required` if `host` is not loopback and `token` is shorter than `MIN_TOKEN_LENGTH`, or
        `address_unavailable` if the address cannot be bound.
    """
    if not is_loopback(host) and len(token or "") < MIN_TOKEN_LENGTH:
        raise InputError(
            f"Other machines could reach {host}. Set TIDECAST_TOKEN to a secret of at least {MIN_TOKEN_LENGTH} "
            "characters, such as the output of `openssl rand -hex 24`.",
            code="token_required",
        )
    address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=address_family).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host.",
            code="address_unavailable",
        ) from None
