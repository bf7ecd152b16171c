"""A fake Kubeflow Pipelines API on loopback, built on the models of `kfp_server_api`. It executes no pipeline."""

import json
import threading
import uuid
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api as models
import yaml
from google.protobuf.json_format import ParseDict
from kfp.pipeline_spec import pipeline_spec_pb2

SERIALIZER = models.ApiClient()
PARAMETER_TYPES = {"STRING": str, "NUMBER_INTEGER": int}

# The model class and the id field of each collection.
COLLECTIONS = {
    "experiments": ("V2beta1Experiment", "experiment_id"),
    "runs": ("V2beta1Run", "run_id"),
    "recurringruns": ("V2beta1RecurringRun", "recurring_run_id"),
    "pipelines": ("V2beta1Pipeline", "pipeline_id"),
}


class RequestError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class FakeKubeflow:
    """With `token_path` it is multi-user: it requires the token in that file, and a namespace."""

    def __init__(self, token_path=None):
        self.token_path = token_path
        self.pipeline_versions = []
        self.resources = {collection: [] for collection in COLLECTIONS}

    def handle_request(self, method, path, query, headers, body):
        if path == ["healthz"]:
            return models.V2beta1GetHealthzResponse(multi_user=bool(self.token_path))
        if self.token_path and headers["Authorization"] != f"Bearer {self.token_path.read_text()}":
            raise RequestError(401, "invalid token")
        match method, path:
            case "POST", ["pipelines", "upload"]:
                pipeline = models.V2beta1Pipeline(display_name=query["name"], namespace=query.get("namespace"))
                self._add_resource("pipelines", pipeline)
                self._add_version(pipeline.pipeline_id, query, headers, body)
                return pipeline
            case "POST", ["pipelines", "upload_version"]:
                return self._add_version(query["pipelineid"], query, headers, body)
            case "GET", ["pipelines", pipeline_id, "versions"]:
                versions = self._list_versions(pipeline_id)
                if query.get("sort_by") == "created_at desc":
                    versions.reverse()
                return {"pipeline_versions": versions[: int(query["page_size"])]}
            case "POST", ["runs", action] if action.endswith(":terminate"):
                run_id = action.removesuffix(":terminate")
                next(run for run in self.resources["runs"] if run.run_id == run_id).state = "CANCELED"
                return {}
            case "POST", [collection]:
                return self._create_resource(collection, body)
            case "GET", [collection]:
                return {collection: self._list_resources(collection, query) or None}
            case "GET", ["runs", run_id]:
                return next(run for run in self.resources["runs"] if run.run_id == run_id)
        raise RequestError(404, "unknown route")

    def _validate_namespace(self, collection, namespace):
        if collection != "pipelines" and bool(namespace) != bool(self.token_path):
            raise RequestError(400, "a namespace is required in multi-user mode, and not allowed in single-user mode")

    def _list_resources(self, collection, query):
        namespace = query.get("namespace")
        self._validate_namespace(collection, namespace)
        predicates = json.loads(query.get("filter", "{}")).get("predicates", ())
        return [
            resource
            for resource in self.resources[collection]
            if (resource.namespace or None) == namespace
            and all(resource.display_name == predicate["stringValue"] for predicate in predicates)
        ]

    def _create_resource(self, collection, body):
        class_name, _ = COLLECTIONS[collection]
        resource = SERIALIZER.deserialize(SimpleNamespace(data=body), class_name)
        if SERIALIZER.sanitize_for_serialization(resource).keys() != json.loads(body).keys():
            raise RequestError(400, "unknown field")
        if collection != "experiments":
            self._validate_run(resource)
            experiments = {experiment.experiment_id: experiment for experiment in self.resources["experiments"]}
            resource.namespace = experiments[resource.experiment_id].namespace
        if collection == "runs":
            resource.state = "PENDING"
        self._add_resource(collection, resource)
        return resource

    def _add_resource(self, collection, resource):
        self._validate_namespace(collection, resource.namespace)
        _, id_field = COLLECTIONS[collection]
        setattr(resource, id_field, str(uuid.uuid4()))
        resource.created_at = "2026-01-01T00:00:00Z"
        self.resources[collection].append(resource)

    def _list_versions(self, pipeline_id):
        return [version for version in self.pipeline_versions if version.pipeline_id == pipeline_id]

    def _add_version(self, pipeline_id, query, headers, body):
        multipart_message = message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body)
        [file_part] = multipart_message.get_payload()
        pipeline_spec, platform_spec = yaml.load_all(file_part.get_payload(decode=True), yaml.CSafeLoader)
        if any(version.display_name == query["name"] for version in self.pipeline_versions):
            raise RequestError(409, "duplicate version name")
        version = models.V2beta1PipelineVersion(
            pipeline_id=pipeline_id,
            pipeline_version_id=str(uuid.uuid4()),
            display_name=query["name"],
            description=query.get("description"),
            pipeline_spec={"pipeline_spec": pipeline_spec, "platform_spec": platform_spec},
        )
        self.pipeline_versions.append(version)
        return version

    def _validate_run(self, run):
        """Require that the run's pipeline parses, and declares each parameter with the type of its value."""
        package = self._resolve_package(run)
        ParseDict(package["pipeline_spec"], pipeline_spec_pb2.PipelineSpec())
        ParseDict(package["platform_spec"], pipeline_spec_pb2.PlatformSpec())
        declarations = package["pipeline_spec"]["root"]["inputDefinitions"]["parameters"]
        for name, value in run.runtime_config.parameters.items():
            if name not in declarations or not isinstance(value, PARAMETER_TYPES[declarations[name]["parameterType"]]):
                raise RequestError(400, f"the parameter {name} cannot be {value!r}")

    def _resolve_package(self, run):
        reference = run.pipeline_version_reference
        if not reference:
            return run.pipeline_spec
        versions = self._list_versions(reference.pipeline_id)
        if reference.pipeline_version_id:
            versions = [version for version in versions if version.pipeline_version_id == reference.pipeline_version_id]
        return versions[-1].pipeline_spec


@contextmanager
def serve_kubeflow(backend):
    """Serve a `FakeKubeflow` over HTTP, and yield its URL."""

    class RequestHandler(BaseHTTPRequestHandler):
        def send_api_response(self):
            url = urlsplit(self.path)
            path = url.path.removeprefix("/apis/v2beta1/").split("/")
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            try:
                response = backend.handle_request(self.command, path, dict(parse_qsl(url.query)), self.headers, body)
                status = 200
            except RequestError as error:
                response = {"message": str(error)}
                status = error.status
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(SERIALIZER.sanitize_for_serialization(response)).encode())

        do_GET = do_POST = send_api_response

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
