"""A client of the Kubeflow Pipelines REST API.

It uses the generated `kfp_server_api` package, because `kfp.Client` has no request timeout, and a call that hung would
stop the monitor.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidecast.core.errors import InputError, ServiceUnavailableError
from tidecast.core.settings import Settings
from tidecast.runtime.kubernetes_jobs import is_transient_status

if TYPE_CHECKING:
    from kfp_server_api import V2beta1PipelineVersion, V2beta1Run

REQUEST_TIMEOUT_SECONDS = 30.0
MAX_ERROR_BODY_LENGTH = 300


class KubeflowClient:
    """Pipelines, experiments and runs at `TIDECAST_KFP_ENDPOINT`, in `TIDECAST_KFP_NAMESPACE` if that is set.

    A request raises `ServiceUnavailableError` with the code `kubeflow_unavailable` if there is no response or the
    server fails, and `InputError` with the code `kubeflow_request_rejected` for any other error status.

    Parameters
    ----------
    timeout_seconds
        The limit on connecting, and on each wait for data.
    """

    def __init__(self, settings: Settings, timeout_seconds: float = REQUEST_TIMEOUT_SECONDS) -> None:
        try:
            import kfp_server_api
        except ImportError:
            raise InputError(
                "Kubeflow Pipelines requires its client: pip install '.[kubeflow]'.", code="missing_dependency"
            ) from None
        if not settings.kfp_endpoint:
            raise InputError("Set TIDECAST_KFP_ENDPOINT to the URL of Kubeflow Pipelines.", code="missing_setting")

        self._settings = settings
        self._namespace = settings.kfp_namespace
        self._timeout_seconds = timeout_seconds
        endpoint = settings.kfp_endpoint.rstrip("/")
        self._configuration = kfp_server_api.Configuration(
            host=endpoint if "://" in endpoint else f"https://{endpoint}",
            api_key_prefix={"authorization": "Bearer"},
        )
        api_client = kfp_server_api.ApiClient(self._configuration)
        self._pipeline_api = kfp_server_api.PipelineServiceApi(api_client)
        self._upload_api = kfp_server_api.PipelineUploadServiceApi(api_client)
        self._experiment_api = kfp_server_api.ExperimentServiceApi(api_client)
        self._run_api = kfp_server_api.RunServiceApi(api_client)

    def get_resource_name(self, name: str) -> str:
        """Return this installation's display name for a pipeline or an experiment, such as `tidecast-training`."""
        return f"{self._settings.kfp_prefix}-{name}"

    def find_latest_pipeline_version(self, display_name: str) -> "V2beta1PipelineVersion | None":
        """Return the newest version of the pipeline `display_name`, or None if it has not been uploaded."""
        pipelines = self._list_by_name(self._pipeline_api.pipeline_service_list_pipelines, display_name).pipelines
        if not pipelines:
            return None
        versions = self._send_request(
            self._pipeline_api.pipeline_service_list_pipeline_versions,
            pipeline_id=pipelines[0].pipeline_id,
            page_size=1,
            sort_by="created_at desc",
        ).pipeline_versions
        return versions[0] if versions else None

    def upload_pipeline(self, file: Path, display_name: str, description: str) -> None:
        """Create a pipeline whose first version is the compiled `file`."""
        self._send_request(
            self._upload_api.upload_pipeline,
            uploadfile=str(file),
            name=display_name,
            description=description,
            namespace=self._namespace,
        )

    def upload_pipeline_version(self, file: Path, version_name: str, pipeline_id: str, description: str) -> None:
        """Add the compiled `file` as a new version of an existing pipeline."""
        self._send_request(
            self._upload_api.upload_pipeline_version,
            uploadfile=str(file),
            name=version_name,
            pipelineid=pipeline_id,
            description=description,
        )

    def ensure_experiment(self, display_name: str) -> str:
        """Return the id of the experiment `display_name`, after creating it if it does not exist."""
        from kfp_server_api import V2beta1Experiment

        response = self._list_by_name(self._experiment_api.experiment_service_list_experiments, display_name)
        if response.experiments:
            return str(response.experiments[0].experiment_id)
        experiment = self._send_request(
            self._experiment_api.experiment_service_create_experiment,
            experiment=V2beta1Experiment(display_name=display_name, namespace=self._namespace),
        )
        return str(experiment.experiment_id)

    def find_run(self, display_name: str) -> "V2beta1Run | None":
        """Return the run `display_name`, or None if there is none."""
        runs = self._list_by_name(self._run_api.run_service_list_runs, display_name).runs
        return runs[0] if runs else None

    def create_run(
        self,
        display_name: str,
        experiment_id: str,
        pipeline_version: "V2beta1PipelineVersion",
        parameters: dict[str, Any],
    ) -> None:
        """Start a run with the service account and the pipeline root of the settings."""
        from kfp_server_api import V2beta1PipelineVersionReference, V2beta1Run, V2beta1RuntimeConfig

        run = V2beta1Run(
            display_name=display_name,
            experiment_id=experiment_id,
            pipeline_version_reference=V2beta1PipelineVersionReference(
                pipeline_id=pipeline_version.pipeline_id, pipeline_version_id=pipeline_version.pipeline_version_id
            ),
            runtime_config=V2beta1RuntimeConfig(parameters=parameters, pipeline_root=self._settings.kfp_pipeline_root),
            service_account=self._settings.kfp_service_account,
        )
        self._send_request(self._run_api.run_service_create_run, run=run)

    def terminate_run(self, run_id: str) -> None:
        """Stop an active run."""
        self._send_request(self._run_api.run_service_terminate_run, run_id=run_id)

    def _list_by_name(self, list_operation: Callable[..., Any], display_name: str) -> Any:
        predicate = {"key": "display_name", "operation": "EQUALS", "stringValue": display_name}
        name_filter = json.dumps({"predicates": [predicate]})
        return self._send_request(list_operation, namespace=self._namespace, filter=name_filter)

    def _send_request(self, operation: Callable[..., Any], **arguments: Any) -> Any:
        from kfp_server_api import ApiException
        from urllib3.exceptions import HTTPError

        endpoint = self._settings.kfp_endpoint
        try:
            if self._settings.kfp_token_path:
                # Kubernetes rotates a projected token, so it is read for each request.
                token = Path(self._settings.kfp_token_path).read_text(encoding="utf-8")
                self._configuration.api_key["authorization"] = token.strip()
            return operation(**arguments, _request_timeout=(self._timeout_seconds, self._timeout_seconds))
        except ApiException as error:
            body = str(error.body)[:MAX_ERROR_BODY_LENGTH]
            if is_transient_status(error.status):
                raise ServiceUnavailableError(
                    f"Kubeflow at {endpoint} failed with status {error.status}: {body}", code="kubeflow_unavailable"
                ) from None
            raise InputError(
                f"Kubeflow at {endpoint} rejected a request with status {error.status}: {body}",
                code="kubeflow_request_rejected",
            ) from None
        except (HTTPError, OSError) as error:
            raise ServiceUnavailableError(
                f"Cannot reach Kubeflow at {endpoint}: {error}", code="kubeflow_unavailable"
            ) from None
