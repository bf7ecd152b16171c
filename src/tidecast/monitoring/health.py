"""The health of each service and each model, with a remedy for every problem."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tidecast.bundle.io import open_bundle
from tidecast.bundle.manifest import Manifest
from tidecast.core.errors import ServiceUnavailableError, TidecastError
from tidecast.core.text import format_count
from tidecast.core.time import MINUTE_NS, SECOND_NS, format_age, format_timestamp
from tidecast.monitoring.schedule import is_drift_alarm_active
from tidecast.monitoring.service import list_live_models
from tidecast.promotion.state import ModelState, list_model_names, load_model_state
from tidecast.registry.version import Version
from tidecast.runtime.error_tracker import format_errors
from tidecast.serving.series_reader import SeriesReader
from tidecast.serving.staleness import describe_staleness
from tidecast.storage.ledger.heartbeats import SINGLE_RUN_SUFFIX
from tidecast.workspace import Workspace

HEARTBEAT_TIMEOUTS_NS = {"live": 30 * SECOND_NS, "monitor": 60 * SECOND_NS}
START_COMMANDS = {"live": "`tidecast serve` or `tidecast live`", "monitor": "`tidecast monitor --watch`"}
LEDGER_SERVICE = "ledger"
DEMO_NAME_PATTERN = re.compile(r"demo(-\d+)?")
# A model is reported as not forecast or not checked once its last forecast or check is this old, and misses a bar.
MAX_LAG_NS = 15 * MINUTE_NS

# By bundle directory: the size and modification time of each file. The dashboard polls every model's health.
_verified_bundles: dict[Path, dict[Path, tuple[int, int]]] = {}


@dataclass(frozen=True)
class ServiceHealth:
    """The result of probing one service. The fields are keys of `tidecast status --json`."""

    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class ReplayPeriod:
    """The first and the last `as_of` that the demo replayed, in ISO 8601."""

    since: str
    until: str


@dataclass
class ModelHealth:
    """The state of one model. The fields are keys of `tidecast status --json`."""

    name: str
    champion: int | None = None
    batch_only: bool = False
    serving: int | None = None  # the version that the live step has deployed
    newest_bar: str | None = None  # its close time, in ISO 8601
    data_age_seconds: float | None = None
    problems: list[str] = field(default_factory=list)
    problem_codes: list[str] = field(default_factory=list)  # one for each of `problems`
    follow: str | None = None  # the followed series
    checked_at: str | None = None  # when the monitor last checked the champion, in ISO 8601
    replay: ReplayPeriod | None = None  # set for the demo's model, which expects no new bars

    def add_problem(self, code: str, message: str) -> None:
        """Append a problem. `message` includes the remedy."""
        self.problem_codes.append(code)
        self.problems.append(message)

    @property
    def data_age(self) -> str | None:
        """The age of the newest bar as text, such as "3 hours"."""
        return format_age(int(self.data_age_seconds * SECOND_NS)) if self.data_age_seconds else None


def check_services(workspace: Workspace) -> list[ServiceHealth]:
    """Probe each store and background service. A failed probe is reported in the result, not raised."""
    probes: dict[str, Callable[[Workspace], str]] = {
        LEDGER_SERVICE: _probe_ledger,
        "lake": _probe_lake,
        "MLflow": _probe_mlflow,
        "online store": _probe_online_store,
        "Triton": _probe_triton,
        "live step": partial(_probe_heartbeat, service="live"),
        "monitor": partial(_probe_heartbeat, service="monitor"),
    }
    services = []
    for name, probe in probes.items():
        try:
            services.append(ServiceHealth(name, ok=True, detail=probe(workspace)))
        except (TidecastError, OSError) as error:
            services.append(ServiceHealth(name, ok=False, detail=str(error)))
    return services


def check_models(workspace: Workspace) -> list[ModelHealth]:
    """Return the health of every model in the ledger that is not deleted, by name."""
    return [check_model(workspace, name) for name in sorted(list_model_names(workspace))]


def check_model(workspace: Workspace, name: str) -> ModelHealth:
    """Return the health of the model `name`. An error, such as a damaged bundle, becomes one of its problems."""
    deployment = workspace.ledger.deployments.get_current_by_model().get(name)
    model = ModelHealth(name, serving=deployment.version if deployment else None)
    model_state = load_model_state(workspace, name)
    if model_state.pause_decision:
        pause_reason = model_state.pause_decision.reason
        model.add_problem("paused", f"It is paused. {pause_reason} Run `tidecast models resume {name}` to resume it.")
    if not model_state.champion:
        model.add_problem("no_champion", f"It has no champion. `tidecast models history {name}` shows the reason.")
        return model

    model.champion = model_state.champion.number
    model.replay = find_replay_period(workspace, name)
    if model_state.is_promotion_suspended:
        model.add_problem(
            "rolled_back",
            f"A rollback has suspended automatic promotion. Run `tidecast models release {name}` to resume it.",
        )
    _add_retraining_problem(workspace, model, model_state)
    try:
        _inspect_champion(workspace, model, model_state, model_state.champion)
    except (TidecastError, OSError) as error:
        model.add_problem(error.code if isinstance(error, TidecastError) else "os_error", str(error))
    return model


def find_replay_period(workspace: Workspace, name: str) -> ReplayPeriod | None:
    """Return the replayed period if `name` is the demo's model, and has made no real live forecast since."""
    if not DEMO_NAME_PATTERN.fullmatch(name):
        return None
    earliest = workspace.ledger.forecasts.find_earliest(name, role="champion")
    latest = workspace.ledger.forecasts.find_latest(name, role="champion")
    if not earliest or not latest or latest.written_at != latest.as_of:  # Only a simulated clock dates a row so.
        return None
    return ReplayPeriod(format_timestamp(earliest.as_of), format_timestamp(latest.as_of))


