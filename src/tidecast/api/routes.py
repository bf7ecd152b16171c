"""The routes. The docstring of each handler is shown on the OpenAPI page."""

import asyncio
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest, multiprocess

from tidecast.api import schemas
from tidecast.api.forecasting import forecast_from_body, forecast_from_online_store
from tidecast.api.model_cache import LoadedModel, ModelCache
from tidecast.core.errors import InputError, TidecastError

FORECAST_PATH = "/v1/models/{name}/forecast"
EXOGENOUS_COLUMN_PREFIX = "outside."
MAX_INLINE_BODY_BYTES = 512 * 1024  # A larger body is parsed outside the event loop.
MAX_LISTED_MODELS = 50
MAX_QUOTED_NAME_CHARACTERS = 64
_BEARER_SECURITY: dict[str, Any] = {"security": [{"token": []}]}

# A route's `name` determines its operation ID in the OpenAPI document, from which clients are generated.
router = APIRouter()


@router.get("/v1/models", name="models", openapi_extra=_BEARER_SECURITY)
async def list_models(request: Request) -> list[schemas.Model]:
    """The champion of every model."""
    model_cache = _get_model_cache(request)
    return [_describe_model(model_cache, name) for name in sorted(model_cache.models)]


@router.get("/v1/models/{name}", name="model", responses=schemas.describe_errors(404), openapi_extra=_BEARER_SECURITY)
async def get_model(name: str, request: Request) -> schemas.Model:
    """The champion: the inputs that it needs, and its out-of-sample verdicts."""
    return _describe_model(_get_model_cache(request), name)


@router.get(
    FORECAST_PATH,
    name="latest_forecast",
    response_model=schemas.Forecasts,
    responses=schemas.describe_errors(404, 409, 503),
    openapi_extra=_BEARER_SECURITY,
)
async def get_latest_forecast(name: str, request: Request) -> Response:
    """The forecast from the newest bar of the followed series. Stale inputs get a 503 that gives their age.

    `notes` say if an input is flagged, imputed or late, or if the forecast may be out of date.
    """
    state = request.app.state
    model = _require_unpaused_model(state.model_cache, name)
    # Clients all ask when a bar closes, so the requests that arrive during one computation share its result.
    if not model.pending_response or model.pending_response.done():
        model.pending_response = asyncio.get_running_loop().run_in_executor(
            None, forecast_from_online_store, model, state.online_store, state.workspace.clock
        )
    body = await asyncio.shield(model.pending_response)
    return Response(body, media_type="application/json")


@router.post(
    FORECAST_PATH,
    name="forecast_from_bars",
    response_model=schemas.Forecasts,
    responses=schemas.describe_errors(404, 413, 422, 503),
    openapi_extra=schemas.POSTED_BARS_SCHEMA | _BEARER_SECURITY,
)
async def forecast_from_bars(name: str, request: Request) -> Response:
    """The forecast from the newest of these bars, oldest first, with the live adaptive state. It is not recorded."""
    state = request.app.state
    model = _require_unpaused_model(state.model_cache, name)
    request_body = await request.body()
    try:
        if _needs_thread(model, request_body):
            body = await run_in_threadpool(forecast_from_body, model, request_body, state.workspace.clock)
        else:
            body = forecast_from_body(model, request_body, state.workspace.clock)
    except TidecastError as error:
        raise HTTPException(422 if isinstance(error, InputError) else 503, str(error)) from None
    return Response(body, media_type="application/json")


@router.get("/healthz", name="alive")
async def check_liveness() -> dict[str, str]:
    """Succeeds while the process runs."""
    return {"status": "ok"}


@router.get("/readyz", name="ready", responses=schemas.describe_errors(503))
async def check_readiness(request: Request) -> dict[str, str]:
    """Succeeds once the ledger has been read, unless there are champions and none of them loads."""
    model_cache = _get_model_cache(request)
    if not model_cache.ready_event.is_set():
        raise HTTPException(503, "The champions have not been loaded yet. The log shows why.")
    if model_cache.get_load_errors() and not model_cache.models and not model_cache.undeployed_champions:
        # This route needs no token, so it names no model and no path.
        raise HTTPException(503, "Every champion failed to load. The log, and a GET of each model, show why.")
    return {"status": "ok"}


@router.get("/metrics", name="metrics", response_class=Response, openapi_extra=_BEARER_SECURITY)
def get_metrics(request: Request) -> Response:
    """Prometheus metrics, aggregated over the worker processes."""
    metrics_directory = request.app.state.workspace.settings.metrics_directory
    registry = REGISTRY
    if metrics_directory:
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry, metrics_directory)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _get_model_cache(request: Request) -> ModelCache:
    return request.app.state.model_cache


def _require_model(model_cache: ModelCache, name: str) -> LoadedModel:
    model = model_cache.models.get(name)
    if model:
        return model
    load_error = model_cache.get_load_errors().get(name)
    if load_error:
        raise HTTPException(503, load_error)
    if not model_cache.ready_event.is_set():
        raise HTTPException(503, "The API is starting.")
    if name in model_cache.undeployed_champions:
        raise HTTPException(503, f"The live step has not deployed {name} yet. See `tidecast status`.")
    served_names = ", ".join(sorted(model_cache.models)[:MAX_LISTED_MODELS])
    remedy = f"Choose from: {served_names}." if served_names else "Train a model, and see `tidecast status`."
    raise HTTPException(404, f"No model named {name[:MAX_QUOTED_NAME_CHARACTERS]!r} is served. {remedy}")


def _require_unpaused_model(model_cache: ModelCache, name: str) -> LoadedModel:
    pause_decision = model_cache.pause_decisions.get(name)
    if pause_decision:
        raise HTTPException(503, f"{name} is paused. {pause_decision.reason}")
    return _require_model(model_cache, name)


def _describe_model(model_cache: ModelCache, name: str) -> schemas.Model:
    model = _require_model(model_cache, name)
    manifest = model.local_forecaster.manifest
    pause_decision = model_cache.pause_decisions.get(name)
    return schemas.Model(
        name=name,
        version=model.version.number,
        horizons=list(manifest.spec.horizons),
        interval=manifest.calendar.interval,
        history_bars=model.local_forecaster.history_bars,
        columns=[column for column in manifest.columns if not column.startswith(EXOGENOUS_COLUMN_PREFIX)],
        verdicts=[schemas.Verdict.model_validate(verdict) for verdict in manifest.get_verdicts()],
        follow=manifest.spec.follow or None,
        train_end=manifest.data.last,
        paused=pause_decision.reason if pause_decision else None,
    )


def _needs_thread(model: LoadedModel, request_body: bytes) -> bool:
    """A thread handoff adds a third to the latency, so it is used only for work that can block or take long."""
    spec = model.local_forecaster.spec
    return bool(model.triton_forecaster or spec.outside or spec.decompose or len(request_body) > MAX_INLINE_BODY_BYTES)
