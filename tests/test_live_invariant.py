"""A stateful property test of the whole live loop.

A seeded sequence mixes ingests, revisions, late exogenous values, trainings, promotions, rollbacks, outages and
restarts. After each step, the API's forecast equals the one recomputed from the lake and the ledger's champion, or it
carries a note or is a 503 that gives the reason.
"""

import random
from collections import Counter
from contextlib import ExitStack, nullcontext
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from support import PRICE_COLUMNS, simulate_bars

from tidecast.api.app import create_app
from tidecast.bundle.io import open_bundle
from tidecast.core.settings import Settings
from tidecast.core.time import MINUTE_NS, SECOND_NS
from tidecast.data.ingest import ingest_to_lake
from tidecast.promotion.operations import promote_version, rollback_champion
from tidecast.promotion.state import load_model_state
from tidecast.registry.client import RegistryUnavailableError
from tidecast.serving.live_step import LiveStep
from tidecast.serving.online_store import OnlineStore, OnlineStoreUnavailableError
from tidecast.spec import ReadOptions
from tidecast.storage.ledger.database import LedgerUnavailableError
from tidecast.storage.object_store import ObjectStoreUnavailableError
from tidecast.workflows.pipeline import train_model
from tidecast.workspace import Workspace

pytestmark = pytest.mark.slow
RELATIVE_TOLERANCE = 1e-6
INITIAL_BAR_COUNT = 1200
HISTORY_BARS = 100
OHLC_COLUMNS = ["open", "high", "low", "close"]
SPEC = {
    "members": ["ridge"],
    "ranges": "garch",
    "horizons": [1, 3],
    "folds": {"count": 2},
    "lookback": HISTORY_BARS,
    "follow": "m",
    "outside": [{"name": "signal", "source": "lake:signal", "delay": "1h"}],
}
# How often each step occurs in one sequence.
STEP_COUNTS = {
    "ingest_bar": 14,
    "ingest_bar_without_exogenous_value": 6,
    "ingest_late_exogenous_values": 6,
    "ingest_bad_tick": 2,
    "revise_bar": 6,
    "revise_exogenous_value": 4,
    "train_version": 2,
    "force_promotion": 4,
    "rollback_champion": 4,
    "start_outage": 6,
    "end_outage": 12,
    "restart_live_step": 4,
    "restart_api": 2,
    "advance_clock": 4,
}