def _inspect_champion(workspace: Workspace, model: ModelHealth, model_state: ModelState, champion: Version) -> None:
    """Fill in `model` step by step, so that it keeps what is known if a step raises."""
    manifest = workspace.registry.fetch_description(champion)
    if not isinstance(manifest, Manifest):
        model.batch_only = True
        return
    manifest = manifest.model_copy(update={"spec": model_state.apply_policy(manifest.spec)})
    model.follow = manifest.spec.follow or None
    if model.follow:
        _inspect_live_loop(workspace, model, model_state, manifest)
    _verify_bundle(workspace, workspace.registry.fetch_bundle_directory(champion))


def _verify_bundle(workspace: Workspace, bundle_directory: Path) -> None:
    """Raise unless the bundle gives its saved answers. A success holds until one of its files changes."""
    file_stats = {path: path.stat() for path in bundle_directory.rglob("*")}
    signature = {path: (stat.st_size, stat.st_mtime_ns) for path, stat in file_stats.items()}
    if _verified_bundles.get(bundle_directory) != signature:
        open_bundle(workspace, bundle_directory)
        _verified_bundles[bundle_directory] = signature


def _inspect_live_loop(workspace: Workspace, model: ModelHealth, model_state: ModelState, manifest: Manifest) -> None:
    name = model.name
    if model.serving != model.champion and not model.replay:
        model.add_problem(
            "not_served", f"Version {model.champion} is not being served yet. Run {START_COMMANDS['live']}."
        )
    results = workspace.ledger.rule_results.get_current(name)
    for rule, result in results.items():
        is_of_deleted_model = bool(model_state.started_at) and result.at < model_state.started_at
        # The feed and an outage do not depend on the version.
        if is_of_deleted_model or (result.version != model.champion and rule not in ("feed", "outage")):
            continue
        if rule == "age":
            model.checked_at = format_timestamp(result.at)
        elif rule == "drift" and is_drift_alarm_active(result):
            model.add_problem(rule, f"The market has drifted. {result.reason}")
        elif rule in ("feed", "coverage", "outage") and result.status == "fired":
            model.add_problem(rule, result.reason)

    now_ns = workspace.clock()
    newest_as_of = SeriesReader(workspace.lake, manifest).get_newest_as_of(now_ns)
    model.newest_bar = format_timestamp(newest_as_of)
    model.data_age_seconds = (now_ns - newest_as_of) / SECOND_NS
    if model.replay:
        return
    staleness = describe_staleness(manifest, newest_as_of, now_ns)
    if staleness:
        model.add_problem("stale", staleness)

    # A scheduler may run the live step and the monitor once at a time, so their heartbeats cannot show that it stopped.
    forecast = workspace.ledger.forecasts.find_latest(name, role="champion")
    is_forecast_missing = forecast and forecast.as_of < newest_as_of and now_ns - forecast.written_at > MAX_LAG_NS
    if is_forecast_missing and not _is_running(workspace, "live"):
        model.add_problem("not_forecast", "Its newest bar has no forecast. Run `tidecast live --once`.")
    last_check = results.get("age")
    is_check_missing = last_check and last_check.as_of < newest_as_of and now_ns - last_check.at > MAX_LAG_NS
    if last_check and is_check_missing and not _is_running(workspace, "monitor"):
        check_age = format_age(now_ns - last_check.at)
        model.add_problem("not_checked", f"It was last checked {check_age} ago. Run `tidecast monitor {name}`.")


