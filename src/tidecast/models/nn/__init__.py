"""PyTorch building blocks: layers, scaling, losses, the training loop and ONNX export."""
