"""Token comparison, and the addresses that a service may listen on."""

import socket

import pytest
from support import expect_error, find_free_port

from tidecast.core.errors import InputError
from tidecast.runtime.authentication import is_valid_token, validate_bind_address


@pytest.mark.parametrize(
    ("candidate", "expected_token", "is_valid"),
    [("secret", "secret\n", True), ("secre", "secret", False), ("é", "secret", False), ("", None, False)],
)
def test_token_matches_only_exactly_apart_from_surrounding_whitespace(candidate, expected_token, is_valid):
    assert is_valid_token(candidate, expected_token) is is_valid


@pytest.mark.parametrize("token", [None, "x" * 15])
def test_non_loopback_address_requires_a_long_token(token):
    with expect_error("token_required", InputError):
        validate_bind_address("0.0.0.0", find_free_port(), token)


def test_port_in_use_is_rejected():
    with socket.create_server(("127.0.0.1", 0)) as server, expect_error("address_unavailable", InputError):
        validate_bind_address("127.0.0.1", server.getsockname()[1], None)