def _add_retraining_problem(workspace: Workspace, model: ModelHealth, model_state: ModelState) -> None:
    """Report the last retraining if it failed, or if it was not promoted and the champion has not changed since."""
    attempts = workspace.ledger.attempts.list_for_model(model.name, model_state.started_at)
    if not attempts:
        return
    attempt = attempts[-1]
    remedy = f"Run `tidecast retrain {model.name}` to retry."
    if attempt.state == "failed":
        model.add_problem("retraining_failed", f"{attempt.run} failed. {attempt.reason} {remedy}")
    if attempt.state != "refused" or attempt.version == model.champion:
        return
    is_in_shadow_mode = model_state.shadow is not None and model_state.shadow.number == attempt.version
    champion_decision = model_state.champion_decision
    if not is_in_shadow_mode and champion_decision and champion_decision.at < (attempt.ended or 0):
        message = f"The last retraining, version {attempt.version}, was not promoted. {attempt.reason}"
        model.add_problem("retraining_refused", f"{message} `tidecast models history {model.name}` has the details.")


def _probe_ledger(workspace: Workspace) -> str:
    decision_count = sum(workspace.ledger.decisions.count_by_model().values())
    return f"{format_count(decision_count, 'decision')}."


def _probe_lake(workspace: Workspace) -> str:
    return f"{len(workspace.lake.list_series()):,} series at {workspace.lake.uri}."


def _probe_mlflow(workspace: Workspace) -> str:
    if not workspace.registry.is_initialized():
        return "No models yet. Run `tidecast train`."
    return f"{format_count(len(workspace.registry.list_model_names()), 'model')}."


def _probe_online_store(workspace: Workspace) -> str:
    if not workspace.settings.online:
        return f"SQLite under {workspace.settings.home}."
    from tidecast.runtime.dependency_checks import check_valkey

    check_valkey(workspace.settings)
    return "Valkey is reachable."


def _probe_triton(workspace: Workspace) -> str:
    address = workspace.settings.triton
    if not address:
        return "Not used, since TIDECAST_TRITON is not set: inference runs in process."
    from tidecast.serving.triton.client import connect_triton, list_ready_models

    model_count = len(list_ready_models(connect_triton(address)))
    return f"{format_count(model_count, 'model')} loaded at {address}."


def _probe_heartbeat(workspace: Workspace, service: str) -> str:
    heartbeats = workspace.ledger.heartbeats.get_latest_by_service()
    heartbeat = heartbeats.get(service)
    single_run = heartbeats.get(service + SINGLE_RUN_SUFFIX)
    remedy = f"Start it with {START_COMMANDS[service]}."
    if heartbeat and _is_running(workspace, service):
        detail = "It is running."
    elif single_run and (not heartbeat or single_run.at > heartbeat.at):
        heartbeat = single_run
        detail = f"It ran once, {format_age(max(workspace.clock() - single_run.at, 0))} ago."
    elif not _has_live_model(workspace):
        return "Not needed, since no model follows live bars."
    elif heartbeat:
        heartbeat_age = format_age(workspace.clock() - heartbeat.at)
        raise ServiceUnavailableError(f"It last ran {heartbeat_age} ago. {remedy}", code="heartbeat_expired")
    else:
        raise ServiceUnavailableError(f"It has never run. {remedy}", code="heartbeat_missing")
    if heartbeat.problems:
        raise ServiceUnavailableError(format_errors(heartbeat.problems), code="service_has_errors")
    return detail


def _is_running(workspace: Workspace, service: str) -> bool:
    heartbeat = workspace.ledger.heartbeats.get_latest_by_service().get(service)
    return heartbeat is not None and workspace.clock() - heartbeat.at <= HEARTBEAT_TIMEOUTS_NS[service]


def _has_live_model(workspace: Workspace) -> bool:
    return any(not find_replay_period(workspace, name) for name in list_live_models(workspace))
