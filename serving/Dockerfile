# Triton for GPU nodes, with the onnxruntime backend and TensorRT. The models come from the repository, not the image.
#   docker build --file serving/Dockerfile --tag REGISTRY/tidecast:0.1.0-triton serving
ARG BASE=nvcr.io/nvidia/tritonserver:26.07-py3
FROM $BASE

RUN useradd --uid 10001 --no-create-home --home-dir /tmp tidecast
# TF32 keeps three digits of each factor, which moves a forecast further from the CPU's than a bundle may.
ENV ORT_DISABLE_TELEMETRY=1 NVIDIA_TF32_OVERRIDE=0
USER 10001
WORKDIR /tmp
CMD ["tritonserver", "--model-repository=/models", "--model-control-mode=explicit", "--load-model=*", "--http-port=8010"]
