import os
import subprocess
import sys

import pytest
from servers import run_postgres
from support import expect_error

from tidecast.core.errors import ServiceUnavailableError
from tidecast.core.settings import Settings
from tidecast.training.tuning.study_storage import open_study_storage

OPEN_ON_SIGNAL_SCRIPT = """
from tidecast.core.settings import Settings
from tidecast.training.tuning.study_storage import open_study_storage

print("ready", flush=True)
input()
with open_study_storage(Settings()):
    pass
"""


def test_database_error_is_reported_without_the_url(tmp_path):
    settings = Settings.for_directory(tmp_path).with_overrides(studies=f"sqlite:///{tmp_path}/missing/secret.db")
    with expect_error("study_storage_unavailable", ServiceUnavailableError) as error, open_study_storage(settings):
        pass
    assert "TIDECAST_STUDIES" in str(error.value)
    assert "secret" not in str(error.value)


@pytest.mark.service
def test_processes_with_separate_homes_can_initialize_one_postgresql_database_concurrently(tmp_path):
    with run_postgres() as url:
        environment = os.environ | {"TIDECAST_STUDIES": url.replace("postgresql:", "postgresql+psycopg:")}
        processes = [
            subprocess.Popen(
                [sys.executable, "-c", OPEN_ON_SIGNAL_SCRIPT],
                env=environment | {"TIDECAST_HOME": str(tmp_path / f"home-{index}")},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            for index in range(3)
        ]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            os.write(process.stdin.fileno(), b"\n")
        for process in processes:
            process.communicate(timeout=120)
    assert [process.returncode for process in processes] == [0, 0, 0]
