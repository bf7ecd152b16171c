"""Compile the pipelines for an installation, and upload those that have changed. A Job of the chart runs this."""

import hashlib
import sys
import tempfile
import time
from pathlib import Path

from kfp.compiler import Compiler

# Running this file as a script adds only its own directory to `sys.path`.
sys.path.append(str(Path(__file__).resolve().parents[1]))
from pipelines.training import training
from pipelines.tuning import tuning
from tidecast.core.errors import TidecastError
from tidecast.core.settings import Settings
from tidecast.monitoring.kubeflow_client import KubeflowClient

PIPELINES = {"training": training, "tuning": tuning}


def upload_pipeline(client: KubeflowClient, name: str, package_path: Path) -> str:
    """Upload a compiled pipeline unless its latest version is identical, and return a summary.

    A version's description holds the hash of its package.
    """
    digest = hashlib.sha256(package_path.read_bytes()).hexdigest()[:12]
    display_name = client.get_resource_name(name)
    latest_version = client.find_latest_pipeline_version(display_name)
    if not latest_version:
        client.upload_pipeline(package_path, display_name, digest)
    elif latest_version.description != digest:
        timestamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        version_name = f"{display_name}-{timestamp}-{digest[:6]}"
        client.upload_pipeline_version(package_path, version_name, latest_version.pipeline_id, digest)
    else:
        return f"{display_name} is up to date."
    return f"Uploaded {display_name}."


def main() -> None:
    try:
        client = KubeflowClient(Settings())
        with tempfile.TemporaryDirectory() as temporary_directory:
            for name, pipeline in PIPELINES.items():
                package_path = Path(temporary_directory, f"{name}.yaml")
                Compiler().compile(pipeline, str(package_path))
                print(upload_pipeline(client, name, package_path))
    except TidecastError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
