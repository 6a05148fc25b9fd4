"""Prove that an optimized ONNX model computes the same function as its original."""
