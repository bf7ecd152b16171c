"""Building the application."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

import tidecast
from tidecast.api.middleware import RequestMiddleware
from tidecast.api.model_cache import ModelCache
from tidecast.api.routes import router
from tidecast.runtime.json_logging import configure_json_logging
from tidecast.runtime.periodic_tasks import run_periodic_tasks
from tidecast.serving.online_store import OnlineStore
from tidecast.workspace import Workspace

STARTUP_TIMEOUT_SECONDS = 10  # After this, the API starts anyway, and /readyz reports that it is not ready.


def create_app(workspace: Workspace) -> FastAPI:
    """Create the ASGI application that serves the deployed versions of `workspace`."""
    model_cache = ModelCache(workspace)

    @asynccontextmanager
    async def run_lifespan(app: FastAPI) -> AsyncIterator[None]:
        with run_periodic_tasks(model_cache.error_tracker, model_cache.create_periodic_tasks()):
            app.state.online_store = OnlineStore(workspace.settings)
            model_cache.ready_event.wait(STARTUP_TIMEOUT_SECONDS)
            gc.freeze()  # Each full collection of the libraries' objects would delay a request by 0.1 s.
            yield

    app = FastAPIOffline(title="Tidecast", version=tidecast.__version__, redoc_url=None, lifespan=run_lifespan)
    app.state.workspace = workspace
    app.state.model_cache = model_cache
    app.include_router(router)
    app.add_middleware(RequestMiddleware, token=workspace.settings.token)
    app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def create_worker_app() -> FastAPI:
    """The entry point of each uvicorn process: configure logging, and serve the environment's workspace."""
    configure_json_logging()
    return create_app(Workspace.from_environment())
