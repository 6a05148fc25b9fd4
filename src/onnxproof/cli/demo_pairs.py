"""Small example pairs, each a rewrite that optimizers make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, numpy_helper, parser


@dataclass(frozen=True)
class Example:
    name: str
    story: str
    expect: Literal["proven", "rejected"]
    left: ModelProto
    right: ModelProto


def examples() -> list[Example]:
    return [_feed_forward(), _folded_batch_norm(), _transposes(axis=1), _transposes(axis=2)]


def _model(text: str, weights: Mapping[str, NDArray[Any]]) -> ModelProto:
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    for node in model.graph.node:
        node.name = f"{node.op_type}_{node.output[0]}"
    return model


def _weights(**shapes: tuple[int, ...]) -> dict[str, NDArray[Any]]:
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}


def _feed_forward() -> Example:
    weights = _weights(w=(64, 256), b=(256,))
    left = """layer (float[batch, 64] x) => (float[batch, 256] y)
        <float root2 = {1.4142135}, float one = {1}, float half = {0.5}> {
        product = MatMul(x, w)
        h = Add(product, b)
        scaled = Div(h, root2)
        erf = Erf(scaled)
        gate = Add(erf, one)
        gated = Mul(h, gate)
        y = Mul(gated, half)
    }"""
    right = """layer (float[batch, 64] x) => (float[batch, 256] y) {
        h = Gemm(x, w, b)
        y = Gelu(h)
    }"""
    story = "MatMul and Add become Gemm, and five operators become Gelu."
    return Example("fused", story, "proven", _model(left, weights), _model(right, weights))


def _folded_batch_norm() -> Example:
    weights = _weights(w=(8, 3, 3, 3), b=(8,), scale=(8,), shift=(8,), mean=(8,), variance=(8,))
    weights["variance"] = np.abs(weights["variance"]) + np.float32(0.5)
    factor = weights["scale"] / np.sqrt(weights["variance"] + np.float32(1e-5))
    folded = {
        "folded_w": weights["w"] * factor.reshape(-1, 1, 1, 1),
        "folded_b": (weights["b"] - weights["mean"]) * factor + weights["shift"],
    }
    left = """block (float[batch, 3, height, width] x) => (float[batch, 8, height, width] y) {
        features = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        normal = BatchNormalization<epsilon = 1e-5>(features, scale, shift, mean, variance)
        y = Relu(normal)
    }"""
    right = """block (float[batch, 3, height, width] x) => (float[batch, 8, height, width] y) {
        normal = Conv<pads = [1, 1, 1, 1]>(x, folded_w, folded_b)
        y = Relu(normal)
    }"""
    story = "BatchNormalization is folded into the weights of a Conv, for images of any size."
    return Example("folded", story, "proven", _model(left, weights), _model(right, folded))


def _transposes(axis: int) -> Example:
    head = "classify (float[batch, 4, 6] x) => (float[batch, 4, 6] y)"
    left = """{
        scores = Tanh(x)
        turned = Transpose<perm = [0, 2, 1]>(scores)
        shares = Softmax<axis = 2>(turned)
        y = Transpose<perm = [0, 2, 1]>(shares)
    }"""
    right = f"{{ scores = Tanh(x) y = Softmax<axis = {axis}>(scores) }}"
    models = _model(head + left, {}), _model(head + right, {})
    if axis == 1:
        return Example("transposed", "Two Transposes around a Softmax go, and its axis moves.", "proven", *models)
    return Example("wrong-axis", "The same rewrite with a bug: the axis does not move.", "rejected", *models)
