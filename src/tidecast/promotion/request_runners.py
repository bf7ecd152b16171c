"""Running `tidecast models run-request` for a pending promotion request, as a Job or as a local process."""

import zlib

from tidecast.core.settings import Settings
from tidecast.runtime import background_process, kubernetes_jobs
from tidecast.storage.ledger.attempts import format_name_slug
from tidecast.storage.ledger.decisions import Decision


def ensure_runner_started(settings: Settings, request: Decision) -> str | None:
    """Start the runner of `request`, unless it was started before. Calls for one request must not overlap.

    Returns
    -------
    str or None
        How the runner terminated, or None while it runs.
    """
    request_hash = zlib.crc32(f"{request.run_id}/{request.at}".encode())
    runner_name = f"promote-{format_name_slug(request.name)}-{request_hash:08x}"
    arguments = ["models", "run-request", request.name, str(request.version)]
    if settings.job_template:
        return _ensure_job_started(settings, runner_name, arguments)
    return _ensure_process_started(settings, runner_name, arguments)


def _ensure_job_started(settings: Settings, job_name: str, arguments: list[str]) -> str | None:
    job = kubernetes_jobs.build_job_manifest(settings, job_name, "training", ["tidecast", *arguments])
    kubernetes_jobs.create_job(settings, job)  # An existing Job of this name is left unchanged.
    return kubernetes_jobs.get_termination_reason(settings, job_name)


def _ensure_process_started(settings: Settings, run_name: str, arguments: list[str]) -> str | None:
    log_path = background_process.get_log_path(settings, run_name)
    if not log_path.exists():
        background_process.start_process(settings, run_name, arguments)
    elif background_process.has_process_exited(settings, run_name):
        return f"Its process exited without a decision. See {log_path}."
    return None
