"""The backends that run torchrun: local processes and Kubernetes pods.

Each is a context manager that starts the workers, yields a `TerminationProbe`, and stops the workers on exit.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tidecast.core.settings import Settings
from tidecast.runtime import kubernetes_jobs

TerminationProbe = Callable[[], str | None]  # Returns why the workers terminated, or None while they run.

JOB_KEY_LABEL = "tidecast/workers"
RENDEZVOUS_VARIABLE = "TIDECAST_RENDEZVOUS_URL"
_TORCHRUN_ARGUMENTS = ["-m", "torch.distributed.run"]


@contextmanager
def run_local_workers(settings: Settings, worker_count: int, script_arguments: list[str]) -> Iterator[TerminationProbe]:
    """Run workers as child processes that divide this machine's cores between them.

    Parameters
    ----------
    settings
        What `Settings()` returns in each worker, whatever this process's environment holds.
    script_arguments
        The script or `--module` that torchrun runs, and its arguments.
    """
    with tempfile.TemporaryDirectory(prefix="tidecast-") as temporary_directory:
        # Workers rendezvous through files and communicate on loopback: torchrun's TCP store listens on every interface.
        command = [
            sys.executable,
            *_TORCHRUN_ARGUMENTS,
            f"--nproc-per-node={worker_count}",
            f"--log-dir={temporary_directory}",
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint={temporary_directory}/agent",
            "--rdzv-conf=store_type=file",
            *script_arguments,
        ]
        environment = settings.to_environment() | {
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
            RENDEZVOUS_VARIABLE: f"file://{temporary_directory}/workers",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "OMP_NUM_THREADS": str(max(_count_available_cores() // worker_count, 1)),
        }
        log_path = Path(temporary_directory, "log")
        with log_path.open("w") as log_file:
            torchrun = subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file)
        try:
            yield partial(_get_local_termination_reason, torchrun, log_path)
        finally:
            torchrun.terminate()
            torchrun.wait()


@contextmanager
def run_pod_workers(
    settings: Settings, job_key: str, worker_count: int, script_arguments: list[str]
) -> Iterator[TerminationProbe]:
    """Run workers as the pods of an Indexed Job. The parameters are those of `build_worker_job`."""
    job = build_worker_job(settings, job_key, worker_count, script_arguments)
    label_selector = f"{JOB_KEY_LABEL}={job_key}"
    kubernetes_jobs.delete_jobs(settings, label_selector)  # A killed launcher leaves its Job behind.
    kubernetes_jobs.create_job(settings, job)
    try:
        yield partial(kubernetes_jobs.get_termination_reason, settings, job["metadata"]["name"])
    finally:
        kubernetes_jobs.delete_jobs(settings, label_selector)


def build_worker_job(
    settings: Settings, job_key: str, worker_count: int, script_arguments: list[str]
) -> kubernetes_jobs.JobManifest:
    """Build the manifest of an Indexed Job that has one pod for each worker.

    Parameters
    ----------
    settings
        The pods use this lake, which is the only store that a worker opens. Its endpoint and credentials come from the
        Job template, so no secret is copied into the manifest.
    job_key
        Identifies the fit across restarts.
    script_arguments
        The script or `--module` that torchrun runs, and its arguments.
    """
    name = f"workers-{job_key}-{secrets.token_hex(2)}"
    job = kubernetes_jobs.build_job_manifest(settings, name, "worker", command=[])
    job["metadata"]["labels"][JOB_KEY_LABEL] = job_key
    # A process group cannot admit a replacement, so one lost pod fails the Job and the launcher restarts all workers.
    job["spec"] |= {
        "completionMode": "Indexed",
        "completions": worker_count,
        "parallelism": worker_count,
        "backoffLimit": 0,
    }
    job["spec"].pop("podFailurePolicy", None)

    pod = job["spec"]["template"]["spec"]
    pod["automountServiceAccountToken"] = False
    container = pod["containers"][0]
    container["command"] = [
        "python",
        *_TORCHRUN_ARGUMENTS,
        f"--nnodes={worker_count}",
        "--node-rank=$(JOB_COMPLETION_INDEX)",
        f"--master-addr={name}-0.{pod['subdomain']}",
        *script_arguments,
    ]
    other_variables = [variable for variable in container.get("env") or () if variable["name"] != "TIDECAST_LAKE"]
    container["env"] = [{"name": "TIDECAST_LAKE", "value": settings.lake_uri}, *other_variables]
    return job


def _count_available_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _get_local_termination_reason(torchrun: subprocess.Popen, log_path: Path) -> str | None:
    """Return the first error in torchrun's log, or else its exit status, or None while it runs."""
    if torchrun.poll() is None:
        return None
    for line in log_path.read_text(errors="replace").splitlines():
        if "Error" in line or "exitcode" in line:
            return line.split("] ")[-1].strip()  # Without the prefix that holds the time and the rank.
    return f"torchrun ended with status {torchrun.returncode}."
