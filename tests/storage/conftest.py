import uuid

import pytest
from servers import BUCKET, run_seaweedfs


@pytest.fixture(scope="module")
def s3_environment():
    with run_seaweedfs() as environment:
        yield environment


@pytest.fixture
def s3_uri(s3_environment, monkeypatch):
    """An empty prefix on a real S3 server, at which boto3's variables point."""
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(params=["directory", pytest.param("s3", marks=pytest.mark.service)])
def store_uri(request, tmp_path):
    return request.getfixturevalue("s3_uri") if request.param == "s3" else str(tmp_path)
