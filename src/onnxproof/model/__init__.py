"""ONNX files in, immutable graphs out. Trusted."""
