import os

import pydantic
import pytest

from tidecast.core.settings import Settings


def test_empty_variable_counts_as_unset(home, monkeypatch):
    monkeypatch.setenv("TIDECAST_LAKE", "")
    assert Settings().lake_uri == str(home.resolve() / "lake")


def test_settings_are_frozen_and_do_not_follow_the_environment(monkeypatch):
    settings = Settings()
    monkeypatch.setenv("TIDECAST_TRITON", "localhost:8001")
    assert settings.triton is None
    assert Settings().triton == "localhost:8001"
    with pytest.raises(pydantic.ValidationError):
        settings.triton = "other:8001"


def test_settings_for_a_directory_ignore_and_preserve_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDECAST_LEDGER", "postgresql://user:secret@database/ledger")
    settings = Settings.for_directory(tmp_path)
    assert settings.ledger_url == f"sqlite:///{tmp_path.resolve()}/ledger.db"
    assert "TIDECAST_LEDGER" not in settings.to_environment()
    assert settings.to_environment()["TIDECAST_HOME"] == str(tmp_path.resolve())
    assert "TIDECAST_LEDGER" in os.environ


@pytest.mark.parametrize(
    "variable",
    [
        "TIDECAST_TOKEN",
        "TIDECAST_LEDGER",
        "TIDECAST_STUDIES",
        "TIDECAST_ONLINE",
        "TIDECAST_WEBHOOK",
        "MLFLOW_TRACKING_URI",
    ],
)
def test_repr_omits_values_that_can_hold_a_secret(variable, monkeypatch):
    monkeypatch.setenv(variable, "hunter2")
    assert Settings().to_environment()[variable] == "hunter2"
    assert "hunter2" not in repr(Settings())
