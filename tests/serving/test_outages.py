"""Each command, with each service unavailable in turn."""

import json
from dataclasses import dataclass, field

import pytest
from support import find_free_port

PASSWORD = "a-password"
COMMANDS = {  # in the order in which they run
    "live": "live --once",
    "lake list": "lake list",
    "models list": "models list",
    "models show": "models show m",
    "models history": "models history m",
    "explain": "explain m",
    "monitor": "monitor m",
    "forecast champion": "forecast m --data lake:m",
    "forecast version": "forecast m@1 --data sim:",
    "ledger verify": "ledger verify m",
    "ingest": "ingest sim:bars=100 --name other",
    "models rollback": "models rollback m",
    "models pause": "models pause m --reason Outage.",
    "train": "train lake:m --name other --members ridge",
}


@dataclass(frozen=True)
class Outage:
    service: str  # its name in `tidecast status`
    variable: str
    url_template: str
    failing_commands: set[str]  # Every other command must succeed.
    commands: tuple[str, ...] = tuple(COMMANDS)
    extra_environment: dict[str, str] = field(default_factory=dict)


OUTAGES = [
    Outage(
        "MLflow",
        "MLFLOW_TRACKING_URI",
        f"http://user:{PASSWORD}@{{address}}",
        failing_commands={"live", "models list", "models show", "train"},
    ),
    Outage(
        "ledger",
        "TIDECAST_LEDGER",
        f"postgresql://user:{PASSWORD}@{{address}}/ledger",
        failing_commands=set(COMMANDS) - {"lake list", "ingest"},
    ),
    Outage(
        "lake",
        "AWS_ENDPOINT_URL",
        "http://{address}",
        failing_commands={"live", "lake list", "monitor", "forecast champion", "ingest", "train"},
        extra_environment={
            "TIDECAST_LAKE": "s3://bucket",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_MAX_ATTEMPTS": "1",
        },
    ),
    Outage(
        "online store",
        "TIDECAST_ONLINE",
        f"redis://:{PASSWORD}@{{address}}",
        failing_commands={"live"},
        commands=("live",),
    ),
    Outage("Triton", "TIDECAST_TRITON", "{address}", failing_commands=set(), commands=("live",)),
]


@pytest.mark.slow
@pytest.mark.parametrize("outage", OUTAGES, ids=lambda outage: outage.service)
def test_only_dependent_commands_fail_and_name_the_service_without_its_password(
    trained_model, run_cli, monkeypatch, outage
):
    address = f"127.0.0.1:{find_free_port()}"
    environment = {outage.variable: outage.url_template.format(address=address), "no_proxy": "127.0.0.1"}
    with monkeypatch.context() as patch:
        for variable, value in (environment | outage.extra_environment).items():
            patch.setenv(variable, value)
        status_result = run_cli("status", "--json")
        results = {name: run_cli(*COMMANDS[name].split()) for name in outage.commands}

    health_by_service = {service["name"]: service["ok"] for service in json.loads(status_result[1])["services"]}
    assert health_by_service[outage.service] is False
    exit_statuses = {name: exit_status for name, (exit_status, _, _) in results.items()}
    assert exit_statuses == {name: 2 if name in outage.failing_commands else 0 for name in outage.commands}
    for name in outage.failing_commands:
        stderr = results[name][2]
        assert address in stderr or outage.variable in stderr, (name, stderr)
    for name, (_, stdout, stderr) in (results | {"status": status_result}).items():
        assert PASSWORD not in stdout + stderr, name
        assert "Traceback" not in stderr, name
    assert run_cli("forecast", "m", "--data", "lake:m")[0] == 0
