"""The object stores: a directory, and a real S3 server."""

import socket
import uuid

import pytest
from pandas.testing import assert_frame_equal
from support import expect_error, simulate_bars

import tidecast
from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.storage.object_store import S3Store, open_store


def test_put_get_list_and_delete_are_consistent(store_uri):
    store = open_store(store_uri)
    store.put("a/b", b"one")
    store.put("ab/c", b"three")
    assert store.get("a/b") == b"one"
    assert store.list_sizes() == {"a/b": 3, "ab/c": 5}
    assert store.list_sizes("a") == {"a/b": 3}
    store.delete("a/b")
    store.delete("a/b")
    assert store.get("a/b") is None


def test_compare_and_swap_writes_only_over_the_expected_content(store_uri):
    store = open_store(store_uri)
    assert store.compare_and_swap("key", None, b"first")
    assert not store.compare_and_swap("key", None, b"second")
    assert not store.compare_and_swap("key", b"stale", b"second")
    assert store.get("key") == b"first"
    assert store.compare_and_swap("key", b"first", b"second")
    assert store.list_sizes() == {"key": len(b"second")}


def test_unsupported_scheme_is_rejected():
    with expect_error("unsupported_store_uri", InputError):
        open_store("gs://bucket/lake")


def test_refused_connection_raises_service_unavailable(monkeypatch):
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # It does not listen, so connections are refused.
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{reserved_socket.getsockname()[1]}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test-key")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with expect_error("object_store_unavailable", ServiceUnavailableError):
            open_store("s3://bucket").get("key")


@pytest.mark.service
def test_missing_bucket_has_its_own_code_until_it_is_created(s3_uri):
    store = S3Store(f"s3://absent-{uuid.uuid4().hex}")
    with expect_error("bucket_not_found", ServiceUnavailableError):
        store.get("key")
    with expect_error("bucket_not_found", ServiceUnavailableError):
        tidecast.read_bars(f"s3://{store.bucket}/a.csv")
    store.create_bucket()
    store.create_bucket()
    assert store.get("key") is None


@pytest.mark.service
def test_invalid_credentials_are_reported_without_the_secret(s3_uri, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with expect_error("object_store_access_denied", ServiceUnavailableError) as error:
        open_store(s3_uri).get("key")
    assert "wrong-secret" not in str(error.value)


@pytest.mark.service
def test_s3_objects_are_a_source_by_key_pattern_or_prefix(s3_uri):
    bars = simulate_bars(300)
    store = open_store(s3_uri)
    store.put("months/a.csv", bars[:100].to_csv(index=False).encode())
    store.put("months/b.csv", bars[100:].to_csv(index=False).encode())
    assert_frame_equal(tidecast.read_bars(f"{s3_uri}/months/a.csv"), bars[:100], check_exact=True)
    for pattern in ("months/*.csv", "months", "months/"):
        assert_frame_equal(tidecast.read_bars(f"{s3_uri}/{pattern}"), bars, check_exact=True)
    with expect_error("file_not_found", InputError):
        tidecast.read_bars(f"{s3_uri}/absent.csv")
