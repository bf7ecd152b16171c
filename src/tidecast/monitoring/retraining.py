"""Retraining attempts: opening one, launching it, running it, and detecting its failure."""

import logging
import time
from collections.abc import Callable, Sequence

from tidecast.bundle.manifest import Manifest
from tidecast.core.errors import InputError, ServiceUnavailableError, TidecastError
from tidecast.core.settings import Settings
from tidecast.core.time import DAY_NS, MINUTE_NS, Clock, format_timestamp
from tidecast.monitoring.launchers import Launcher, job, kubeflow, local
from tidecast.promotion.resolution import require_champion
from tidecast.promotion.state import load_model_state
from tidecast.registry.version import Version
from tidecast.serving.series_reader import SeriesReader
from tidecast.spec import Spec
from tidecast.storage.ledger.attempts import EXPIRY_REASON, INLINE_LAUNCHER, Attempt
from tidecast.storage.ledger.decisions import get_current_actor
from tidecast.workspace import Workspace

logger = logging.getLogger(__name__)

INITIAL_BACKOFF_NS = 15 * MINUTE_NS
MAX_BACKOFF_NS = DAY_NS
POLL_INTERVAL_SECONDS = 0.5

MANUAL_RULE = "manual"  # the `rule` of an attempt that a user started

# The ledger stores one of these names, or `INLINE_LAUNCHER`, in each attempt's `launcher`.
LAUNCHERS: dict[str, Launcher] = {"local": local, "job": job, "kubeflow": kubeflow}


def select_launcher(settings: Settings) -> str:
    """Return the name of the launcher that `settings` configure."""
    if settings.kfp_endpoint:
        return "kubeflow"
    return "job" if settings.job_template else "local"


def get_monitor_lock_key(name: str) -> str:
    """Return the key of the ledger lock that serializes the checks and attempts of the model `name`."""
    return f"monitor/{name}"


def open_attempt(
    workspace: Workspace, manifest: Manifest, rule: str, reason: str, *, cutoff_ns: int, now_ns: int, launcher_name: str
) -> Attempt | None:
    """Record an attempt on the followed series up to `cutoff_ns`. `reconcile_attempt` then launches it.

    `manifest` is the champion's, with the name's policy. The result is None if the model already has an open attempt.
    """
    spec = _select_spec(workspace, manifest)
    read_options = {
        "interval": manifest.calendar.interval,
        "calendar": spec.reading.calendar,
        "since": spec.reading.since,
        "until": format_timestamp(cutoff_ns),
    }
    spec = spec.with_overrides(source=manifest.spec.follow, follow=manifest.spec.follow, reading=read_options)
    return workspace.ledger.attempts.open_attempt(
        spec.name, rule, reason, cutoff_ns, spec.model_dump(mode="json"), launcher_name, now_ns
    )


def start_manual_retraining(workspace: Workspace, name: str) -> Attempt:
    """Open and launch an attempt on the newest bars of the series that the model `name` follows.

    Raises
    ------
    InputError
        With the code `retraining_in_progress`, if the model has an open attempt.
    """
    with workspace.ledger.lock(get_monitor_lock_key(name)):
        manifest = workspace.registry.fetch_manifest(require_champion(workspace, name))
        manifest = manifest.model_copy(update={"spec": load_model_state(workspace, name).apply_policy(manifest.spec)})
        now_ns = workspace.clock()
        newest_as_of = SeriesReader(workspace.lake, manifest).get_newest_as_of(now_ns)
        reconcile_attempt(workspace, name, now_ns)  # Close an earlier attempt whose runner has died.
        attempt = open_attempt(
            workspace,
            manifest,
            MANUAL_RULE,
            f"Requested by {get_current_actor()}.",
            cutoff_ns=newest_as_of,
            now_ns=now_ns,
            launcher_name=select_launcher(workspace.settings),
        )
        if attempt is None:
            run_name = workspace.ledger.attempts.list_for_model(name)[-1].run
            raise InputError(
                f"{name} is already being retrained as {run_name}. Wait until that attempt ends.",
                code="retraining_in_progress",
            )
        reconcile_attempt(workspace, name, now_ns)
    return attempt


def reconcile_attempt(workspace: Workspace, name: str, now_ns: int) -> str | None:
    """Launch the open attempt of the model `name`, record the death of its runner, or cancel it if it has expired.

    The caller holds the monitor's lock.

    Returns
    -------
    str or None
        A description of the outage, if the launcher is unavailable. The next call repeats the step that it prevented.
    """
    attempts = workspace.ledger.attempts
    history = attempts.list_for_model(name)
    if history and history[-1].state == "open" and history[-1].has_expired(now_ns):
        attempts.set_started(history[-1].id, True)  # A launch that timed out may have started a runner too.
        attempts.record_failure(history[-1].id, EXPIRY_REASON, now_ns)
        history = attempts.list_for_model(name)

    outage = None
    for attempt in history:
        try:
            if attempt.state == "open":
                _advance_attempt(workspace, attempt, now_ns)
            elif attempt.state == "failed" and attempt.started and attempt.has_expired(now_ns):
                _cancel_runner(workspace, attempt)
        except (TidecastError, OSError) as error:
            outage = f"The {attempt.launcher} launcher of {attempt.run} is unavailable. {error}"
    return outage


