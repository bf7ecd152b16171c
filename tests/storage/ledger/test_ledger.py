"""The ledger's schema and repositories, on SQLite."""

import numpy as np
import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support import expect_error, find_free_port

from tidecast.storage.ledger import Ledger, forecasts, schema
from tidecast.storage.ledger.database import LedgerUnavailableError


def test_migrations_create_the_declared_schema(workspace):
    with workspace.ledger.begin_transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.parametrize("url", ["mysql://user:hunter2@127.0.0.1/db", "postgres hunter2"])
def test_invalid_url_is_rejected_without_its_password(url):
    with expect_error("invalid_ledger_url") as exception_info:
        Ledger(url).decisions.count_by_model()
    assert "hunter2" not in str(exception_info.value)


def test_unreachable_database_is_reported_without_its_password():
    ledger = Ledger(f"postgresql://user:hunter2@127.0.0.1:{find_free_port()}/db?password=hunter2")
    with pytest.raises(LedgerUnavailableError) as exception_info:
        ledger.decisions.count_by_model()
    assert "hunter2" not in str(exception_info.value)


def test_model_has_one_open_attempt_and_its_first_result_is_final(workspace):
    attempts = workspace.ledger.attempts
    arguments = {"name": "m", "rule": "drift", "reason": "", "cutoff": 0, "spec": {}, "launcher": "local", "at": 0}
    attempt = attempts.open_attempt(**arguments)
    assert attempts.open_attempt(**arguments) is None

    attempts.record_result(attempt.id, 2, promoted=True, reason="")
    attempts.record_failure(attempt.id, "", at=1)
    assert attempts.get(attempt.id).state == "promoted"
    assert attempts.open_attempt(**arguments).state == "open"


def test_pages_hold_every_forecast_once_and_never_split_an_as_of(workspace, monkeypatch):
    monkeypatch.setattr(forecasts, "PAGE_ROW_COUNT", 3)
    repository = workspace.ledger.forecasts
    common_values = {
        **dict.fromkeys(("last_close", *schema.PRICE_COLUMNS, *schema.BASELINE_COLUMNS), 1.0),
        **{"name": "m", "version": 1, "role": "champion", "target_time": 0, "written_at": 0, "late": False},
        "members": [],
    }
    repository.record(
        [common_values | {"as_of": time, "horizon": horizon} for time in range(1, 6) for horizon in (1, 2)]
    )
    repository.record_outcomes("m", 1, np.array([1, 2]), np.array([1.5, np.nan]))

    pages = list(repository.iter_pages("m"))
    assert [page["as_of"].tolist() for page in pages] == [[1, 1, 2, 2], [3, 3, 4, 4], [5, 5]]
    pd.testing.assert_frame_equal(
        pd.concat(pages, ignore_index=True), repository.read("m", include_members=True, include_notes=True)
    )
    assert pages[0]["actual"].dropna().tolist() == [1.5]
    assert repository.get_last_scored_time("m", 1) == 2
