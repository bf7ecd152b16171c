"""The environment variables that configure an installation."""

import os
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    """Where state is stored and which services are used. `Settings()` reads the environment.

    Each service has an embedded default under `home`, and a variable that points at an external one. An empty variable
    counts as unset. Fields that can hold a password are excluded from `repr`.
    """

    model_config = SettingsConfigDict(frozen=True, case_sensitive=True, env_ignore_empty=True)

    home: Path = Field(default=Path(".tidecast"), alias="TIDECAST_HOME")

    # Storage
    lake: str | None = Field(default=None, alias="TIDECAST_LAKE")  # a directory, or s3://bucket/prefix
    ledger: str | None = Field(default=None, alias="TIDECAST_LEDGER", repr=False)  # an SQLAlchemy URL
    studies: str | None = Field(default=None, alias="TIDECAST_STUDIES", repr=False)  # an SQLAlchemy URL, for Optuna
    online: str | None = Field(default=None, alias="TIDECAST_ONLINE", repr=False)  # redis://host:port, for Feast
    s3_endpoint_url: str | None = Field(default=None, alias="AWS_ENDPOINT_URL")

    # MLflow
    mlflow_tracking_uri: str | None = Field(default=None, alias="MLFLOW_TRACKING_URI", repr=False)
    mlflow_registry_uri: str | None = Field(default=None, alias="MLFLOW_REGISTRY_URI", repr=False)
    mlflow_backend_store_uri: str | None = Field(default=None, alias="MLFLOW_BACKEND_STORE_URI", repr=False)

    # Serving
    triton: str | None = Field(default=None, alias="TIDECAST_TRITON")  # HOST:PORT of the gRPC service
    triton_repository: str | None = Field(default=None, alias="TIDECAST_TRITON_REPOSITORY")
    triton_backend: str = Field(default="python", alias="TIDECAST_TRITON_BACKEND")  # or onnxruntime, or tensorrt
    triton_directory: Path | None = Field(default=None, alias="TIDECAST_TRITON_DIR")  # the unpacked server
    token: str | None = Field(default=None, alias="TIDECAST_TOKEN", repr=False)  # for the API and the dashboard
    webhook: str | None = Field(default=None, alias="TIDECAST_WEBHOOK", repr=False)  # a URL that receives each event
    metrics_directory: str | None = Field(default=None, alias="PROMETHEUS_MULTIPROC_DIR")

    # Data sources
    exchange_url: str | None = Field(default=None, alias="TIDECAST_EXCHANGE_URL")  # replaces every exchange's host

    # Training on a cluster
    job_template: str | None = Field(default=None, alias="TIDECAST_JOB_TEMPLATE")  # the path of a Job manifest
    kubernetes_service_host: str | None = Field(default=None, alias="KUBERNETES_SERVICE_HOST")  # set inside a pod
    kfp_endpoint: str | None = Field(default=None, alias="TIDECAST_KFP_ENDPOINT")
    kfp_namespace: str | None = Field(default=None, alias="TIDECAST_KFP_NAMESPACE")  # a multi-user profile
    kfp_prefix: str = Field(default="tidecast", alias="TIDECAST_KFP_PREFIX")  # of pipeline and experiment names
    kfp_pipeline_root: str | None = Field(default=None, alias="TIDECAST_KFP_ROOT")
    kfp_service_account: str | None = Field(default=None, alias="TIDECAST_KFP_ACCOUNT")
    kfp_token_path: str | None = Field(default=None, alias="KF_PIPELINES_SA_TOKEN_PATH")

    @field_validator("home")
    @classmethod
    def _resolve_home(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @classmethod
    def for_directory(cls, home: Path) -> "Settings":
        """Create settings that keep all state under `home` and use no external service, whatever the environment."""
        return cls.model_construct(home=home.resolve())

    @classmethod
    def list_variable_names(cls) -> list[str]:
        """Return the name of every environment variable that is read."""
        return [str(field.alias) for field in cls.model_fields.values()]

    def with_overrides(self, **values: object) -> Self:
        """Return a copy in which the named fields have the given values."""
        return self.model_copy(update=values)

    def to_environment(self) -> dict[str, str]:
        """Return the environment for a child process: this process's own, with these settings in place of its own."""
        environment = dict(os.environ)
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if value is None:
                environment.pop(str(field.alias), None)
            else:
                environment[str(field.alias)] = str(value)
        return environment

    @property
    def lake_uri(self) -> str:
        """The lake's directory or S3 URI."""
        return self.lake or str(self.home / "lake")

    @property
    def ledger_url(self) -> str:
        """The ledger's SQLAlchemy URL."""
        return self.ledger or f"sqlite:///{self.home / 'ledger.db'}"
