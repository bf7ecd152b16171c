"""Real servers on loopback. The scripts in .ci install them."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import pytest
from support import run_process, wait_until

BUCKET = "tidecast"
ACCESS_KEY = "test-key"
SECRET_KEY = "test-secret"
POSTGRES_PASSWORD = "secret-password"
VALKEY_PASSWORD = "a,b=c@d"  # with the characters that URLs and Feast's connection string must escape
TIDECAST = Path(sys.executable).with_name("tidecast")
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def require_program(name):
    """Return the path of an executable, or skip the test if it is not installed."""
    path = shutil.which(name)
    if not path:
        pytest.skip(f"{name} is not on PATH: source the scripts in .ci")
    return path


def is_listening(port):
    try:
        socket.create_connection(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server_socket.getsockname()[1] for server_socket in sockets]


@contextmanager
def run_seaweedfs():
    """Run SeaweedFS with an empty bucket named BUCKET. Yield the environment variables that point boto3 at it."""
    require_program("weed")
    port_flags = [f"{role}.port{suffix}" for role in ("master", "volume", "filer", "s3") for suffix in ("", ".grpc")]
    ports = dict(zip(port_flags, find_free_ports(len(port_flags)), strict=True))
    endpoint_url = f"http://127.0.0.1:{ports['s3.port']}"
    credentials = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    identity = {"name": "test", "credentials": [credentials], "actions": ["Admin"]}
    with tempfile.TemporaryDirectory() as directory, Path(directory, "log").open("w") as log_file:
        Path(directory, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = ["weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-s3.port.iceberg=0"]
        command += ["-master.raftHashicorp", f"-filer.localSocket={directory}/filer", f"-s3.localSocket={directory}/s3"]
        command += [f"-{flag}={port}" for flag, port in ports.items()]
        server = subprocess.Popen(command, cwd=directory, stdout=log_file, stderr=log_file)
        try:
            _create_bucket(endpoint_url, server, Path(log_file.name))
            yield {
                "AWS_ENDPOINT_URL": endpoint_url,
                "AWS_ACCESS_KEY_ID": ACCESS_KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
                "AWS_DEFAULT_REGION": "us-east-1",
            }
        finally:
            server.kill()
            server.wait()


def _create_bucket(endpoint_url, server, log_path):
    """Retry until the bucket accepts a write, which needs every SeaweedFS component to be up."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1")
    client = session.client("s3", endpoint_url=endpoint_url, config=Config(retries={"total_max_attempts": 1}))
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"x" * 10_000)
            client.delete_object(Bucket=BUCKET, Key="ready")
            return
        except (BotoCoreError, ClientError):
            time.sleep(0.3)
    raise RuntimeError(f"SeaweedFS did not start:\n{log_path.read_text()[-3000:]}")


@contextmanager
def run_postgres():
    """Run PostgreSQL, and yield the URL of an empty database."""
    import psycopg

    binary_directory = Path(require_program("initdb")).resolve().parent
    [port] = find_free_ports(1)
    url = f"postgresql://test:{POSTGRES_PASSWORD}@127.0.0.1:{port}/postgres"

    def can_connect():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True
        return False

    with tempfile.TemporaryDirectory() as directory:
        options = DISCARD_OUTPUT | {"cwd": directory}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(directory, "nobody")
            options["user"] = "nobody"
        init_command = [binary_directory / "initdb", "--no-sync", "-U", "test", "-A", "trust", "data"]
        subprocess.run(init_command, check=True, **options)
        server_command = [binary_directory / "postgres", "-D", "data", "-p", port, "-h", "127.0.0.1", "-k", ""]
        with run_process(*server_command, **options) as server:
            wait_until(can_connect)
            try:
                yield url
            finally:
                server.send_signal(signal.SIGQUIT)  # On SIGTERM it would wait for every client to disconnect.


@contextmanager
def run_valkey():
    """Run Valkey with a password, and yield its URL."""
    [port] = find_free_ports(1)
    options = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--requirepass", VALKEY_PASSWORD]
    with run_process(require_program("valkey-server"), *options, **DISCARD_OUTPUT):
        wait_until(lambda: is_listening(port))
        yield f"redis://:{quote(VALKEY_PASSWORD, safe='')}@127.0.0.1:{port}"


@contextmanager
def run_triton(ports=None):
    """Run `tidecast triton start` on the environment's repository, and yield its gRPC address.

    `ports` are those for gRPC, HTTP and metrics.
    """
    if not os.environ.get("TIDECAST_TRITON_DIR"):
        pytest.skip("Triton is not installed: source .ci/triton.sh")
    grpc_port, http_port, metrics_port = ports or find_free_ports(3)
    options = ["--port", grpc_port, "--http-port", http_port, "--metrics-port", metrics_port]
    with run_process(TIDECAST, "triton", "start", *options, **DISCARD_OUTPUT):
        wait_until(lambda: is_listening(grpc_port))
        yield f"127.0.0.1:{grpc_port}"


@contextmanager
def run_mlflow_server(directory):
    """Run an MLflow server that stores its data in `directory`, and yield its URL."""
    [port] = find_free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{directory}/server.db"]
    command += ["--artifacts-destination", directory / "server"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with run_process(*command, env=environment, start_new_session=True, **DISCARD_OUTPUT) as server:
        try:
            wait_until(lambda: urlopen(f"{url}/health").status == 200, timeout_seconds=120)
            yield url
        finally:
            os.killpg(server.pid, signal.SIGKILL)  # The group includes the server's worker processes.
