"""A plugin MLP that logs each fit's step count and weight hash to the lake, and can kill its second worker once."""

import hashlib
import json
import os
import signal

from tidecast.core.settings import Settings
from tidecast.models.members.mlp import MLP
from tidecast.models.worker_group import get_worker_group
from tidecast.storage.object_store import open_store

current_fit = {"step_count": 0}


def open_lake_store():
    return open_store(Settings().lake_uri)


class InstrumentedMLP(MLP):
    kill_at_fit: int = 0  # The number, from 1, of the fit in which rank 1 is killed.

    def objective(self, output, targets):
        current_fit["step_count"] += 1
        group = get_worker_group()
        is_kill_due = group.rank == 1 and group.fit_count == self.kill_at_fit
        if is_kill_due and open_lake_store().compare_and_swap("fit-logs/killed", None, b"once"):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().objective(output, targets)

    def fit(self, data):
        current_fit["step_count"] = 0
        fitted = super().fit(data)
        weights = b"".join(tensor.numpy().tobytes() for tensor in fitted.module.state_dict().values())
        entry = {"step_count": current_fit["step_count"], "weight_hash": hashlib.sha256(weights).hexdigest()}
        store = open_lake_store()
        key = f"fit-logs/rank-{get_worker_group().rank}"
        store.put(key, json.dumps([*json.loads(store.get(key) or "[]"), entry]).encode())
        return fitted


MEMBERS = {"instrumented": InstrumentedMLP}