class Installation:
    """A live step and an API on one home and a simulated clock. Outages affect these services, not the writers."""

    def __init__(self, seed, exit_stack):
        self.random = random.Random(seed)
        self.bars = simulate_bars(INITIAL_BAR_COUNT + 60, seed=seed)
        # The exogenous series predicts the next return, so that a wrong value of it changes the forecast.
        next_returns = np.log(self.bars["close"]).diff().shift(-1).fillna(0)
        noise = np.random.default_rng(seed).normal(size=len(self.bars))
        level = 0.3 * next_returns / next_returns.std() + noise
        self.signal = pd.DataFrame({"timestamp": self.bars["timestamp"], "level": level})
        self.bar_count = INITIAL_BAR_COUNT
        self.signal_count = INITIAL_BAR_COUNT
        self.now_ns = self.get_newest_as_of() + SECOND_NS
        self.outage = None
        self.api_stack = exit_stack.enter_context(ExitStack())
        self.writer = Workspace(Settings(), lambda: self.now_ns)
        self.services = Workspace(Settings(), lambda: self.now_ns)
        self.open_version = cache(
            lambda version: open_bundle(self.writer, self.writer.registry.fetch_bundle_directory(version))
        )

        self.write_rows("signal", self.signal[: self.signal_count])
        self.write_rows("m", self.bars[: self.bar_count])
        for until_index in (-100, -50):
            self.train_version(until=self.bars["timestamp"][self.bar_count + until_index])
        self.force_promotion()
        self.restart_live_step()
        self.restart_api()

    # Steps

    def ingest_bar(self):
        self.ingest_bar_without_exogenous_value()
        self.ingest_late_exogenous_values()

    def ingest_bar_without_exogenous_value(self):
        self.bar_count += 1
        self.now_ns = max(self.now_ns, self.get_newest_as_of() + SECOND_NS)
        self.write_rows("m", self.bars[self.bar_count - 1 : self.bar_count])

    def ingest_late_exogenous_values(self):
        if self.signal_count < self.bar_count:
            self.write_rows("signal", self.signal[self.signal_count : self.bar_count])
            self.signal_count = self.bar_count

    def ingest_bad_tick(self):
        """Store the newest bar at ten times its price, check that it is flagged, and correct it."""
        newest_bar = self.bars[self.bar_count - 1 : self.bar_count]
        self.write_rows("m", newest_bar.assign(**{name: 10 * newest_bar[name] for name in OHLC_COLUMNS}))
        self.run_live_step()
        response = self.request_forecast()
        assert response.status_code == 503 or response.json()["notes"]
        self.write_rows("m", newest_bar)

    def revise_bar(self):
        index = self.bar_count - self.random.choice([1, 1, 2, 10, HISTORY_BARS // 2])
        self.bars.loc[index, OHLC_COLUMNS] *= 1 + self.random.choice([-0.002, 0.002])
        self.write_rows("m", self.bars[index : index + 1])

    def revise_exogenous_value(self):
        index = self.signal_count - self.random.choice([1, 1, 2])
        self.signal.loc[index, "level"] += 0.5
        self.write_rows("signal", self.signal[index : index + 1])

    def train_version(self, until=None):
        train_model(self.writer, "lake:m", "m", until=until, **SPEC)

    def force_promotion(self):
        champion = load_model_state(self.writer, "m").champion
        versions = [entry.version for entry in self.writer.registry.list_versions("m") if entry.version != champion]
        decision = promote_version(self.writer, self.random.choice(versions), "test", "Forced by the test.")
        assert decision.action == "promote", decision.reason

    def rollback_champion(self):
        target = self.random.choice(load_model_state(self.writer, "m").rollback_targets)
        rollback_champion(self.writer, "m", "test", target_version=target.version)

    def start_outage(self):
        self.outage = self.random.choice(["lake", "ledger", "MLflow", "online store"])

    def end_outage(self):
        self.outage = None

    def restart_live_step(self):
        self.live_step = LiveStep.from_workspace(self.services)

    def restart_api(self):
        self.api_stack.close()
        client = TestClient(create_app(self.services), base_url="http://localhost")
        self.client = self.api_stack.enter_context(client)

    def advance_clock(self):
        self.now_ns += MINUTE_NS

    # Helpers

    def get_newest_as_of(self):
        return (self.bars["timestamp"][self.bar_count - 1] + pd.Timedelta(hours=1)).value

    def write_rows(self, series_name, rows):
        ingest_to_lake(self.writer, rows.reset_index(drop=True), ReadOptions(interval="1h"), series_name)

    def simulate_outage(self):
        match self.outage:
            case "lake":
                error = ObjectStoreUnavailableError("The lake is unavailable.")
                return patch.object(self.services.lake.store, "get", side_effect=error)
            case "ledger":
                error = LedgerUnavailableError("The ledger is unavailable.")
                return patch.object(self.services.ledger._database, "begin_transaction", side_effect=error)
            case "MLflow":
                error = RegistryUnavailableError("MLflow is unavailable.")
                return patch.object(self.services.registry, "open_client", side_effect=error)
            case "online store":
                error = OnlineStoreUnavailableError("The online store is unavailable.")
                return patch.object(OnlineStore, "_lock_store", side_effect=error)
        return nullcontext()

    def run_live_step(self):
        decisions = load_model_state(self.writer, "m").decisions
        with self.simulate_outage():
            self.live_step.run_once()
        assert load_model_state(self.writer, "m").decisions == decisions

    def request_forecast(self):
        with self.simulate_outage():
            self.client.app.state.model_cache.refresh_all()
            return self.client.get("/v1/models/m/forecast")

    def classify_response(self):
        """Return "equal", "noted" or "unavailable", and fail if the response is wrong without saying so."""
        response = self.request_forecast()
        if response.status_code == 503:
            assert response.json()["detail"]
            return "unavailable"
        assert response.status_code == 200, response.text
        served = pd.DataFrame(response.json()["forecasts"])
        expected = self.open_version(load_model_state(self.writer, "m").champion).forecast("lake:m")
        is_equal = (
            served["version"].tolist() == expected["version"].tolist()
            and pd.to_datetime(served["as_of"]).tolist() == expected["as_of"].tolist()
            and np.allclose(served[PRICE_COLUMNS], expected[PRICE_COLUMNS], rtol=RELATIVE_TOLERANCE, atol=0)
        )
        has_notes = bool(response.json().get("notes"))
        assert is_equal or has_notes, f"served:\n{served}\nexpected:\n{expected}"
        if self.signal_count < self.bar_count:
            assert has_notes, "the exogenous value of the newest bar is missing"
        return "equal" if is_equal else "noted"


@pytest.mark.parametrize("seed", range(3))
def test_served_forecast_equals_the_recomputed_one_or_says_why_not(seed, registry_home):
    step_names = list(Counter(STEP_COUNTS).elements())
    random.Random(seed).shuffle(step_names)
    healthy_step_count = 0
    with ExitStack() as exit_stack:
        installation = Installation(seed, exit_stack)
        for step_name in step_names:
            getattr(installation, step_name)()
            print(step_name, f"(outage: {installation.outage})")
            installation.classify_response()  # The live step has not seen the change yet.
            installation.run_live_step()
            outcome = installation.classify_response()
            # A note is no excuse once the services that serving needs are up and every input has arrived.
            if installation.outage in (None, "MLflow") and installation.signal_count == installation.bar_count:
                assert outcome == "equal"
                healthy_step_count += 1
    assert healthy_step_count >= 15
