# The application: API, live step, monitor, dashboard, MLflow, pipeline tasks, and Triton for CPUs.
#   docker build --file infra/Dockerfile --tag REGISTRY/tidecast:0.1.0 .
#   docker build --file infra/Dockerfile --tag REGISTRY/tidecast:0.1.0-cuda --build-arg VARIANT=cuda .
ARG BASE=python:3.11-slim-bookworm
FROM $BASE

RUN [ -e "/usr/lib/$(uname -m)-linux-gnu/libgomp.so.1" ] || { \
        apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists/*; } \
    && useradd --uid 10001 --no-create-home --home-dir /tmp tidecast \
    && python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir uv
ENV PATH=/opt/venv/bin:$PATH VIRTUAL_ENV=/opt/venv

# The CUDA libraries come with torch's default wheels, so both variants have one base.
ARG VARIANT=cpu
ARG INSTALL_OPTIONS=--torch-backend=cpu
ARG UV_NO_CACHE=1
ARG UV_LINK_MODE=copy
COPY pyproject.toml constraints.txt /opt/tidecast/
RUN cd /opt/tidecast \
    && install="uv pip install --quiet --compile-bytecode --constraint constraints.txt" \
    && case $VARIANT in \
        cpu) $install $INSTALL_OPTIONS --requirement pyproject.toml --extra kubeflow --extra kafka ;; \
        cuda) $install --requirement pyproject.toml --extra kubeflow --extra kafka \
            && xgboost=$(uv pip freeze | sed -n 's/^xgboost-cpu/xgboost/p') \
            && uv pip uninstall xgboost-cpu && $install "$xgboost" ;; \
        *) echo "VARIANT is cpu or cuda." >&2 && exit 1 ;; \
    esac

# Only /tmp is written to, so the root file system can be read-only.
ENV TIDECAST_TRITON_DIR=/opt/triton TIDECAST_HOME=/tmp/tidecast NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 MLFLOW_DISABLE_TELEMETRY=true
COPY . /opt/tidecast/
RUN uv pip install --quiet --no-deps /opt/tidecast \
    && python -m compileall -q /opt/venv/lib/python*/site-packages/tidecast \
    && tidecast triton install \
    && rm -rf /tmp/*

USER 10001
WORKDIR /tmp
CMD ["tidecast", "--help"]
