"""What keeps a model from loading or running in onnxruntime 1.32, on the CPU and with optimizations off."""
