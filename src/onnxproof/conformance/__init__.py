"""Checks the encodings against test vectors in ONNX's backend-test layout."""
