"""The online store keeps the inputs of the latest state of the lake."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import msgspec
import pytest
import servers

from tidecast.core.notes import Note
from tidecast.core.settings import Settings
from tidecast.core.time import HOUR_NS, SECOND_NS
from tidecast.serving.online_inputs import OnlineInputs
from tidecast.serving.online_store import OnlineStore

AS_OF = 500_000 * HOUR_NS
RELEASED_FIELDS = {
    "time": AS_OF - HOUR_NS,
    "as_of": AS_OF,
    "close": 100.0,
    "scale": 0.01,
    "features": b"1234",
    "returns": b"5678",
    "states": [],
}
INPUTS = OnlineInputs(**RELEASED_FIELDS, notes=[Note("gap", 1, "A gap.")], revisions={"m": 5}, checked_at=AS_OF)


@pytest.fixture(params=["sqlite", pytest.param("valkey", marks=pytest.mark.service)])
def replica_stores(request, monkeypatch):
    if request.param == "sqlite":
        yield [OnlineStore(Settings()) for _ in range(2)]
        return
    with servers.run_valkey() as url:
        monkeypatch.setenv("TIDECAST_ONLINE", url)
        yield [OnlineStore(Settings()) for _ in range(2)]


def test_write_replaces_only_inputs_that_are_not_newer(replica_stores):
    first_store, second_store = replica_stores
    cases = [  # the fields that differ from the stored inputs, and whether the write takes effect
        ({"as_of": AS_OF - HOUR_NS, "revisions": {"m": 4}, "checked_at": AS_OF - HOUR_NS}, False),  # a stuck replica
        ({"revisions": {"m": 4}, "checked_at": AS_OF + SECOND_NS}, False),  # one whose clock is ahead
        ({"as_of": AS_OF - HOUR_NS}, False),  # one that still waits for an input
        ({"revisions": {"other": 9}, "checked_at": AS_OF - 1}, False),  # one that follows the earlier series
        ({}, True),  # a recomputation
        ({"revisions": {"m": 6}, "checked_at": AS_OF - SECOND_NS}, True),  # a revision, on a clock that is behind
        ({"as_of": AS_OF - HOUR_NS, "revisions": {"m": 6}}, True),  # a restore that removed the newest bar
        ({"revisions": {"m": 1}, "checked_at": AS_OF + HOUR_NS}, True),  # a lake that was created again
    ]
    first_store.write_inputs({("m", number): INPUTS for number in range(len(cases))})
    written_inputs = [replace(INPUTS, close=101.0, **fields) for fields, _ in cases]
    second_store.write_inputs({("m", number): inputs for number, inputs in enumerate(written_inputs)})
    for number, (fields, is_written) in enumerate(cases):
        assert first_store.read_inputs("m", number) == (written_inputs[number] if is_written else INPUTS), fields


def test_newer_write_between_the_comparison_and_the_write_of_another_replica_survives(replica_stores, monkeypatch):
    slow_store, fast_store = replica_stores
    newer_inputs = replace(INPUTS, revisions={"m": 6})
    drop_outdated_inputs = slow_store._drop_outdated_inputs
    with ThreadPoolExecutor(1) as pool:
        concurrent_writes = []

        def compare_and_stall(inputs_by_version):
            current_inputs = drop_outdated_inputs(inputs_by_version)
            if not concurrent_writes:
                concurrent_writes.append(pool.submit(fast_store.write_inputs, {("m", 1): newer_inputs}))
                wait(concurrent_writes, timeout=0.5)
            return current_inputs

        monkeypatch.setattr(slow_store, "_drop_outdated_inputs", compare_and_stall)
        slow_store.write_inputs({("m", 1): INPUTS})
        concurrent_writes[0].result()
    assert slow_store.read_inputs("m", 1) == newer_inputs


def test_value_of_the_first_release_decodes_and_is_older_than_any_other():
    released_state = {"weights": [1.0], "shrinkage": 0.5, "trust": 1.0, "curvature": 0.0, "outcomes": 3}
    released_state |= {name: [] for name in ("offsets", "recent", "record", "share_losses", "slope_sums")}
    released_value = msgspec.msgpack.encode(RELEASED_FIELDS | {"states": [released_state]})
    released_inputs = msgspec.msgpack.decode(released_value, type=OnlineInputs)
    assert released_inputs.states[0].shrinkage == 0.5
    assert (released_inputs.close, released_inputs.notes) == (100.0, [])
    assert released_inputs.is_older_than(INPUTS)
    assert not INPUTS.is_older_than(released_inputs)
