"""The checks of an installation on a cluster, which run before a pod starts and in `helm test`."""

import json
from collections.abc import Callable
from functools import partial

from tidecast.core.settings import Settings
from tidecast.runtime.dependency_checks import check_mlflow, check_valkey, ensure_databases, fetch_url
from tidecast.storage.object_store import BucketNotFoundError, S3Store

DependencyChecks = dict[str, Callable[[], object]]  # by name; each raises a TidecastError on failure


def build_startup_checks(settings: Settings) -> DependencyChecks:
    """Return the checks that a pod can wait for. They create a database, bucket or repository that is missing."""
    return _build_store_checks(settings) | {"repository": partial(_ensure_triton_repository, settings)}


def build_installation_checks(
    settings: Settings, api_url: str, triton_url: str, model_names: list[str]
) -> DependencyChecks:
    """Return a check of every store and server, and of a current forecast of each model in `model_names`."""
    checks = _build_store_checks(settings)
    checks["triton"] = partial(fetch_url, f"{triton_url}/v2/health/ready")
    checks["api"] = partial(fetch_url, f"{api_url}/readyz")
    for model_name in model_names:
        checks[f"a forecast of {model_name}"] = partial(_fetch_forecasts, api_url, model_name, settings.token)
    return checks


def _build_store_checks(settings: Settings) -> DependencyChecks:
    return {
        "databases": partial(ensure_databases, settings),
        "bucket": partial(_ensure_bucket, settings),
        "mlflow": partial(check_mlflow, settings),
        "valkey": partial(check_valkey, settings),
    }


def _ensure_bucket(settings: Settings) -> None:
    """Check the lake's bucket. A missing one is created only at a custom S3 endpoint, never on AWS."""
    store = S3Store(settings.lake_uri)
    try:
        store.get("lake.json")
    except BucketNotFoundError:
        if not settings.s3_endpoint_url:
            raise
        store.create_bucket()


def _ensure_triton_repository(settings: Settings) -> None:
    from tidecast.serving.triton.repository import ModelRepository

    ModelRepository.from_settings(settings).ensure_exists()


def _fetch_forecasts(api_url: str, model_name: str, token: str | None) -> object:
    response_body = fetch_url(f"{api_url}/v1/models/{model_name}/forecast", token)
    return json.loads(response_body)["forecasts"]