def run_attempt(workspace: Workspace, attempt: Attempt, clock: Clock | None = None) -> Attempt:
    """Run the training pipeline of an open attempt in this process, and record its result.

    Parameters
    ----------
    clock
        Dates a failure, from which the backoff is counted. By default, the workspace's clock.

    Returns
    -------
    Attempt
        The updated record. An attempt that had already ended or expired is not run again.
    """
    from tidecast.workflows import pipeline

    attempts = workspace.ledger.attempts
    if attempts.is_open(attempt.id):
        try:
            result = pipeline.train_model(workspace, spec=Spec.parse(attempt.spec), attempt_id=attempt.id)
        except ServiceUnavailableError as error:
            attempts.record_failure(attempt.id, f"An outage interrupted it. {error}", (clock or workspace.clock)())
        except (TidecastError, OSError) as error:
            attempts.record_failure(attempt.id, str(error), (clock or workspace.clock)())
        else:
            attempts.record_result(attempt.id, result.version, result.promoted, result.reason)
    return attempts.get(attempt.id)


def wait_for_attempt(
    workspace: Workspace, attempt: Attempt, report_outage: Callable[[str], None] | None = None
) -> Attempt:
    """Poll until `attempt` has ended or its runner has died, and return the final record.

    `report_outage` receives one message at the start of each outage of the launcher.
    """
    previous_outage = None
    while True:
        attempt = workspace.ledger.attempts.get(attempt.id)
        if attempt.state != "open":
            return attempt
        time.sleep(POLL_INTERVAL_SECONDS)
        with workspace.ledger.lock(get_monitor_lock_key(attempt.name)):
            outage = reconcile_attempt(workspace, attempt.name, workspace.clock())
        if outage and not previous_outage and report_outage:
            report_outage(f"{outage} Retrying.")
        previous_outage = outage


def find_attempt_blocker(history: Sequence[Attempt], now_ns: int) -> str | None:
    """Return why the attempts in `history` allow no new one: the last is open, or its backoff has not elapsed."""
    if history and history[-1].state == "open":
        return f"{history[-1].run} is in progress"
    failure_count = _count_consecutive_failures(history)
    if not failure_count:
        return None
    backoff_ns = min(INITIAL_BACKOFF_NS * 2 ** (failure_count - 1), MAX_BACKOFF_NS)
    retry_time_ns = (history[-1].ended or 0) + backoff_ns
    if now_ns >= retry_time_ns:
        return None
    next_minute_ns = (retry_time_ns // MINUTE_NS + 1) * MINUTE_NS
    return f"the last attempt failed, and the next is due at {format_timestamp(next_minute_ns)}"


def _count_consecutive_failures(history: Sequence[Attempt]) -> int:
    for failure_count, attempt in enumerate(reversed(history)):
        if attempt.state != "failed":
            return failure_count
    return len(history)


def _advance_attempt(workspace: Workspace, attempt: Attempt, now_ns: int) -> None:
    if attempt.launcher == INLINE_LAUNCHER:
        run_attempt(workspace, attempt, clock=lambda: now_ns)
    elif not attempt.started:
        _launch_attempt(workspace, attempt, now_ns)
    else:
        failure_reason = LAUNCHERS[attempt.launcher].find_failure(workspace.settings, attempt)
        if failure_reason:
            workspace.ledger.attempts.record_failure(attempt.id, failure_reason, now_ns)


def _launch_attempt(workspace: Workspace, attempt: Attempt, now_ns: int) -> None:
    attempts = workspace.ledger.attempts
    try:
        LAUNCHERS[attempt.launcher].launch_attempt(workspace.settings, attempt, Spec.parse(attempt.spec))
    except ServiceUnavailableError:
        raise
    except (TidecastError, OSError) as error:
        attempts.record_failure(attempt.id, f"It could not be launched. {error}", now_ns)
    else:
        attempts.set_started(attempt.id, True)


def _cancel_runner(workspace: Workspace, attempt: Attempt) -> None:
    try:
        LAUNCHERS[attempt.launcher].cancel_attempt(workspace.settings, attempt)
    except (InputError, PermissionError) as error:  # A retry would fail too, and the gate refuses the runner's version.
        logger.warning("%s could not be cancelled. %s", attempt.run, error)
    workspace.ledger.attempts.set_started(attempt.id, False)


def _select_spec(workspace: Workspace, manifest: Manifest) -> Spec:
    """Return the champion's spec or, if the champion is the fallback baseline, the newest spec that was refused."""
    if not manifest.spec.is_baseline:
        return manifest.spec
    model_state = load_model_state(workspace, manifest.spec.name)
    for decision in reversed(model_state.current_decisions):
        if decision.action == "refuse":
            refused_spec = workspace.registry.fetch_manifest(Version.from_record(decision)).spec
            if not refused_spec.is_baseline:
                return model_state.apply_policy(refused_spec)
    return manifest.spec
