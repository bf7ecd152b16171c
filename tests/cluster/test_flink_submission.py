"""The chart's Flink hook, with a stand-in for the SQL client that echoes its script and always exits with 0."""

import os
import subprocess

import pytest

PASSWORD = "hunter2-hunter2"
JOB_LINE = f"Job ID: {'a1' * 16}"
EXCEPTION_NAME = "org.apache.flink.table.api.ValidationException"


@pytest.mark.parametrize(
    ("client_output", "expected_status", "expected_text"),
    [(JOB_LINE, 0, JOB_LINE), (f"{EXCEPTION_NAME}: invalid option {PASSWORD}", 1, EXCEPTION_NAME)],
    ids=["accepted", "rejected"],
)
def test_hook_reports_the_outcome_without_logging_the_password(client_output, expected_status, expected_text, tmp_path):
    client_path = tmp_path / "bin/sql-client.sh"
    client_path.parent.mkdir()
    client_path.write_text(f'#!/bin/sh\ncat "$4"\necho "{client_output}"\n')
    client_path.chmod(0o755)
    script_path = tmp_path / "bars.sql"
    script_path.write_text(f"'properties.sasl.jaas.config' = 'password=\"{PASSWORD}\";'\n")

    command = ["sh", "-e", "k8s/tidecast/files/flink-submit.sh", script_path]
    environment = os.environ | {"FLINK": "flink:8081", "FLINK_HOME": str(tmp_path)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert process.returncode == expected_status
    assert expected_text in process.stdout
    assert PASSWORD not in process.stdout + process.stderr
