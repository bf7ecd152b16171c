import yaml

from tidecast.core.settings import Settings
from tidecast.training.distributed.backends import JOB_KEY_LABEL, build_worker_job

SECRET_VARIABLE = {"name": "AWS_SECRET_ACCESS_KEY", "valueFrom": {"secretKeyRef": {"name": "s3", "key": "secret"}}}
CONTAINER = {"image": "tidecast", "env": [{"name": "TIDECAST_LAKE", "value": "s3://template/lake"}, SECRET_VARIABLE]}
TEMPLATE = {"spec": {"podFailurePolicy": {}, "template": {"spec": {"subdomain": "ring", "containers": [CONTAINER]}}}}


def test_worker_job_is_indexed_and_gets_the_launchers_lake_but_none_of_its_secrets(tmp_path):
    template_path = tmp_path / "job.yaml"
    template_path.write_text(yaml.safe_dump(TEMPLATE))
    settings = Settings.for_directory(tmp_path).with_overrides(
        job_template=str(template_path), lake="s3://launcher/lake", token="launcher-token"
    )
    job = build_worker_job(settings, "key", 3, ["--module", "worker"])

    pod = job["spec"].pop("template")["spec"]
    [container] = pod["containers"]
    assert job["metadata"]["labels"][JOB_KEY_LABEL] == "key"
    assert job["spec"] == {"completionMode": "Indexed", "completions": 3, "parallelism": 3, "backoffLimit": 0}
    assert pod["automountServiceAccountToken"] is False
    assert container["env"] == [{"name": "TIDECAST_LAKE", "value": "s3://launcher/lake"}, SECRET_VARIABLE]
    assert {"--nnodes=3", f"--master-addr={job['metadata']['name']}-0.ring"} <= set(container["command"])
