"""Running the ONNX graph on NVIDIA Triton."""
